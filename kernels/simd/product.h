/* The two matrix products under hpf's own convolutions. Each matrix is [block][item][lanes], with
 * channels in the blocks and lanes. Both run on the calling thread alone. */
#pragma once

#include "kernels/register_tile.h"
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

/* The steps of a sum from one prefetch to the next. Longer rounds would ask for more lines at once
 * than a core can have in flight. */
enum { ROUND_STEPS = 32 };

/* About how many rounds either product takes. */
INLINE size_t product_rounds(bool over_items, int items, int a_blocks, int c_blocks)
{
    int rows = over_items ? a_blocks * LANES / 4 : divide_up(items, REGISTER_TILE_ROWS);
    int columns = divide_up(c_blocks, over_items ? REGISTER_TILE_COLUMNS : 2);
    int depth = divide_up(over_items ? items : a_blocks * LANES, ROUND_STEPS);
    return MAX((size_t)rows * (size_t)columns * (size_t)depth, 1);
}

#define product_over_channels OF_VARIANT(product_over_channels)
#define product_over_items OF_VARIANT(product_over_items)

/* Outputs from inputs and weights:  c[item][o] = sum over i of a[item][i] * b[i][o] */
void product_over_channels(const struct product *product);

/* Weight gradients from inputs and output gradients:
 * c[i][o] = sum over items of a[item][i] * b[item][o] */
void product_over_items(const struct product *product);
