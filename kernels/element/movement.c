/* Ops that only move values. Each function serves both passes: it has a `dy` only in the backward
 * one, and then copies the other way. */
#include "graph/ops/movement.h"
#include "kernels/clear.h"
#include "kernels/element/sweep.h"
#include "kernels/layout.h"

static float *input_side(const struct kernel_call *call, int input)
{
    return call->dy ? call->in[input].dx : call->in[input].x;
}

static float *output_side(const struct kernel_call *call)
{
    return call->dy ? call->dy : call->y;
}

static struct view view_in(const struct kernel_call *call, bool plain, const struct shape *shape,
                           const float *values)
{
    return plain ? view_plain(shape, values) : view_native(call, shape, values);
}

static void copy(const struct kernel_call *call, const struct shape *domain, struct view input,
                 struct view output, bool adds)
{
    sweep_into(call, domain, call->dy ? input : output, adds,
               EXPRESSION(COPY, call->dy ? output : input));
}

static void input_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    call->batch->exchange.fetch(call->batch, call->unit, call->y);
}

/* Between two blocked tensors with other channels, no strides lead from one to the other. */
static bool reshapes_in_plain(const struct shape *in, const struct shape *out, int lanes)
{
    return layout_differs_from_plain(in, lanes) && layout_differs_from_plain(out, lanes) &&
           shape_channels(in) != shape_channels(out);
}

static bool reshape_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                           void **state)
{
    traits->plain =
        reshapes_in_plain(kernel_input_shape(spec, 0), unit_shape(spec->unit), spec->simd->lanes);
    return sweep_create(spec, traits, state);
}

static void reshape_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct shape *in = call->in->shape;
    const struct shape *out = unit_shape(call->unit);
    bool in_blocks = layout_differs_from_plain(in, call->simd->lanes);
    bool out_blocks = layout_differs_from_plain(out, call->simd->lanes);
    const struct shape *domain = in_blocks ? in : out;
    copy(call, domain, view_in(call, !in_blocks || out_blocks, domain, input_side(call, 0)),
         view_in(call, !out_blocks || in_blocks, domain, output_side(call)), call->in->adds);
}

static void permute_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct shape *out = unit_shape(call->unit);
    const struct permute_settings *permute = call->unit->settings;
    struct view input = view_native(call, call->in->shape, input_side(call, 0));
    copy(call, out, view_rearranged(input, out->rank, permute->order),
         view_native(call, out, output_side(call)), call->in->adds);
}

static void broadcast_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct shape *out = unit_shape(call->unit);
    copy(call, out, view_native(call, call->in->shape, input_side(call, 0)),
         view_native(call, out, output_side(call)), call->in->adds);
}

static bool slices_through_blocks(const struct unit *unit, const struct shape *in, int lanes)
{
    const struct slice_settings *slice = unit->settings;
    return slice->axis == in->rank - 1 && layout_differs_from_plain(in, lanes) &&
           (slice->first % lanes || shape_channels(unit_shape(unit)) % lanes || slice->stride != 1);
}

static bool slice_create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->plain =
        slices_through_blocks(spec->unit, kernel_input_shape(spec, 0), spec->simd->lanes);
    return sweep_create(spec, traits, state);
}

static void slice_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct unit *unit = call->unit;
    const struct slice_settings *slice = unit->settings;
    const struct kernel_input *in = call->in;
    int lanes = call->simd->lanes;
    bool plain = slices_through_blocks(unit, in->shape, lanes);
    if (call->dy && !in->adds)
        clear_floats(in->dx, (size_t)call->samples * shape_elements(in->shape));
    struct view part = view_sliced(view_in(call, plain, in->shape, input_side(call, 0)), lanes,
                                   slice->axis, slice->first, slice->stride);
    copy(call, unit_shape(unit), part, view_in(call, plain, unit_shape(unit), output_side(call)),
         in->adds);
}

static bool joins_within_blocks(const struct graph *graph, const struct unit *unit, int lanes)
{
    bool uneven = false;
    for (int i = 0; i < unit->input_count; i++)
        uneven |= shape_channels(graph_shape(graph, unit->inputs[i])) % lanes != 0;
    return uneven && layout_differs_from_plain(unit_shape(unit), lanes);
}

static bool concatenate_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                               void **state)
{
    traits->plain = joins_within_blocks(spec->graph, spec->unit, spec->simd->lanes);
    return sweep_create(spec, traits, state);
}

static void concatenate_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct unit *unit = call->unit;
    int lanes = call->simd->lanes;
    int axis = ((const struct concatenate_settings *)unit->settings)->axis;
    bool plain = joins_within_blocks(call->graph, unit, lanes);
    struct view whole = view_in(call, plain, unit_shape(unit), output_side(call));
    for (int i = 0, first = 0; i < unit->input_count; first += call->in[i++].shape->dims[axis]) {
        const struct shape *shape = call->in[i].shape;
        if (input_side(call, i))
            copy(call, shape, view_in(call, plain, shape, input_side(call, i)),
                 view_sliced(whole, lanes, axis, first, 1), call->in[i].adds);
    }
}

static bool splits_within_blocks(const struct unit *unit, const struct shape *in, int lanes)
{
    bool uneven = false;
    for (int i = 0; i < unit->output_count; i++)
        uneven |= shape_channels(&unit->outputs[i].shape) % lanes != 0;
    return uneven && layout_differs_from_plain(in, lanes);
}

static bool split_create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->plain =
        splits_within_blocks(spec->unit, kernel_input_shape(spec, 0), spec->simd->lanes);
    return sweep_create(spec, traits, state);
}

static void copy_parts(const struct kernel_call *call, bool backward)
{
    const struct split_settings *split = call->unit->settings;
    const struct kernel_input *in = call->in;
    int lanes = call->simd->lanes;
    bool plain = splits_within_blocks(call->unit, in->shape, lanes);
    struct view whole = view_in(call, plain, in->shape, backward ? in->dx : in->x);
    for (int i = 0, first = 0; i < call->unit->output_count; first += split->lengths[i++]) {
        const struct kernel_output *out = &call->out[i];
        const float zero = 0;
        struct view part = view_sliced(whole, lanes, split->axis, first, 1);
        struct view own = view_in(call, plain, out->shape, backward ? out->dy : out->y);
        if (!backward)
            sweep_into(call, out->shape, own, false, EXPRESSION(COPY, part));
        else
            sweep_into(call, out->shape, part, in->adds,
                       EXPRESSION(COPY, out->dy ? own : view_scalar(&zero)));
    }
}

static void split_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    copy_parts(call, false);
}

static void split_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    copy_parts(call, true);
}

static void copy_for_each_sample(const struct kernel_call *call, const float *values)
{
    const struct shape *shape = unit_shape(call->unit);
    struct view shared = view_plain(shape, values);
    shared.sample_stride = 0;
    copy(call, shape, shared, view_native(call, shape, output_side(call)), call->dy != NULL);
}

static void constant_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct constant_settings *constant = call->unit->settings;
    copy_for_each_sample(call, call->graph->constants + constant->first);
}

static void parameter_run(void *state, const struct kernel_call *call)
{
    (void)state;
    copy_for_each_sample(call, call->dy ? call->gradients[0] : call->weights[0]);
}

const struct kernel movement_kernels[] = {
    {.op = "input", .name = "hpf", .create = kernel_create_plain, .run = {input_forward}},
    {.op = "reshape", .name = "hpf", .create = reshape_create, .run = {reshape_run, reshape_run}},
    {.op = "permute", .name = "hpf", .create = sweep_create, .run = {permute_run, permute_run}},
    {.op = "broadcast",
     .name = "hpf",
     .create = sweep_create,
     .run = {broadcast_run, broadcast_run}},
    {.op = "slice", .name = "hpf", .create = slice_create, .run = {slice_run, slice_run}},
    {.op = "concatenate",
     .name = "hpf",
     .create = concatenate_create,
     .run = {concatenate_run, concatenate_run}},
    {.op = "split", .name = "hpf", .create = split_create, .run = {split_forward, split_backward}},
    {.op = "constant", .name = "hpf", .create = sweep_create, .run = {constant_forward}},
    {.op = "parameter",
     .name = "hpf",
     .create = sweep_create,
     .run = {parameter_run, parameter_run}},
    {0},
};
