/* A 1x1 convolution as one matrix product, whose rows are the output pixels of all samples: what
 * pointwise.c asks of simd/spatial_pointwise.c. It is the `gemm` kernel's way with such windows.
 *
 * A thread takes a *chunk* of rows at a time, which is a piece of one sample or a few whole ones.
 * It packs a *slice* of the channels that the pass reads, which stays in L2, and multiplies that
 * into one *panel* after another of the channels that it writes, whose weights stay in L1. The
 * weight gradient has slices of x and panels of dy. The stages of batch norms are done as a slice
 * is packed and when a panel is finished. */
#pragma once

#include "kernels/spatial/convolution.h"

struct pointwise_plan {
    enum pass pass;
    bool joint;         /* the backward pass gathers the weight gradient too */
    int depth, columns; /* blocks of the channels that it has slices and panels of */
    int slice, panel;   /* blocks */
    int pieces, pixels; /* of a sample, and in each piece */
    int together;       /* whole samples in a chunk */
    bool strided;
    bool exceeds_l1;              /* a slice does */
    bool streams;                 /* the weights are too many to stay in L2 */
    int row_shares, block_shares; /* the threads form a grid */
    bool shares_depth;            /* they divide the slices' blocks, and not the panels' */
    /* Each thread's scratch has a slice, a panel of the weight gradient's other operand, and
     * results that cannot go straight to their tensor. */
    size_t block_floats, panel_offset, result_offset, thread_floats;
};

bool pointwise_suits(const struct convolution *conv);

/* Whether the weights are so few that the passes wait for memory, and the unit has x at hand in its
 * backward pass. That then gathers the weight gradient too, and the weight pass does nothing. So
 * other kernels must decline both. */
bool pointwise_is_joint(const struct kernel_spec *spec);

struct pointwise_plan pointwise_plan_make(const struct kernel_spec *spec);
