/* The kernels that run on tiled.h: convolutions with a stride of 1 that end in 3x3, and dense
 * layers. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "graph/ops/norm_stages.h"
#include "kernels/layout.h"
#include "kernels/linear.h"
#include "kernels/spatial/convolution.h"
#include "kernels/stages.h"
#include "kernels/tiled.h"

#include <limits.h>
#include <stdlib.h>

/* As simd/scheme_*.c define them. */
static const struct {
    int tile, overlap, positions;
} schemes[] = {[TILED_4X4] = {4, 2, 36}, [TILED_2X2] = {2, 0, 9}, [TILED_1X1] = {1, 0, 1}};

/* The rows of a dense layer are one row of pixels, across the samples unless they are blocked. */
static void set_rows(struct tiled_plan *plan, const struct kernel_spec *spec, int *samples)
{
    int lanes = spec->simd->lanes;
    const struct shape *y = unit_shape(spec->unit);
    int rows = (int)shape_pixels(y);
    if (!layout_is_blocked(kernel_input_shape(spec, 0), lanes) && !layout_is_blocked(y, lanes) &&
        rows <= INT_MAX / *samples) {
        rows *= *samples;
        *samples = 1;
    }
    for (int i = 0; i < 3; i++)
        plan->in[i] = plan->out[i] = i < 2 ? 1 : rows;
}

/* Steps are layers that the filter does not join. */
static void set_images(struct tiled_plan *plan, const struct kernel_spec *spec)
{
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    geometry.in[0] *= geometry.steps;
    geometry.out[0] *= geometry.steps;
    for (int i = 0; i < 3; i++) {
        const struct window_axis *axis = &geometry.window[i];
        plan->in[i] = plan->mirrored ? geometry.out[i] : geometry.in[i];
        plan->out[i] = plan->mirrored ? geometry.in[i] : geometry.out[i];
        plan->before[i] = plan->mirrored ? axis->size - 1 - axis->before : axis->before;
    }
    if (plan->scheme == TILED_2X2) /* its patches leave out the padding */
        plan->before[1] = plan->before[2] = 0;
    plan->depth_taps = geometry.window[0].size;
}

/* Sets the members up to `out_blocks`. False if there are too many tiles to count. */
static bool set_shapes(struct tiled_plan *plan, const struct kernel_spec *spec)
{
    int samples = spec->samples;
    if (plan->scheme == TILED_1X1)
        set_rows(plan, spec, &samples);
    else
        set_images(plan, spec);
    int64_t tiles = samples;
    for (int i = 0; i < 3; i++) {
        plan->tile_grid[i] = divide_up(plan->out[i], i ? plan->tile : 1);
        tiles *= plan->tile_grid[i];
    }
    plan->tiles = (int)tiles;
    int x_blocks = divide_up(shape_channels(kernel_input_shape(spec, 0)), spec->simd->lanes);
    int y_blocks = divide_up(shape_channels(unit_shape(spec->unit)), spec->simd->lanes);
    plan->tap_blocks = linear_is_reversed(spec) ? y_blocks : x_blocks;
    plan->in_blocks = plan->depth_taps * plan->tap_blocks;
    plan->out_blocks = linear_is_reversed(spec) ? x_blocks : y_blocks;
    return tiles <= INT_MAX / 2;
}

static size_t filter_floats(const struct kernel_spec *spec)
{
    return shape_elements(&spec->graph->weights[spec->unit->first_weight].shape);
}

/* Whatever changes the inputs in place is claimed only if no other thread reads them. */
static void claim(struct tiled_plan *plan, const struct kernel_spec *spec,
                  struct kernel_traits *traits)
{
    bool forward = spec->pass == PASS_FORWARD;
    traits->accumulates = true;
    traits->epilogue = forward;
    if (plan->scheme == TILED_1X1)
        return;
    bool owns = tiled_owns_samples(plan);
    bool leaves_dy = !plan->joint || spec->unit->epilogue.residual != NO_TENSOR;
    /* Each tap in depth would make its own copy. */
    plan->in_place = plan->mirrored && owns && (leaves_dy || plan->depth_taps > 1);
    plan->masks = plan->mirrored && spec->unit->epilogue.relu && (owns || !leaves_dy);
    traits->epilogue = traits->measures = forward || owns || !leaves_dy;
    traits->normalizes = !forward || owns || !unit_stages(spec->unit)->stores;
}

enum weights_way { CACHED, UNCACHED, JOINT };

static bool create(const struct kernel_spec *spec, enum tiled_scheme scheme, enum weights_way way,
                   struct kernel_traits *traits, void **state)
{
    int lanes = spec->simd->lanes;
    bool backward = spec->pass == PASS_BACKWARD;
    struct tiled_plan plan = {
        .scheme = scheme,
        .mirrored = unit_is_transposed_dense(spec->unit) ? spec->pass == PASS_FORWARD : backward,
        .weight_gradient = spec->pass == PASS_WEIGHT,
        .joint = way == JOINT,
        .cached = way == CACHED,
        .bf16 = bf16_loops_for(spec, traits),
        .positions = schemes[scheme].positions,
        .tile = schemes[scheme].tile,
        .overlap = schemes[scheme].overlap,
        .depth_taps = 1,
        .filter_floats = filter_floats(spec),
    };
    if (!set_shapes(&plan, spec))
        return false;
    tiled_plan_blocks(&plan, lanes, spec->threads);

    size_t threads = (size_t)tiled_threads(&plan);
    size_t copies = spec->pass == PASS_WEIGHT ? (size_t)plan.tile_shares : 1;
    traits->needs.scratch_bytes = threads * plan.thread_floats * sizeof(float);
    traits->needs.cache_bytes = copies * plan.cache_floats * sizeof(float);
    if (plan.weight_gradient || plan.joint) {
        int chunks = divide_up(divide_up(plan.tiles, plan.tile_shares), plan.chunk);
        plan.rounds = rounds_of_unit(spec, chunks);
        traits->needs.scratch_bytes += rounds_scratch_bytes(&plan.rounds);
    }
    claim(&plan, spec, traits);
    *state = COPY(&plan, 1);
    return true;
}

static bool create_cached(const struct kernel_spec *spec, struct kernel_traits *traits,
                          void **state)
{
    return convolution_suits_winograd(spec) && create(spec, TILED_4X4, CACHED, traits, state);
}

static bool create_uncached(const struct kernel_spec *spec, struct kernel_traits *traits,
                            void **state)
{
    return convolution_suits_winograd(spec) && create(spec, TILED_4X4, UNCACHED, traits, state);
}

/* With more channels, the transform that the passes share is a small part of them. */
static bool suits_joint(const struct kernel_spec *spec)
{
    enum { MOST_CHANNEL_PAIRS = 64 * 128, TAPS = 3 * 3 };
    if (!convolution_suits_winograd(spec) || !unit_has_weight_pass(spec->unit) ||
        !spec->graph->tensors[spec->unit->inputs[0]]->needs_gradient)
        return false;
    /* An output that sees only padding lies under no patch of dy, and the bias would miss it. */
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    for (const struct window_axis *axis = geometry.window; axis < geometry.window + 3; axis++)
        if (MAX(axis->before, axis->after) >= axis->size)
            return false;
    return filter_floats(spec) <= (size_t)TAPS * MOST_CHANNEL_PAIRS;
}

static bool create_joint(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    if (!suits_joint(spec))
        return false;
    traits->normalizes = true; /* or the engine would, for a weight pass that does nothing */
    TEXT_SET(traits->implementation, KERNEL_FUSED);
    return spec->pass == PASS_WEIGHT || create(spec, TILED_4X4, JOINT, traits, state);
}

static bool create_2x2(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    for (int i = 1; i < 3; i++)
        if (geometry.in[i] > 2 || geometry.window[i].before != 1 || geometry.window[i].after != 1)
            return false;
    return convolution_suits_winograd(spec) && create(spec, TILED_2X2, UNCACHED, traits, state);
}

static bool create_dense(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    return create(spec, TILED_1X1, UNCACHED, traits, state);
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
    struct tiled_plan plan = *(const struct tiled_plan *)state;
    struct linear linear = describe(&plan, call);
    if (plan.masks)
        plan.mask = call->out[0].y;
    if (plan.joint) {
        plan.x = call->normalizer && call->normalizer->z ? call->normalizer->z : call->in[0].x;
        plan.weight_values = linear.filter.values;
        linear.filter.values = call->gradients[0];
        linear.bias_gradient = call->gradients[1];
    }
    rounds_run(&plan.rounds, call->simd, run_round, &plan, &linear);
}

static void do_nothing(void *state, const struct kernel_call *call)
{
    (void)state;
    (void)call;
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
    {.op = "conv",
     .name = "winograd-joint",
     .create = create_joint,
     .run = {[PASS_BACKWARD] = run, [PASS_WEIGHT] = do_nothing},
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
