/* Activation, normalization, merging, reshaping and dropout layers. */
#include "base/numbers.h"
#include "model/keras_reader.h"

bool keras_add_activation(const struct keras_call *call, int input, struct error *err)
{
    const json_t *setting = json_member(call->config, "activation");
    const char *name = setting ? json_string_value(setting) : "linear";
    if (text_equal(name, "softmax"))
        graph_add_unit(call->graph, "softmax", &input, 1);
    else if (text_equal(name, "relu") || text_equal(name, "linear"))
        graph_add_unit(call->graph, "identity", &input, 1)->relu = text_equal(name, "relu");
    else if (name)
        return error_input(
            err, "the activation '%s' is not supported; relu, softmax and linear are", name);
    else
        return error_input(err,
                           "its activation is a layer or a custom function (%s); name relu, "
                           "softmax or linear, or add a layer after it",
                           json_text(setting, "config", json_text(setting, "class_name", "?")));
    return true;
}

static bool require_last_axis(const struct keras_call *call, struct error *err)
{
    int axis = 0;
    if (!keras_read_axis(call, &axis, err))
        return false;
    return axis == call->shape.rank - 1 || error_input(err, "only the last axis is supported");
}

static bool read_batch_norm(const struct keras_call *call, struct error *err)
{
    struct settings *settings = &keras_add_unit(call, "batch_norm")->settings;
    *settings = (struct settings){.bias = true, .scale = true, .epsilon = 1e-3, .momentum = 0.99};
    struct shape shape = {1, {shape_channels(&call->shape)}};
    bool ok = require_last_axis(call, err) &&
              json_read_flag(call->config, "center", &settings->bias, err) &&
              json_read_flag(call->config, "scale", &settings->scale, err) &&
              json_read_real(call->config, "epsilon", &settings->epsilon, err) &&
              json_read_real(call->config, "momentum", &settings->momentum, err) &&
              (!settings->scale || keras_add_weight(call, "gamma", shape, "Ones", err)) &&
              (!settings->bias || keras_add_weight(call, "beta", shape, "Zeros", err)) &&
              keras_add_weight(call, "moving_mean", shape, "Zeros", err) &&
              keras_add_weight(call, "moving_variance", shape, "Ones", err);
    if (ok && (settings->epsilon < 0 || settings->momentum < 0 || settings->momentum > 1))
        return error_input(err,
                           "'epsilon' must not be negative, and 'momentum' must be from 0 to 1");
    for (int back = 1; ok && back <= 2; back++)
        call->graph->weights[call->graph->weight_count - back].is_statistic = true;
    return ok;
}

static bool read_activation(const struct keras_call *call, struct error *err)
{
    return keras_add_activation(call, call->inputs[0], err);
}

static bool read_softmax(const struct keras_call *call, struct error *err)
{
    keras_add_unit(call, "softmax");
    return require_last_axis(call, err);
}

static bool read_relu(const struct keras_call *call, struct error *err)
{
    struct settings settings = {.element.capped = json_member(call->config, "max_value") != NULL};
    if (!json_read_real(call->config, "max_value", &settings.element.cap, err) ||
        !json_read_real(call->config, "negative_slope", &settings.element.slope, err) ||
        !json_read_real(call->config, "threshold", &settings.element.threshold, err))
        return false;
    if (settings.element.capped || settings.element.slope != 0 || settings.element.threshold != 0)
        keras_add_unit(call, "general_relu")->settings = settings;
    else
        keras_add_unit(call, "identity")->relu = true;
    return true;
}

static bool read_add(const struct keras_call *call, struct error *err)
{
    int sum = call->inputs[0];
    graph_add_unit(call->graph, "identity", &sum, 1);
    for (int i = 1; i < call->input_count; i++) {
        const struct shape *term = &call->graph->units[call->inputs[i]].shape;
        if (!shape_equal(term, &call->shape))
            return error_input(err, "it adds %s to %s, and broadcasting is not supported",
                               shape_text(term).text, shape_text(&call->shape).text);
        sum = call->graph->unit_count - 1;
        graph_add_unit(call->graph, "identity", &sum, 1)->residual = call->inputs[i];
    }
    return true;
}

static bool read_concatenate(const struct keras_call *call, struct error *err)
{
    struct unit *unit = keras_add_unit(call, "concatenate");
    if (!keras_read_axis(call, &unit->settings.axis, err))
        return false;
    int axis = unit->settings.axis;
    for (int i = 1; i < call->input_count; i++) {
        const struct shape *part = &call->graph->units[call->inputs[i]].shape;
        struct shape expected = call->shape;
        expected.dims[axis] = part->dims[axis];
        if (!shape_equal(part, &expected) ||
            __builtin_add_overflow(unit->shape.dims[axis], part->dims[axis],
                                   &unit->shape.dims[axis]))
            return error_input(err, "it cannot join %s and %s", shape_text(&call->shape).text,
                               shape_text(part).text);
    }
    return true;
}

static bool read_flatten(const struct keras_call *call, struct error *err)
{
    (void)err;
    struct unit *unit = keras_add_unit(call, call->shape.rank == 1 ? "identity" : "reshape");
    unit->shape = (struct shape){1, {(int)shape_elements(&call->shape)}};
    return true;
}

static bool read_dropout(const struct keras_call *call, struct error *err)
{
    double rate = -1;
    if (!json_read_real(call->config, "rate", &rate, err))
        return false;
    if (rate < 0 || rate >= 1)
        return error_input(err, "'rate' must be at least 0 and less than 1");
    keras_add_unit(call, rate > 0 ? "dropout" : "identity")->settings.rate = rate;
    return true;
}

const struct keras_class element_classes[] = {
    {"BatchNormalization", "batch_normalization", .read = read_batch_norm},
    {"Activation", "activation", .read = read_activation},
    {"ReLU", "re_lu", .read = read_relu},
    {"Softmax", "softmax", .read = read_softmax},
    {"Add", "add", read_add, .merges = true},
    {"Concatenate", "concatenate", read_concatenate, .merges = true},
    {"Flatten", "flatten", .read = read_flatten},
    {"Dropout", "dropout", .read = read_dropout},
    {0},
};
