/* A convolution as Winograd's algorithm: what the kernels in spatial/winograd.c ask of
 * simd/tiled.c.
 *
 * The output is cut into tiles. Inputs and weights are spread over a tile's `positions`, each
 * position is one matrix product over channels, and the products are gathered into outputs. The
 * input gradient is the same with the filter mirrored. The weight gradient spreads inputs and
 * output gradients, multiplies over tiles, and gathers weights. */
#pragma once

#include "kernels/bf16.h"
#include "kernels/rounds.h"

enum tiled_scheme { TILED_4X4, TILED_2X2, TILED_1X1 };

enum { TILED_MAX_CHUNK = 128 };

/* Spread values: [block][position][item][lanes]. The items are tiles, or for weights the input
 * channels. All three members count floats. */
struct tiled_planes {
    size_t offset, position_stride, block_stride;
};

struct tiled_plan {
    enum tiled_scheme scheme;
    bool mirrored, weight_gradient; /* the pass: forward if neither */
    /* The cache has all weights, or one sum of their gradients for each share of the tiles. */
    bool cached;
    int positions;
    int before[2];           /* padding */
    int tile_grid[2], tiles; /* in one image, and in all */
    int in_blocks, out_blocks;

    /* The threads form a grid. Each takes a share of the tiles and a share of the output blocks. */
    int tile_shares, block_shares;
    /* What a thread works on at a time: tiles, output blocks and input blocks. */
    int chunk, panel, slice;

    /* In each thread's scratch. So are the weights, a slice of a panel, unless they are cached. */
    struct tiled_planes inputs, outputs, weights;
    size_t bias_offset, thread_floats;
    size_t cache_floats; /* of the weights, or of one sum */

    struct rounds rounds; /* of the weight gradient, whose parts are chunks */

    const struct bf16_loops *bf16; /* or NULL. Only TILED_1X1 is accurate enough with them */
};

/* Completes a plan whose members up to `out_blocks` are set. The layout of the cache
 * does not depend on the number of tiles. */
void tiled_plan_blocks(struct tiled_plan *plan, int lanes, int threads);
