/* What the vector loops of attention and recurrence share: moving rows of plain tensors in and out
 * of the matrices that product.h multiplies. Lanes past a row's width are zero. */
#pragma once

#include "kernels/sequence/loops.h"
#include "kernels/simd/product.h"

INLINE float *matrix_at(struct matrix matrix, int block, int item)
{
    return matrix.values + (size_t)block * matrix.stride + (size_t)item * LANES;
}

INLINE void vec_add_to(float *to, vec terms)
{
    vec_store(to, vec_load(to, LANES) + terms, LANES);
}

/* The same matrix, without its first items. */
INLINE struct matrix matrix_from(struct matrix matrix, int item)
{
    matrix.values = matrix_at(matrix, 0, item);
    return matrix;
}

INLINE void matrix_put(struct matrix matrix, int item, const float *row, int width, bool adds)
{
    float *to = matrix_at(matrix, 0, item);
    for (; width >= LANES; width -= LANES, row += LANES, to += matrix.stride)
        vec_store(to, adds ? vec_load(row, LANES) + vec_load(to, LANES) : vec_load(row, LANES),
                  LANES);
    for (int lane = 0; width && lane < LANES; lane++)
        to[lane] = (lane < width ? row[lane] : 0) + (adds ? to[lane] : 0);
}

INLINE void matrix_get(struct matrix matrix, int item, float *row, int width, bool adds)
{
    const float *from = matrix_at(matrix, 0, item);
    for (; width >= LANES; width -= LANES, row += LANES, from += matrix.stride)
        vec_store(row, adds ? vec_load(from, LANES) + vec_load(row, LANES) : vec_load(from, LANES),
                  LANES);
    for (int lane = 0; lane < width; lane++)
        row[lane] = from[lane] + (adds ? row[lane] : 0);
}

/* Part of a plain tensor. */
struct strided_rows {
    float *values;
    size_t stride;
    int count, width;
};

#define rows_gather OF_VARIANT(rows_gather)
#define rows_gather_columns OF_VARIANT(rows_gather_columns)
#define rows_scatter OF_VARIANT(rows_scatter)

/* Each row becomes an item. Those from there up to `items` are cleared. */
void rows_gather(struct strided_rows rows, struct matrix to, int items);

/* Each column becomes an item, and those up to a whole number of vectors are cleared. */
void rows_gather_columns(struct strided_rows rows, struct matrix to);

/* Does nothing to rows without values. */
void rows_scatter(struct matrix from, struct strided_rows rows);

size_t OF_VARIANT(attention_thread_floats)(const struct attention_plan *plan);
void OF_VARIANT(attention_forward)(const struct attention_plan *plan,
                                   const struct kernel_call *call);
void OF_VARIANT(attention_backward)(const struct attention_plan *plan,
                                    const struct kernel_call *call);
void OF_VARIANT(recurrent_prepare)(const struct recurrent_plan *plan,
                                   const struct kernel_call *call, enum pass pass);
void OF_VARIANT(recurrent_run)(const struct recurrent_plan *plan, const struct kernel_call *call,
                               const struct recurrent_arrays *arrays, enum pass pass);
