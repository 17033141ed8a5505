/* The products of product.h as register tiles, on operands that are words already. */
#pragma once

#include "kernels/simd/product.h"
#include "kernels/simd/register_tile.h"

INLINE void register_tile_write(struct register_tile tile, float *c, size_t stride, bool relu)
{
    UNROLLED
    for (int j = 0; j < tile.columns; j++, c += stride) {
        UNROLLED
        for (int i = 0; i < tile.rows; i++)
            vec_store(c + i * LANES, relu ? vec_relu(tile.sums[i][j]) : tile.sums[i][j], LANES);
    }
}

INLINE void register_tile_store(struct register_tile tile, const struct product *p, int row,
                                int column)
{
    size_t stride = p->c.stride;
    size_t at = (size_t)column * stride + (size_t)row * LANES;
    if (p->finish.bias)
        register_tile_add(tile, p->finish.bias + column * LANES, 0, LANES);
    if (p->finish.addend)
        register_tile_add(tile, p->finish.addend + at, LANES, stride);
    if (p->finish.relu)
        register_tile_write(tile, p->c.values + at, stride, true);
    else
        register_tile_write(tile, p->c.values + at, stride, false);
}

INLINE void prefetch_result(const struct product *p, struct register_tile tile, int row, int column)
{
    const float *c = p->c.values + (size_t)column * p->c.stride + (size_t)row * LANES;
    UNROLLED
    for (int j = 0; j < tile.columns; j++, c += p->c.stride) {
        UNROLLED
        for (int at = 0; at < tile.rows * LANES; at += LINE_FLOATS)
            prefetch_line(c + at);
    }
}

/* The processor's own prefetchers do not follow a tile from block to block. `a` is at `block`. */
INLINE void prefetch_a(const struct product *p, const float *a, int block, int rows)
{
    enum { AHEAD = 3 };
    ptrdiff_t stride = (ptrdiff_t)p->a.stride;
    a += AHEAD * stride + (block + AHEAD < p->a.blocks ? 0 : rows * LANES - p->a.blocks * stride);
    UNROLLED
    for (int at = 0; at < rows * LANES; at += LINE_FLOATS)
        __builtin_prefetch(a + at);
}

INLINE void channels_tile(const struct product *p, int row, int rows, int column, int columns)
{
    vec sums[TILE_MOST_ROWS][TILE_MOST_COLUMNS] = {0};
    struct register_tile tile = {rows, columns, sums};
    const float *a = p->a.values + (size_t)row * LANES;
    const float *b = p->b.values + (size_t)column * p->b.stride;
    prefetch_result(p, tile, row, column);
    for (int block = 0; block < p->a.blocks; block++, a += p->a.stride, b += LANES * LANES) {
        if (block % (ROUND_STEPS / LANES) == 0)
            product_prefetch(p->prefetch, TERMS);
        if (p->a_exceeds_l1)
            prefetch_a(p, a, block, rows);
#pragma GCC unroll 2
        for (int lane = 0; lane < LANES; lane++)
            register_tile_step(tile, a + lane, LANES, b + lane * LANES, p->b.stride);
    }
    register_tile_store(tile, p, row, column);
}

INLINE void channels_columns(const struct product *p, int column, int columns)
{
    int row = 0;
    /* Fewer than four rows take as long as four, since each sum waits for its last term. */
    if (CHANNELS_ROWS == 12) {
        for (; row + 12 == p->items || row + 12 + 4 < p->items; row += 12)
            channels_tile(p, row, CHANNELS_ROWS, column, columns);
        for (; row + 8 == p->items || row + 8 + 4 <= p->items; row += 8)
            channels_tile(p, row, MIN(8, CHANNELS_ROWS), column, columns);
    }
    for (; row + 6 <= p->items && row + 7 != p->items && row + 8 != p->items; row += 6)
        channels_tile(p, row, 6, column, columns);
    for (; row + 4 <= p->items && row + 5 != p->items; row += 4)
        channels_tile(p, row, 4, column, columns);
    if (p->items - row == 5)
        channels_tile(p, row, 5, column, columns);
    else if (p->items - row == 3)
        channels_tile(p, row, 3, column, columns);
    else if (p->items - row == 2)
        channels_tile(p, row, 2, column, columns);
    else if (p->items - row == 1)
        channels_tile(p, row, 1, column, columns);
}

static void tiles_over_channels(const struct product *product)
{
    const struct product p = *product; /* a copy, which the stores cannot alias */
    int column = 0;
    for (; column + CHANNELS_COLUMNS <= p.c.blocks; column += CHANNELS_COLUMNS)
        channels_columns(&p, column, CHANNELS_COLUMNS);
    for (; column < p.c.blocks; column++)
        channels_columns(&p, column, 1);
}

INLINE void items_columns(const struct product *p, int column, int columns)
{
    for (int row = 0; row < p->a.blocks * LANES; row += ITEMS_ROWS) {
        vec sums[TILE_MOST_ROWS][TILE_MOST_COLUMNS] = {0};
        struct register_tile tile = {ITEMS_ROWS, columns, sums};
        const float *a = p->a.values + (size_t)(row / LANES) * p->a.stride + row % LANES;
        const float *b = p->b.values + (size_t)column * p->b.stride;
        for (int first = 0; first < p->items; first += ROUND_STEPS) {
            product_prefetch(p->prefetch, TERMS);
#pragma GCC unroll 2
            for (int left = MIN(p->items - first, ROUND_STEPS); left > 0;
                 left--, a += LANES, b += LANES)
                register_tile_step(tile, a, 1, b, p->b.stride);
        }
        register_tile_store(tile, p, row, column);
    }
}

/* Of the next tile, with so many columns left. It leaves no single one, which has too few sums. */
INLINE int items_tile_columns(int left)
{
    return left == ITEMS_COLUMNS + 1 ? ITEMS_COLUMNS - 1 : MIN(left, ITEMS_COLUMNS);
}

static void tiles_over_items(const struct product *product)
{
    const struct product p = *product;
    for (int column = 0, columns = 0; column < p.c.blocks; column += columns) {
        columns = items_tile_columns(p.c.blocks - column);
        if (ITEMS_COLUMNS > 3 && columns == 4)
            items_columns(&p, column, 4);
        else if (columns == 3)
            items_columns(&p, column, 3);
        else if (columns == 2)
            items_columns(&p, column, 2);
        else
            items_columns(&p, column, 1);
    }
}
