/* Ops that take or give indices, and that run along one axis. Indices are floats, whose fractions
 * are dropped. */
#pragma once

#include "graph/ops/builder.h"

/* The output has the input's shape, with the indices' axes in place of `axis`. The first
 * `paired_axes` of the indices are not among those: they pair up with the input's first axes. */
struct gather_settings {
    int axis, paired_axes;
};

/* A negative index counts from the end. One that is out of range gives NaN. */
static inline int graph_gather(struct graph *graph, int x, int indices,
                               const struct gather_settings *settings)
{
    return graph_add(graph, "gather", (int[]){x, indices}, 2, settings);
}

struct one_hot_settings {
    int depth;
    bool counts; /* the ids of each row are counted, and the new axis replaces the last */
};

/* An id that is out of range gives zeros. */
static inline int graph_one_hot(struct graph *graph, int ids,
                                const struct one_hot_settings *settings)
{
    return graph_add(graph, "one_hot", &ids, 1, settings);
}

struct scan_settings {
    int axis;
    bool backwards, exclusive; /* of a cumulative sum: from the end, and without a place's own */
};

/* "cumsum"; or "argmax" or "argmin", which drop the axis and give the first of equal values. */
static inline int graph_scan(struct graph *graph, const char *op, int x,
                             const struct scan_settings *settings)
{
    return graph_add(graph, op, &x, 1, settings);
}
