/* Dense layers and convolutions. The weights are a "kernel", which has a matrix for each tap of the
 * window, and then any "bias". */
#pragma once

#include "graph/ops/norm_stages.h"
#include "graph/ops/window.h"

struct dense_settings {
    int units;
    bool bias;
    bool transposed; /* the kernel is units x inputs, as an embedding's is, and has no bias */
};

static inline bool unit_is_transposed_dense(const struct unit *unit)
{
    return unit_is(unit, "dense") && ((const struct dense_settings *)unit->settings)->transposed;
}

static inline int graph_dense(struct graph *graph, int x, const struct dense_settings *settings)
{
    return graph_add(graph, "dense", &x, 1, settings);
}

struct conv_settings {
    struct window window;
    int filters;
    int groups; /* none is one */
    bool bias;
    /* Of a transposed convolution's output. Its window leads from there to its input. */
    int sides[WINDOW_MAX_AXES];
    struct norm_stages stages; /* set by rewrites, unless it is grouped or transposed */
};

/* With a group for each channel, this is a depthwise convolution. */
int graph_conv(struct graph *graph, int x, const struct conv_settings *settings);

/* Of "repeat_channels", which goes before a depthwise convolution with a multiplier. */
struct repeat_settings {
    int times;
};

/* Each channel has filters / channels filters of its own. */
int graph_depthwise_conv(struct graph *graph, int x, const struct conv_settings *settings);

static inline int graph_transposed_conv(struct graph *graph, int x,
                                        const struct conv_settings *settings)
{
    return graph_add(graph, "transposed_conv", &x, 1, settings);
}

/* Of a unit with any of these ops. */
static inline bool unit_has_bias(const struct unit *unit)
{
    return unit->weight_count > 1;
}
