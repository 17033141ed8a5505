/* Units whose rows do not depend on each other, and which so run on a slab as they are. */
#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/norm.h"
#include "graph/ops/window.h"
#include "graph/rewrites/splitter.h"

#include <stdlib.h>

#define NOISES "dropout alpha_dropout gaussian_dropout gaussian_noise"
#define POOLS "max_pool average_pool adaptive_max_pool adaptive_average_pool pad crop resize"

static bool is_element_wise(const struct unit *unit)
{
    return text_has_word("activation affine add subtract multiply divide maximum minimum prelu "
                         "where activity_penalty " NOISES,
                         unit->op->name);
}

/* The settings of these ops begin with it. */
static bool works_along(const struct unit *unit, const char *ops, int *axis)
{
    if (!text_has_word(ops, unit->op->name))
        return false;
    *axis = *(const int *)unit->settings;
    return true;
}

bool split_keeps_rows(const struct graph *source, const struct unit *unit)
{
    const char *op = unit->op->name;
    const struct shape *out = unit_shape(unit);
    int axis = 0;
    if (out->rank < 2 || !unit->input_count)
        return false;
    const struct shape *in = graph_shape(source, unit->inputs[0]);
    if (works_along(unit, "concatenate slice split", &axis))
        return axis > 0;
    /* Without an epsilon, a spare row of zeros would have no finite result. */
    if (works_along(unit, "layer_norm group_norm", &axis))
        return axis > 0 && ((const struct norm_settings *)unit->settings)->epsilon > 0;
    if (works_along(unit, "permute", &axis))
        return axis == 0;
    if (text_has_word("sum extreme", op))
        return !(((const struct reduce_settings *)unit->settings)->axes & 1);
    if (text_has_word("conv grouped_conv depthwise_conv transposed_conv " POOLS, op))
        return window_sides(unit->settings, in) != in->dims;
    if (unit_is(unit, "reshape"))
        return in->rank > 1 && in->dims[0] == out->dims[0];
    return is_element_wise(unit) ||
           text_has_word("batch_norm dense repeat_channels softmax log_softmax sparsemax", op);
}

static bool keeps_channels(const struct unit *unit)
{
    int axis = 0;
    if (works_along(unit, "concatenate slice split", &axis))
        return axis < unit_shape(unit)->rank - 1;
    return is_element_wise(unit) || text_has_word(POOLS, unit->op->name);
}

/* The input's axis that lies along the output's, or -1 if it is broadcast there. */
static int axis_of_input(const struct splitter *splitter, int input, int axis)
{
    const struct shape *in = graph_shape(splitter->source, splitter->unit->inputs[input]);
    const struct shape *out = unit_shape(splitter->unit);
    bool is_last = axis == out->rank - 1;
    int own = is_last || is_element_wise(splitter->unit) ? axis - out->rank + in->rank : axis;
    return own >= 0 && in->dims[own] == out->dims[axis] ? own : -1;
}

/* Of the first input that is held in no other way than along that axis of the output, or 0. */
static int rows_along(const struct splitter *splitter, int axis)
{
    for (int i = 0; i < splitter->unit->input_count; i++) {
        int tensor = splitter->unit->inputs[i];
        int own = axis_of_input(splitter, i, axis);
        if (own >= 0 && splitter_has_only_slab(splitter, tensor, own))
            return graph_shape(splitter->graph, splitter_holding(splitter, tensor)->slab)
                ->dims[own];
    }
    return 0;
}

/* Whether a value that means nothing could give one, or a slope, that is not finite. */
static bool has_poles(const struct unit *unit)
{
    return unit_is(unit, "divide") ||
           (unit_is(unit, "activation") &&
            text_has_word("log log1p sqrt rsqrt reciprocal power exponential expm1",
                          ((const struct activation_settings *)unit->settings)->function));
}

static void *local_settings(const struct unit *unit, struct slab along, int rows)
{
    void *settings = heap_copy(unit->settings, unit->op->settings_bytes, 1);
    if (unit_is(unit, "reshape"))
        ((struct shape_settings *)settings)->shape[0] = rows;
    if (unit_is(unit, "batch_norm"))
        ((struct batch_norm_settings *)settings)->slab_share = (double)rows / along.length;
    if (text_has_word(NOISES, unit->op->name))
        ((struct noise_settings *)settings)->slab = along;
    return settings;
}

static bool split_along(const struct splitter *splitter, int axis)
{
    const struct unit *unit = splitter->unit;
    int rows = rows_along(splitter, axis);
    if (!rows)
        return false;
    struct slab along = {axis, unit_shape(unit)->dims[axis]};
    bool sums_rows = unit->op->uses_groups || unit->op->adds_to_loss;
    int *inputs = NEW(int, unit->input_count);
    for (int i = 0; i < unit->input_count; i++) {
        int own = axis_of_input(splitter, i, axis);
        inputs[i] = own < 0 ? splitter_whole(splitter, unit->inputs[i])
                            : splitter_slab(splitter, unit->inputs[i], own, rows);
        if (own >= 0 && (sums_rows || has_poles(unit)))
            inputs[i] =
                splitter_mask(splitter, inputs[i], (struct slab){own, along.length}, !sums_rows);
    }
    void *settings = local_settings(unit, along, rows);
    int y = splitter_copy(splitter, inputs, settings);
    free(settings);
    free(inputs);
    return splitter_keep_slab(splitter, has_poles(unit) ? splitter_mask(splitter, y, along, 0) : y,
                              axis);
}

bool split_local(const struct splitter *splitter)
{
    const struct unit *unit = splitter->unit;
    return (split_keeps_rows(splitter->source, unit) && split_along(splitter, 0)) ||
           (unit_shape(unit)->rank > 0 && keeps_channels(unit) &&
            split_along(splitter, unit_shape(unit)->rank - 1));
}
