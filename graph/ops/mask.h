/* Embeddings and masks. A mask is a tensor in which zero hides a place. */
#pragma once

#include "graph/ops/builder.h"

struct embedding_settings {
    int vocabulary, width;
    /* All samples have the same ids and the same gradients, whose sum over the batch is one slice
     * (graph/slices.h). */
    bool shared;
};

/* The weight is "embeddings". */
static inline int graph_embedding(struct graph *graph, int ids,
                                  const struct embedding_settings *settings)
{
    return graph_add(graph, "embedding", &ids, 1, settings);
}

struct mask_settings {
    int rank; /* a place on so many of the first axes is hidden if all its values are that one */
    double hidden_value;
};

static inline int graph_mask(struct graph *graph, int x, int rank, double hidden_value)
{
    return graph_add(graph, "mask", &x, 1,
                     &(struct mask_settings){.rank = rank, .hidden_value = hidden_value});
}

/* Any tensor of ones and zeros, as one that no gradient reaches. */
int graph_as_mask(struct graph *graph, int x);

/* Zeroes the rows that the mask hides. */
int graph_apply_mask(struct graph *graph, int x, int mask);

struct average_settings {
    int axis; /* of the steps, which is the last before the channels */
    bool keeps_axis;
};

static inline int graph_masked_average(struct graph *graph, int x, int mask,
                                       const struct average_settings *settings)
{
    return graph_add(graph, "masked_average", (int[]){x, mask}, 2, settings);
}
