/* The making of a split graph, unit by unit. A rule adds what stands for `unit`, or returns false
 * before it has added anything, and the unit then runs gathered.
 *
 * Slabs have equally many rows, so the last ones may reach past the end of their axis. Those
 * spare rows hold finite values that mean nothing, and their gradients are zero:
 *
 *     an axis of 7     | 0 1 2 | 3 4 5 | 6 . . |     three slabs of 3 */
#pragma once

#include "graph/ops/slab.h"
#include "graph/rewrites/split.h"

/* The new graph's tensors that stand for one of the source's. Either may be NO_TENSOR. */
struct holding {
    int whole, slab;
    int axis; /* of the slab */
    int reads;
    bool only_in_slabs; /* nothing that follows will need it whole */
};

struct splitter {
    const struct graph *source;
    struct graph *graph;
    struct split_spec spec;
    struct holding *holdings; /* by tensor; those of identities are not used */
    bool *is_tied;            /* by weight */
    const struct unit *unit;
};

typedef bool split_rule(const struct splitter *splitter);

/* splitter.c. Tensors are the source's, and the results the new graph's. */
struct holding *splitter_holding(const struct splitter *splitter, int tensor);
bool splitter_has_only_slab(const struct splitter *splitter, int tensor, int axis);
int splitter_whole(const struct splitter *splitter, int tensor);

/* The rows that the settings' axis, step, offset, count, fill and clamps say. Unless `exact`, those
 * outside the whole may hold anything. */
int splitter_rows(const struct splitter *splitter, int tensor, struct slab_settings rows,
                  bool exact);
int splitter_slab(const struct splitter *splitter, int tensor, int axis, int rows);

/* These take tensors of the new graph. The first fills any spare rows, and stops their gradient. */
int splitter_mask(const struct splitter *splitter, int slab, struct slab along, double fill);
int splitter_sum(const struct splitter *splitter, int term);

/* Adds a unit with so many of the unit's weights, from `first`. `slabs` divide them, or are NULL.
 */
struct unit_weights {
    int first, count;
    const struct slab *slabs;
};
int splitter_add(const struct splitter *splitter, const char *op, const int *inputs, int count,
                 const void *settings, struct unit_weights weights);

/* The unit itself, with whole weights, on other inputs and with other settings. */
int splitter_copy(const struct splitter *splitter, const int *inputs, const void *settings);

/* One of its weights, as a tensor. */
int splitter_parameter(const struct splitter *splitter, int weight, struct shape shape);

/* Record the unit's outputs, which begin with `tensor`. They return true. */
bool splitter_keep_whole(const struct splitter *splitter, int tensor);
bool splitter_keep_slab(const struct splitter *splitter, int tensor, int axis);

/* split_space.c */
split_rule split_input, split_window, split_transposed, split_margins, split_resize, split_mean,
    split_sum, split_group_norm;

/* split_weights.c */
split_rule split_product, split_embedding, split_channels, split_attention;

/* split_local.c. The second says whether the first would keep a slab of the first axis. */
split_rule split_local;
bool split_keeps_rows(const struct graph *source, const struct unit *unit);
