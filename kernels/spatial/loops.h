/* This family's vector loops, which kernels/simd/spatial*.c compile for each instruction set. A
 * plane is one block of channels of one image, and a sample has an image for each of its steps. */
#pragma once

#include "kernels/spatial/gemm.h"

struct pool_call {
    int samples, steps;
    struct images x, y; /* or their gradients */
    int in[3], out[3], size[3], stride[3], before[3];
    bool averages, forward, adds;
    void *argmax; /* of a maximum: a number for each output, laid out as they are */
    size_t argmax_bytes;
    int piece[3], pieces; /* the sides of what a task takes of a plane of x, and their number */
    float *partials;      /* or NULL. Each piece has a y here, if one average spans them all */
};

/* Each pass of a depthwise convolution moves a window over a packed copy of a band of one plane,
 * with zeros around it. The input gradient moves it over dy, and at each position has a phase for
 * each pixel of a stride, with the taps that reach that pixel. The other passes have one phase. */
struct depthwise_phase {
    int first[2]; /* the pixel that it writes at the first position */
    int first_tap, tap_count;
    int positions[2]; /* at which it has a pixel to write */
};

struct depthwise_plan {
    int steps, in[2], out[2]; /* the sides of what is packed, and of the other tensor */
    int positions[2], in_stride[2], out_stride[2];
    int before[2], reach[2];
    int band;          /* rows of positions for one packed copy */
    size_t row_floats; /* of that copy */
    struct depthwise_phase *phases;
    int phase_count, tap_count;
    int *weights;    /* for each of the phases' taps: which of the filter's it is, */
    size_t *offsets; /* and its distance in floats from the window's corner */
    int filter_taps, threads;
    /* Each thread's scratch: the copy; a block's weights, and a run of their gradients; and the
     * gradients of all blocks as doubles. */
    size_t packed_floats, totals_offset, thread_floats;
    bool is_usual; /* a window of 3x3, with no stride or dilation */
    bool joint;    /* the backward pass gathers the weight gradient too */
};

/* Along one axis, result i is the sum of the terms from starts[i] up to starts[i + 1]. */
struct resample_axis {
    int from, to; /* the sides */
    size_t *starts;
    struct resample_term {
        int at;
        float weight;
    } * terms;
};

/* In either layout a tensor is a stack of volumes whose pixels are `depth` floats. */
struct resample_plan {
    struct resample_axis axes[3];
    size_t volumes, depth;
    int threads;
    size_t thread_floats; /* of scratch */
};

struct bias_call {
    struct images images;
    int samples;
    float *values; /* the bias, or its gradient */
    /* For the gradient: each share of the pixels has totals, for whole vectors of channels. */
    int shares;
    double *totals;
    size_t share_doubles;
};

typedef void depthwise_loop(const struct depthwise_plan *plan, const struct linear *linear);
/* The input gradient, and with it the normalizer's and the weights'. `gradients` may be NULL. */
typedef void depthwise_joint_loop(const struct depthwise_plan *plan, const struct linear *linear,
                                  const float *x, float *gradients);
typedef void pool_loop(const struct pool_call *call);
typedef void resample_loop(const struct resample_plan *plan, const float *from, float *to,
                           bool adds, float *scratch);
typedef void bias_loop(const struct bias_call *call);

struct spatial_loops {
    gemm_loop *gemm, *gemm_weight_gradient;
    pool_loop *pool;
    depthwise_loop *depthwise, *depthwise_weight_gradient;
    depthwise_joint_loop *depthwise_joint;
    resample_loop *resample;
    bias_loop *add_bias, *gather_bias; /* the bias to each pixel, and each pixel to the bias */
};
