/* hpf's own vector loops. The sources in simd/ are compiled once for each instruction set, and the
 * widest that the processor has is chosen at run time. The loops thread themselves. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A tensor as batch norm walks it, in floats. */
struct norm_geometry {
    int samples, group, channels;
    size_t pixels, pixel_stride, block_stride;
};

struct norm_call {
    struct norm_geometry geometry;
    const float *x, *residual;
    float *y, *dy, *dx;
    bool relu, adds;
    const float *gamma, *beta; /* or NULL */
    float epsilon;
    /* For each group, `channels` means and then variances. Measured first if `measures`. */
    float *moments;
    bool measures;
    /* Backward: for each group, `channels` gradients of beta and then of gamma. */
    float *sums;
};

struct simd {
    const char *name;
    int lanes;

    /* y = relu(x + residual), where the residual may be NULL and y may be x. */
    void (*epilogue)(float *y, const float *x, const float *residual, bool relu, size_t count);
    /* dy = 0 where y <= 0 */
    void (*mask)(float *dy, const float *y, size_t count);
    /* Keras's SGD. Clears the gradients. `velocity` is NULL without momentum. */
    void (*descend)(float *weights, float *gradients, float *velocity, float rate, float momentum,
                    size_t count);

    void (*norm_forward)(const struct norm_call *call);
    void (*norm_backward)(const struct norm_call *call);
};

/* The widest variant with at most `lanes` lanes that this processor runs. 0 sets no limit. */
const struct simd *simd_select(int lanes);

/* to = from, or to += from */
void simd_deposit(const struct simd *simd, float *to, const float *from, bool adds, size_t count);
