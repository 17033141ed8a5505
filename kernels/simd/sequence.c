#include "kernels/simd/sequence.h"

void rows_gather(struct strided_rows rows, struct matrix to, int items)
{
    for (int row = 0; row < rows.count; row++)
        matrix_put(to, row, rows.values + (size_t)row * rows.stride, rows.width, false);
    for (int block = 0; items > rows.count && block * LANES < rows.width; block++)
        memset(matrix_at(to, block, rows.count), 0, (size_t)(items - rows.count) * sizeof(vec));
}

INLINE void gather_square(const float *from, size_t stride, size_t height, size_t width, float *to)
{
    vec square[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        square[i] = i < height ? vec_load(from + i * stride, width) : (vec){0};
    vec_transpose(square);
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        vec_store(to + i * LANES, square[i], LANES);
}

void rows_gather_columns(struct strided_rows rows, struct matrix to)
{
    for (int block = 0; block * LANES < rows.count; block++)
        for (int column = 0; column < rows.width; column += LANES) {
            const float *from = rows.values + (size_t)block * LANES * rows.stride + column;
            size_t height = block_width(rows.count, block);
            size_t width = block_width(rows.width, column / LANES);
            if (height == LANES && width == LANES)
                gather_square(from, rows.stride, LANES, LANES, matrix_at(to, block, column));
            else
                gather_square(from, rows.stride, height, width, matrix_at(to, block, column));
        }
}

void rows_scatter(struct matrix from, struct strided_rows rows)
{
    for (int row = 0; rows.values && row < rows.count; row++)
        matrix_get(from, row, rows.values + (size_t)row * rows.stride, rows.width, false);
}

const struct sequence_loops OF_VARIANT(sequence_loops) = {
    .attention_thread_floats = OF_VARIANT(attention_thread_floats),
    .attention_forward = OF_VARIANT(attention_forward),
    .attention_backward = OF_VARIANT(attention_backward),
    .recurrent_prepare = OF_VARIANT(recurrent_prepare),
    .recurrent_run = OF_VARIANT(recurrent_run),
};
