/* The element family's loops in one variant. */
#pragma once

#include "kernels/element/loops.h"
#include "kernels/simd/functions.h"

void OF_VARIANT(activation)(const struct activation_call *call);
void OF_VARIANT(batch_norm)(const struct norm_call *call);
void OF_VARIANT(softmax)(const struct softmax_call *call);
void OF_VARIANT(layer_norm)(const struct layer_norm_call *call);
void OF_VARIANT(noise)(const struct noise_call *call);
void OF_VARIANT(sweep)(const struct sweep *sweep);
void OF_VARIANT(conversion)(const struct conversion_call *call);

/* to = value, or to += value */
INLINE void vec_store_or_add(float *to, vec value, bool adds, size_t width)
{
    vec_store(to, adds ? value + vec_load(to, width) : value, width);
}
