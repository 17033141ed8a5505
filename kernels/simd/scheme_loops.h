/* The body of a scheme. The file that includes it defines SCHEME, its name; the sides of a TILE of
 * outputs, of the PATCH of inputs under it, of the filter (TAPS) and of the positions (SPAN); and
 * one axis of each transform:
 *
 *     spread_input      PATCH to SPAN
 *     spread_weight     TAPS to SPAN       gather_weight     its transpose
 *     gather_output     SPAN to TILE       spread_gradient   its transpose
 */
#pragma once

#include "kernels/simd/scheme.h"
#include "kernels/simd/square.h"

/* Lines on each side of the patch that are always padding, and that the scheme leaves out. */
enum { MARGIN = (TILE + TAPS - 1 - PATCH) / 2 };

static const struct square_finish as_is;

/* Walks the tiles of one block of channels. */
struct cursor {
    struct square image;
    ptrdiff_t sample_stride;
    int size[2], grid[2], place[2];
};

INLINE struct cursor cursor_at(const struct images *images, const int grid[2], int block, int tile)
{
    ptrdiff_t step = images_step(images);
    ptrdiff_t corner = images_offset(images, tile / (grid[0] * grid[1]), block);
    return (struct cursor){
        .image = {images->values, corner, images->width * step, step,
                  .width = block_width(images->channels, block)},
        .sample_stride = images_offset(images, 1, 0),
        .size = {images->height, images->width},
        .grid = {grid[0], grid[1]},
        .place = {tile / grid[1] % grid[0], tile % grid[1]},
    };
}

INLINE unsigned lines_within(int first, int side, int size)
{
    return bits_below(MIN(MAX(size - first, 0), side)) & ~bits_below(MAX(-first, 0));
}

/* The square that starts so many pixels above and left of the tile. Moves to the next tile. */
INLINE struct square cursor_next(struct cursor *cursor, int side, int above, int left)
{
    int row = cursor->place[0] * TILE - above;
    int column = cursor->place[1] * TILE - left;
    struct square square = cursor->image;
    square.corner = square_index(square, row, column);
    square.rows = lines_within(row, side, cursor->size[0]);
    square.columns = lines_within(column, side, cursor->size[1]);
    if (++cursor->place[1] == cursor->grid[1]) {
        cursor->place[1] = 0;
        if (++cursor->place[0] == cursor->grid[0]) {
            cursor->place[0] = 0;
            cursor->image.corner += cursor->sample_stride;
        }
    }
    return square;
}

/* All positions of one item. */
INLINE struct square positions_of(const struct part *part, int block, int item)
{
    size_t at = (size_t)(block - part->blocks.first) * part->block_stride + (size_t)item * LANES;
    ptrdiff_t stride = (ptrdiff_t)part->position_stride;
    return (struct square){part->planes + at, 0, stride, SPAN * stride, ~0U, ~0U, LANES};
}

static void spread_inputs(const struct tiled_plan *plan, const struct linear *linear,
                          const struct part *part)
{
    const unsigned inner = bits_below(TILE) << (PATCH - TILE) / 2;
    int above = plan->before[0] - MARGIN;
    int left = plan->before[1] - MARGIN;
    for (int block = part->blocks.first; block < part->blocks.end; block++) {
        struct cursor cursor = cursor_at(&linear->in, plan->tile_grid, block, part->items.first);
        for (int item = 0; item < part->items.end - part->items.first; item++) {
            struct square from = cursor_next(&cursor, PATCH, above, left);
            struct square to = positions_of(part, block, item);
            if (square_is_regular(from, inner))
                square_transform(spread_input, square_as_regular(from, inner), PATCH, to, SPAN,
                                 as_is);
            else
                square_transform(spread_input, from, PATCH, to, SPAN, as_is);
        }
    }
}

static void spread_gradients(const struct tiled_plan *plan, const struct linear *linear,
                             const struct part *part, float *sums)
{
    const unsigned all = bits_below(TILE);
    for (int block = part->blocks.first; block < part->blocks.end; block++) {
        struct cursor cursor = cursor_at(&linear->out, plan->tile_grid, block, part->items.first);
        vec sum = {0};
        for (int item = 0; item < part->items.end - part->items.first; item++) {
            struct square from = cursor_next(&cursor, TILE, 0, 0);
            struct square to = positions_of(part, block, item);
            if (square_is_regular(from, all))
                sum += square_transform(spread_gradient, square_as_regular(from, all), TILE, to,
                                        SPAN, as_is);
            else
                sum += square_transform(spread_gradient, from, TILE, to, SPAN, as_is);
        }
        vec_store(sums + block * LANES, vec_load(sums + block * LANES, LANES) + sum, LANES);
    }
}

static void gather_outputs(const struct tiled_plan *plan, const struct linear *linear,
                           const struct part *part)
{
    const unsigned all = bits_below(TILE);
    struct square_finish finish = {true, linear->finish.relu, .addend = linear->finish.addend};
    for (int block = part->blocks.first; block < part->blocks.end; block++) {
        struct cursor cursor = cursor_at(&linear->out, plan->tile_grid, block, part->items.first);
        if (linear->finish.bias)
            finish.bias = vec_load(linear->finish.bias + block * LANES, cursor.image.width);
        for (int item = 0; item < part->items.end - part->items.first; item++) {
            struct square from = positions_of(part, block, item);
            struct square to = cursor_next(&cursor, TILE, 0, 0);
            if (square_is_regular(to, all))
                square_transform(gather_output, from, SPAN, square_as_regular(to, all), TILE,
                                 finish);
            else
                square_transform(gather_output, from, SPAN, to, TILE, finish);
        }
    }
}

/* The taps from one input channel to one block of outputs, as the filter is stored. */
INLINE struct square taps_of(const struct filter *filter, int in_block, int lane, int out_block)
{
    int in = in_block * LANES + lane;
    struct square taps = {filter->values, .rows = in < filter->ins ? ~0U : 0, .columns = ~0U,
                          .width = block_width(filter->outs, out_block)};
    if (filter->blocked) {
        ptrdiff_t block = (ptrdiff_t)out_block * (filter->ins / LANES) + in_block;
        taps.step = LANES * LANES;
        taps.corner = block * TAPS * TAPS * taps.step + lane * LANES;
    } else {
        taps.step = (ptrdiff_t)filter->ins * filter->outs;
        taps.corner = (ptrdiff_t)in * filter->outs + out_block * LANES;
    }
    taps.row_stride = TAPS * taps.step;
    return taps;
}

INLINE bool is_whole_block(const struct filter *filter, int in_block, int out_block)
{
    return (in_block + 1) * LANES <= filter->ins && (out_block + 1) * LANES <= filter->outs;
}

INLINE struct square as_whole(struct square taps)
{
    taps.rows = ~0U;
    taps.width = LANES;
    return taps;
}

/* Copies one block of the filter as [tap][in lane], mirrored if it asks for that. */
INLINE void read_block(struct filter filter, int in_block, int out_block, bool whole,
                       vec block[TAPS * TAPS][LANES])
{
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        vec rows[LANES];
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            struct square taps = taps_of(&filter, in_block, lane, out_block);
            rows[lane] = square_load(whole ? as_whole(taps) : taps, 0, tap);
        }
        if (filter.mirrored)
            vec_transpose(rows);
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            block[filter.mirrored ? TAPS * TAPS - 1 - tap : tap][lane] = rows[lane];
    }
}

static void spread_weights(const struct linear *linear, const struct part *part)
{
    const struct filter filter = linear->filter;
    vec block[TAPS * TAPS][LANES];
    struct square from = {(float *)block, 0, TAPS * LANES * LANES, LANES * LANES, ~0U, ~0U, LANES};
    struct range ins = filter.mirrored ? part->blocks : part->items;
    struct range outs = filter.mirrored ? part->items : part->blocks;
    for (int stored_in = ins.first; stored_in < ins.end; stored_in++)
        for (int stored_out = outs.first; stored_out < outs.end; stored_out++) {
            int in = filter.mirrored ? stored_out : stored_in;
            int out = filter.mirrored ? stored_in : stored_out;
            if (is_whole_block(&filter, stored_in, stored_out))
                read_block(filter, stored_in, stored_out, true, block);
            else
                read_block(filter, stored_in, stored_out, false, block);
            for (int lane = 0; lane < LANES; lane++) {
                struct square to = positions_of(part, out, (in - part->items.first) * LANES + lane);
                from.corner = lane * LANES;
                square_transform(spread_weight, from, TAPS, to, SPAN, as_is);
            }
        }
}

static void gather_weights(const struct linear *linear, const struct part *part)
{
    const struct filter filter = linear->filter;
    const struct square_finish adding = {.addend = filter.values};
    for (int in = part->items.first; in < part->items.end; in++)
        for (int out = part->blocks.first; out < part->blocks.end; out++)
            for (int lane = 0; lane < LANES; lane++) {
                struct square from =
                    positions_of(part, out, (in - part->items.first) * LANES + lane);
                struct square to = taps_of(&filter, in, lane, out);
                if (is_whole_block(&filter, in, out))
                    square_transform(gather_weight, from, SPAN, as_whole(to), TAPS, adding);
                else
                    square_transform(gather_weight, from, SPAN, to, TAPS, adding);
            }
}

const struct scheme OF_VARIANT(SCHEME) = {spread_inputs, gather_outputs, spread_gradients,
                                          spread_weights, gather_weights};
