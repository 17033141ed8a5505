/* What the kernels of convolutions share.
 *
 * A transposed convolution is the convolution from its output to its input, with the forward pass
 * and the input gradient swapped. Its bias is then on the wrong side, and is added apart. */
#pragma once

#include "kernels/spatial/geometry.h"

/* The plain convolution that computes one pass of a unit. */
struct convolution {
    enum pass pass;
    struct geometry geometry;
    const struct shape *x, *y;
    int groups;
    bool transposed, has_blocked_weights;
};

struct convolution convolution_of(const struct kernel_spec *spec);

/* Whether it moves a 3x3 window a pixel at a time over one image, with no groups. */
bool convolution_suits_winograd(const struct kernel_spec *spec);

/* Adds any bias to y, or in a call with a dy, that to the bias's gradient. */
void convolution_move_bias(const struct kernel_call *call, bool plain);
