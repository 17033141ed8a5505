/* The vector type of one variant. The build defines VARIANT, its name, and LANES. */
#pragma once

#include "base/numbers.h"
#include "kernels/simd.h"
#include "kernels/threads.h"

#include <string.h>

#define PASTE(a, b) a##_##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
#define OF_VARIANT(name) EXPAND_AND_PASTE(name, VARIANT)

#define INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef vec vec_unaligned __attribute__((aligned(4), may_alias));
typedef int32_t vec_bits __attribute__((vector_size(LANES * sizeof(float))));

/* `width` lanes, the rest zero. With a constant width of LANES these are single moves. */
INLINE vec vec_load(const float *from, size_t width)
{
    if (width == LANES)
        return *(const vec_unaligned *)from;
    vec value = {0};
    memcpy(&value, from, width * sizeof(float));
    return value;
}

INLINE void vec_store(float *to, vec value, size_t width)
{
    if (width == LANES)
        *(vec_unaligned *)to = value;
    else
        memcpy(to, &value, width * sizeof(float));
}

INLINE vec vec_all(float value)
{
    return value - (vec){0};
}

/* `value` where `test` is positive, else zero. A NaN passes, so that it reaches the loss. */
INLINE vec vec_where_positive(vec test, vec value)
{
    return (vec)((vec_bits)value & ~(test <= 0));
}

INLINE vec vec_relu(vec value)
{
    return vec_where_positive(value, value);
}

void OF_VARIANT(epilogue)(float *y, const float *x, const float *residual, bool relu, size_t count);
void OF_VARIANT(mask)(float *dy, const float *y, size_t count);
void OF_VARIANT(descend)(float *weights, float *gradients, float *velocity, float rate,
                         float momentum, size_t count);
void OF_VARIANT(norm_forward)(const struct norm_call *call);
void OF_VARIANT(norm_backward)(const struct norm_call *call);
