/* The loops of a Winograd convolution. Threads share nothing that they write, so they never wait
 * for each other, and the order of every sum is fixed. */
#include "kernels/simd/tiled_worker.h"

static const struct scheme *const schemes[] = {
    [TILED_4X4] = &OF_VARIANT(scheme_4x4),
    [TILED_2X2] = &OF_VARIANT(scheme_2x2),
    [TILED_1X1] = &OF_VARIANT(scheme_1x1),
};

static struct part part_in(float *memory, const struct tiled_planes *planes, struct range blocks,
                           struct range items)
{
    return (struct part){blocks, items, memory + planes->offset, planes->position_stride,
                         planes->block_stride};
}

static struct part cached_weights(const struct tiled_plan *plan, float *cache, struct range panel)
{
    return part_in(cache + (size_t)panel.first * plan->weights.block_stride, &plan->weights, panel,
                   (struct range){0, plan->in_blocks});
}

static struct matrix matrix_of(const struct part *part)
{
    return (struct matrix){part->planes, part->block_stride, range_length(part->blocks)};
}

/* One product at each position, of a slice of the inputs and `b`, into `c`. */
static void multiply(struct tiled_worker *worker, const struct part *inputs, struct range slice,
                     const struct part *b, const struct part *c, bool adds)
{
    struct product product = {matrix_of(inputs),
                              matrix_of(b),
                              matrix_of(c),
                              range_length(inputs->items),
                              .prefetch = &worker->prefetch,
                              .bf16 = worker->plan->bf16,
                              .a_exceeds_l1 = worker->plan->streams_inputs};
    product.a.values += (size_t)(slice.first - inputs->blocks.first) * inputs->block_stride;
    product.a.blocks = range_length(slice);
    for (int position = 0; position < worker->plan->positions; position++) {
        product.finish.addend = adds ? product.c.values : NULL;
        if (worker->plan->weight_gradient)
            product_over_items(&product);
        else
            product_over_channels(&product);
        product.a.values += inputs->position_stride;
        product.b.values += b->position_stride;
        product.c.values += c->position_stride;
    }
}

static void multiply_slices(struct tiled_worker *worker, const struct part *inputs,
                            struct range blocks, const struct part *outputs)
{
    const struct tiled_plan *plan = worker->plan;
    for (int first = blocks.first; first < blocks.end; first += plan->slice) {
        struct range slice = subrange(blocks, first, plan->slice);
        struct part weights = part_in(worker->scratch, &plan->weights, outputs->blocks, slice);
        prefetch_filter(worker, outputs, slice);
        if (plan->weight_gradient) {
            multiply(worker, inputs, slice, outputs, &weights, false);
            worker->scheme->transform_weight_gradients(plan, worker->linear, &weights);
        } else {
            worker->scheme->transform_weights(plan, worker->linear, &weights);
            multiply(worker, inputs, slice, &weights, outputs, first > 0);
        }
    }
}

static void multiply_uncached(struct tiled_worker *worker, const struct part *inputs,
                              const struct part *outputs)
{
    const struct tiled_plan *plan = worker->plan;
    for (int first = 0; first < plan->in_blocks; first += plan->tap_blocks)
        multiply_slices(worker, inputs,
                        (struct range){first + inputs->blocks.first, first + inputs->blocks.end},
                        outputs);
}

static void multiply_cached(struct tiled_worker *worker, const struct part *inputs,
                            const struct part *outputs)
{
    struct part weights = cached_weights(worker->plan, worker->cache, outputs->blocks);
    if (worker->plan->weight_gradient)
        multiply(worker, inputs, weights.items, outputs, &weights, true);
    else
        multiply(worker, inputs, weights.items, &weights, outputs, false);
}

static struct part joint_weights(const struct tiled_worker *worker)
{
    const struct tiled_plan *plan = worker->plan;
    return part_in(worker->scratch, &plan->weights, worker->blocks,
                   (struct range){0, plan->in_blocks});
}

static struct part joint_sums(const struct tiled_worker *worker)
{
    const struct tiled_plan *plan = worker->plan;
    return part_in(worker->scratch, &plan->sums, (struct range){0, plan->in_blocks},
                   worker->blocks);
}

/* Both products of a position, while its planes are in L1. The results replace the transformed x.
 */
static void multiply_jointly(struct tiled_worker *worker, const struct part *dy,
                             const struct part *x)
{
    struct part weights = joint_weights(worker);
    struct part sums = joint_sums(worker);
    struct matrix dy_at = matrix_of(dy);
    dy_at.blocks = worker->plan->in_blocks;
    struct product gradient = {matrix_of(x), dy_at, matrix_of(&sums), range_length(x->items),
                               .prefetch = &worker->prefetch};
    struct product result = {dy_at, matrix_of(&weights), matrix_of(x), range_length(x->items),
                             .prefetch = &worker->prefetch};
    for (int position = 0; position < worker->plan->positions; position++) {
        gradient.finish.addend = x->items.first > worker->tiles.first ? gradient.c.values : NULL;
        product_over_items(&gradient);
        product_over_channels(&result);
        gradient.a.values = result.c.values += x->position_stride;
        gradient.b.values = result.a.values += dy->position_stride;
        gradient.c.values += sums.position_stride;
        result.b.values += weights.position_stride;
    }
}

static void run_chunk(struct tiled_worker *worker, struct range chunk)
{
    const struct tiled_plan *plan = worker->plan;
    struct part inputs = part_in(worker->scratch, &plan->inputs, worker->tap_blocks, chunk);
    /* In the other schemes every window covers its whole patch, so zeros stay exact. */
    uint16_t blanks[TILED_MAX_CHUNK];
    if (plan->scheme == TILED_4X4 && !plan->weight_gradient)
        inputs.blanks = memset(blanks, UINT8_MAX, sizeof blanks);
    inputs.sums = plan->joint ? worker->bias_sums : NULL;
    worker->scheme->transform_inputs(plan, worker->linear, &inputs);
    prefetch_tensors(worker, chunk);
    for (int first = worker->blocks.first; first < worker->blocks.end; first += plan->panel) {
        struct range panel = subrange(worker->blocks, first, plan->panel);
        struct part outputs = part_in(worker->scratch, &plan->outputs, panel, chunk);
        outputs.blanks = inputs.blanks;
        outputs.share = worker->tile_share;
        outputs.sums = plan->joint ? NULL : worker->bias_sums;
        if (plan->weight_gradient || plan->joint)
            worker->scheme->transform_output_gradients(plan, worker->linear, &outputs);
        if (plan->joint)
            multiply_jointly(worker, &inputs, &outputs);
        else if (plan->cached)
            multiply_cached(worker, &inputs, &outputs);
        else
            multiply_uncached(worker, &inputs, &outputs);
        if (!plan->weight_gradient)
            worker->scheme->transform_outputs(plan, worker->linear, &outputs);
    }
}

static void run_chunks(struct tiled_worker *worker)
{
    int chunk = worker->plan->chunk;
    for (int first = worker->tiles.first; first < worker->tiles.end; first += chunk)
        run_chunk(worker, subrange(worker->tiles, first, chunk));
}

static void run_jointly(struct tiled_worker *worker)
{
    const struct tiled_plan *plan = worker->plan;
    struct linear linear = *worker->linear;
    float *gradients = linear.filter.values;
    if (worker->tile_share > 0)
        gradients =
            memset(worker->scratch + plan->filter_offset, 0, plan->filter_floats * sizeof(float));
    if (range_length(worker->tiles) <= 0)
        return;
    struct tiled_worker own = *worker;
    own.linear = &linear;
    linear.filter.values = plan->weight_values;
    struct part weights = joint_weights(worker);
    worker->scheme->transform_weights(plan, &linear, &weights);
    run_chunks(&own);
    linear.filter.values = gradients;
    struct part sums = joint_sums(worker);
    worker->scheme->transform_weight_gradients(plan, &linear, &sums);
}

static void run_thread(const struct tiled_plan *plan, const struct linear *linear, int thread)
{
    int input_share = thread / plan->block_shares % plan->input_shares;
    int tile_share = thread / plan->block_shares / plan->input_shares;
    struct tiled_worker worker = {
        .plan = plan,
        .linear = linear,
        .scheme = schemes[plan->scheme],
        .scratch = linear->scratch + (size_t)thread * plan->thread_floats,
        .cache =
            linear->cache + (plan->weight_gradient ? (size_t)tile_share * plan->cache_floats : 0),
        .tile_share = tile_share,
        .tiles = range_of_call(linear, range_share(plan->tiles, plan->tile_shares, tile_share),
                               plan->chunk),
        .blocks = range_share(plan->out_blocks, plan->block_shares, thread % plan->block_shares),
        .tap_blocks = range_share(plan->tap_blocks, plan->input_shares, input_share),
    };
    float *bias_sums = worker.scratch + plan->bias_offset;
    memset(bias_sums, 0, (size_t)tiled_bias_blocks(plan) * sizeof(vec));
    if (linear->bias_gradient && !(plan->joint && worker.blocks.first > 0))
        worker.bias_sums = bias_sums;
    if (plan->joint)
        run_jointly(&worker);
    else
        run_chunks(&worker);
}

void OF_VARIANT(tiled_run)(const struct tiled_plan *plan, const struct linear *linear)
{
    int threads = tiled_threads(plan);
#pragma omp parallel for if (threads > 1)
    for (int thread = 0; thread < threads; thread++)
        run_thread(plan, linear, thread);
    if (plan->joint && plan->tile_shares > 1)
        add_arrays(linear->filter.values,
                   linear->scratch + (size_t)plan->block_shares * plan->thread_floats +
                       plan->filter_offset,
                   threads - plan->block_shares, plan->thread_floats, plan->filter_floats);
    /* Each share of the inputs has summed the same gradients. The first one's threads come first.
     */
    if (linear->bias_gradient)
        add_arrays(linear->bias_gradient, linear->scratch + plan->bias_offset,
                   threads / plan->input_shares, plan->thread_floats, (size_t)linear->filter.outs);
}

static void transform_cache(const struct tiled_plan *plan, const struct linear *linear,
                            transform_function *transform)
{
#pragma omp parallel for if (threads_pay_off(plan->cache_floats))
    for (int block = 0; block < plan->out_blocks; block++) {
        struct part weights = cached_weights(plan, linear->cache, (struct range){block, block + 1});
        transform(plan, linear, &weights);
    }
}

void OF_VARIANT(tiled_each_step)(const struct tiled_plan *plan, const struct linear *linear)
{
    const struct scheme *scheme = schemes[plan->scheme];
    if (!plan->weight_gradient) {
        transform_cache(plan, linear, scheme->transform_weights);
        return;
    }
    size_t floats = plan->cache_floats;
    if (plan->tile_shares > 1)
        add_arrays(linear->cache, linear->cache + floats, plan->tile_shares - 1, floats, floats);
    transform_cache(plan, linear, scheme->transform_weight_gradients);
#pragma omp parallel for if (plan->tile_shares > 1)
    for (int share = 0; share < plan->tile_shares; share++)
        memset(linear->cache + (size_t)share * floats, 0, floats * sizeof(float));
}
