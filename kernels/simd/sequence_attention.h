/* Where attention finds its values. A tile's scores lie as [query block][key][query lane], so a
 * softmax runs down a column of vectors and never across lanes, and every product is one of the two
 * in product.h. */
#pragma once

#include "kernels/simd/sequence.h"

enum { QUERIES, KEYS, VALUES };

/* A thread's scratch. Rows are items of `keys`, `queries` and so on, and of `columns` the columns.
 */
struct attention_scratch {
    struct matrix keys, values, key_gradient, value_gradient;
    struct matrix queries, result, columns; /* of a tile; the result is also its gradient */
    struct matrix weights, kept, gradient;  /* of scores: after softmax, after dropout, backward */
    struct matrix factors, factor_gradient, gains;
    size_t floats;
};

struct attention_job {
    const struct attention_plan *plan;
    const struct kernel_call *call;
    const struct attention_settings *settings;
    struct attention_scratch space;
    struct prefetch prefetch;
    bool drops;

    int task, sequence, key_head, head;
    struct range queries, keys; /* of the tile */
};

static inline struct matrix take(struct attention_scratch *space, float *scratch, int width,
                                 int items)
{
    struct matrix matrix = {scratch ? scratch + space->floats : NULL,
                            caches_odd_lines((size_t)items * LANES), divide_up(width, LANES)};
    space->floats += matrix.stride * (size_t)matrix.blocks;
    return matrix;
}

static inline struct attention_scratch lay_out(const struct attention_plan *plan, float *scratch)
{
    int widest = divide_up(MAX(plan->key_width, plan->value_width), LANES) * LANES;
    struct attention_scratch space = {0};
    space.keys = take(&space, scratch, plan->key_width, plan->keys);
    space.values = take(&space, scratch, plan->value_width, plan->keys);
    space.key_gradient = take(&space, scratch, plan->key_width, plan->keys);
    space.value_gradient = take(&space, scratch, plan->value_width, plan->keys);
    space.queries = take(&space, scratch, plan->key_width, plan->tile);
    space.result = take(&space, scratch, widest, plan->tile);
    space.columns = take(&space, scratch, plan->tile, widest);
    int keys = divide_up(plan->keys, LANES) * LANES;
    space.weights = take(&space, scratch, plan->tile, keys);
    space.kept = take(&space, scratch, plan->tile, keys);
    space.gradient = take(&space, scratch, plan->tile, keys);
    space.factors = take(&space, scratch, plan->key_width, 1);
    space.factor_gradient = take(&space, scratch, plan->key_width, 1);
    space.gains = take(&space, scratch, plan->tile, 1);
    return space;
}

/* One head's part of a tensor that lies as [sequence][row][head][width], which may be NULL. */
static inline struct strided_rows head_rows(float *tensor, size_t first, int count, int heads,
                                            int head, int width)
{
    size_t stride = (size_t)heads * (size_t)width;
    return (struct strided_rows){tensor ? tensor + first * stride + (size_t)head * (size_t)width
                                        : NULL,
                                 stride, count, width};
}

static inline struct strided_rows key_rows(const struct attention_job *job, float *tensor,
                                           int width)
{
    return head_rows(tensor, (size_t)job->sequence * (size_t)job->plan->keys, job->plan->keys,
                     job->settings->key_heads, job->key_head, width);
}

static inline struct strided_rows tile_rows(const struct attention_job *job, float *tensor,
                                            int width)
{
    size_t first = (size_t)job->sequence * (size_t)job->plan->queries + (size_t)job->queries.first;
    return head_rows(tensor, first, range_length(job->queries), job->settings->heads, job->head,
                     width);
}

static inline size_t head_number(const struct attention_job *job, int sequence)
{
    return (size_t)sequence * (size_t)job->settings->heads + (size_t)job->head;
}

static inline struct strided_rows score_rows(const struct attention_job *job, float *tensor)
{
    size_t first =
        head_number(job, job->sequence) * (size_t)job->plan->queries + (size_t)job->queries.first;
    return head_rows(tensor, first, range_length(job->queries), 1, 0, job->plan->keys);
}

static inline struct strided_rows factor_row(const struct attention_job *job, bool gradient)
{
    const struct kernel_input *in = &job->call->in[2 + job->plan->has_values];
    return head_rows(gradient ? in->dx : in->x, (size_t)job->sequence, 1, 1, 0,
                     job->plan->key_width);
}

static inline int tile_blocks(const struct attention_job *job)
{
    return divide_up(range_length(job->queries), LANES);
}

/* The part of a matrix of scores that the tile uses. */
static inline struct matrix in_tile(const struct attention_job *job, struct matrix scores)
{
    scores.blocks = tile_blocks(job);
    return matrix_from(scores, job->keys.first);
}

void OF_VARIANT(attention_run_tile)(struct attention_job *job, bool backward);
