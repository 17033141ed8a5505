/* A register tile of a matrix product stays in registers while its sum runs. Each step loads a
 * vector of b for each of its columns, and broadcasts a word of a for each of its rows.
 *
 * A word is one float32 term of the sum. A file that defines TERMS as 2 before it includes this
 * gets the same loops on words that are pairs of bfloat16 terms (pairs.h). */
#pragma once

#include "kernels/simd/pairs.h"
#include "kernels/simd/tiles.h"

#ifndef TERMS
#define TERMS 1
#endif

/* Passed by value, so that its sides are constants as soon as it is inlined. */
struct register_tile {
    int rows, columns;
    vec (*sums)[TILE_MOST_COLUMNS];
};

INLINE void register_tile_step(struct register_tile tile, const float *a, size_t row_stride,
                               const float *b, size_t column_stride)
{
    vec right[TILE_MOST_COLUMNS];
    UNROLLED
    for (int j = 0; j < tile.columns; j++)
        right[j] = vec_load(b + (size_t)j * column_stride, LANES);
    UNROLLED
    for (int i = 0; i < tile.rows; i++) {
        const float *word = a + (size_t)i * row_stride;
        vec left = TERMS == 2 ? pairs_all(word) : vec_all(*word);
        UNROLLED
        for (int j = 0; j < tile.columns; j++)
            tile.sums[i][j] = TERMS == 2 ? pairs_multiply_add(tile.sums[i][j], left, right[j])
                                         : tile.sums[i][j] + left * right[j];
    }
}

INLINE void register_tile_add(struct register_tile tile, const float *terms, size_t row_stride,
                              size_t column_stride)
{
    UNROLLED
    for (int j = 0; j < tile.columns; j++) {
        UNROLLED
        for (int i = 0; i < tile.rows; i++)
            tile.sums[i][j] +=
                vec_load(terms + (size_t)i * row_stride + (size_t)j * column_stride, LANES);
    }
}
