/* A convolution as matrix products: what gemm.c asks of simd/spatial_gemm.c.
 *
 * A task is a run of one sample's output pixels. The inputs under their windows are packed, a slice
 * at a time, as a matrix with a row for each pixel and columns in blocks.
 * A blocked tensor is such a matrix already, so y is packed only if it is plain, and x is not if
 * the window is one pixel with no stride. Weights lie as [out block][block][lane][out lane].
 * Most windows of one pixel go the way of pointwise.h, which has tasks of its own. */
#pragma once

#include "kernels/bf16.h"
#include "kernels/spatial/pointwise.h"

/* One vector of each window, or the part of one that lies together in x. In a plain tensor it may
 * span pixels that lie side by side. */
struct gemm_piece {
    int block;
    int layer, row;   /* of x, under the first output pixel */
    ptrdiff_t start;  /* and for lane 0, in floats along that row */
    size_t plane;     /* the floats before its block of channels */
    int lane, width;  /* the lanes that count */
    int first, end;   /* the output columns for which all lanes lie within the row */
    size_t first_tap; /* its first lane's number among a window's values, in Keras's order */
};

struct gemm_plan {
    int in[3], out[3], stride[3];
    size_t row_floats, column_floats; /* of x: in a row, and from one window to the next */
    struct gemm_piece *pieces;        /* in the order of their blocks */
    int piece_count;
    int block_count, out_blocks; /* of each group */
    int groups;
    bool packs_x, packs_y;
    int pixels,
        slice; /* output pixels in a task (or a pointwise sample), and blocks in a product */
    int threads;
    const struct bf16_loops *bf16; /* or NULL */
    /* The scratch: transposed or paired weights, and the gradients of each share of the pixels but
     * the first. Then each thread's packed x and y. */
    size_t weight_floats, shared_floats, x_floats, thread_floats;
    int shares;
    bool is_pointwise;
    struct pointwise_plan pointwise;
    bool leaves_dy; /* corrected, for the residual or the weight pass */

    /* Of a backward pass, as it is called. One that is joint has the gradients as its filter. */
    float *x, *weights;
};

/* What one thread of a pointwise plan works with. */
struct pointwise_call {
    const struct gemm_plan *plan;
    const struct linear *linear;
    float *weights, *gradients, *bias_gradient, *scratch;
};

/* `gemm` is the forward pass, or with a mirrored filter the input gradient. */
typedef void gemm_loop(const struct gemm_plan *plan, const struct linear *linear);
