/* A transform along both axes of a row of tiles, as part of a scheme (see scheme_loops.h).
 *
 * Columns of pixels are transformed one by one, so those that neighbouring patches share are done
 * once. Rows are then transformed tile by tile. Everything is inlined, so that whatever the caller
 * knows as a constant costs nothing. */
#pragma once

#include "kernels/simd/band.h"
#include "kernels/simd/functions.h"

#include <float.h>

enum { STRIP_COLUMNS = (BAND_TILES - 1) * TILE + SPAN };

/* A `struct finish` for one block of channels, and two ways to restore exact zeros before it. */
struct strip_finish {
    const vec *bias;
    const float *addend;
    bool relu;
    const uint16_t *blanks; /* as in blank.h, or NULL */
    /* The largest factor that the transform gives each position of an axis, or NULL. With these,
     * results that are smaller than their own rounding error become zero. */
    const float *gains;
};

/* One axis of a transform. */
typedef void line_function(const vec *from, vec *to);

INLINE bool strip_is_regular(struct strip strip, unsigned rows)
{
    return strip.width == LANES && (strip.rows & rows) == rows;
}

/* The same strip, with what strip_is_regular found out as constants. */
INLINE struct strip strip_as_regular(struct strip strip, unsigned rows)
{
    strip.width = LANES;
    strip.rows |= rows;
    return strip;
}

INLINE vec strip_load(struct strip strip, const float *base, int row, int column)
{
    if (!(strip.rows & 1U << row))
        return (vec){0};
    return vec_load(base + (strip.corner + row * strip.row_stride + column * strip.step),
                    strip.width);
}

INLINE void strip_store_column(struct strip strip, int column, vec *values, int side,
                               struct strip_finish finish)
{
    UNROLLED
    for (int row = 0; row < side; row++)
        values[row] = finish.bias ? values[row] + *finish.bias : values[row];
    if (finish.addend) {
        UNROLLED
        for (int row = 0; row < side; row++)
            values[row] += strip_load(strip, finish.addend, row, column);
    }
    if (finish.relu) {
        UNROLLED
        for (int row = 0; row < side; row++)
            values[row] = vec_relu(values[row]);
    }
    UNROLLED
    for (int row = 0; row < side; row++)
        if (strip.rows & 1U << row)
            vec_store(strip.base + (strip.corner + row * strip.row_stride + column * strip.step),
                      values[row], strip.width);
}

/* The second axis, from `side` columns of each tile to positions that are `stride` apart. The
 * tiles' columns start `pitch` apart. */
INLINE void rows_to_positions(line_function *line, vec (*half)[SPAN], int tiles, int side,
                              int pitch, float *to, size_t stride)
{
    for (int row = 0; row < SPAN; row++, to += SPAN * stride)
        for (int tile = 0; tile < tiles; tile++) {
            vec values[SPAN];
            vec results[SPAN];
            UNROLLED
            for (int column = 0; column < side; column++)
                values[column] = half[tile * pitch + column][row];
            line(values, results);
            UNROLLED
            for (size_t column = 0; column < SPAN; column++)
                vec_store(to + tile * LANES + column * stride, results[column], LANES);
        }
}

/* The existing columns of a strip as whole vectors, `step` apart. Missing rows point at zeros. */
struct strip_rows {
    const float *starts[SPAN];
    ptrdiff_t step;
};

INLINE struct strip_rows strip_rows(struct strip from, int side, vec (*copy)[STRIP_COLUMNS])
{
    static const vec zeros[STRIP_COLUMNS];
    struct strip_rows rows = {.step = from.step};
    ptrdiff_t first = from.corner + from.columns.first * from.step;
    UNROLLED
    for (int row = 0; row < side; row++, first += from.row_stride)
        rows.starts[row] = from.rows & 1U << row ? from.base + first : (const float *)zeros;
    if (from.width == LANES && (from.step == LANES || from.rows == bits_below(side)))
        return rows;
    rows.step = LANES;
    UNROLLED
    for (int row = 0; row < side; row++) {
        if (!(from.rows & 1U << row))
            continue;
        for (int column = 0; column < range_length(from.columns); column++)
            copy[row][column] = vec_load(rows.starts[row] + column * from.step, from.width);
        rows.starts[row] = (const float *)copy[row];
    }
    return rows;
}

INLINE void clear_columns(vec (*half)[SPAN], int first, int end)
{
    for (int column = first; column < end; column++) {
        UNROLLED
        for (int row = 0; row < SPAN; row++)
            half[column][row] = (vec){0};
        __asm__ volatile(""); /* or this becomes a call to memset */
    }
}

/* From squares of `side`, a TILE apart, to positions that are `stride` apart. Returns the sum of
 * what it read. */
INLINE vec strip_to_positions(line_function *line, struct strip from, int side, float *to,
                              size_t stride)
{
    vec copy[SPAN][STRIP_COLUMNS];
    vec half[STRIP_COLUMNS][SPAN];
    vec total = {0};
    const struct strip_rows rows = strip_rows(from, side, copy);
    clear_columns(half, 0, from.columns.first);
    clear_columns(half, from.columns.end, (from.tiles - 1) * TILE + side);
    ptrdiff_t at = 0;
    for (int column = from.columns.first; column < from.columns.end; column++, at += rows.step) {
        vec values[SPAN];
        vec sum = values[0] = vec_load(rows.starts[0] + at, LANES);
        UNROLLED
        for (int row = 1; row < side; row++)
            sum += values[row] = vec_load(rows.starts[row] + at, LANES);
        total += sum;
        line(values, half[column]);
    }
    if (from.tiles == 1)
        rows_to_positions(line, half, 1, side, TILE, to, stride);
    else
        rows_to_positions(line, half, from.tiles, side, TILE, to, stride);
    return total;
}

/* How many last places of its terms, all taken as positive, a result is uncertain by. */
#define STRIP_UNCERTAINTY (2 * FLT_EPSILON)

INLINE vec strip_magnitude(const vec *values, const float *gains)
{
    vec sum = gains[0] * vec_abs(values[0]);
    UNROLLED
    for (int i = 1; i < SPAN; i++)
        sum += gains[i] * vec_abs(values[i]);
    return sum;
}

/* Both ways let a NaN pass. */
INLINE void strip_restore_zeros(vec *values, int column, int side, const vec *errors,
                                struct strip_finish finish)
{
    if (finish.gains) {
        UNROLLED
        for (int row = 0; row < side; row++)
            values[row] = vec_if(~(vec_abs(values[row]) < errors[column / side]), values[row]);
    }
    int blanks = finish.blanks ? finish.blanks[column / side] >> column % side * side : 0;
    if ((unsigned)blanks & bits_below(side)) {
        UNROLLED
        for (int row = 0; row < side; row++)
            values[row] *= (float)(~blanks >> row & 1);
    }
}

/* The first axis of one tile, from positions that are `stride` apart to `side` columns. Returns the
 * rounding error of its results, if there are `gains`. */
INLINE vec rows_from_positions(line_function *line, const float *from, size_t stride,
                               vec (*half)[SPAN], int side, const float *gains)
{
    vec error = {0};
    for (int row = 0; row < SPAN; row++, from += SPAN * stride) {
        vec values[SPAN];
        vec results[SPAN];
        UNROLLED
        for (size_t column = 0; column < SPAN; column++)
            values[column] = vec_load(from + column * stride, LANES);
        if (gains)
            error += STRIP_UNCERTAINTY * gains[row] * strip_magnitude(values, gains);
        line(values, results);
        UNROLLED
        for (int column = 0; column < side; column++)
            half[column][row] = results[column];
    }
    return error;
}

/* From positions that are `stride` apart to squares of `side`, next to each other. */
INLINE void strip_from_positions(line_function *line, const float *from, size_t stride,
                                 struct strip to, int side, struct strip_finish finish)
{
    vec half[BAND_TILES * SPAN][SPAN];
    vec errors[BAND_TILES];
    for (int tile = 0; tile < to.tiles; tile++)
        errors[tile] = rows_from_positions(line, from + tile * LANES, stride, half + tile * side,
                                           side, finish.gains);
    for (int column = 0; column < to.columns.end; column++) {
        vec results[SPAN];
        line(half[column], results);
        strip_restore_zeros(results, column, side, errors, finish);
        strip_store_column(to, column, results, side, finish);
    }
}
