/* hpf's own products in bfloat16. They read float32 operands, round each to nearest even as they
 * pack it, and sum and store in float32. A kernel whose plan has such loops multiplies with them.
 */
#pragma once

#include "kernels/kernel.h"

struct product;

struct bf16_loops {
    bool is_native; /* else the instructions are emulated, which is slower than float32 */
    /* As in simd/product.h. */
    void (*over_channels)(const struct product *product);
    void (*over_items)(const struct product *product);
    /* One block of the columns of over_channels's b, for a sum over so many blocks, as the product
     * would pack it. That takes half as many blocks, rounded up. `to` may be `from`. */
    void (*pair_weights)(const float *from, int blocks, float *to);
    struct dense_loops dense;
};

/* Whether this processor runs the native loops of that variant. */
bool bf16_is_native(const struct simd *simd);

/* The loops for the spec's kernel, or NULL if it reads float32. Names them in the traits. */
const struct bf16_loops *bf16_loops_for(const struct kernel_spec *spec,
                                        struct kernel_traits *traits);
