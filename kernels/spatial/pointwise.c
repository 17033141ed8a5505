/* Convolutions with a 1x1 window, as matrix products straight on the blocked layout. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/layout.h"
#include "kernels/linear.h"
#include "kernels/spatial/geometry.h"

#include <stdlib.h>

/* A task's tensors and those of the next, which it prefetches, share half of L2. The blocks that
 * a product goes over again and again take half of L1. */
static int task_pixels(int pixels, int channels, int lanes)
{
    size_t most = MIN(caches_l2_floats() / 4 / (size_t)channels,
                      caches_l1_floats() / 2 / (size_t)(PIECE_MAX_COLUMNS * lanes));
    int tasks = divide_up(pixels, (int)MAX(most, 8 * PIECE_MAX_ROWS));
    return (int)round_up((size_t)divide_up(pixels, tasks), PIECE_MAX_ROWS);
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct window_axis *window = spec->unit->settings.window;
    const struct shape *kernel = &spec->graph->weights[spec->unit->first_weight].shape;
    int lanes = spec->simd->lanes;
    if (window[0].size * window[1].size > 1 || !layout_weight_is_blocked(kernel, lanes))
        return false;
    /* Without a stride, the images of a sample's steps are just more pixels. */
    bool strided = window[0].stride > 1 || window[1].stride > 1;
    if (strided && !geometry_is_image(spec->graph, spec->unit))
        return false;
    int ins = kernel->dims[2];
    int outs = kernel->dims[3];
    struct pointwise_plan plan = {
        .stride = {window[0].stride, window[1].stride},
        .pixels = task_pixels((int)shape_pixels(&spec->unit->shape), ins + outs, lanes),
        .threads = spec->threads,
    };
    size_t weights = shape_elements(kernel);
    if (spec->pass == PASS_BACKWARD)
        plan.shared_floats = weights;
    if (spec->pass == PASS_WEIGHT)
        plan.shared_floats = (size_t)(plan.threads - 1) * (weights + (size_t)outs);
    if (strided)
        plan.thread_floats = (size_t)plan.pixels * (size_t)ins;
    traits->needs.scratch_bytes =
        (plan.shared_floats + (size_t)plan.threads * plan.thread_floats) * sizeof(float);
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    *state = COPY(&plan, 1);
    return true;
}

static void forward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_FORWARD);
    call->simd->pointwise_forward(state, &linear);
}

static void backward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_BACKWARD);
    call->simd->pointwise_backward(state, &linear);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    call->simd->pointwise_weight_gradient(state, &linear);
}

const struct kernel pointwise_kernel = {
    "conv", "gemm", create, {forward, backward, weight_gradient}, .destroy = free};
