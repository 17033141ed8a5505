#include "graph/ops/norm_stages.h"

#include "graph/ops/conv.h"

#define COEFFICIENT(name, member) FIELD_AS(name, struct coefficient_settings, member)

static const struct field coefficient_fields[] = {COEFFICIENT("scale", batch.norm.scale),
                                                  COEFFICIENT("bias", batch.norm.bias),
                                                  COEFFICIENT("epsilon", batch.norm.epsilon),
                                                  COEFFICIENT("momentum", batch.momentum),
                                                  COEFFICIENT("synchronized", batch.synchronized),
                                                  COEFFICIENT("slab_share", batch.slab_share),
                                                  COEFFICIENT("channels", channels),
                                                  COEFFICIENT("pixels", pixels),
                                                  {0}};
static const struct field normalize_fields[] = {NORM_STAGE_FIELDS(struct norm_stages, ), {0}};

static struct shape rows_of(int channels)
{
    return (struct shape){2, {STAGE_ROWS, channels}};
}

static bool check_rows(const struct shape *rows, int channels, struct error *err)
{
    struct shape wanted = rows_of(channels);
    return shape_equal(rows, &wanted) ||
           error_input(err, "it needs %s for each sample, and has %s", shape_text(&wanted).text,
                       shape_text(rows).text);
}

static bool check_activation(const struct activation_settings *settings, bool has_addend,
                             struct error *err)
{
    return !*settings->function || activation_is_plain_relu(settings) ||
           (!has_addend && activation_fuses(settings)) ||
           error_input(err, "it cannot apply '%s'", settings->function);
}

static bool check_normalized(const struct norm_stages *stages, const struct op_shapes *shapes,
                             struct error *err)
{
    const struct shape *in = shapes->in;
    bool has_addend = shapes->input_count > STAGE_ADDEND;
    if (stages->normalizes != (shapes->input_count > STAGE_COEFFICIENTS) ||
        (stages->stores ? !stages->normalizes : has_addend))
        return error_input(err, "it cannot take %s",
                           text_count(shapes->input_count, "input", "inputs").text);
    if (has_addend && !shape_equal(in, &in[STAGE_ADDEND]))
        return error_input(err, "its addend must be %s", shape_text(in).text);
    return !stages->normalizes || (op_check_axis(0, in->rank, err) &&
                                   check_rows(&in[STAGE_COEFFICIENTS], shape_channels(in), err) &&
                                   check_activation(&stages->activation, has_addend, err));
}

bool norm_stages_infer(const struct norm_stages *stages, struct op_shapes *shapes,
                       struct error *err)
{
    if (stages->measures)
        shapes->out[shapes->output_count++] = rows_of(shape_channels(shapes->out));
    if (stages->stores)
        shapes->out[shapes->output_count++] = shapes->in[STAGE_X];
    return check_normalized(stages, shapes, err);
}

static bool infer_moments(struct op_shapes *shapes, struct error *err)
{
    if (!op_check_axis(0, shapes->in->rank, err))
        return false;
    shapes->out[0] = rows_of(shape_channels(shapes->in));
    return true;
}

/* Its weights and statistics are those of a batch norm of the rows. */
static bool infer_coefficients(struct op_shapes *shapes, struct error *err)
{
    const struct coefficient_settings *settings = shapes->settings;
    if (settings->channels < 1 || settings->pixels < 1)
        return error_input(err, "'channels' and 'pixels' must be positive");
    if (shapes->input_count && !check_rows(shapes->in, settings->channels, err))
        return false;
    const struct shape *in = shapes->in;
    shapes->out[0] = rows_of(settings->channels);
    shapes->in = shapes->out;
    bool ok = op_find("batch_norm")->infer(shapes, err);
    shapes->in = in;
    return ok;
}

static bool infer_normalize(struct op_shapes *shapes, struct error *err)
{
    const struct norm_stages *stages = shapes->settings;
    if (!stages->stores || stages->measures)
        return error_input(err, "it must store, and cannot measure");
    return check_normalized(stages, shapes, err);
}

const struct op norm_stages_ops[] = {
    {"moments", OP_INPUTS(1, 1), infer_moments, .keeps_inputs = true, .keeps_output = true},
    {"norm_coefficients", OP_INPUTS(0, 1), infer_coefficients,
     OP_SETTINGS(coefficient_settings, coefficient_fields), .keeps_inputs = true,
     .uses_groups = true},
    {"normalize", OP_INPUTS(2, 3), infer_normalize, OP_SETTINGS(norm_stages, normalize_fields),
     .keeps_inputs = true},
    {0},
};

const struct norm_stages *unit_stages(const struct unit *unit)
{
    static const struct norm_stages none;
    if (unit->input_count < 2 && unit->output_count < 2)
        return &none;
    if (unit->op->fields == normalize_fields)
        return unit->settings;
    return unit_is(unit, "conv") || unit_is(unit, "depthwise_conv")
               ? &((const struct conv_settings *)unit->settings)->stages
               : &none;
}

bool unit_has_stage(const struct unit *unit)
{
    const struct norm_stages *stages = unit_stages(unit);
    return stages->normalizes || stages->measures || unit->op->infer == infer_moments ||
           unit->op->infer == infer_coefficients;
}

/* With x in the backward pass, a kernel can gather weight gradients while both are in cache. */
bool unit_keeps_operand(const struct unit *unit, int operand, enum pass pass)
{
    const struct norm_stages *stages = unit_stages(unit);
    if (operand >= unit->input_count)
        return false;
    if (pass == PASS_WEIGHT)
        return !stages->stores;
    if (stages->normalizes)
        return operand != STAGE_ADDEND;
    return unit->op->keeps_inputs ||
           ((stages->measures || unit_is(unit, "conv")) && unit_has_weight_pass(unit));
}

bool unit_keeps_output(const struct unit *unit, int output, enum pass pass)
{
    if (output == unit_normalized_output(unit))
        return unit_has_weight_pass(unit) ||
               (unit->input_count > STAGE_ADDEND && *unit_stages(unit)->activation.function);
    return pass == PASS_BACKWARD &&
           (unit->epilogue.relu || unit->op->keeps_output || unit_stages(unit)->measures);
}
