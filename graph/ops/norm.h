/* Normalizations. Channels are the last axis. The weights are "gamma" if there is a scale, "beta"
 * if there is a bias, and for a batch norm then "moving_mean" and "moving_variance". */
#pragma once

#include "graph/ops/builder.h"

/* The settings of each norm begin with these. */
struct norm_settings {
    int axis; /* each place on the axes before it is normalized alone */
    bool scale, bias;
    double epsilon;
};

struct batch_norm_settings {
    struct norm_settings norm;
    double momentum; /* the moving statistics take one step for each place before `axis` */
    bool synchronized;
    double slab_share; /* as in its statistics. The slab's spare rows must be zeros */
    bool always;       /* it takes the batch's statistics at inference too, unless it is frozen */
};

/* `mask` is shaped as `x` with one channel, or is NO_TENSOR. */
static inline int graph_batch_norm(struct graph *graph, int x, int mask,
                                   const struct batch_norm_settings *settings)
{
    bool masked = mask != NO_TENSOR;
    return graph_add(graph, masked || settings->norm.axis ? "sequence_batch_norm" : "batch_norm",
                     (int[]){x, mask}, 1 + masked, settings);
}

struct group_norm_settings {
    struct norm_settings norm;
    int groups;
};

static inline int graph_group_norm(struct graph *graph, int x,
                                   const struct group_norm_settings *settings)
{
    return graph_add(graph, "group_norm", &x, 1, settings);
}

struct layer_norm_settings {
    struct norm_settings norm;
    /* "layer"; "uncentred", which only divides by the deviation; "rms"; or "unit", which divides by
     * the length, or by epsilon if that is more. */
    char function[16];
};

static inline int graph_layer_norm(struct graph *graph, int x,
                                   const struct layer_norm_settings *settings)
{
    return graph_add(graph, "layer_norm", &x, 1, settings);
}
