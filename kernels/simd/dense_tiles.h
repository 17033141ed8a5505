/* One row of a dense product's register tiles. Its rows of a stay in L1 while the panels of b
 * stream past them from L2.
 *
 * A core that shares its front end with another thread has no slot to spare beside a step's loads
 * and multiplications, so most tiles run a long unrolled loop that holds nothing else. Packing a
 * transposed a only waits for the caches, so the first tile to read it does that as it goes. */
#pragma once

#include "kernels/simd/dense_pack.h"

/* Part of an operand that is wanted soon. It is prefetched in pieces, which are a line of each of
 * a few rows. Many at once would hold up the panels, so the tiles of a transposed a, which need the
 * most, sum in rounds and prefetch between them. */
struct lookahead {
    struct dense_part part; /* the rows that are left */
    int at, pieces;         /* along those rows, and at a time */
};

enum { PIECE_ROWS = PLAIN_ROWS, SUM_ROUND = 64 };

INLINE struct lookahead lookahead_of(struct dense_part part, int rounds)
{
    int lead = (int)((uintptr_t)part.values / sizeof(float) % LINE_FLOATS);
    part.values -= lead;
    part.width += lead;
    part.count = part.width > lead ? part.count : 0;
    int pieces = divide_up(part.count, PIECE_ROWS) * divide_up(part.width, LINE_FLOATS);
    return (struct lookahead){part, .pieces = divide_up(pieces, rounds)};
}

INLINE void prefetch_rows(const float *values, size_t stride, int rows, int width)
{
    UNROLLED
    for (int i = 0; i < rows; i++, values += stride) {
        UNROLLED
        for (int at = 0; at < width; at += LINE_FLOATS)
            __builtin_prefetch(values + at, 0, 2);
    }
}

INLINE void lookahead_advance(struct lookahead *ahead)
{
    struct dense_part *part = &ahead->part;
    for (int left = ahead->pieces; left > 0 && part->count > 0; left--) {
        prefetch_rows(part->values + ahead->at, part->stride, PIECE_ROWS, 1);
        ahead->at += LINE_FLOATS;
        if (ahead->at >= part->width) {
            ahead->at = 0;
            part->values += PIECE_ROWS * part->stride;
            part->count -= PIECE_ROWS;
        }
    }
}

struct tile_words {
    const float *values;
    size_t row_stride, step_stride;
};

struct tile_row {
    struct tile_words a;
    float *group; /* unless NULL, a is transposed, and its first tile packs a group here */
    const float *panels;
    size_t panel_floats;
    float *c;
    size_t c_stride, addend_stride; /* which are equal if there is no addend */
    int steps, columns;
    struct finish finish;
    struct lookahead ahead[2]; /* of a, and of b */
};

/* How a tile reads its operands. All but the last are for whole tiles. */
enum tile_reading { READ_ROWS, READ_GROUP, READ_AND_PACK, READ_ANY };

/* Of the steps from `b` up to `end`, which a starts at. */
INLINE void sum_round(struct register_tile tile, enum tile_reading reading, struct tile_words a,
                      const float *b, const float *end, float *group)
{
    if (reading == READ_AND_PACK) {
        for (; b != end; a.values += a.step_stride, b += PANEL) {
            register_tile_step(tile, a.values, 1, b, LANES);
            UNROLLED
            for (int row = 0; row < GROUP_ROWS; row += 4, group += 4)
                memcpy(group, a.values + row, 4 * sizeof(float));
        }
    } else if (reading == READ_ANY) { // NOLINT(bugprone-branch-clone): the next is unrolled
        for (; b != end; a.values += a.step_stride, b += PANEL)
            register_tile_step(tile, a.values, a.row_stride, b, LANES);
    } else {
#pragma GCC unroll 8
        for (; b != end; a.values += a.step_stride, b += PANEL)
            register_tile_step(tile, a.values, a.row_stride, b, LANES);
    }
}

INLINE void sum_tile(struct tile_row *r, struct register_tile tile, enum tile_reading reading,
                     const float *b)
{
    struct tile_words a = r->a;
    if (reading == READ_ROWS) {
        a.step_stride = 1;
        lookahead_advance(&r->ahead[0]);
        lookahead_advance(&r->ahead[1]);
    } else if (reading == READ_GROUP) {
        a = (struct tile_words){a.values, 1, GROUP_ROWS};
    }
    bool has_rounds = reading == READ_GROUP || reading == READ_AND_PACK;
    float *group = r->group;
    int left = r->steps;
    for (; has_rounds && left > SUM_ROUND; left -= SUM_ROUND) {
        sum_round(tile, reading, a, b, b + SUM_ROUND * PANEL, group);
        lookahead_advance(&r->ahead[r->ahead[0].part.count <= 0]);
        a.values += SUM_ROUND * a.step_stride;
        b += SUM_ROUND * PANEL;
        group += reading == READ_AND_PACK ? SUM_ROUND * GROUP_ROWS : 0;
    }
    sum_round(tile, reading, a, b, b + left * PANEL, group);
}

INLINE void add_to_tile(struct register_tile tile, const float *terms, size_t stride, size_t width)
{
    UNROLLED
    for (int i = 0; i < tile.rows; i++, terms += stride) {
        UNROLLED
        for (int j = 0; j < tile.columns; j++)
            tile.sums[i][j] += vec_load(terms + j * LANES, width);
    }
}

INLINE void store_tile(struct register_tile tile, float *c, size_t stride, size_t width, bool relu)
{
    UNROLLED
    for (int i = 0; i < tile.rows; i++, c += stride) {
        UNROLLED
        for (int j = 0; j < tile.columns; j++)
            vec_store(c + j * LANES, relu ? vec_relu(tile.sums[i][j]) : tile.sums[i][j], width);
    }
}

/* Only a tile of one vector may be less than LANES wide. */
INLINE void multiply_tile(struct tile_row *r, enum tile_reading reading, struct tile_sides sides,
                          const float *b, int column)
{
    vec sums[TILE_MOST_ROWS][TILE_MOST_COLUMNS] = {0};
    struct register_tile tile = {sides.rows, sides.columns, sums};
    size_t width = sides.columns > 1 ? LANES : (size_t)MIN(r->columns - column, LANES);
    if (reading != READ_ANY)
        prefetch_rows((r->finish.addend ? r->finish.addend : r->c) + column, r->addend_stride,
                      PLAIN_ROWS, PANEL);
    sum_tile(r, tile, reading, b);
    if (r->finish.bias)
        add_to_tile(tile, r->finish.bias + column, 0, width);
    if (r->finish.addend)
        add_to_tile(tile, r->finish.addend + column, r->addend_stride, width);
    if (r->finish.relu)
        store_tile(tile, r->c + column, r->c_stride, width, true);
    else
        store_tile(tile, r->c + column, r->c_stride, width, false);
}

INLINE void multiply_panels(struct tile_row *r, enum tile_reading reading, int rows,
                            struct range panels)
{
    for (int p = panels.first; p < panels.end; p++)
        multiply_tile(r, reading, (struct tile_sides){rows, PLAIN_COLUMNS},
                      r->panels + (size_t)p * r->panel_floats, p * PANEL);
}

/* The columns after the last whole panel. */
INLINE void multiply_edge(struct tile_row *r, int rows)
{
    int column = r->columns / PANEL * PANEL;
    const float *b = r->panels + (size_t)(column / PANEL) * r->panel_floats;
    if (PLAIN_COLUMNS > 2 && column + 2 * LANES <= r->columns) {
        multiply_tile(r, READ_ANY, (struct tile_sides){rows, 2}, b, column);
        column += 2 * LANES;
        b += 2 * LANES;
    }
    for (; column < r->columns; column += LANES, b += LANES)
        multiply_tile(r, READ_ANY, (struct tile_sides){rows, 1}, b, column);
}

INLINE void move_down(struct tile_row *r, int rows)
{
    r->a.values += (size_t)rows * r->a.row_stride;
    r->c += (size_t)rows * r->c_stride;
    if (r->finish.addend)
        r->finish.addend += (size_t)rows * r->addend_stride;
}

INLINE void multiply_few_rows(struct tile_row *r, int rows)
{
    multiply_panels(r, READ_ANY, rows, (struct range){0, r->columns / PANEL});
    multiply_edge(r, rows);
    move_down(r, rows);
}

/* Fewer than a tile has. */
static __attribute__((noinline)) void multiply_last_rows(struct tile_row *r, int rows)
{
    if (rows & 4)
        multiply_few_rows(r, 4);
    if (rows & 2)
        multiply_few_rows(r, 2);
    if (rows & 1)
        multiply_few_rows(r, 1);
}

static __attribute__((noinline)) void multiply_whole_rows(struct tile_row *r)
{
    struct range panels = {0, r->columns / PANEL};
    if (TERMS == 1 && r->group) {
        multiply_panels(r, READ_AND_PACK, PLAIN_ROWS, (struct range){0, ++panels.first});
        r->a = (struct tile_words){r->group, 1, GROUP_ROWS};
        r->group = NULL;
    }
    if (r->a.step_stride == 1)
        multiply_panels(r, READ_ROWS, PLAIN_ROWS, panels);
    else
        multiply_panels(r, READ_GROUP, PLAIN_ROWS, panels);
    multiply_edge(r, PLAIN_ROWS);
    move_down(r, PLAIN_ROWS);
}

/* Leaves the row of tiles at the rows that follow. */
static void tile_row_multiply(struct tile_row *r, int rows)
{
    for (; rows >= PLAIN_ROWS; rows -= PLAIN_ROWS)
        multiply_whole_rows(r);
    if (rows)
        multiply_last_rows(r, rows);
}
