#include "profiler/slice.h"

#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "graph/ops/window.h"
#include "graph/size_limits.h"
#include "profiler/sample.h"

#include <stdlib.h>
#include <string.h>

/* What a cut changes, before the op's rule has accepted it. */
struct trial_slice {
    const struct unit *unit;
    void *settings;
    struct shape *in;
};

static int *setting_of(const struct trial_slice *cut, const char *names)
{
    for (const struct field *field = cut->unit->op->fields; field && field->name; field++)
        if (text_has_word(names, field->name))
            return (int *)((char *)cut->settings + field->offset);
    return NULL;
}

/* The remainder stays, since kernels accept or decline by it. */
static void halve_channels(int *channels)
{
    const int block = 64;
    if (*channels >= 2 * block)
        *channels = *channels / 2 / block * block + *channels % block;
}

static bool cut_weights(const struct trial_slice *cut)
{
    const struct unit *unit = cut->unit;
    if (!text_has_word("dense conv embedding", unit->op->name))
        return false;
    int *outs = setting_of(cut, "units filters vocabulary");
    int *ins = &cut->in->dims[cut->in->rank - 1];
    bool both = unit->epilogue.residual == unit->inputs[0];
    bool cuts_outs = unit_is(unit, "embedding") || *outs >= *ins;
    if (both || cuts_outs)
        halve_channels(outs);
    if (both || !cuts_outs)
        halve_channels(ins);
    for (int i = 1; unit_stages(unit)->normalizes && i < unit->input_count; i++)
        cut->in[i].dims[cut->in[i].rank - 1] = *ins;
    return true;
}

/* For the ops whose settings spell out the length of an axis that has been halved. */
static void follow_axis(const struct trial_slice *cut, int axis, int length)
{
    const struct unit *unit = cut->unit;
    int *shape = setting_of(cut, "shape");
    if (shape)
        shape[axis] = divide_up(shape[axis], 2);
    int *sides = setting_of(cut, "sides");
    if (!sides && !text_has_word("max_pool average_pool", unit->op->name))
        return;
    int own = axis - (int)(window_sides(cut->settings, cut->in) - cut->in->dims);
    if (own < 0)
        return;
    struct window_axis *window = &((struct window *)cut->settings)->axes[own];
    if (sides && unit_is(unit, "transposed_conv"))
        sides[own] -= (length - cut->in->dims[axis]) * window->stride;
    else if (sides)
        sides[own] = divide_up(sides[own], 2);
    else if (window->size == length)
        window->size = cut->in->dims[axis];
}

/* The work of attention and of a product of two tensors is not proportional to any axis. */
static bool cut_axis(const struct trial_slice *cut, int axis)
{
    if (text_has_word("attention attention_scores matmul", cut->unit->op->name))
        return false;
    struct shape first = cut->in[0];
    for (int i = 0; i < cut->unit->input_count; i++)
        if (first.rank > 1 && cut->in[i].rank == first.rank &&
            cut->in[i].dims[axis] == first.dims[axis])
            cut->in[i].dims[axis] = divide_up(first.dims[axis], 2);
    follow_axis(cut, axis, first.dims[axis]);
    return true;
}

static bool cut_first_axis(const struct trial_slice *cut)
{
    return cut_axis(cut, 0);
}

/* A volume that has become a plane would be mostly padding. */
static bool cut_longest_axis(const struct trial_slice *cut)
{
    const struct shape *shape = cut->unit->input_count ? cut->in : unit_shape(cut->unit);
    int longest = 0;
    for (int axis = 1; axis < shape->rank - 1; axis++)
        longest = shape->dims[axis] > shape->dims[longest] ? axis : longest;
    return cut_axis(cut, longest);
}

static bool follows_rule(const struct graph *graph, const struct trial_slice *cut,
                         struct op_shapes *found)
{
    const struct unit *unit = cut->unit;
    *found = (struct op_shapes){.settings = cut->settings,
                                .in = cut->in,
                                .input_count = unit->input_count,
                                .constant_count = graph->constant_count,
                                .out = {cut->in[0]},
                                .output_count = 1};
    struct error ignored;
    return (!unit->op->infer || unit->op->infer(found, &ignored)) && shape_is_valid(found->out);
}

static void apply(struct graph *graph, struct unit *unit, const struct trial_slice *cut,
                  const struct op_shapes *found)
{
    if (unit->settings)
        memcpy(unit->settings, cut->settings, unit->op->settings_bytes);
    for (int i = 0; i < unit->input_count; i++)
        graph->tensors[unit->inputs[i]]->shape = cut->in[i];
    if (unit->epilogue.residual != NO_TENSOR)
        graph->tensors[unit->epilogue.residual]->shape = found->out[0];
    for (int i = 0; i < unit->output_count; i++)
        unit->outputs[i].shape = found->out[i];
    for (int i = 0; i < unit->weight_count; i++)
        graph->weights[unit->first_weight + i].shape = found->weights[i].shape;
    unit->statistics.sums = found->statistics.sums;
}

/* Returns whether that made the unit smaller. */
static bool try_cut(struct slice *slice, bool (*change)(const struct trial_slice *cut))
{
    struct graph *graph = &slice->graph;
    struct unit *unit = &graph->units[slice->unit];
    struct trial_slice cut = {.unit = unit,
                              .settings = heap_copy(unit->settings, unit->op->settings_bytes, 1),
                              .in = NEW(struct shape, unit->input_count + 1)};
    for (int i = 0; i < unit->input_count; i++)
        cut.in[i] = *graph_shape(graph, unit->inputs[i]);
    double tensors = (double)sample_tensor_bytes(graph, slice->unit, 1);
    double weights = (double)graph_unit_weight_floats(graph, slice->unit);
    struct op_shapes found;
    if (change(&cut) && follows_rule(graph, &cut, &found))
        apply(graph, unit, &cut, &found);
    free(cut.settings);
    free(cut.in);

    tensors /= (double)sample_tensor_bytes(graph, slice->unit, 1);
    weights = weights > 0 ? weights / (double)graph_unit_weight_floats(graph, slice->unit) : 1;
    slice->scale.tensors *= tensors;
    slice->scale.weights *= weights;
    slice->scale.pass *= change == cut_weights && !unit_is(unit, "embedding") ? weights : tensors;
    return tensors > 1 || weights > 1;
}

static bool halve_samples(struct slice *slice)
{
    double ratio = (double)slice->samples / divide_up(slice->samples, 2);
    slice->samples = divide_up(slice->samples, 2);
    slice->scale.pass *= ratio;
    slice->scale.tensors *= ratio;
    return ratio > 1;
}

/* Of weights and tensors, whichever take more are halved. */
static bool halve(struct slice *slice)
{
    size_t weight_bytes = sample_alone_bytes(&slice->graph, slice->unit, 0);
    if (2 * weight_bytes > slice->bytes)
        return try_cut(slice, cut_weights);
    return halve_samples(slice) || try_cut(slice, cut_longest_axis) ||
           try_cut(slice, cut_first_axis) || try_cut(slice, cut_weights);
}

struct slice_limit {
    size_t bytes;
    double excess;
};

static bool is_small_enough(const struct slice *slice, const struct graph *graph,
                            struct slice_limit limit)
{
    struct error ignored;
    return slice->bytes <= limit.bytes && unit_fits_rank(graph, slice->unit, &ignored) &&
           slice->samples * sample_excess(graph, slice->unit) <= limit.excess;
}

struct slice slice_create(const struct graph *graph, int unit, struct profile_point point,
                          size_t most_bytes)
{
    struct slice slice = {.unit = unit,
                          .samples = point.samples,
                          .whole_weight_floats = graph_unit_weight_floats(graph, unit),
                          .bytes = sample_alone_bytes(graph, unit, point.samples),
                          .scale = {.pass = 1, .tensors = 1, .weights = 1}};
    struct slice_limit limit = {most_bytes,
                                sample_excess(graph, unit) > 1 ? (double)point.threads : INFINITY};
    if (is_small_enough(&slice, graph, limit))
        return slice;
    slice.graph = graph_copy(graph);
    graph_finish(&slice.graph, graph->norm_group);
    while (!is_small_enough(&slice, &slice.graph, limit) && halve(&slice))
        slice.bytes = sample_alone_bytes(&slice.graph, unit, slice.samples);
    return slice;
}

void slice_free(struct slice *slice)
{
    graph_free(&slice->graph);
}

void slice_scale(const struct slice *slice, struct unit_cost *cost)
{
    size_t weight_floats = (size_t)((double)slice->whole_weight_floats / slice->scale.weights);
    profile_scale_cost(cost, slice->scale, weight_floats);
}
