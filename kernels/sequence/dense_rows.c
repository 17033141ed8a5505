/* Dense layers on sequences. These have many rows and modest weights, so it pays to read and write
 * the tensors where they lie, and to pack the weights once a step. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/linear.h"
#include "kernels/sequence/loops.h"

#include <stdlib.h>

/* The length of equal parts of `total` that are at most `most` long, and at least 1. */
static int equal_parts(int total, size_t most)
{
    return divide_up(total, divide_up(total, (int)MAX(MIN(most, (size_t)total), 1)));
}

/* How a pass cuts its work. A step of a sum has one term, or two in bfloat16. */
struct cutting {
    size_t lanes, panel_width, terms;
};

/* Returns the steps in a slice. In bfloat16 slices begin at whole groups of terms. */
static size_t cut_sum(struct dense_plan *plan, struct cutting cut, int depth, size_t most_steps)
{
    plan->slice = equal_parts(depth, most_steps * cut.terms);
    if (cut.terms > 1)
        plan->slice = (int)round_up((size_t)plan->slice, cut.terms * cut.lanes);
    return (size_t)plan->slice / cut.terms;
}

/* A strip of x gets half of L1, and the panels of dy a quarter of L2. */
static void plan_weight_gradient(struct dense_plan *plan, const struct kernel_spec *spec,
                                 struct cutting cut)
{
    const struct shape *y = unit_shape(spec->unit);
    size_t strip_width = STRIP_VECTORS * cut.lanes;
    int rows = spec->samples * (int)shape_pixels(y);
    size_t steps = cut_sum(plan, cut, rows, caches_l1_floats() / 2 / strip_width);
    plan->rounds = rounds_of_unit(spec, divide_up(rows, plan->slice));
    plan->block = equal_parts(divide_up(plan->panels, plan->threads),
                              caches_l2_floats() / 4 / (steps * cut.panel_width));
    plan->panel_floats = caches_odd_lines(steps * cut.panel_width);
    plan->thread_floats =
        (size_t)plan->block * plan->panel_floats + round_up(steps * strip_width, LINE_FLOATS);
}

/* A tile's rows of the left matrix get half of L1, and the panels that they meet half of L2. */
static void plan_product(struct dense_plan *plan, size_t tile_rows, struct cutting cut, int depth)
{
    size_t steps = cut_sum(plan, cut, depth, caches_l1_floats() / 2 / tile_rows);
    plan->block = equal_parts(plan->panels, caches_l2_floats() / 2 / (steps * cut.panel_width));
    size_t all_steps = (size_t)depth;
    if (cut.terms > 1) {
        all_steps = round_up(all_steps, cut.terms * cut.lanes) / cut.terms;
        plan->thread_floats = tile_rows * caches_odd_lines(steps);
    }
    plan->panel_floats = caches_odd_lines(all_steps * cut.panel_width);
}

/* On vectors, the float32 rivals read each weight once, where packing would read it twice. */
static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct bf16_loops *bf16 = bf16_loops_for(spec, traits);
    int lanes = spec->simd->lanes;
    int rank = unit_shape(spec->unit)->rank;
    int ins = shape_channels(kernel_input_shape(spec, 0));
    int outs = shape_channels(unit_shape(spec->unit));
    int columns = linear_is_reversed(spec) ? ins : outs;
    if (rank > 2 || (rank < 2 && !bf16) || columns % lanes)
        return false;
    struct tile_sides tile = spec->simd->plain_tile;
    struct cutting cut = {(size_t)lanes, (size_t)(tile.columns * lanes), bf16 ? 2 : 1};
    struct dense_plan plan = {.loops = bf16 ? &bf16->dense : spec->simd->dense,
                              .threads = spec->threads,
                              .panels = divide_up(columns, (int)cut.panel_width)};
    if (spec->pass == PASS_WEIGHT) {
        plan_weight_gradient(&plan, spec, cut);
    } else {
        plan_product(&plan, (size_t)tile.rows, cut, spec->pass == PASS_BACKWARD ? outs : ins);
        traits->needs.cache_bytes = (size_t)plan.panels * plan.panel_floats * sizeof(float);
    }
    traits->needs.scratch_bytes = rounds_scratch_bytes(&plan.rounds) +
                                  (size_t)plan.threads * plan.thread_floats * sizeof(float);
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    *state = COPY(&plan, 1);
    return true;
}

static const struct dense_loops *loops_of(const struct dense_plan *plan)
{
    return plan->loops;
}

static void forward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_FORWARD);
    loops_of(state)->run(state, &linear);
}

static void backward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_BACKWARD);
    loops_of(state)->run(state, &linear);
}

static void run_round(const struct simd *simd, const void *plan, const struct linear *linear)
{
    (void)simd;
    loops_of(plan)->weight_gradient(plan, linear);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    const struct dense_plan *plan = state;
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    rounds_run(&plan->rounds, call->simd, run_round, plan, &linear);
}

static void prepare_forward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_FORWARD);
    loops_of(state)->prepare(state, &linear);
}

static void prepare_backward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_BACKWARD);
    loops_of(state)->prepare(state, &linear);
}

#define KERNEL(called, reads)                                                                      \
    {                                                                                              \
        .op = "dense", .name = (called), .precision = (reads), .create = create,                   \
        .run = {forward, backward, weight_gradient},                                               \
        .each_step = {prepare_forward, prepare_backward}, .destroy = free                          \
    }

const struct kernel dense_rows_kernels[] = {
    KERNEL("gemm-rows", PRECISION_FLOAT32),
    KERNEL("gemm-rows-bf16", PRECISION_BF16),
    {0},
};
