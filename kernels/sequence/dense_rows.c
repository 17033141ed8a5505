/* Dense layers as products that read and write the tensors where they lie. Sequences have many rows
 * and modest weights, so it pays to pack those once a step. Large weights that meet few rows are
 * better packed in each call, a block at a time, which reads them from memory only once. */
#include "base/numbers.h"
#include "kernels/linear.h"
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

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state,
                   bool cached)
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
    struct dense_rows dense = {
        .plan = dense_plan_for(spec, bf16_loops_for(spec, traits), &sizes, cached)};
    if (spec->pass == PASS_WEIGHT)
        dense.rounds = rounds_of_unit(spec, divide_up(rows, dense.plan.slice));
    traits->needs.cache_bytes = dense.plan.cache_bytes;
    traits->needs.scratch_bytes = rounds_scratch_bytes(&dense.rounds) + dense.plan.scratch_bytes;
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    *state = COPY(&dense, 1);
    return true;
}

static bool create_cached(const struct kernel_spec *spec, struct kernel_traits *traits,
                          void **state)
{
    return create(spec, traits, state, spec->pass != PASS_WEIGHT);
}

static bool create_uncached(const struct kernel_spec *spec, struct kernel_traits *traits,
                            void **state)
{
    return create(spec, traits, state, false);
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

static void run_round(const struct simd *simd, const void *state, const struct linear *linear)
{
    (void)simd;
    const struct dense_plan *plan = state;
    size_t ins = (size_t)linear->in.channels;
    size_t outs = (size_t)linear->out.channels;
    size_t first = (size_t)linear->first_part * (size_t)plan->slice;
    size_t end = MIN((size_t)linear->end_part * (size_t)plan->slice,
                     (size_t)linear->samples * (size_t)linear->in.width);
    plan->loops->run(plan,
                     &(struct dense_product){.rows = (int)ins,
                                             .depth = (int)(end - first),
                                             .columns = (int)outs,
                                             .a = {linear->in.values + first * ins, ins, true},
                                             .b = {linear->out.values + first * outs, outs},
                                             .c = linear->filter.values,
                                             .c_stride = outs,
                                             .finish.addend = linear->filter.values,
                                             .column_sums = linear->bias_gradient,
                                             .scratch = linear->scratch});
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    const struct dense_rows *dense = state;
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    rounds_run(&dense->rounds, call->simd, run_round, &dense->plan, &linear);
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

const struct kernel dense_rows_kernels[] = {
    CACHED("gemm-rows", PRECISION_FLOAT32),
    UNCACHED("gemm-rows-uncached", PRECISION_FLOAT32),
    CACHED("gemm-rows-bf16", PRECISION_BF16),
    UNCACHED("gemm-rows-uncached-bf16", PRECISION_BF16),
    {0},
};
