/* The loops of kernels/spatial/pointwise.h. While a thread works on one panel, it fetches the next
 * and a share of the next slice. */
#include "kernels/simd/spatial_chunks.h"

enum { BLOCK = LANES * LANES };

/* Prefetch slots, the most urgent first. */
enum { FOR_WEIGHTS, FOR_RESULT, FOR_X, FOR_DZ, FOR_Z, FOR_D_ADDEND, FOR_SLICE, FOR_SECOND };

/* One panel's product, with one slice of one chunk. */
struct step {
    int task; /* the chunk's first piece among all samples' */
    struct pixel_chunk chunk;
    struct range slice, panel;
};

struct pointwise_worker {
    const struct gemm_plan *gemm;
    const struct pointwise_plan *plan;
    const struct linear *linear;
    struct chunk_source slices, panels; /* the second is the weight gradient's other operand */
    struct range tasks, depth, columns;
    int share;
    bool diverts; /* the results to the scratch */
    float *weights, *gradients, *bias_gradient, *scratch;
    struct prefetch prefetch;
};

/* A single block is left only if there is no other. */
static struct range panel_at(const struct pointwise_worker *worker, int first)
{
    int panel = worker->plan->panel;
    return subrange(worker->columns, first, panel + (worker->columns.end - first == panel + 1));
}

/* Past the last task it has no samples. */
static struct step first_step(const struct pointwise_worker *worker, int task)
{
    const struct pointwise_plan *plan = worker->plan;
    struct range all = {0, worker->gemm->pixels};
    int sample = task / plan->pieces;
    int samples = MIN(plan->together, worker->tasks.end - task);
    return (struct step){.task = task,
                         .chunk = {{sample, sample + samples},
                                   subrange(all, task % plan->pieces * plan->pixels, plan->pixels)},
                         .slice = subrange(worker->depth, worker->depth.first, plan->slice),
                         .panel = panel_at(worker, worker->columns.first)};
}

static struct step next_slice(const struct pointwise_worker *worker, struct step step)
{
    if (step.slice.end == worker->depth.end)
        return first_step(worker, step.task + range_length(step.chunk.samples));
    step.slice = subrange(worker->depth, step.slice.end, worker->plan->slice);
    step.panel = panel_at(worker, worker->columns.first);
    return step;
}

static struct matrix packed_at(const struct pointwise_worker *worker, size_t offset,
                               struct range blocks)
{
    return (struct matrix){worker->scratch + offset, worker->plan->block_floats,
                           range_length(blocks)};
}

/* Of weights or gradients that lie as [column][depth][lane][column's lane]. */
static struct matrix weights_at(float *values, int depth, struct range slice, struct range columns,
                                bool paired)
{
    size_t stride = (size_t)depth * BLOCK;
    return (struct matrix){values + (size_t)columns.first * stride +
                               (size_t)slice.first * BLOCK / (paired ? 2 : 1),
                           stride, range_length(columns)};
}

static struct matrix diverted_at(const struct pointwise_worker *worker, struct range panel)
{
    const struct pointwise_plan *plan = worker->plan;
    size_t before = plan->slice < plan->depth ? (size_t)panel.first : 0;
    return packed_at(worker, plan->result_offset + before * plan->block_floats, panel);
}

static struct area area_at(const struct pointwise_worker *worker, const struct images *images,
                           const float *values, struct pixel_chunk chunk, struct range blocks)
{
    if (images->height * images->width != worker->gemm->pixels)
        chunk.pixels = pixels_under(worker->gemm, chunk.pixels);
    return chunk_area(images, range_length(chunk.samples) ? values : NULL, chunk, blocks);
}

static size_t rounds_of(const struct pointwise_worker *worker, const struct step *step,
                        struct range columns)
{
    const struct pointwise_plan *plan = worker->plan;
    int rows = chunk_rows(&step->chunk);
    int slice = range_length(step->slice);
    int blocks = range_length(columns);
    return product_rounds(plan->pass == PASS_WEIGHT, rows, slice, blocks) +
           (plan->joint ? product_rounds(true, rows, blocks, slice) : 0);
}

static void prefetch_slice(struct pointwise_worker *worker, const struct step *next, size_t rounds)
{
    const struct chunk_source *source = &worker->slices;
    const float *second = source->normalizer ? source->normalizer->addend : NULL;
    if (source->measurer)
        second = source->measurer->y.values;
    const struct images *images = &source->images;
    prefetch_set(&worker->prefetch, FOR_SLICE,
                 area_at(worker, images, images->values, next->chunk, next->slice), rounds);
    if (second)
        prefetch_set(&worker->prefetch, FOR_SECOND,
                     area_at(worker, images, second, next->chunk, next->slice), rounds);
    if (source->normalizer && source->stores && source->normalizer->z)
        prefetch_set(&worker->prefetch, FOR_Z,
                     area_at(worker, images, source->normalizer->z, next->chunk, next->slice),
                     rounds);
}

static struct area area_of_matrix(struct matrix matrix, size_t length)
{
    return (struct area){matrix.values, length, matrix.stride, (size_t)matrix.blocks};
}

static void prefetch_panel(struct pointwise_worker *worker, const struct step *next, size_t rounds)
{
    const struct pointwise_plan *plan = worker->plan;
    const struct linear *linear = worker->linear;
    const struct normalizer *n = plan->pass == PASS_BACKWARD ? linear->normalizer : NULL;
    bool is_last = next->slice.end == plan->depth;
    const float *tensors[FOR_SLICE] = {
        [FOR_RESULT] = is_last || !worker->diverts ? linear->out.values : NULL,
        [FOR_X] = plan->pass == PASS_FORWARD && !next->slice.first ? linear->finish.addend : NULL};
    if (plan->joint)
        tensors[n && n->z ? FOR_Z : FOR_X] = worker->panels.images.values;
    if (n && is_last) {
        tensors[FOR_X] = n->x.values;
        tensors[FOR_DZ] = n->dz;
        tensors[FOR_Z] = n->masks_by_z ? n->z : tensors[FOR_Z];
        tensors[FOR_D_ADDEND] = n->d_addend != n->dz ? n->d_addend : NULL;
    }
    for (int slot = FOR_RESULT; slot < FOR_SLICE; slot++)
        if (tensors[slot])
            prefetch_set(&worker->prefetch, slot,
                         area_at(worker, &linear->out, tensors[slot], next->chunk, next->panel),
                         rounds);
    if (!plan->streams)
        return;
    bool paired = worker->gemm->bf16 && plan->pass != PASS_WEIGHT;
    float *values = plan->pass == PASS_WEIGHT ? worker->gradients : worker->weights;
    prefetch_set(&worker->prefetch, FOR_WEIGHTS,
                 area_of_matrix(weights_at(values, plan->depth, next->slice, next->panel, paired),
                                (size_t)range_length(next->slice) * BLOCK / (paired ? 2 : 1)),
                 rounds);
}

/* Adds one slice's terms to a panel of the results. */
static void multiply(struct pointwise_worker *worker, const struct step *step)
{
    const struct linear *linear = worker->linear;
    const struct images *out = &linear->out;
    const struct bf16_loops *bf16 = worker->gemm->bf16;
    bool is_first = step->slice.first == 0;
    struct product product = {
        .a = packed_at(worker, 0, step->slice),
        .b = weights_at(worker->weights, worker->plan->depth, step->slice, step->panel, bf16),
        .prefetch = &worker->prefetch,
        .bf16 = bf16,
        .b_is_paired = bf16 != NULL,
        .a_exceeds_l1 = worker->plan->exceeds_l1};
    if (worker->diverts) {
        product.c = diverted_at(worker, step->panel);
        product.items = chunk_rows(&step->chunk);
        product.finish.addend = is_first ? NULL : product.c.values;
        product_over_channels(&product);
        return;
    }
    product.items = range_length(step->chunk.pixels);
    product.finish.relu = linear->finish.relu && step->slice.end == worker->plan->depth;
    if (is_first && linear->finish.bias)
        product.finish.bias = linear->finish.bias + step->panel.first * LANES;
    const float *addend = is_first ? linear->finish.addend : out->values;
    for (int sample = step->chunk.samples.first; sample < step->chunk.samples.end; sample++) {
        ptrdiff_t at =
            images_offset(out, sample, step->panel.first) + step->chunk.pixels.first * LANES;
        product.c = (struct matrix){out->values + at, (size_t)images_offset(out, 0, 1),
                                    range_length(step->panel)};
        product.finish.addend = addend ? addend + at : NULL;
        product_over_channels(&product);
        product.a.values += product.items * LANES;
    }
}

static void finish_patch(const struct pointwise_worker *worker, const struct patch *patch,
                         const struct patch *in_tensor)
{
    const struct linear *linear = worker->linear;
    bool backward = worker->plan->pass == PASS_BACKWARD;
    if (backward && linear->normalizer)
        patch_normalize_backward(linear->normalizer, patch, worker->share);
    else if (backward && worker->plan->strided)
        store_strided(worker->gemm, &linear->out, patch, linear->finish.addend != NULL);
    else if (worker->diverts)
        patch_store(&linear->out, patch, linear->finish);
    if (!backward && linear->measurer)
        patch_measure(linear->measurer, in_tensor, worker->share);
}

static void finish_panel(struct pointwise_worker *worker, const struct step *step)
{
    const struct images *out = &worker->linear->out;
    const struct pixel_chunk *chunk = &step->chunk;
    struct matrix diverted = diverted_at(worker, step->panel);
    for (int sample = chunk->samples.first; sample < chunk->samples.end; sample++)
        for (int block = step->panel.first; block < step->panel.end; block++) {
            struct patch in_tensor = patch_in(out, out->values, sample, block, chunk->pixels);
            struct patch packed = chunk_patch(chunk, step->panel, &diverted, sample, block);
            prefetch_round(&worker->prefetch);
            finish_patch(worker, worker->diverts ? &packed : &in_tensor, &in_tensor);
        }
}

static void gather_bias(const struct pointwise_worker *worker, struct matrix dy, int rows,
                        struct range blocks)
{
    const struct linear *linear = worker->linear;
    int channels = (worker->plan->joint ? &linear->in : &linear->out)->channels;
    for (int block = blocks.first; block < blocks.end; block++, dy.values += dy.stride) {
        size_t width = block_width(channels, block);
        float *to = worker->bias_gradient + block * LANES;
        vec_store(to, vec_load(to, width) + run_sum(dy.values, rows, LANES, LANES), width);
    }
}

/* In a joint pass the slices are dy's, and the panels x's. */
static void gather_weights(struct pointwise_worker *worker, const struct step *step)
{
    const struct pointwise_plan *plan = worker->plan;
    struct matrix slice = packed_at(worker, 0, step->slice);
    struct matrix panel = packed_at(worker, plan->panel_offset, step->panel);
    load_chunk(&worker->panels, &step->chunk, step->panel, &panel, &worker->prefetch);
    struct range ins = plan->joint ? step->panel : step->slice;
    struct range outs = plan->joint ? step->slice : step->panel;
    struct product product = {
        .a = plan->joint ? panel : slice,
        .b = plan->joint ? slice : panel,
        .c = weights_at(worker->gradients, worker->gemm->block_count, ins, outs, false),
        .items = chunk_rows(&step->chunk),
        .prefetch = &worker->prefetch,
        .bf16 = worker->gemm->bf16};
    product.finish.addend = product.c.values;
    product_over_items(&product);
    if (worker->bias_gradient && ins.first == 0)
        gather_bias(worker, product.b, product.items, outs);
}

static void run_slice(struct pointwise_worker *worker, struct step step, const struct step *after)
{
    const struct pointwise_plan *plan = worker->plan;
    struct matrix slice = packed_at(worker, 0, step.slice);
    prefetch_slice(worker, after, rounds_of(worker, &step, worker->columns));
    load_chunk(&worker->slices, &step.chunk, step.slice, &slice, &worker->prefetch);
    for (bool more = true; more;) {
        struct step next = step;
        next.panel = panel_at(worker, step.panel.end);
        more = step.panel.end < worker->columns.end;
        prefetch_panel(worker, more ? &next : after, rounds_of(worker, &step, step.panel));
        if (plan->joint || plan->pass == PASS_WEIGHT)
            gather_weights(worker, &step);
        if (plan->pass != PASS_WEIGHT)
            multiply(worker, &step);
        if (plan->pass != PASS_WEIGHT && step.slice.end == plan->depth)
            finish_panel(worker, &step);
        step = next;
    }
}

/* Whole panels. */
static struct range share_of_blocks(const struct pointwise_plan *plan, int blocks, int share)
{
    struct range panels = range_share(divide_up(blocks, plan->panel), plan->block_shares, share);
    return (struct range){panels.first * plan->panel, MIN(panels.end * plan->panel, blocks)};
}

static void choose_sources(struct pointwise_worker *worker)
{
    const struct pointwise_plan *plan = worker->plan;
    const struct linear *linear = worker->linear;
    const struct normalizer *normalizer = linear->normalizer;
    worker->slices.images = linear->in;
    worker->panels.images = linear->out;
    if (plan->pass != PASS_BACKWARD) {
        worker->slices.strided = plan->strided ? worker->gemm : NULL;
        worker->slices.normalizer = normalizer;
        worker->slices.stores = worker->columns.first == 0;
        worker->diverts = plan->pass == PASS_FORWARD && !linear->out.blocked;
        return;
    }
    worker->slices.measurer = linear->measurer;
    worker->slices.stores = worker->gemm->leaves_dy;
    worker->panels.images.values = normalizer && normalizer->z ? normalizer->z : worker->gemm->x;
    worker->panels.normalizer = normalizer && !normalizer->z ? normalizer : NULL;
    worker->diverts = !linear->out.blocked || plan->strided || (normalizer && normalizer->adds);
}

void OF_VARIANT(spatial_pointwise)(const struct pointwise_call *call, int thread)
{
    const struct pointwise_plan *plan = &call->plan->pointwise;
    const struct linear *linear = call->linear;
    int share = thread / plan->block_shares;
    struct range tasks = range_share(linear->samples * plan->pieces, plan->row_shares, share);
    struct pointwise_worker worker = {.gemm = call->plan,
                                      .plan = plan,
                                      .linear = linear,
                                      .tasks = range_of_call(linear, tasks, plan->together),
                                      .depth = {0, plan->depth},
                                      .columns = {0, plan->columns},
                                      .share = share,
                                      .weights = call->weights,
                                      .gradients = call->gradients,
                                      .bias_gradient = call->bias_gradient,
                                      .scratch = call->scratch};
    struct range *divided = plan->shares_depth ? &worker.depth : &worker.columns;
    *divided = share_of_blocks(plan, divided->end, thread % plan->block_shares);
    if (range_length(*divided) <= 0)
        return;
    choose_sources(&worker);
    for (struct step step = first_step(&worker, worker.tasks.first);
         step.task < worker.tasks.end;) {
        struct step after = next_slice(&worker, step);
        run_slice(&worker, step, &after);
        step = after;
    }
}
