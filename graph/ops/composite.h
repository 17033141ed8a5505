/* Functions that are made of several ops. Axes must be among the input's. */
#pragma once

#include "graph/ops/window.h"

struct padding {
    int before[SHAPE_MAX_RANK], after[SHAPE_MAX_RANK];
    /* "constant"; or a mirror image, which is "symmetric" if it repeats the edge, and otherwise
     * "reflect". It may be no longer than what it mirrors. */
    const char *mode;
    double value;
};

int graph_pad(struct graph *graph, int x, const struct padding *padding);

/* Values move `shift` places on, and those that leave the axis enter at its other end. */
int graph_roll(struct graph *graph, int x, int axis, int shift);

int graph_product(struct graph *graph, int x, int axes, bool keeps_axes);
int graph_cumprod(struct graph *graph, int x, int axis);

/* The indices have the input's rank, and the two broadcast on all other axes. */
int graph_take_along_axis(struct graph *graph, int x, int indices, int axis);

/* What each place of the window covers, as channels in the order of a convolution's kernel. The
 * window must pass window_infer. */
int graph_patches(struct graph *graph, int x, const struct window *window);

/* Between squares of `block` pixels a side, and the channels of one pixel. The input is an image,
 * perhaps with steps, and the square's sides or its area must divide it. */
int graph_space_to_depth(struct graph *graph, int x, int block);
int graph_depth_to_space(struct graph *graph, int x, int block);
