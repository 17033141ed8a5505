/* Transposes and rounds the weights of kernels/spatial/gemm.h, in each call. The work is shared
 * among the threads of the enclosing team, which must all call prepare_weights. */
#pragma once

#include "kernels/simd/spatial.h"

static void transpose_block(const float *from, float *to)
{
    vec rows[LANES];
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = vec_load(from + lane * LANES, LANES);
    vec_transpose(rows);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        vec_store(to + lane * LANES, rows[lane], LANES);
}

static void transpose_weights(const struct gemm_plan *plan, const float *from, float *to)
{
    size_t ins = (size_t)plan->block_count;
    size_t outs = (size_t)plan->out_blocks;
#pragma omp for collapse(2)
    for (size_t group = 0; group < (size_t)plan->groups; group++)
        for (size_t out = 0; out < outs; out++)
            for (size_t in = 0; in < ins; in++)
                transpose_block(from + ((group * outs + out) * ins + in) * LANES * LANES,
                                to + ((group * ins + in) * outs + out) * LANES * LANES);
}

/* Each block of columns keeps its place, and fills half of it. */
static void pair_weights(const struct gemm_plan *plan, bool transposed, const float *from,
                         float *to)
{
    int depth = transposed ? plan->out_blocks : plan->block_count;
    int columns = plan->groups * (transposed ? plan->block_count : plan->out_blocks);
    size_t stride = (size_t)depth * LANES * LANES;
#pragma omp for
    for (size_t column = 0; column < (size_t)columns; column++)
        plan->bf16->pair_weights(from + column * stride, depth, to + column * stride);
}

/* Returns the weights as the products want them. */
static float *prepare_weights(const struct gemm_plan *plan, const struct linear *linear,
                              float *from)
{
    bool backward = linear->filter.mirrored;
    if (backward)
        transpose_weights(plan, from, linear->scratch);
    if (plan->bf16)
        pair_weights(plan, backward, backward ? linear->scratch : from, linear->scratch);
    return backward || plan->bf16 ? linear->scratch : from;
}
