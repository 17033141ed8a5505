/* Moves weights between the ranks that own them and a source or sink on rank 0, an array at a time.
 * An owner needs no extra memory beyond one shard. Rank 0 holds one slice of another's weight.
 * Values are in Keras's element order. */
#pragma once

#include "executor/executor.h"
#include "graph/weights_file.h"

struct stage;

/* Without `with_state`, the slices are of array 0 alone. Every rank must agree on that flag. */
struct weights_source {
    bool (*read)(const void *context, struct weight_slice slice, float *values, struct error *err);
    const void *context;
    bool with_state;
};

struct weights_sink {
    bool (*write)(void *context, struct weight_slice slice, const float *values, struct error *err);
    void *context;
    bool with_state;
    /* Of weights that no unit uses, such as a nested model's spare head, which no rank holds. With
     * a NULL `read` they come from their initializers. */
    struct weights_source unused;
};

/* From the model's initializers. Not collective. */
void weights_initialize(const struct stage *stage);

/* Collective. Every copy of a shared weight gets its original's arrays. */
bool weights_scatter(const struct stage *stage, const struct weights_source *source,
                     struct error *err);

/* Collective. The sink gets each original weight, in order. A value that is not finite fails it,
 * with the code "diverged". */
bool weights_gather(const struct stage *stage, const struct weights_sink *sink, struct error *err);

/* Of the originals. `optimizer` is NULL to leave out its state. */
size_t weights_bytes(const struct graph *graph, const struct optimizer *optimizer);

bool weights_any_unused(const struct graph *graph);

/* What the initializer gives a weight, or any copy of it. */
void weights_draw(const struct execution *execution, struct weight_slice slice, float *values);

/* Fails as bad input unless the values are finite. */
bool weights_check_finite(const struct graph *graph, struct weight_slice slice, const float *values,
                          struct error *err);
