/* The rewrite that lets several ranks share each sample. They all run the one graph that it makes.
 *
 * In space, each rank has a slab of a tensor's first axis, and a window's halo comes from its
 * neighbours. By weights, each has a slab of a layer's outputs or inputs, and of the weights that
 * go with them. All other units run on every rank, on gathered tensors. docs/splits.md has more. */
#pragma once

#include "graph/graph.h"

struct split_spec {
    int splits;
    int least_rows;       /* in a slab of a window's output, for that to be split in space */
    size_t least_weights; /* in a kernel, for its layer to be split by weights */
};

/* It has the same source and rewrites as `whole`. Check it, and then finish it. */
struct graph graph_split_samples(const struct graph *whole, struct split_spec spec);

/* What a unit of the source holds against each limit, or 0 if it is never split that way. */
int split_rows_of(const struct graph *source, const struct unit *unit, int splits);
size_t split_weights_of(const struct graph *source, const struct unit *unit);

bool graph_splits_weights(const struct graph *graph);
