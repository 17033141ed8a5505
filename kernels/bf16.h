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
    /* `count` floats to and from bf16_words of pairs, in an order that is the same in all variants.
     * These two start their own threads. */
    void (*narrow)(const float *values, size_t count, float *words);
    void (*widen)(const float *words, size_t count, float *values);
};

static inline size_t bf16_words(size_t count)
{
    return (count + 1) / 2;
}

/* Whether this processor runs the native loops of that variant. */
bool bf16_is_native(const struct simd *simd);

/* Those, or else the variant's own. */
const struct bf16_loops *bf16_best_loops(const struct simd *simd);

/* The loops for the spec's kernel, or NULL if it reads float32. Names them in the traits. */
const struct bf16_loops *bf16_loops_for(const struct kernel_spec *spec,
                                        struct kernel_traits *traits);
