/* The two matrix products under hpf's own convolutions. Each matrix is [block][item][lanes], with
 * channels in the blocks and lanes. Both run on the calling thread alone. */
#pragma once

#include "kernels/simd/prefetch.h"

struct matrix {
    float *values;
    size_t stride; /* from block to block, in floats */
    int blocks;
};

struct product {
    struct matrix a, b, c;
    int items;
    struct finish finish;
    struct prefetch *prefetch;
};

/* At least how many pieces either product works in. */
INLINE size_t product_pieces(bool over_items, int items, int a_blocks, int c_blocks)
{
    return (size_t)(over_items ? a_blocks * LANES : items) * (size_t)c_blocks / 12;
}

/* Outputs from inputs and weights:  c[item][o] = sum over i of a[item][i] * b[i][o] */
void OF_VARIANT(product_over_channels)(const struct product *product);

/* Weight gradients from inputs and output gradients:
 * c[i][o] = sum over items of a[item][i] * b[item][o] */
void OF_VARIANT(product_over_items)(const struct product *product);
