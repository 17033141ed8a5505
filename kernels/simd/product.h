/* The two matrix products under hpf's own convolutions. Each matrix is [block][item][lanes], with
 * channels in the blocks and lanes. Both run on the calling thread alone. */
#pragma once

#include "kernels/bf16.h"
#include "kernels/simd/prefetch.h"
#include "kernels/simd/tiles.h"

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
    const struct bf16_loops *bf16; /* or NULL, to multiply in float32 */
    bool b_is_paired;              /* by their pair_weights */
    bool a_exceeds_l1;             /* so over_channels asks for it a little ahead */
};

/* The steps of a sum from one prefetch to the next. Longer rounds would ask for more lines at once
 * than a core can have in flight. */
enum { ROUND_STEPS = CHANNELS_ROWS > 6 ? 16 : 32 };

/* About how many rounds either product takes. */
INLINE size_t product_rounds(bool over_items, int items, int a_blocks, int c_blocks)
{
    int rows = over_items ? a_blocks * LANES / ITEMS_ROWS : divide_up(items, CHANNELS_ROWS);
    int columns = divide_up(c_blocks, over_items ? ITEMS_COLUMNS : CHANNELS_COLUMNS);
    int depth = divide_up(over_items ? items : a_blocks * LANES, ROUND_STEPS);
    return MAX((size_t)rows * (size_t)columns * (size_t)depth, 1);
}

/* A round of steps with two terms each counts as two. */
INLINE void product_prefetch(struct prefetch *prefetch, int terms)
{
    for (int round = 0; round < terms; round++)
        prefetch_round(prefetch);
}

#define product_over_channels OF_VARIANT(product_over_channels)
#define product_over_items OF_VARIANT(product_over_items)

/* Outputs from inputs and weights:  c[item][o] = sum over i of a[item][i] * b[i][o] */
void product_over_channels(const struct product *product);

/* Weight gradients from inputs and output gradients:
 * c[i][o] = sum over items of a[item][i] * b[item][o] */
void product_over_items(const struct product *product);
