/* The stages of kernels/stages.h on a few pixels, for a kernel to call on what it has in cache.
 * Each runs on the calling thread and prefetches nothing, so the caller should have asked for the
 * tensors that it touches. */
#pragma once

#include "kernels/simd/activations.h"
#include "kernels/simd/sums.h"
#include "kernels/stages.h"

/* `rows` times `length` consecutive pixels of one block of channels of one sample, from `first`,
 * and where the caller has them: `step` floats from pixel to pixel, and `pitch` from row to row.
 * The caller's may be the tensor's own. Only the lanes that hold channels are read or written. */
struct patch {
    int sample, block;
    int first, length, rows;
    float *values;
    ptrdiff_t step, pitch;
};

/* Pixels as they lie in `values`, which is a tensor shaped as `images`. */
INLINE struct patch patch_in(const struct images *images, const float *values, int sample,
                             int block, struct range pixels)
{
    ptrdiff_t step = images_step(images);
    return (struct patch){.sample = sample,
                          .block = block,
                          .first = pixels.first,
                          .length = range_length(pixels),
                          .rows = 1,
                          .values = (float *)values + images_offset(images, sample, block) +
                                    pixels.first * step,
                          .step = step};
}

#define patch_normalize OF_VARIANT(patch_normalize)
#define patch_normalize_backward OF_VARIANT(patch_normalize_backward)
#define patch_measure OF_VARIANT(patch_measure)
#define patch_correct OF_VARIANT(patch_correct)

/* Writes z to the patch. If `stores`, it goes to the normalizer's `z` too, where that is not NULL:
 * a forward pass must do so once for every pixel. Reads x and the addend. */
void patch_normalize(const struct normalizer *normalizer, const struct patch *patch, bool stores);

/* The patch has the whole of the convolution's input gradient for its pixels, and may be `dx`
 * unless that `adds`. Call it once for every pixel. Reads x, dz and if it `masks_by_z` z; writes
 * dx and d_addend. */
void patch_normalize_backward(const struct normalizer *normalizer, const struct patch *patch,
                              int share);

/* The patch has finished values of y, bias and residual included. Call it once for every pixel. */
void patch_measure(const struct measurer *measurer, const struct patch *patch, int share);

/* Writes the corrected dy to the patch, which may be dy. Reads y and dy. */
void patch_correct(const struct measurer *measurer, const struct patch *patch);

/* For a kernel that works on single vectors: (x - mean) * scale + shift. */
struct line {
    vec mean, scale, shift;
};

/* Row 0 of a sample's three, at a block. */
INLINE ptrdiff_t stage_offset(int channels, int sample, int block)
{
    return (ptrdiff_t)sample * 3 * channels + block * LANES;
}

INLINE struct line line_of(const struct normalizer *normalizer, int sample, int block, size_t width)
{
    ptrdiff_t channels = normalizer->x.channels;
    const float *rows =
        normalizer->coefficients + stage_offset(normalizer->x.channels, sample, block);
    return (struct line){.mean = vec_load(rows, width),
                         .scale = vec_load(rows + channels, width),
                         .shift = vec_load(rows + 2 * channels, width)};
}

/* The correction that is added to dy, as a line in y. */
INLINE struct line correction_of(const struct measurer *measurer, int sample, int block,
                                 size_t width)
{
    ptrdiff_t channels = measurer->y.channels;
    ptrdiff_t at = stage_offset(measurer->y.channels, sample, block);
    float share = 1 / ((float)measurer->y.height * (float)measurer->y.width);
    vec slope = vec_load(measurer->d_moments + at + 2 * channels, width) * (2 * share);
    return (struct line){.mean = vec_load(measurer->moments + at, width),
                         .scale = slope,
                         .shift = vec_load(measurer->d_moments + at, width) * share -
                                  slope * vec_load(measurer->moments + at + channels, width)};
}

INLINE vec line_at(const struct line *line, vec x)
{
    return (x - line->mean) * line->scale + line->shift;
}

/* A normalizer's activation, and a gradient through it. `curve` should be a constant. */
INLINE vec stage_activate(enum curve_name curve, const struct activation *activation, vec x)
{
    return curve == CURVE_RELU ? vec_relu(x) : fused_activation_at(curve, activation, x).value;
}

INLINE vec stage_gradient(enum curve_name curve, const struct activation *activation, vec x, vec dz)
{
    if (curve == CURVE_RELU)
        return vec_where_positive(x, dz);
    if (curve == CURVE_RELU6)
        return vec_if((x > 0) & (x < 6), dz);
    return curve == CURVE_AFFINE ? dz : dz * fused_activation_at(curve, activation, x).slope;
}

/* A share's two sums for one block of one sample. */
INLINE vec_double *sample_sums_at(const struct sample_sums *sums, int channels, int share,
                                  int sample, int block)
{
    __atomic_store_n(&sums->owners[share + sample], sample + 1, __ATOMIC_RELAXED);
    ptrdiff_t row = (ptrdiff_t)(share + sample) * divide_up(channels, LANES);
    return (vec_double *)sums->rows + 2 * (row + block);
}
