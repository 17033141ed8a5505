/* What a sample can know of the global batch that it is in. */
#pragma once

#include "graph/ops/builder.h"

struct batch_size_settings {
    int shape[SHAPE_MAX_RANK];
};

/* Each value is the number of samples in the batch, which at an epoch's end may be short. */
static inline int graph_batch_size(struct graph *graph, const struct batch_size_settings *settings)
{
    return graph_add(graph, "batch_size", NULL, 0, settings);
}

/* Every sample gets the sum of `x` over all samples. A plan then has one micro-batch. */
static inline int graph_batch_sum(struct graph *graph, int x)
{
    return graph_add(graph, "batch_sum", &x, 1, NULL);
}
