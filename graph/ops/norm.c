#include "graph/ops/norm.h"

#include <math.h>

#define NORM(member) FIELD(struct norm_settings, member)
#define COMMON NORM(scale), NORM(bias), NORM(epsilon)
#define BATCH                                                                                      \
    FIELD(struct batch_norm_settings, momentum), FIELD(struct batch_norm_settings, synchronized),  \
        FIELD(struct batch_norm_settings, always)

static const struct field batch_fields[] = {
    COMMON, BATCH, FIELD(struct batch_norm_settings, slab_share), {0}};
static const struct field sequence_fields[] = {NORM(axis), COMMON, BATCH, {0}};
static const struct field group_fields[] = {
    NORM(axis), COMMON, FIELD(struct group_norm_settings, groups), {0}};
static const struct field layer_fields[] = {
    NORM(axis), COMMON, FIELD(struct layer_norm_settings, function), {0}};

static struct shape channels_of(const struct op_shapes *shapes)
{
    return (struct shape){1, {shape_channels(shapes->in)}};
}

static bool infer_norm(struct op_shapes *shapes, struct shape weights, struct error *err)
{
    const struct norm_settings *norm = shapes->settings;
    if (norm->scale)
        op_add_weight(shapes, "gamma", weights, START_ONES);
    if (norm->bias)
        op_add_weight(shapes, "beta", weights, START_ZEROS);
    return op_check_axis(norm->axis, shapes->in->rank, err) &&
           (norm->epsilon >= 0 || error_input(err, "'epsilon' must not be negative"));
}

static bool infer_batch(struct op_shapes *shapes, struct error *err)
{
    const struct batch_norm_settings *batch = shapes->settings;
    const struct shape *in = shapes->in;
    if (!infer_norm(shapes, channels_of(shapes), err))
        return false;
    if (!(batch->momentum >= 0 && batch->momentum <= 1))
        return error_input(err, "'momentum' must be from 0 to 1");
    struct shape mask = shape_pick(in, shape_axes(0, in->rank - 1), true);
    if (shapes->input_count > 1 && !shape_equal(&in[1], &mask))
        return error_input(err, "with a mask, it needs the last axis, and a mask of the others");
    op_add_weight(shapes, "moving_mean", channels_of(shapes), START_ZEROS);
    op_add_weight(shapes, "moving_variance", channels_of(shapes), START_ONES);
    for (int back = 1; back <= 2; back++)
        shapes->weights[shapes->weight_count - back].is_statistic = true;
    struct shape steps = shape_pick(in, shape_axes(0, batch->norm.axis), false);
    shapes->statistics =
        (struct statistics){.momentum = pow(batch->momentum, (double)shape_elements(&steps)),
                            .synchronized = batch->synchronized,
                            .always = batch->always,
                            .slab_share = batch->slab_share,
                            .sums = 2 * (size_t)shape_channels(in)};
    return true;
}

/* Each step has sums of its own, and a count of what the mask leaves. */
static bool infer_sequence(struct op_shapes *shapes, struct error *err)
{
    if (!infer_batch(shapes, err))
        return false;
    const struct norm_settings *norm = shapes->settings;
    struct shape steps = shape_pick(shapes->in, shape_axes(0, norm->axis), false);
    shapes->statistics.sums = 3 * shape_elements(&steps) * (size_t)shape_channels(shapes->in);
    return true;
}

static bool infer_group(struct op_shapes *shapes, struct error *err)
{
    int groups = ((const struct group_norm_settings *)shapes->settings)->groups;
    int channels = shape_channels(shapes->in);
    if (groups < 1 || channels % groups != 0)
        return error_input(err, "%d channels do not make %d groups", channels, groups);
    return infer_norm(shapes, channels_of(shapes), err);
}

static bool infer_layer(struct op_shapes *shapes, struct error *err)
{
    const struct layer_norm_settings *layer = shapes->settings;
    const struct shape *in = shapes->in;
    if (!text_has_word("layer uncentred rms unit", layer->function))
        return error_input(err, "'function' must be layer, uncentred, rms or unit");
    return op_check_axis(layer->norm.axis, in->rank, err) &&
           infer_norm(shapes, shape_pick(in, shape_axes(layer->norm.axis, in->rank), false), err);
}

const struct op norm_ops[] = {
    {"batch_norm", OP_INPUTS(1, 1), infer_batch, OP_SETTINGS(batch_norm_settings, batch_fields),
     .keeps_inputs = true, .takes_epilogue = true, .uses_groups = true},
    {"sequence_batch_norm", OP_INPUTS(1, 2), infer_sequence,
     OP_SETTINGS(batch_norm_settings, sequence_fields), .keeps_inputs = true, .uses_groups = true},
    {"group_norm", OP_INPUTS(1, 1), infer_group, OP_SETTINGS(group_norm_settings, group_fields),
     .keeps_inputs = true},
    {"layer_norm", OP_INPUTS(1, 1), infer_layer, OP_SETTINGS(layer_norm_settings, layer_fields),
     .keeps_inputs = true},
    {0},
};
