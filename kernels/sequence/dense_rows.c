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

/* A strip of the left matrix gets half of L1, and the panels that it meets half of L2, or a
 * quarter where they are packed on the way. */
static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    int lanes = spec->simd->lanes;
    int ins = shape_channels(kernel_input_shape(spec, 0));
    int outs = shape_channels(unit_shape(spec->unit));
    int columns = linear_is_reversed(spec) ? ins : outs;
    if (unit_shape(spec->unit)->rank != 2 || columns % lanes)
        return false;
    size_t panel_width = PANEL_VECTORS * (size_t)lanes;

    struct dense_plan plan = {.threads = spec->threads,
                              .panels = divide_up(columns, (int)panel_width)};
    if (spec->pass == PASS_WEIGHT) {
        size_t strip_width = STRIP_VECTORS * (size_t)lanes;
        int rows = spec->samples * unit_shape(spec->unit)->dims[0];
        plan.slice = equal_parts(rows, caches_l1_floats() / 2 / strip_width);
        plan.rounds = rounds_of_unit(spec, divide_up(rows, plan.slice));
        plan.block = equal_parts(divide_up(plan.panels, plan.threads),
                                 caches_l2_floats() / 4 / ((size_t)plan.slice * panel_width));
        plan.panel_floats = caches_odd_lines((size_t)plan.slice * panel_width);
        plan.thread_floats = (size_t)plan.block * plan.panel_floats +
                             round_up((size_t)plan.slice * strip_width, LINE_FLOATS);
        traits->needs.scratch_bytes = rounds_scratch_bytes(&plan.rounds) +
                                      (size_t)plan.threads * plan.thread_floats * sizeof(float);
    } else {
        int depth = spec->pass == PASS_BACKWARD ? outs : ins;
        plan.slice = equal_parts(depth, caches_l1_floats() / 2 / REGISTER_TILE_ROWS);
        plan.block =
            equal_parts(plan.panels, caches_l2_floats() / 2 / ((size_t)plan.slice * panel_width));
        plan.panel_floats = caches_odd_lines((size_t)depth * panel_width);
        traits->needs.cache_bytes = (size_t)plan.panels * plan.panel_floats * sizeof(float);
    }
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    *state = COPY(&plan, 1);
    return true;
}

static void forward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_FORWARD);
    call->simd->sequence->dense_run(state, &linear);
}

static void backward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_BACKWARD);
    call->simd->sequence->dense_run(state, &linear);
}

static void run_round(const struct simd *simd, const void *plan, const struct linear *linear)
{
    simd->sequence->dense_weight_gradient(plan, linear);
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
    call->simd->sequence->dense_prepare(state, &linear);
}

static void prepare_backward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_BACKWARD);
    call->simd->sequence->dense_prepare(state, &linear);
}

const struct kernel dense_rows_kernels[] = {
    {.op = "dense",
     .name = "gemm-rows",
     .create = create,
     .run = {forward, backward, weight_gradient},
     .each_step = {prepare_forward, prepare_backward},
     .destroy = free},
    {0},
};
