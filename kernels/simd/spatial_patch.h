/* Moves the patches of stages.h between tensors and a kernel's own memory. */
#pragma once

#include "kernels/simd/stages.h"

INLINE float *patch_start(const struct images *images, const struct patch *patch)
{
    return images->values + images_offset(images, patch->sample, patch->block) +
           patch->first * images_step(images);
}

INLINE void copy_pixels(float *to, ptrdiff_t to_step, const float *from, ptrdiff_t from_step,
                        int count, size_t width)
{
#pragma GCC unroll 4
    for (; count > 0; count--, to += to_step, from += from_step)
        vec_store(to, vec_load(from, width), LANES);
}

/* Lanes without channels become zero. */
static inline void patch_load(const struct images *images, const struct patch *patch)
{
    const float *from = patch_start(images, patch);
    ptrdiff_t step = images_step(images);
    size_t width = block_width(images->channels, patch->block);
    for (int row = 0; row < patch->rows; row++, from += patch->length * step) {
        float *to = patch->values + row * patch->pitch;
        if (width == LANES)
            copy_pixels(to, patch->step, from, step, patch->length, LANES);
        else
            copy_pixels(to, patch->step, from, step, patch->length, width);
    }
}

INLINE void store_pixels(const struct images *images, struct patch patch, struct finish finish,
                         size_t width)
{
    ptrdiff_t at = patch_start(images, &patch) - images->values;
    ptrdiff_t step = images_step(images);
    float *to = images->values;
    vec bias = finish.bias ? vec_load(finish.bias + patch.block * LANES, width) : (vec){0};
    for (int left = patch.length; left > 0; left--, at += step, patch.values += patch.step) {
        vec value = vec_load(patch.values, LANES) + bias;
        if (finish.addend)
            value += vec_load(finish.addend + at, width);
        vec_store(to + at, finish.relu ? vec_relu(value) : value, width);
    }
}

/* Of one row. */
static inline void patch_store(const struct images *images, const struct patch *patch,
                               struct finish finish)
{
    size_t width = block_width(images->channels, patch->block);
    if (width == LANES)
        store_pixels(images, *patch, finish, LANES);
    else
        store_pixels(images, *patch, finish, width);
}
