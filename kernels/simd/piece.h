/* A piece of a matrix product stays in twelve vector registers while its sum runs: each step loads
 * two or three vectors of b, and broadcasts six or four numbers of a. That fits the 16 registers of
 * AVX2. */
#pragma once

#include "kernels/simd/vector.h"

/* Passed by value, so that its sides are constants as soon as it is inlined. */
struct piece {
    int rows, columns;
    vec (*sums)[PIECE_MAX_COLUMNS];
};

INLINE void piece_step(struct piece piece, const float *a, size_t row_stride, const float *b,
                       size_t column_stride)
{
    vec right[PIECE_MAX_COLUMNS];
    UNROLLED
    for (int j = 0; j < piece.columns; j++)
        right[j] = vec_load(b + (size_t)j * column_stride, LANES);
    UNROLLED
    for (int i = 0; i < piece.rows; i++) {
        vec left = vec_all(a[(size_t)i * row_stride]);
        UNROLLED
        for (int j = 0; j < piece.columns; j++)
            piece.sums[i][j] += left * right[j];
    }
}

INLINE void piece_add(struct piece piece, const float *terms, size_t row_stride,
                      size_t column_stride)
{
    UNROLLED
    for (int j = 0; j < piece.columns; j++) {
        UNROLLED
        for (int i = 0; i < piece.rows; i++)
            piece.sums[i][j] +=
                vec_load(terms + (size_t)i * row_stride + (size_t)j * column_stride, LANES);
    }
}
