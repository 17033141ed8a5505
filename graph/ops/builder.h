/* Builds graphs. graph_add appends a unit with its weights, and returns its first output. The other
 * headers here have each op's settings, and shorter ways to add most ops, such as graph_conv. Axes
 * count within a sample, and sets of them are bits.
 *
 * A unit that breaks its op's rule is not added. The graph keeps the first such error for
 * graph_check, and the call returns some other tensor. So calls may be nested, but check before you
 * rely on a result's shape or weights. */
#pragma once

#include "graph/graph.h"

/* NULL for an unknown name. */
const struct op *op_find(const char *name);

/* Every op in turn, and then NULL. */
const struct op *op_at(int index);

/* `settings` are the op's own struct, or NULL if it has none. */
int graph_add(struct graph *graph, const char *op, const int *inputs, int count,
              const void *settings);

/* False, with the first error, if any unit was refused. */
bool graph_check(const struct graph *graph, struct error *err);
/* For graph_check, unless there is an earlier one. */
void graph_keep_failure(struct graph *graph, const struct error *failure);

/* The first output of the newest unit. */
static inline int graph_newest(const struct graph *graph)
{
    return graph->units[graph->unit_count - 1].first_output;
}

/* Units and weights belong to the layer that was begun last. */
void graph_begin_layer(struct graph *graph, const char *name, const char *class_name);
void graph_end_layer(struct graph *graph, int output);

/* order[i] is the layer that becomes number i. */
void graph_reorder_layers(struct graph *graph, const int *order);

/* Gives a weight another name, and another shape with as many elements. */
void graph_rename_weight(struct graph *graph, int weight, const char *name, struct shape shape);

/* Stops a unit's weights from training, which also ends their regularizers and constraints. */
void graph_freeze(struct graph *graph, struct unit *unit);

/* Drops the units that feed neither a loss nor one of `roots`, and the copies of weights that
 * nothing holds then. `index` gets each weight's new number, or -1. */
void graph_prune(struct graph *graph, const int *roots, int root_count, int *index);

/* For the rows of the ops' tables, each of which ends with a row of zeros. */
#define OP_INPUTS(least, most) .least_inputs = (least), .most_inputs = (most)
#define OP_SETTINGS(type, list) .settings_bytes = sizeof(struct type), .fields = (list)

/* For shape rules. */
void op_add_weight(struct op_shapes *shapes, const char *name, struct shape shape,
                   enum weight_start start);
bool op_set_length(int *dim, int64_t length, struct error *err);
bool op_check_axis(int axis, int rank, struct error *err);
bool op_check_rate(double rate, struct error *err);
