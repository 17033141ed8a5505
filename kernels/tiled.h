/* A convolution as Winograd's algorithm: what the kernels in spatial/winograd.c ask of
 * simd/tiled.c.
 *
 * The output is cut into tiles. Inputs and weights are transformed to a tile's `positions`, each
 * position is one matrix product over channels, and the products are transformed to outputs. The
 * input gradient is the same with the filter mirrored. The weight gradient transforms inputs and
 * output gradients, multiplies over tiles, and transforms the products to the filter's taps.
 *
 * A joint pass is the input gradient, and gets the weight gradient from the same transformed dy.
 * That is the weight gradient of the mirrored convolution: x takes the place of the output
 * gradients, and the taps come out reversed.
 *
 * A volume is a stack of images, its layers. The filter's taps in depth are not transformed: the
 * layers under them count as more input channels. */
#pragma once

#include "kernels/bf16.h"
#include "kernels/rounds.h"

enum tiled_scheme { TILED_4X4, TILED_2X2, TILED_1X1 };

enum { TILED_MAX_CHUNK = 128 };

/* Transformed values: [block][position][item][lanes]. The items are tiles, or for weights the input
 * channels. All three members count floats. */
struct tiled_planes {
    size_t offset, position_stride, block_stride;
};

struct tiled_plan {
    enum tiled_scheme scheme;
    bool mirrored, weight_gradient; /* the pass: forward if neither */
    /* Mirrored, and with the weight gradient. Each thread has all the weights of its panel in its
     * scratch, and the sums of their gradients. */
    bool joint;
    /* The cache has all weights, or one sum of their gradients for each share of the tiles. */
    bool cached;
    int positions;
    int tile, overlap; /* the side of a tile, and by how much that of its patch is longer */
    /* Axes are layers, rows and columns. A tile lies in one layer. */
    int in[3], out[3], before[3]; /* the sides of a sample, and the padding in a patch */
    int tile_grid[3], tiles;      /* in one sample, and in all */
    /* The product's inputs are the tensor's `tap_blocks`, once for each tap in depth. */
    int depth_taps, tap_blocks, in_blocks, out_blocks;

    /* The threads form a grid. Each takes a share of the tiles and a share of the output blocks,
     * or in an uncached weight gradient shares of the output blocks and of `tap_blocks`. */
    int tile_shares, block_shares, input_shares;
    /* What a thread works on at a time: tiles, output blocks and input blocks. */
    int chunk, panel, slice;
    bool streams_inputs; /* each panel reads them again, from beyond L2 */

    /* In each thread's scratch. So are the weights, a slice of a panel, unless they are cached. */
    struct tiled_planes inputs, outputs, weights;
    /* Of a joint pass. The blocks of the sums are those of dy, and their items the channels of x.
     * A thread that shares these with an earlier one adds them to a filter of its own. */
    struct tiled_planes sums;
    size_t filter_offset, filter_floats;
    size_t bias_offset, thread_floats;
    size_t cache_floats; /* of the weights, or of one sum */

    struct rounds rounds; /* of the weight gradient, whose parts are chunks */

    bool masks;    /* the input gradient applies the ReLU's mask */
    bool in_place; /* it masks or corrects dy where that lies, and not in a copy */

    /* Of one call of the input gradient. A joint one has the gradients as its filter. */
    const float *mask; /* y, to mask dy with, or NULL */
    float *x;          /* or z, if that is stored */
    float *weight_values;

    const struct bf16_loops *bf16; /* or NULL. Only TILED_1X1 is accurate enough with them */
};

/* Where a tile lies in the grid. */
struct tiled_place {
    int sample, layer, row, column;
};

static inline struct tiled_place tiled_place_of(const struct tiled_plan *plan, int tile)
{
    const int *grid = plan->tile_grid;
    int row = tile / grid[2];
    int layer = row / grid[1];
    return (struct tiled_place){layer / grid[0], layer % grid[0], row % grid[1], tile % grid[2]};
}

/* By at most the rest of its row. */
static inline void tiled_advance(const struct tiled_plan *plan, struct tiled_place *place,
                                 int tiles)
{
    if ((place->column += tiles) < plan->tile_grid[2])
        return;
    place->column = 0;
    if (++place->row < plan->tile_grid[1])
        return;
    place->row = 0;
    if (++place->layer < plan->tile_grid[0])
        return;
    place->layer = 0;
    place->sample++;
}

static inline int tiled_threads(const struct tiled_plan *plan)
{
    return plan->tile_shares * plan->block_shares * plan->input_shares;
}

static inline int tiled_bias_blocks(const struct tiled_plan *plan)
{
    return plan->joint ? plan->tap_blocks : plan->out_blocks;
}

/* Whether each sample's inputs have one reader, which may then change them as it goes. */
static inline bool tiled_owns_samples(const struct tiled_plan *plan)
{
    int samples = tiled_place_of(plan, plan->tiles).sample;
    return plan->block_shares == 1 && samples % plan->tile_shares == 0;
}

/* Completes a plan whose members up to `out_blocks`, and `filter_floats`, are set. The layout of
 * the cache does not depend on the number of tiles. */
void tiled_plan_blocks(struct tiled_plan *plan, int lanes, int threads);
