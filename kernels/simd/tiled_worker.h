/* One thread of tiled.c, and the memory that it asks for while it multiplies. */
#pragma once

#include "kernels/simd/product.h"
#include "kernels/simd/scheme.h"
#include "kernels/stages.h"

/* Prefetch slots, the most urgent first. */
enum { FOR_FILTER, FOR_TENSORS };

struct tiled_worker {
    const struct tiled_plan *plan;
    const struct linear *linear;
    const struct scheme *scheme;
    float *scratch, *cache;
    struct range tiles, blocks, tap_blocks; /* its share */
    int tile_share;
    float *bias_sums; /* or NULL */
    struct prefetch prefetch;
};

static size_t rounds_in(const struct tiled_plan *plan, struct range tiles, int ins, int outs)
{
    size_t rounds = product_rounds(plan->weight_gradient, range_length(tiles), ins, outs);
    if (plan->joint)
        rounds += product_rounds(true, range_length(tiles), outs, ins);
    return (size_t)plan->positions * rounds;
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
    if (plan->joint && n)
        return (struct tensors){{n->z ? n->x.values : NULL, n->dz, n->d_addend, n->dx}};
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
    slot = prefetch_alike(&worker->prefetch, slot, input_tensors(plan, linear), in,
                          linear->in.values, rounds);
    if (plan->joint)
        prefetch_alike(&worker->prefetch, slot, (struct tensors){{plan->x}},
                       area_under(plan, &linear->out, plan->out, next, 0), linear->out.values,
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
