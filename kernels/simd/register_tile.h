/* A register tile of a matrix product stays in twelve registers while its sum runs: each step loads
 * two or three vectors of b, and broadcasts six or four numbers of a. That fits the 16 registers of
 * AVX2. */
#pragma once

#include "kernels/register_tile.h"
#include "kernels/simd/vector.h"

/* Passed by value, so that its sides are constants as soon as it is inlined. */
struct register_tile {
    int rows, columns;
    vec (*sums)[REGISTER_TILE_COLUMNS];
};

INLINE void register_tile_step(struct register_tile tile, const float *a, size_t row_stride,
                               const float *b, size_t column_stride)
{
    vec right[REGISTER_TILE_COLUMNS];
    UNROLLED
    for (int j = 0; j < tile.columns; j++)
        right[j] = vec_load(b + (size_t)j * column_stride, LANES);
    UNROLLED
    for (int i = 0; i < tile.rows; i++) {
        vec left = vec_all(a[(size_t)i * row_stride]);
        UNROLLED
        for (int j = 0; j < tile.columns; j++)
            tile.sums[i][j] += left * right[j];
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
