/* Depthwise convolutions in one or two dimensions, and the repeat that gives them a multiplier. */
#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "kernels/caches.h"
#include "kernels/linear.h"
#include "kernels/spatial/geometry.h"
#include "kernels/spatial/loops.h"
#include "kernels/threads.h"

#include <stdlib.h>

static void plan_axis(struct depthwise_plan *plan, const struct geometry *geometry, int i,
                      bool backward)
{
    const struct window_axis *axis = &geometry->window[i + 1];
    int gaps = (axis->size - 1) * axis->dilation;
    plan->in[i] = backward ? geometry->out[i + 1] : geometry->in[i + 1];
    plan->out[i] = backward ? geometry->in[i + 1] : geometry->out[i + 1];
    /* A stride beyond the padded image leaves one position, whatever its size. */
    int stride = MIN(axis->stride, geometry->in[i + 1] + gaps);
    plan->in_stride[i] = backward ? 1 : stride;
    plan->out_stride[i] = backward ? stride : 1;
    plan->positions[i] = divide_up(plan->out[i], plan->out_stride[i]);
    plan->before[i] = backward ? (gaps - axis->before) / stride : axis->before;
    plan->reach[i] = backward ? plan->before[i] + divide_up(axis->before, stride) + 1 : gaps + 1;
}

/* How far a tap lies from the window's corner along one axis. Negative if it misses the phase. */
static int tap_place(const struct depthwise_plan *plan, const struct window_axis *axis, int i,
                     int phase, int tap, bool backward)
{
    if (!backward)
        return tap * axis->dilation;
    int shift = phase + axis->before - tap * axis->dilation;
    return shift % plan->out_stride[i] ? -1 : shift / plan->out_stride[i] + plan->before[i];
}

/* Each tap is in one phase at most. */
static void add_phase(struct depthwise_plan *plan, const struct window_axis window[2], int row,
                      int column, bool backward, size_t lanes)
{
    int first = plan->tap_count;
    for (int i = 0; i < window[0].size; i++) {
        int down = tap_place(plan, &window[0], 0, row, i, backward);
        for (int j = 0; down >= 0 && j < window[1].size; j++) {
            int across = tap_place(plan, &window[1], 1, column, j, backward);
            if (across < 0)
                continue;
            plan->weights[plan->tap_count] = i * window[1].size + j;
            plan->offsets[plan->tap_count++] =
                (size_t)down * plan->row_floats + (size_t)across * lanes;
        }
    }
    *APPEND(plan->phases, plan->phase_count) = (struct depthwise_phase){
        .first = {row, column},
        .first_tap = first,
        .tap_count = plan->tap_count - first,
        .positions = {divide_up(plan->out[0] - row, plan->out_stride[0]),
                      divide_up(plan->out[1] - column, plan->out_stride[1])}};
}

/* Bands are equal, and are small enough that the next one's tensors wait in L2. Few planes have
 * enough for all threads. */
static void plan_bands(struct depthwise_plan *plan, size_t lanes, int64_t planes)
{
    size_t stride = (size_t)plan->in_stride[0];
    size_t reach = (size_t)plan->reach[0];
    size_t columns = (size_t)(plan->positions[1] - 1) * (size_t)plan->in_stride[1];
    plan->row_floats =
        MAX(columns + (size_t)plan->reach[1], (size_t)(plan->before[1] + plan->in[1])) * lanes;
    size_t rows = MAX(caches_l2_floats() / 32 / plan->row_floats, 2 * reach);
    int most = (int)MIN((rows - reach) / stride + 1, (size_t)plan->positions[0]);
    int wanted = planes < plan->threads ? divide_up(2 * plan->threads, (int)planes) : 1;
    plan->band = divide_up(plan->positions[0], MAX(divide_up(plan->positions[0], most), wanted));
    plan->packed_floats = ((size_t)(plan->band - 1) * stride + reach) * plan->row_floats;
}

/* A unit with a stage has x in its backward pass, which costs more to read than to multiply. */
static bool is_joint(const struct kernel_spec *spec)
{
    const struct norm_stages *stages = unit_stages(spec->unit);
    return spec->pass != PASS_FORWARD && !stages->stores &&
           (stages->normalizes || (stages->measures && !spec->unit->frozen)) &&
           spec->graph->tensors[spec->unit->inputs[0]]->needs_gradient;
}

/* A band of dy overlaps the next, so it can be corrected only if it need not be left so. */
static void set_traits(const struct kernel_spec *spec, bool joint, struct kernel_traits *traits)
{
    bool forward = spec->pass == PASS_FORWARD;
    traits->accumulates = true;
    traits->epilogue = forward;
    traits->normalizes = !unit_stages(spec->unit)->stores;
    traits->measures = forward || (joint && spec->unit->epilogue.residual == NO_TENSOR);
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    size_t lanes = (size_t)spec->simd->lanes;
    bool backward = spec->pass == PASS_BACKWARD;
    struct depthwise_plan *plan = *state = NEW(struct depthwise_plan, 1);
    plan->steps = geometry.steps;
    plan->threads = spec->threads;
    plan->filter_taps = geometry_taps(&geometry);
    plan->is_usual = true;
    for (int i = 0; i < 2; i++) {
        const struct window_axis *axis = &geometry.window[i + 1];
        plan->is_usual &= axis->size == 3 && axis->stride == 1 && axis->dilation == 1;
        plan_axis(plan, &geometry, i, backward);
    }
    int blocks = divide_up(shape_channels(unit_shape(spec->unit)), (int)lanes);
    plan_bands(plan, lanes, (int64_t)spec->samples * plan->steps * blocks);
    plan->weights = NEW(int, plan->filter_taps);
    plan->offsets = NEW(size_t, plan->filter_taps);
    for (int row = 0; row < MIN(plan->out_stride[0], plan->out[0]); row++)
        for (int column = 0; column < MIN(plan->out_stride[1], plan->out[1]); column++)
            add_phase(plan, geometry.window + 1, row, column, backward, lanes);

    plan->joint = is_joint(spec);
    size_t taps = (size_t)(plan->filter_taps + 1) * lanes;
    size_t totals = spec->pass == PASS_WEIGHT || plan->joint ? (size_t)blocks * taps : 0;
    plan->totals_offset = round_up(plan->packed_floats + 2 * taps, LINE_FLOATS);
    plan->thread_floats =
        round_up(plan->totals_offset + totals * sizeof(double) / sizeof(float), LINE_FLOATS);
    traits->needs.scratch_bytes = (size_t)plan->threads * plan->thread_floats * sizeof(float);
    set_traits(spec, plan->joint, traits);
    return true;
}

static void destroy(void *state)
{
    struct depthwise_plan *plan = state;
    free(plan->phases);
    free(plan->weights);
    free(plan->offsets);
    free(plan);
}

static void forward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_FORWARD);
    call->simd->spatial->depthwise(state, &linear);
}

static void backward(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_BACKWARD);
    const struct depthwise_plan *plan = state;
    linear.bias_gradient = call->gradients[1];
    if (plan->joint)
        call->simd->spatial->depthwise_joint(plan, &linear, call->in[0].x, call->gradients[0]);
    else
        call->simd->spatial->depthwise(plan, &linear);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    if (!((const struct depthwise_plan *)state)->joint)
        call->simd->spatial->depthwise_weight_gradient(state, &linear);
}

/* Serves both passes: it has a `dy` only in the backward one. */
static void repeat_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct kernel_input *in = &call->in[0];
    size_t copies = (size_t)(shape_channels(unit_shape(call->unit)) / shape_channels(in->shape));
    size_t count = kernel_floats(call) / copies;
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t i = 0; i < count; i++) {
        float sum = 0;
        for (size_t at = i * copies; at < (i + 1) * copies; at++) {
            if (call->dy)
                sum += call->dy[at];
            else
                call->y[at] = in->x[i];
        }
        if (call->dy)
            in->dx[i] = sum;
    }
}

const struct kernel depthwise_kernels[] = {
    {.op = "depthwise_conv",
     .name = "hpf",
     .create = create,
     .run = {forward, backward, weight_gradient},
     .destroy = destroy},
    {.op = "repeat_channels",
     .name = "hpf",
     .create = kernel_create_plain,
     .run = {repeat_run, repeat_run}},
    {0},
};
