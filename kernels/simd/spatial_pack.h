/* Moves between tensors and the packed matrices of kernels/spatial/gemm.h. */
#pragma once

#include "kernels/simd/product.h"
#include "kernels/simd/spatial.h"

/* From x to the packed matrix, or back. A block's first piece clears its other lanes. */
enum move { MOVE_SET, MOVE_ADD, MOVE_BACK };

INLINE void move_vector(float *x, float *packed, vec_bits mask, enum move move)
{
    float *to = move == MOVE_BACK ? x : packed;
    vec value = (vec)((vec_bits)vec_load(move == MOVE_BACK ? packed : x, LANES) & mask);
    vec_store(to, move == MOVE_SET ? value : vec_load(to, LANES) + value, LANES);
}

/* A vector that begins at `start` in a row, and does not lie wholly within it. */
INLINE void move_edge(float *row, ptrdiff_t length, ptrdiff_t start, const struct gemm_piece *piece,
                      float *packed, enum move move)
{
    if (move == MOVE_SET)
        vec_store(packed, (vec){0}, LANES);
    ptrdiff_t end = MIN(piece->lane + piece->width, length - start);
    for (ptrdiff_t lane = MAX(-start, piece->lane); lane < end; lane++) {
        if (move == MOVE_BACK)
            row[start + lane] += packed[lane];
        else
            packed[lane] = row[start + lane];
    }
}

/* One piece of the windows of some columns of an output row. */
INLINE void move_piece(const struct gemm_plan *plan, const struct gemm_piece *piece, float *row,
                       struct range columns, float *packed, enum move move)
{
    vec_bits mask = (vec_lanes() >= piece->lane) & (vec_lanes() < piece->lane + piece->width);
    ptrdiff_t step = (ptrdiff_t)plan->column_floats;
    ptrdiff_t at = piece->start + columns.first * step;
    int first = MIN(piece->first, columns.end);
    int end = MIN(piece->end, columns.end);
    int column = columns.first;
    for (; column < first; column++, at += step, packed += LANES)
        move_edge(row, (ptrdiff_t)plan->row_floats, at, piece, packed, move);
#pragma GCC unroll 2
    for (; column < end; column++, at += step, packed += LANES)
        move_vector(row + at, packed, mask, move);
    for (; column < columns.end; column++, at += step, packed += LANES)
        move_edge(row, (ptrdiff_t)plan->row_floats, at, piece, packed, move);
}

/* No block has less than one piece. */
INLINE int first_piece(const struct gemm_plan *plan, int block)
{
    int piece = block;
    while (piece < plan->piece_count && plan->pieces[piece].block < block)
        piece += block - plan->pieces[piece].block;
    return piece;
}

/* Copies some blocks of the windows of `pixels` from one sample of x to `packed`, or adds `packed`
 * to them. */
INLINE void move_windows(const struct gemm_plan *plan, struct range blocks, float *x,
                         struct range pixels, struct matrix packed, bool packs)
{
    const struct gemm_piece *begin = plan->pieces + first_piece(plan, blocks.first);
    const struct gemm_piece *end = plan->pieces + first_piece(plan, blocks.end);
    for (int pixel = pixels.first; pixel < pixels.end;) {
        int line = pixel / plan->out[2];
        int top = line % plan->out[1] * plan->stride[1];
        int front = line / plan->out[1] % plan->out[0] * plan->stride[0];
        int step = line / plan->out[1] / plan->out[0];
        struct range columns =
            subrange((struct range){0, plan->out[2]}, pixel % plan->out[2], pixels.end - pixel);
        for (const struct gemm_piece *piece = begin; piece < end; piece++) {
            float *to = packed.values + (size_t)(piece->block - blocks.first) * packed.stride +
                        (pixel - pixels.first) * LANES;
            int layer = front + piece->layer;
            int row = top + piece->row;
            if (layer < 0 || layer >= plan->in[0] || row < 0 || row >= plan->in[1]) {
                if (packs && piece->lane == 0)
                    memset(to, 0, (size_t)range_length(columns) * sizeof(vec));
                continue;
            }
            int rows = (step * plan->in[0] + layer) * plan->in[1] + row;
            float *from = x + piece->plane + (size_t)rows * plan->row_floats;
            if (packs && piece->lane == 0)
                move_piece(plan, piece, from, columns, to, MOVE_SET);
            else
                move_piece(plan, piece, from, columns, to, packs ? MOVE_ADD : MOVE_BACK);
        }
        pixel += range_length(columns);
    }
}

/* From `items` pixels of a plain tensor. */
static void pack_pixels(const float *from, int items, int channels, struct matrix packed)
{
    for (int block = 0; block < packed.blocks; block++) {
        size_t width = block_width(channels, block);
        float *to = packed.values + (size_t)block * packed.stride;
        for (ptrdiff_t item = 0; item < items; item++)
            vec_store(to + item * LANES, vec_load(from + item * channels + block * LANES, width),
                      LANES);
    }
}

/* To `items` pixels of a plain tensor. */
static void unpack_pixels(struct matrix packed, int items, int channels, float *to,
                          struct finish finish)
{
    for (int block = 0; block < packed.blocks; block++) {
        size_t width = block_width(channels, block);
        const float *from = packed.values + (size_t)block * packed.stride;
        vec bias = finish.bias ? vec_load(finish.bias + block * LANES, width) : (vec){0};
        for (ptrdiff_t item = 0; item < items; item++) {
            ptrdiff_t at = item * channels + block * LANES;
            vec value = vec_load(from + item * LANES, LANES) + bias;
            if (finish.addend)
                value += vec_load(finish.addend + at, width);
            vec_store(to + at, finish.relu ? vec_relu(value) : value, width);
        }
    }
}
