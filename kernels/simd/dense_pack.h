/* The operands of a dense product, in the order in which its register tiles read them.
 *
 *     a panel of b                      [step of the sum][a tile's columns]
 *     a tile's rows of a                [row][step], which in float32 stay where they lie
 *     a group of a transposed a         [step][the rows of two tiles]
 *
 * In bfloat16 the terms of a sum come in groups of two vectors' length, and a step has one from
 * each half of its group. The last group is filled with zeros. */
#pragma once

#include "kernels/caches.h"
#include "kernels/sequence/dense_plan.h"
#include "kernels/simd/register_tile.h"

enum { PANEL = PLAIN_COLUMNS * LANES, GROUP_ROWS = GROUP_TILES * PLAIN_ROWS };

/* Part of an operand, as it lies. */
struct dense_part {
    const float *values;
    size_t stride;
    int count, width;
};

INLINE struct dense_part dense_part_of(struct dense_operand operand, struct range rows,
                                       struct range columns)
{
    struct range down = operand.transposed ? columns : rows;
    struct range across = operand.transposed ? rows : columns;
    return (struct dense_part){operand.values + (size_t)down.first * operand.stride + across.first,
                               operand.stride, range_length(down), range_length(across)};
}

/* The steps of a sum of so many terms. */
INLINE int steps_of(int terms)
{
    return terms / (TERMS * LANES) * LANES + MIN(terms % (TERMS * LANES), LANES);
}

/* A vector of steps, from `left` terms that lie side by side. */
INLINE vec words_along(const float *terms, int left)
{
    vec low = vec_load(terms, (size_t)MIN(left, LANES));
    if (TERMS == 1)
        return low;
    return pairs_of(low, left > LANES ? vec_load(terms + LANES, (size_t)MIN(left - LANES, LANES))
                                      : (vec){0});
}

/* One step of a vector of columns, from a matrix that has a row for each term. */
INLINE vec words_across(struct dense_part part, int step, int column, bool whole)
{
    int row = TERMS == 1 ? step : step / LANES * TERMS * LANES + step % LANES;
    const float *terms = part.values + (size_t)row * part.stride + column;
    size_t width = whole ? LANES : (size_t)MIN(part.width - column, LANES);
    if (TERMS == 1)
        return vec_load(terms, width);
    return pairs_of(vec_load(terms, width), row + LANES < part.count
                                                ? vec_load(terms + LANES * part.stride, width)
                                                : (vec){0});
}

static void pack_rows(struct dense_part a, float *to, size_t stride)
{
    for (int row = 0; row < a.count; row++, a.values += a.stride, to += stride) {
        int term = 0;
#pragma GCC unroll 4
        for (; term + TERMS * LANES <= a.width; term += TERMS * LANES)
            vec_store(to + term / TERMS, words_along(a.values + term, TERMS * LANES), LANES);
        if (term < a.width)
            vec_store(to + term / TERMS, words_along(a.values + term, a.width - term), LANES);
    }
}

/* It writes up to a vector past the group. */
static void pack_group(struct dense_part a, float *to)
{
    for (int step = 0; step < steps_of(a.count); step++, to += GROUP_ROWS)
        for (int row = 0; row < a.width; row += LANES)
            vec_store(to + row, words_across(a, step, row, false), LANES);
}

static void pack_panels(struct dense_part b, float *panels, size_t panel_floats)
{
    for (int step = 0; step < steps_of(b.count); step++, panels += PANEL) {
        float *to = panels;
        int column = 0;
        for (; column + PANEL <= b.width; column += PANEL, to += panel_floats) {
            UNROLLED
            for (int at = 0; at < PANEL; at += LANES)
                vec_store(to + at, words_across(b, step, column + at, true), LANES);
        }
        for (; column < b.width; column += LANES, to += LANES)
            vec_store(to, words_across(b, step, column, false), LANES);
    }
}

INLINE void pack_square(const float *from, size_t stride, int columns, int terms, float *to)
{
    vec square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = i < columns ? words_along(from + (size_t)i * stride, terms) : (vec){0};
    vec_transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < terms)
            vec_store(to + i * PANEL, square[i], LANES);
}

/* From a matrix that has a row for each column. */
static void pack_transposed(struct dense_part b, float *panels, size_t panel_floats)
{
    for (int column = 0; column < b.count; column += LANES, b.values += LANES * b.stride) {
        float *to = panels + (size_t)(column / PANEL) * panel_floats + column % PANEL;
        for (int term = 0; term < b.width; term += TERMS * LANES, to += LANES * PANEL)
            if (column + LANES <= b.count && term + TERMS * LANES <= b.width)
                pack_square(b.values + term, b.stride, LANES, TERMS * LANES, to);
            else
                pack_square(b.values + term, b.stride, b.count - column, b.width - term, to);
    }
}

static void pack_block(struct dense_operand b, struct range slice, struct range columns,
                       float *panels, size_t panel_floats)
{
    (b.transposed ? pack_transposed : pack_panels)(dense_part_of(b, slice, columns), panels,
                                                   panel_floats);
}
