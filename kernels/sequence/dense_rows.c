/* Dense layers as products that read and write the tensors where they lie. Sequences have many rows
 * and modest weights, so it pays to pack those once a step. Large weights that meet few rows are
 * better packed in each call, a block at a time, which reads them from memory only once. Their
 * gradient need never reach memory, if the update is joined to its product. */
#include "base/numbers.h"
#include "kernels/clear.h"
#include "kernels/linear.h"
#include "kernels/optimizer.h"
#include "kernels/rounds.h"
#include "kernels/sequence/dense_plan.h"

#include <stdlib.h>

struct dense_rows {
    struct dense_plan plan;
    struct rounds rounds; /* of the weight gradient, whose parts are slices */
};

static struct dense_product product_of(const struct linear *linear)
{
    const struct filter *filter = &linear->filter;
    return (struct dense_product){.rows = linear->samples * linear->in.width,
                                  .depth = linear->in.channels,
                                  .columns = linear->out.channels,
                                  .a = {linear->in.values, (size_t)linear->in.channels},
                                  .b = {filter->values, (size_t)filter->outs, filter->mirrored},
                                  .c = linear->out.values,
                                  .c_stride = (size_t)linear->out.channels,
                                  .finish = linear->finish,
                                  .cache = linear->cache,
                                  .scratch = linear->scratch};
}

enum dense_method { DENSE_CACHED, DENSE_UNCACHED, DENSE_WIDE };

/* A wide product packs all of dy, which should be no larger than the gradient. */
static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state,
                   enum dense_method method)
{
    const struct shape *y = unit_shape(spec->unit);
    if (y->rank > 2)
        return false;
    int ins = shape_channels(kernel_input_shape(spec, 0));
    int outs = shape_channels(y);
    int rows = spec->samples * (int)shape_pixels(y);
    bool reversed = linear_is_reversed(spec);
    struct dense_product sizes = {
        .rows = rows, .depth = reversed ? outs : ins, .columns = reversed ? ins : outs};
    if (spec->pass == PASS_WEIGHT)
        sizes = (struct dense_product){
            .rows = sizes.depth, .depth = rows, .columns = sizes.columns, .a.transposed = true};
    const struct bf16_loops *bf16 = bf16_loops_for(spec, traits);
    struct dense_rows dense = {.plan = dense_plan_for(spec, bf16, &sizes, method == DENSE_CACHED)};
    if (spec->pass == PASS_WEIGHT)
        dense.rounds = rounds_of_unit(spec, divide_up(rows, dense.plan.slice));
    size_t before = rounds_scratch_bytes(&dense.rounds);
    traits->needs.cache_bytes = dense.plan.cache_bytes;
    if (method == DENSE_WIDE && sizes.depth <= sizes.rows && !before) {
        dense.plan = dense_plan_wide(spec, bf16, &sizes);
        before = dense.plan.cache_bytes;
    }
    traits->needs.scratch_bytes = before + dense.plan.scratch_bytes;
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    traits->overwrites = spec->pass == PASS_WEIGHT;
    traits->updates = method == DENSE_WIDE;
    *state = COPY(&dense, 1);
    return true;
}

static bool create_cached(const struct kernel_spec *spec, struct kernel_traits *traits,
                          void **state)
{
    return create(spec, traits, state, spec->pass == PASS_WEIGHT ? DENSE_UNCACHED : DENSE_CACHED);
}

static bool create_uncached(const struct kernel_spec *spec, struct kernel_traits *traits,
                            void **state)
{
    return create(spec, traits, state, DENSE_UNCACHED);
}

static bool create_wide(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    return create(spec, traits, state, DENSE_WIDE);
}

static void multiply(const struct dense_rows *dense, const struct kernel_call *call, enum pass pass)
{
    struct linear linear = linear_describe(call, pass);
    struct dense_product product = product_of(&linear);
    dense->plan.loops->run(&dense->plan, &product);
}

static void forward(void *state, const struct kernel_call *call)
{
    multiply(state, call, PASS_FORWARD);
}

static void backward(void *state, const struct kernel_call *call)
{
    multiply(state, call, PASS_BACKWARD);
}

/* Of the parts that `linear` names. It overwrites the filter. */
static struct dense_product gradient_of(const struct dense_plan *plan, const struct linear *linear)
{
    size_t ins = (size_t)linear->in.channels;
    size_t outs = (size_t)linear->out.channels;
    size_t first = (size_t)linear->first_part * (size_t)plan->slice;
    size_t end = MIN((size_t)linear->end_part * (size_t)plan->slice,
                     (size_t)linear->samples * (size_t)linear->in.width);
    return (struct dense_product){.rows = (int)ins,
                                  .depth = (int)(end - first),
                                  .columns = (int)outs,
                                  .a = {linear->in.values + first * ins, ins, true},
                                  .b = {linear->out.values + first * outs, outs},
                                  .c = linear->filter.values,
                                  .c_stride = outs,
                                  .column_sums = linear->bias_gradient,
                                  .scratch = linear->scratch};
}

static void run_round(const struct simd *simd, const void *state, const struct linear *linear)
{
    (void)simd;
    const struct dense_plan *plan = state;
    struct dense_product product = gradient_of(plan, linear);
    plan->loops->run(plan, &product);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    const struct dense_rows *dense = state;
    const struct dense_plan *plan = &dense->plan;
    const struct batch *batch = call->batch;
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    struct dense_product product = gradient_of(plan, &linear);
    product.finish.addend = batch->is_first ? NULL : product.c;
    if (plan->wide) {
        product.joined = batch->joined;
        product.cache = linear.scratch;
        product.scratch += plan->cache_bytes / sizeof(float);
        plan->loops->prepare(plan, &product);
    }
    if (rounds_scratch_bytes(&dense->rounds)) {
        if (batch->is_first)
            clear_floats(product.c, dense->rounds.weights);
        rounds_run(&dense->rounds, call->simd, run_round, plan, &linear);
    } else {
        plan->loops->run(plan, &product);
    }
    if (batch->joined && !plan->wide)
        optimizer_move_joined(batch->joined, product.c, dense->rounds.weights);
}

static void prepare(const struct dense_rows *dense, const struct kernel_call *call, enum pass pass)
{
    struct linear linear = linear_describe(call, pass);
    struct dense_product product = product_of(&linear);
    dense->plan.loops->prepare(&dense->plan, &product);
}

static void prepare_forward(void *state, const struct kernel_call *call)
{
    prepare(state, call, PASS_FORWARD);
}

static void prepare_backward(void *state, const struct kernel_call *call)
{
    prepare(state, call, PASS_BACKWARD);
}

#define CACHED(called, reads)                                                                      \
    {                                                                                              \
        .op = "dense", .name = (called), .precision = (reads), .create = create_cached,            \
        .run = {forward, backward, weight_gradient},                                               \
        .each_step = {prepare_forward, prepare_backward}, .destroy = free                          \
    }
#define UNCACHED(called, reads)                                                                    \
    {                                                                                              \
        .op = "dense", .name = (called), .precision = (reads), .create = create_uncached,          \
        .run = {forward, backward}, .destroy = free                                                \
    }
#define WIDE(called, reads)                                                                        \
    {                                                                                              \
        .op = "dense", .name = (called), .precision = (reads), .create = create_wide,              \
        .run[PASS_WEIGHT] = weight_gradient, .destroy = free                                       \
    }

const struct kernel dense_rows_kernels[] = {
    CACHED("gemm-rows", PRECISION_FLOAT32),
    UNCACHED("gemm-rows-uncached", PRECISION_FLOAT32),
    WIDE("gemm-rows-wide", PRECISION_FLOAT32),
    CACHED("gemm-rows-bf16", PRECISION_BF16),
    UNCACHED("gemm-rows-uncached-bf16", PRECISION_BF16),
    WIDE("gemm-rows-wide-bf16", PRECISION_BF16),
    {0},
};
