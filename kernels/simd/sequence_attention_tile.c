/* Attention for one tile of queries. */
#include "base/random.h"
#include "kernels/simd/functions.h"
#include "kernels/simd/sequence_attention.h"
#include "kernels/sums.h"

#include <float.h>

/* scores[query][key] = the query's row . the key's */
static void multiply_pairs(struct attention_job *job, struct strided_rows by_query,
                           struct matrix by_key, struct matrix scores)
{
    rows_gather_columns(by_query, job->space.columns);
    product_over_channels(&(struct product){
        matrix_from(by_key, job->keys.first), job->space.columns, in_tile(job, scores),
        range_length(job->keys), .prefetch = &job->prefetch, .bf16 = job->plan->bf16});
}

/* to[query] = the sum over keys of scores[query][key] * by_key[key] */
static void sum_over_keys(struct attention_job *job, struct matrix scores, struct matrix by_key,
                          struct strided_rows to)
{
    struct matrix result = job->space.result;
    result.blocks = by_key.blocks;
    struct product product = {in_tile(job, scores), matrix_from(by_key, job->keys.first), result,
                              .prefetch = &job->prefetch, .bf16 = job->plan->bf16};
    int left = range_length(job->keys);
    do {
        product.items = MIN(left, SUM_RUN);
        product_over_items(&product);
        product.a = matrix_from(product.a, product.items);
        product.b = matrix_from(product.b, product.items);
        product.finish.addend = result.values;
        left -= product.items;
    } while (left > 0);
    rows_scatter(result, to);
}

/* by_key[key] += the sum over queries of scores[query][key] * the query's row */
static void sum_over_queries(struct attention_job *job, struct matrix scores,
                             struct strided_rows by_query, struct matrix by_key)
{
    struct matrix sums = matrix_from(by_key, job->keys.first);
    rows_gather(by_query, job->space.result, tile_blocks(job) * LANES);
    product_over_channels(&(struct product){.a = in_tile(job, scores),
                                            .b = job->space.result,
                                            .c = sums,
                                            .items = range_length(job->keys),
                                            .finish.addend = sums.values,
                                            .prefetch = &job->prefetch,
                                            .bf16 = job->plan->bf16});
}

static void add_pairs(struct attention_job *job, struct strided_rows queries)
{
    const struct attention_scratch *space = &job->space;
    rows_gather_columns(queries, space->columns);
    for (int block = 0; block < tile_blocks(job); block++)
        for (int key = job->keys.first; key < job->keys.end; key++) {
            vec sum = {0};
            for (int c = 0; c < queries.width; c++)
                sum += matrix_at(space->factors, c / LANES, 0)[c % LANES] *
                       vec_tanh(vec_load(matrix_at(space->columns, block, c), LANES) +
                                matrix_at(space->keys, c / LANES, key)[c % LANES]);
            vec_store(matrix_at(space->weights, block, key), sum, LANES);
        }
}

/* For one block of a query's channels, and a run of keys. */
static void add_run_backward(const struct attention_scratch *space, int block, int query,
                             struct range keys)
{
    vec factors = vec_load(matrix_at(space->factors, block, 0), LANES);
    vec own = vec_load(matrix_at(space->queries, block, query), LANES);
    vec by_query = {0};
    vec by_factors = {0};
    for (int key = keys.first; key < keys.end; key++) {
        float gradient = matrix_at(space->gradient, query / LANES, key)[query % LANES];
        vec value = vec_tanh(own + vec_load(matrix_at(space->keys, block, key), LANES));
        vec term = gradient * factors * (1 - value * value);
        vec_add_to(matrix_at(space->key_gradient, block, key), term);
        by_query += term;
        by_factors += gradient * value;
    }
    vec_add_to(matrix_at(space->result, block, query), by_query);
    vec_add_to(matrix_at(space->factor_gradient, block, 0), by_factors);
}

static void add_pairs_backward(struct attention_job *job, struct strided_rows queries,
                               struct strided_rows query_gradient)
{
    const struct attention_scratch *space = &job->space;
    rows_gather(queries, space->queries, queries.count);
    for (int block = 0; block < space->keys.blocks; block++)
        for (int query = 0; query < queries.count; query++) {
            vec_store(matrix_at(space->result, block, query), (vec){0}, LANES);
            for (int key = job->keys.first; key < job->keys.end; key += SUM_RUN)
                add_run_backward(space, block, query, subrange(job->keys, key, SUM_RUN));
        }
    rows_scatter(space->result, query_gradient);
}

INLINE void hide(float *score, vec_bits where)
{
    vec_store(score, vec_select(where, vec_all(-INFINITY), vec_load(score, LANES)), LANES);
}

static void apply_mask(const struct attention_job *job, const struct attention_mask *mask,
                       int block)
{
    float *scores = matrix_at(job->space.weights, block, 0);
    size_t width = block_width(range_length(job->queries), block);
    const float *values = job->call->in[mask->input].x +
                          (size_t)job->sequence * mask->sequence_stride +
                          (size_t)job->head * mask->head_stride +
                          (size_t)(job->queries.first + block * LANES) * mask->query_stride;
    vec shown = {0};
    for (int key = job->keys.first; key < job->keys.end; key++) {
        const float *of_key = values + (size_t)key * mask->key_stride;
        if (!mask->query_stride)
            shown = vec_all(*of_key);
        else if (mask->key_stride || key == job->keys.first)
            for (size_t lane = 0; lane < width; lane++)
                shown[lane] = of_key[lane * mask->query_stride];
        hide(scores + key * LANES, shown == 0);
    }
}

static void apply_masks(const struct attention_job *job, int block)
{
    for (int m = 0; m < job->plan->mask_count; m++)
        apply_mask(job, &job->plan->masks[m], block);
    int reach = job->settings->reach ? job->settings->reach : INT32_MAX;
    int ahead = job->settings->causal ? 1 : reach;
    int first = job->queries.first + block * LANES;
    float *scores = matrix_at(job->space.weights, block, 0);
    for (int key = job->keys.first; key < job->keys.end; key++)
        if (key - first >= ahead || first + LANES - 1 - key >= reach) {
            vec_bits behind = vec_lanes() + (first - key);
            hide(scores + key * LANES, (behind <= -ahead) | (behind >= reach));
        }
}

/* Also notes the slope of the softmax's argument by the score, which is zero if all keys are
 * masked. */
static void softmax_block(const struct attention_job *job, int block)
{
    float *first = matrix_at(job->space.weights, block, job->keys.first);
    float *end = matrix_at(job->space.weights, block, job->keys.end);
    float gain = (float)job->settings->gain;
    vec top = vec_all(-FLT_MAX);
    for (float *at = first; at < end; at += LANES)
        top = vec_max(top, vec_load(at, LANES));
    vec sum = {0};
    for (float *at = first; at < end;) {
        vec run = {0};
        for (float *run_end = at + MIN(end - at, SUM_RUN * LANES); at < run_end; at += LANES) {
            vec value = vec_exp((vec_load(at, LANES) - top) * gain);
            vec_store(at, value, LANES);
            run += value;
        }
        sum += run;
    }
    vec_bits all_masked = sum == 0;
    float even = job->settings->blind_averages ? 1 / (float)job->plan->keys : 0;
    vec factor = vec_select(all_masked, (vec){0}, 1 / sum);
    vec floor = vec_select(all_masked, vec_all(even), (vec){0});
    for (float *at = first; at < end; at += LANES)
        vec_store(at, vec_load(at, LANES) * factor + floor, LANES);
    vec_store(matrix_at(job->space.gains, block, 0),
              vec_select(all_masked, (vec){0}, vec_all(gain)), LANES);
}

static void drop_block(const struct attention_job *job, int block)
{
    int sequences = job->plan->sequences;
    const struct attention_settings *settings = job->settings;
    int first_head = settings->slab_heads ? job->call->batch->split * settings->heads : 0;
    uint64_t stream = random_bits(kernel_random_key(job->call, job->sequence / sequences),
                                  (size_t)(job->sequence % sequences) *
                                          (size_t)MAX(settings->slab_heads, settings->heads) +
                                      (size_t)(first_head + job->head));
    float rate = (float)job->settings->rate;
    float gain = 1 / (1 - rate);
    vec_words queries = (vec_words)(vec_lanes() + (job->queries.first + block * LANES));
    for (int key = job->keys.first; key < job->keys.end; key++) {
        vec weights = vec_load(matrix_at(job->space.weights, block, key), LANES);
        vec draws =
            vec_random_fraction(stream, queries + (uint32_t)key * (uint32_t)job->plan->queries);
        vec_store(matrix_at(job->space.kept, block, key), vec_if(draws >= rate, weights * gain),
                  LANES);
    }
}

static void weigh_tile(struct attention_job *job)
{
    struct strided_rows queries = tile_rows(job, job->call->in[QUERIES].x, job->plan->key_width);
    if (job->settings->additive)
        add_pairs(job, queries);
    else
        multiply_pairs(job, queries, job->space.keys, job->space.weights);
    for (int block = 0; block < tile_blocks(job); block++) {
        apply_masks(job, block);
        softmax_block(job, block);
        if (job->drops)
            drop_block(job, block);
    }
}

static void forward_tile(struct attention_job *job)
{
    const struct attention_scratch *space = &job->space;
    if (job->plan->has_values) {
        sum_over_keys(job, space->kept, space->values,
                      tile_rows(job, job->call->y, job->plan->value_width));
        return;
    }
    struct strided_rows scores = score_rows(job, job->call->y);
    for (int query = 0; scores.values && query < scores.count;
         query++, scores.values += scores.stride)
        for (int key = 0; key < scores.width; key++)
            scores.values[key] = matrix_at(space->kept, query / LANES, key)[query % LANES];
}

/* From the gradient of the kept weights to that of the scores. */
static void softmax_backward(const struct attention_job *job, int block)
{
    const float *weights = matrix_at(job->space.weights, block, job->keys.first);
    const float *kept = matrix_at(job->space.kept, block, job->keys.first);
    float *gradient = matrix_at(job->space.gradient, block, job->keys.first);
    int floats = range_length(job->keys) * LANES;
    vec mean = {0};
    for (int at = 0; at < floats;) {
        vec run = {0};
        for (int end = MIN(at + SUM_RUN * LANES, floats); at < end; at += LANES)
            run += vec_load(kept + at, LANES) * vec_load(gradient + at, LANES);
        mean += run;
    }
    vec gain = vec_load(matrix_at(job->space.gains, block, 0), LANES);
    for (int at = 0; at < floats; at += LANES) {
        vec own = vec_load(kept + at, LANES) * vec_load(gradient + at, LANES);
        vec_store(gradient + at, gain * (own - mean * vec_load(weights + at, LANES)), LANES);
    }
}

static void backward_tile(struct attention_job *job)
{
    const struct kernel_call *call = job->call;
    const struct attention_scratch *space = &job->space;
    if (job->plan->has_values) {
        struct strided_rows dy = tile_rows(job, call->dy, job->plan->value_width);
        multiply_pairs(job, dy, space->values, space->gradient);
        if (call->in[VALUES].dx)
            sum_over_queries(job, space->kept, dy, space->value_gradient);
    } else {
        rows_gather_columns(score_rows(job, call->dy), space->gradient);
    }
    for (int block = 0; block < tile_blocks(job); block++)
        softmax_backward(job, block);
    struct strided_rows queries = tile_rows(job, call->in[QUERIES].x, job->plan->key_width);
    struct strided_rows query_gradient = tile_rows(job, call->in[QUERIES].dx, job->plan->key_width);
    if (job->settings->additive) {
        add_pairs_backward(job, queries, query_gradient);
        return;
    }
    if (call->in[KEYS].dx)
        sum_over_queries(job, space->gradient, queries, space->key_gradient);
    if (query_gradient.values)
        sum_over_keys(job, space->gradient, space->keys, query_gradient);
}

void OF_VARIANT(attention_run_tile)(struct attention_job *job, bool backward)
{
    weigh_tile(job);
    if (backward)
        backward_tile(job);
    else
        forward_tile(job);
}
