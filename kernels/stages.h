/* The first and last stage of a batch norm (graph/ops/norm_stages.h) as the vector loops see them.
 * The engine runs them over whole tensors, unless a kernel claims them in its traits, and then runs
 * them on what it has in cache with simd/stages.h. */
#pragma once

#include "graph/activation.h"
#include "kernels/simd.h"

struct kernel_call;
struct kernel_spec;

/* Two sums for each sample and channel, which threads add to without waiting. Each has a *share*
 * number below the instance's threads. A higher share must not have earlier samples than a lower
 * one, so that share + sample names a row. Threads of one share must have different channels. */
struct sample_sums {
    double *rows; /* [share + sample][block][2][lanes] */
    int *owners;  /* for each row, its sample plus one */
    int shares;
};

/* z = activation((x - mean) * scale + shift + addend). All tensors lie as x does. */
struct normalizer {
    int samples;
    struct images x;
    const float *coefficients;    /* [sample][mean, scale, shift][channel] */
    struct activation activation; /* CURVE_RELU is a plain ReLU here */
    const float *addend;          /* or NULL, and only forward */
    float *z;                     /* or NULL. Written forward, and read backward */

    /* Backward. Any of these may be NULL, but `dx` never is for a kernel. */
    const float *dz; /* from z's other readers. It may be `d_addend` too */
    float *dx, *d_addend, *d_coefficients;
    bool adds, addend_adds, coefficients_add;
    bool masks_by_z; /* since x alone does not say where the ReLU passes */
    struct sample_sums sums;
};

/* The moments of y. Their gradients make a *correction* to dy, which is linear in y. */
struct measurer {
    int samples;
    struct images y;
    float *moments; /* [sample][mean, remainder, variance][channel] */
    struct sample_sums sums;

    /* Backward. */
    const float *d_moments;
    float *dy;
    bool adds; /* dy holds other terms, as a convolution's always does */
};

/* Over whole tensors, on all threads. */
struct stage_loops {
    void (*clear)(const struct sample_sums *sums, int samples, int channels);
    void (*normalize)(const struct normalizer *normalizer);
    /* `gradient` is that of z, without `dz`. It may be `dx` or `d_addend`. */
    void (*normalize_backward)(const struct normalizer *normalizer, const float *gradient);
    void (*measure)(const struct measurer *measurer);
    void (*correct)(const struct measurer *measurer);
    /* From the sums: the moments, and the coefficients' gradients. */
    void (*finish_moments)(const struct measurer *measurer);
    void (*finish_gradients)(const struct normalizer *normalizer);
};

/* Whether a pass of a convolution has such work, which a kernel may claim. */
bool stages_normalizes(const struct kernel_spec *spec);
bool stages_measures(const struct kernel_spec *spec);

/* The scratch of the sums over a tensor with so many channels, and the sums there. */
size_t stages_sums_bytes(const struct kernel_spec *spec, int channels);
struct sample_sums stages_sums(const struct kernel_call *call, void *scratch, int shares,
                               int channels);

/* Of a call of a unit that normalizes, without the sums. */
struct normalizer stages_normalizer(const struct kernel_call *call);
