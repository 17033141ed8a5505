/* The kernels that run on tiled.h: 3x3 convolutions with a stride of 1, and dense layers. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "kernels/layout.h"
#include "kernels/linear.h"
#include "kernels/spatial/convolution.h"
#include "kernels/tiled.h"

#include <limits.h>
#include <stdlib.h>

/* As simd/scheme_*.c define them. */
static const struct {
    int tile, positions;
} schemes[] = {[TILED_4X4] = {4, 36}, [TILED_2X2] = {2, 9}, [TILED_1X1] = {1, 1}};

static bool create(const struct kernel_spec *spec, enum tiled_scheme scheme, bool cached,
                   struct kernel_traits *traits, void **state)
{
    int lanes = spec->simd->lanes;
    bool backward = spec->pass == PASS_BACKWARD;
    bool reversed = linear_is_reversed(spec);
    const struct shape *x = kernel_input_shape(spec, 0);
    struct images in = layout_images(reversed ? unit_shape(spec->unit) : x, lanes, NULL);
    struct images out = layout_images(reversed ? x : unit_shape(spec->unit), lanes, NULL);
    struct tiled_plan plan = {
        .scheme = scheme,
        .mirrored = unit_is_transposed_dense(spec->unit) ? spec->pass == PASS_FORWARD : backward,
        .weight_gradient = spec->pass == PASS_WEIGHT,
        .cached = cached,
        .bf16 = bf16_loops_for(spec, traits),
        .positions = schemes[scheme].positions,
        .tile_grid = {divide_up(out.height, schemes[scheme].tile),
                      divide_up(out.width, schemes[scheme].tile)},
        .in_blocks = divide_up(in.channels, lanes),
        .out_blocks = divide_up(out.channels, lanes),
    };
    for (int i = 0; i < 2 && scheme != TILED_1X1; i++) {
        const struct window_axis *axis = &unit_window(spec->unit)->axes[i];
        plan.before[i] = backward ? axis->size - 1 - axis->before : axis->before;
    }
    if (plan.tile_grid[0] * plan.tile_grid[1] > INT_MAX / 2 / spec->samples)
        return false;
    plan.tiles = spec->samples * plan.tile_grid[0] * plan.tile_grid[1];
    tiled_plan_blocks(&plan, lanes, spec->threads);

    size_t threads = (size_t)plan.tile_shares * (size_t)plan.block_shares;
    size_t copies = spec->pass == PASS_WEIGHT ? (size_t)plan.tile_shares : 1;
    traits->needs.scratch_bytes = threads * plan.thread_floats * sizeof(float);
    traits->needs.cache_bytes = copies * plan.cache_floats * sizeof(float);
    if (plan.weight_gradient) {
        int chunks = divide_up(divide_up(plan.tiles, plan.tile_shares), plan.chunk);
        plan.rounds = rounds_of_unit(spec, chunks);
        traits->needs.scratch_bytes += rounds_scratch_bytes(&plan.rounds);
    }
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    *state = COPY(&plan, 1);
    return true;
}

static bool create_cached(const struct kernel_spec *spec, struct kernel_traits *traits,
                          void **state)
{
    return convolution_suits_winograd(spec) && create(spec, TILED_4X4, true, traits, state);
}

static bool create_uncached(const struct kernel_spec *spec, struct kernel_traits *traits,
                            void **state)
{
    return convolution_suits_winograd(spec) && create(spec, TILED_4X4, false, traits, state);
}

static bool create_2x2(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct window_axis *window = unit_window(spec->unit)->axes;
    for (int i = 0; i < 2; i++)
        if (kernel_input_shape(spec, 0)->dims[i] > 2 || window[i].before != 1 ||
            window[i].after != 1)
            return false;
    return convolution_suits_winograd(spec) && create(spec, TILED_2X2, false, traits, state);
}

static bool create_dense(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    return create(spec, TILED_1X1, false, traits, state);
}

static struct linear describe(const struct tiled_plan *plan, const struct kernel_call *call)
{
    if (plan->weight_gradient)
        return linear_describe(call, PASS_WEIGHT);
    bool backward = plan->mirrored != unit_is_transposed_dense(call->unit);
    return linear_describe(call, backward ? PASS_BACKWARD : PASS_FORWARD);
}

/* Cached sums usually last a step, but they too start again with each round. */
static void run_round(const struct simd *simd, const void *state, const struct linear *linear)
{
    const struct tiled_plan *plan = state;
    simd->tiled_run(plan, linear);
    if (plan->cached && rounds_scratch_bytes(&plan->rounds))
        simd->tiled_each_step(plan, linear);
}

static void run(void *state, const struct kernel_call *call)
{
    const struct tiled_plan *plan = state;
    struct linear linear = describe(plan, call);
    rounds_run(&plan->rounds, call->simd, run_round, plan, &linear);
}

static void each_step(void *state, const struct kernel_call *call)
{
    struct linear linear = describe(state, call);
    call->simd->tiled_each_step(state, &linear);
}

const struct kernel winograd_kernels[] = {
    {.op = "conv",
     .name = "winograd",
     .create = create_cached,
     .run = {run, run, run},
     .each_step = {each_step, each_step, each_step},
     .destroy = free},
    {.op = "conv",
     .name = "winograd-uncached",
     .create = create_uncached,
     .run = {run, run, run},
     .destroy = free},
    {.op = "conv",
     .name = "winograd-2x2",
     .create = create_2x2,
     .run = {run, run, run},
     .destroy = free},
    {.op = "dense",
     .name = "gemm",
     .create = create_dense,
     .run = {run, run, run},
     .destroy = free},
    {.op = "dense",
     .name = "gemm-bf16",
     .precision = PRECISION_BF16,
     .create = create_dense,
     .run = {run, run, run},
     .destroy = free},
    {0},
};
