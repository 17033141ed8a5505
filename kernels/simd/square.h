/* A small square of vectors in memory, and its transform along both axes. Everything here is
 * inlined, so that whatever the caller knows as a constant costs nothing. */
#pragma once

#include "kernels/simd/vector.h"

enum { MAX_SIDE = 6 };

struct square {
    float *base;
    ptrdiff_t corner, row_stride, step; /* in floats; the corner may lie outside the tensor */
    unsigned rows, columns;             /* a bit for each that exists; the rest read as zero */
    size_t width;                       /* of each vector */
};

/* A `struct finish` for one block of channels. */
struct square_finish {
    bool has_bias, relu;
    vec bias;
    const float *addend;
};

/* One axis of a transform. */
typedef void line_function(const vec *from, vec *to);

INLINE unsigned bits_below(int count)
{
    return (1U << count) - 1;
}

INLINE bool square_has(struct square square, int row, int column)
{
    return (square.rows & 1U << row) && (square.columns & 1U << column);
}

INLINE ptrdiff_t square_index(struct square square, int row, int column)
{
    return square.corner + row * square.row_stride + column * square.step;
}

INLINE vec square_load(struct square square, int row, int column)
{
    if (!square_has(square, row, column))
        return (vec){0};
    return vec_load(square.base + square_index(square, row, column), square.width);
}

INLINE void square_store(struct square square, int row, int column, vec value,
                         struct square_finish finish)
{
    if (!square_has(square, row, column))
        return;
    ptrdiff_t at = square_index(square, row, column);
    if (finish.has_bias)
        value += finish.bias;
    if (finish.addend)
        value += vec_load(finish.addend + at, square.width);
    vec_store(square.base + at, finish.relu ? vec_relu(value) : value, square.width);
}

/* Whether the square has whole vectors next to each other, in all the rows and columns named. */
INLINE bool square_is_regular(struct square square, unsigned lines)
{
    return square.step == LANES && square.width == LANES &&
           (square.rows & square.columns & lines) == lines;
}

/* The same square, with what square_is_regular found out as constants. */
INLINE struct square square_as_regular(struct square square, unsigned lines)
{
    square.step = LANES;
    square.width = LANES;
    square.rows |= lines;
    square.columns |= lines;
    return square;
}

/* Returns the sum of what it read. */
INLINE vec square_transform(line_function *line, struct square from, int from_side,
                            struct square to, int to_side, struct square_finish finish)
{
    vec half[MAX_SIDE][MAX_SIDE];
    vec total = {0};
    UNROLLED
    for (int row = 0; row < from_side; row++) {
        vec values[MAX_SIDE];
        vec sum = values[0] = square_load(from, row, 0);
        UNROLLED
        for (int column = 1; column < from_side; column++)
            sum += values[column] = square_load(from, row, column);
        line(values, half[row]);
        total += sum;
    }
    UNROLLED
    for (int column = 0; column < to_side; column++) {
        vec values[MAX_SIDE];
        vec results[MAX_SIDE];
        UNROLLED
        for (int row = 0; row < from_side; row++)
            values[row] = half[row][column];
        line(values, results);
        UNROLLED
        for (int row = 0; row < to_side; row++)
            square_store(to, row, column, results[row], finish);
    }
    return total;
}
