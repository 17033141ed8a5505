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

/* Whether it moves a window a pixel at a time, with no groups, and the window is 3x3 in any depth.
 */
bool convolution_suits_winograd(const struct kernel_spec *spec);

/* The output pixels of one step of one sample. */
int64_t convolution_image_pixels(const struct convolution *conv);

/* oneDNN adds a weight gradient's terms one by one, so one call of it gets at most so many pixels.
 * Larger images are left to hpf's own kernels. */
enum { CONVOLUTION_ONEDNN_PIXELS = 256 * 256 };
