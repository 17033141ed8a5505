/* The loops of a Winograd convolution. Threads share nothing that they write, so they never wait
 * for each other, and the order of every sum is fixed. */
#include "kernels/simd/product.h"
#include "kernels/simd/scheme.h"
#include "kernels/stages.h"

static const struct scheme *const schemes[] = {
    [TILED_4X4] = &OF_VARIANT(scheme_4x4),
    [TILED_2X2] = &OF_VARIANT(scheme_2x2),
    [TILED_1X1] = &OF_VARIANT(scheme_1x1),
};

/* Prefetch slots, the most urgent first. */
enum { FOR_FILTER, FOR_TENSORS };

struct tiled_worker {
    const struct tiled_plan *plan;
    const struct linear *linear;
    const struct scheme *scheme;
    float *scratch, *cache;
    struct range tiles, blocks, tap_blocks; /* its share */
    int tile_share;
    struct prefetch prefetch;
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
                              .bf16 = worker->plan->bf16};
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

static size_t rounds_in(const struct tiled_plan *plan, struct range tiles, int ins, int outs)
{
    return (size_t)plan->positions *
           product_rounds(plan->weight_gradient, range_length(tiles), ins, outs);
}

/* Roughly what some tiles are the first to need of a tensor with such `sides`: whole samples, or a
 * stretch of the first sample. Patches reach `lead` pixels further than their tiles. */
static struct area area_under(const struct tiled_plan *plan, const struct images *images,
                              const int sides[3], struct range tiles, size_t lead)
{
    if (range_length(tiles) <= 0)
        return (struct area){0};
    int per_layer = plan->tile_grid[1] * plan->tile_grid[2];
    int per_sample = plan->tile_grid[0] * per_layer;
    size_t layer = (size_t)sides[1] * (size_t)sides[2] * (size_t)images_step(images);
    size_t plane = (size_t)sides[0] * layer;
    size_t runs = images->blocked ? (size_t)images->channels / LANES : 1;
    size_t sample = runs * plane;
    const float *values = images->values + (size_t)(tiles.first / per_sample) * sample;
    if (range_length(tiles) >= per_sample)
        return (struct area){values, sample, sample, (size_t)(range_length(tiles) / per_sample)};
    /* Only a whole row of tiles lies in one stretch, so a part of one stands for that of the next.
     */
    int first = tiles.first % per_sample;
    if (plan->chunk < plan->tile_grid[2] && plan->scheme != TILED_1X1)
        first += plan->tile_grid[2];
    size_t begin = layer * (size_t)first / (size_t)per_layer + lead * (size_t)images_step(images);
    size_t length = layer * (size_t)range_length(tiles) / (size_t)per_layer;
    if (begin >= plane)
        return (struct area){0};
    return (struct area){values + begin, MIN(length, plane - begin), plane, runs};
}

/* From a tile's first output to the first input that no earlier tile needs. */
static size_t lead_of_inputs(const struct tiled_plan *plan)
{
    int layers = plan->depth_taps - 1 - plan->before[0];
    int rows = plan->overlap - plan->before[1];
    return ((size_t)layers * (size_t)plan->in[1] + (size_t)rows) * (size_t)plan->in[2];
}

/* Those that lie as the outputs do, or as the inputs. Some may be NULL, or equal. */
struct tensors {
    const float *each[5];
};

static struct tensors output_tensors(const struct tiled_plan *plan, const struct linear *linear)
{
    const struct normalizer *n = linear->normalizer;
    if (plan->mirrored && n)
        return (struct tensors){
            {n->x.values, n->masks_by_z ? n->z : NULL, n->dz, n->d_addend, n->dx}};
    return (struct tensors){{linear->out.values, linear->finish.addend}};
}

static struct tensors input_tensors(const struct tiled_plan *plan, const struct linear *linear)
{
    const struct normalizer *n = linear->normalizer;
    if (plan->mirrored)
        return (struct tensors){
            {linear->in.values, linear->measurer ? linear->measurer->y.values : plan->mask}};
    return (struct tensors){{linear->in.values, n ? n->addend : NULL, n ? n->z : NULL}};
}

/* `area` is that of the tensor at `origin`. Returns the next slot. */
static int prefetch_alike(struct prefetch *prefetch, int slot, struct tensors tensors,
                          struct area area, const float *origin, size_t rounds)
{
    for (int i = 0; i < COUNT_OF(tensors.each); i++) {
        const float *tensor = tensors.each[i];
        if (!tensor || (i > 0 && tensor == tensors.each[i - 1]))
            continue;
        struct area own = area;
        own.start = area.start ? tensor + (area.start - origin) : NULL;
        prefetch_set(prefetch, slot++, own, rounds);
    }
    return slot;
}

/* During a chunk's products: what it will write, and what the next chunk will read. */
static void prefetch_tensors(struct tiled_worker *worker, struct range chunk)
{
    const struct tiled_plan *plan = worker->plan;
    const struct linear *linear = worker->linear;
    struct range next = subrange(worker->tiles, chunk.end, plan->chunk);
    size_t rounds = rounds_in(plan, chunk, plan->depth_taps * range_length(worker->tap_blocks),
                              range_length(worker->blocks));
    struct area out =
        area_under(plan, &linear->out, plan->out, plan->weight_gradient ? next : chunk, 0);
    struct area in = area_under(plan, &linear->in, plan->in, next, lead_of_inputs(plan));
    int slot = prefetch_alike(&worker->prefetch, FOR_TENSORS, output_tensors(plan, linear), out,
                              linear->out.values, rounds);
    prefetch_alike(&worker->prefetch, slot, input_tensors(plan, linear), in, linear->in.values,
                   rounds);
}

static struct area area_of_filter(const struct filter *filter, struct range panel,
                                  struct range slice)
{
    if (range_length(panel) <= 0)
        return (struct area){0};
    struct range ins = filter->mirrored ? panel : slice;
    struct range outs = filter->mirrored ? slice : panel;
    if (filter->blocked) {
        size_t block = (size_t)filter->taps * LANES * LANES;
        size_t stride = (size_t)filter->ins / LANES * block;
        return (struct area){filter->values + (size_t)outs.first * stride +
                                 (size_t)ins.first * block,
                             (size_t)range_length(ins) * block, stride, (size_t)range_length(outs)};
    }
    size_t stride = (size_t)filter->outs;
    return (struct area){filter->values + ((size_t)ins.first * stride + (size_t)outs.first) * LANES,
                         (size_t)(MIN(outs.end * LANES, filter->outs) - outs.first * LANES), stride,
                         (size_t)(MIN(ins.end * LANES, filter->ins) - ins.first * LANES)};
}

/* During a slice's products: the gradients that it will add to, or the next slice's weights. */
static void prefetch_filter(struct tiled_worker *worker, const struct part *outputs,
                            struct range slice)
{
    const struct tiled_plan *plan = worker->plan;
    if (plan->scheme != TILED_1X1 && !worker->linear->filter.blocked)
        return; /* its taps lie apart */
    struct range panel = outputs->blocks;
    size_t rounds = rounds_in(plan, outputs->items, range_length(slice), range_length(panel));
    if (!plan->weight_gradient) {
        if (slice.end == plan->in_blocks)
            panel = subrange(worker->blocks, panel.end, plan->panel);
        slice =
            subrange((struct range){0, plan->in_blocks}, slice.end % plan->in_blocks, plan->slice);
    }
    prefetch_set(&worker->prefetch, FOR_FILTER,
                 area_of_filter(&worker->linear->filter, panel, slice), rounds);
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
            worker->scheme->gather_weights(plan, worker->linear, &weights);
        } else {
            worker->scheme->spread_weights(plan, worker->linear, &weights);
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

static void run_chunk(struct tiled_worker *worker, struct range chunk)
{
    const struct tiled_plan *plan = worker->plan;
    struct part inputs = part_in(worker->scratch, &plan->inputs, worker->tap_blocks, chunk);
    /* In the other schemes every window covers its whole patch, so zeros stay exact. */
    uint16_t blanks[TILED_MAX_CHUNK];
    if (plan->scheme == TILED_4X4 && !plan->weight_gradient)
        inputs.blanks = memset(blanks, UINT8_MAX, sizeof blanks);
    worker->scheme->spread_inputs(plan, worker->linear, &inputs);
    prefetch_tensors(worker, chunk);
    for (int first = worker->blocks.first; first < worker->blocks.end; first += plan->panel) {
        struct range panel = subrange(worker->blocks, first, plan->panel);
        struct part outputs = part_in(worker->scratch, &plan->outputs, panel, chunk);
        outputs.blanks = inputs.blanks;
        outputs.share = worker->tile_share;
        if (plan->weight_gradient)
            worker->scheme->spread_gradients(plan, worker->linear, &outputs,
                                             worker->scratch + plan->bias_offset);
        if (plan->cached)
            multiply_cached(worker, &inputs, &outputs);
        else
            multiply_uncached(worker, &inputs, &outputs);
        if (!plan->weight_gradient)
            worker->scheme->gather_outputs(plan, worker->linear, &outputs);
    }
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
    memset(worker.scratch + plan->bias_offset, 0, (size_t)plan->out_blocks * sizeof(vec));
    for (int first = worker.tiles.first; first < worker.tiles.end; first += plan->chunk)
        run_chunk(&worker, subrange(worker.tiles, first, plan->chunk));
}

void OF_VARIANT(tiled_run)(const struct tiled_plan *plan, const struct linear *linear)
{
    int threads = tiled_threads(plan);
#pragma omp parallel for if (threads > 1)
    for (int thread = 0; thread < threads; thread++)
        run_thread(plan, linear, thread);
    /* Each share of the inputs has summed the same gradients. The first one's threads come first.
     */
    if (linear->bias_gradient)
        add_arrays(linear->bias_gradient, linear->scratch + plan->bias_offset,
                   threads / plan->input_shares, plan->thread_floats, (size_t)linear->out.channels);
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
        transform_cache(plan, linear, scheme->spread_weights);
        return;
    }
    size_t floats = plan->cache_floats;
    if (plan->tile_shares > 1)
        add_arrays(linear->cache, linear->cache + floats, plan->tile_shares - 1, floats, floats);
    transform_cache(plan, linear, scheme->gather_weights);
#pragma omp parallel for if (plan->tile_shares > 1)
    for (int share = 0; share < plan->tile_shares; share++)
        memset(linear->cache + (size_t)share * floats, 0, floats * sizeof(float));
}
