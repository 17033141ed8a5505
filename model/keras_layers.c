/* Keras's layer classes, each read into units. */
#include "base/numbers.h"
#include "model/keras_reader.h"

#include <stdio.h>

static struct unit *add_unit(const struct keras_call *call, const char *op)
{
    return graph_add_unit(call->graph, op, call->inputs, call->input_count);
}

static bool add_weight(const struct keras_call *call, const char *name, struct shape shape,
                       const char *default_initializer, struct error *err)
{
    if (!keras_check_shape(name, &shape, err))
        return false;
    char key[64];
    snprintf(key, sizeof key, "%s_initializer", name);
    struct weight *weight = graph_add_weight(call->graph, name, shape);
    return keras_read_initializer(call->config, key, default_initializer, weight, err);
}

/* Appends the activation that the layer's settings name, after unit `input`. */
static bool add_activation(const struct keras_call *call, int input, struct error *err)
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

/* A number, or a list of two. */
static bool parse_pair(json_t *value, int least, int pair[2])
{
    value = keras_unwrap(value);
    if (!json_is_array(value))
        return json_whole(value, least, &pair[0]) && json_whole(value, least, &pair[1]);
    return json_array_size(value) == 2 && json_whole(json_array_get(value, 0), least, &pair[0]) &&
           json_whole(json_array_get(value, 1), least, &pair[1]);
}

static bool read_pair(const json_t *config, const char *key, int pair[2], struct error *err)
{
    json_t *value = json_member(config, key);
    if (value ? parse_pair(value, 1, pair) : pair[0] > 0)
        return true;
    return error_input(err, "'%s' must be one or two positive whole numbers", key);
}

/* Sets the window and the output's height and width. Pooling strides by its size by default. */
static bool read_window(const struct keras_call *call, bool pools, struct unit *unit,
                        struct error *err)
{
    int size[2] = {0, 0};
    if (!read_pair(call->config, pools ? "pool_size" : "kernel_size", size, err))
        return false;
    int stride[2] = {pools ? size[0] : 1, pools ? size[1] : 1};
    int dilation[2] = {1, 1};
    if (!read_pair(call->config, "strides", stride, err) ||
        !read_pair(call->config, "dilation_rate", dilation, err))
        return false;
    const char *padding =
        json_member(call->config, "padding") ? json_text(call->config, "padding", "?") : "valid";
    bool same = text_equal(padding, "same");
    if (!same && !text_equal(padding, "valid"))
        return error_input(err, "the padding '%s' is neither 'same' nor 'valid'", padding);

    for (int i = 0; i < 2; i++) {
        int in = call->shape.dims[i];
        int64_t reach = (int64_t)(size[i] - 1) * dilation[i] + 1;
        if (reach > (same ? 1 << 20 : in))
            return error_input(err, "its %dx%d window does not fit its %s input", size[0], size[1],
                               shape_text(&call->shape).text);
        int out = same ? divide_up(in, stride[i]) : (in - (int)reach) / stride[i] + 1;
        int padded = (int)MAX((int64_t)(out - 1) * stride[i] + reach - in, 0);
        unit->settings.window[i] =
            (struct window_axis){size[i], stride[i], dilation[i], padded / 2, padded - padded / 2};
        unit->shape.dims[i] = out;
    }
    return true;
}

/* The kernel, bias and activation of a convolution or dense layer. The caller gives the kernel's
 * leading dimensions. */
static bool read_linear(const struct keras_call *call, struct unit *unit, const char *width_key,
                        struct shape kernel, struct error *err)
{
    int width = 0;
    unit->settings.bias = true;
    if (!json_read_int(call->config, width_key, 1, &width, err) ||
        !json_read_flag(call->config, "use_bias", &unit->settings.bias, err))
        return false;
    kernel.dims[kernel.rank++] = shape_channels(&call->shape);
    kernel.dims[kernel.rank++] = width;
    unit->shape.dims[unit->shape.rank - 1] = width;
    if (!add_weight(call, "kernel", kernel, "GlorotUniform", err))
        return false;
    if (unit->settings.bias && !add_weight(call, "bias", (struct shape){1, {width}}, "Zeros", err))
        return false;
    return add_activation(call, call->graph->unit_count - 1, err);
}

static bool read_conv(const struct keras_call *call, struct error *err)
{
    struct unit *unit = add_unit(call, "conv");
    if (!read_window(call, false, unit, err))
        return false;
    const struct window_axis *window = unit->settings.window;
    struct shape kernel = {2, {window[0].size, window[1].size}};
    return read_linear(call, unit, "filters", kernel, err);
}

static bool read_dense(const struct keras_call *call, struct error *err)
{
    return read_linear(call, add_unit(call, "dense"), "units", (struct shape){0}, err);
}

/* Keras counts the batch as axis 0; the result counts within a sample. */
static bool read_axis(const struct keras_call *call, int *axis, struct error *err)
{
    /* A null is not the default: it stands for all axes. */
    const json_t *value = keras_sole_value(json_object_get(call->config, "axis"));
    int rank = call->shape.rank;
    int given = -1;
    if ((value && !json_whole(value, -rank, &given)) || given == 0 || given > rank)
        return error_input(err, "'axis' must be one axis of a %s sample",
                           shape_text(&call->shape).text);
    *axis = given < 0 ? rank + given : given - 1;
    return true;
}

static bool require_last_axis(const struct keras_call *call, struct error *err)
{
    int axis = 0;
    if (!read_axis(call, &axis, err))
        return false;
    return axis == call->shape.rank - 1 || error_input(err, "only the last axis is supported");
}

static bool read_batch_norm(const struct keras_call *call, struct error *err)
{
    struct settings *settings = &add_unit(call, "batch_norm")->settings;
    *settings = (struct settings){.bias = true, .scale = true, .epsilon = 1e-3, .momentum = 0.99};
    struct shape shape = {1, {shape_channels(&call->shape)}};
    bool ok = require_last_axis(call, err) &&
              json_read_flag(call->config, "center", &settings->bias, err) &&
              json_read_flag(call->config, "scale", &settings->scale, err) &&
              json_read_real(call->config, "epsilon", &settings->epsilon, err) &&
              json_read_real(call->config, "momentum", &settings->momentum, err) &&
              (!settings->scale || add_weight(call, "gamma", shape, "Ones", err)) &&
              (!settings->bias || add_weight(call, "beta", shape, "Zeros", err)) &&
              add_weight(call, "moving_mean", shape, "Zeros", err) &&
              add_weight(call, "moving_variance", shape, "Ones", err);
    if (ok && (settings->epsilon < 0 || settings->momentum < 0 || settings->momentum > 1))
        return error_input(err,
                           "'epsilon' must not be negative, and 'momentum' must be from 0 to 1");
    for (int back = 1; ok && back <= 2; back++)
        call->graph->weights[call->graph->weight_count - back].is_statistic = true;
    return ok;
}

static bool read_activation(const struct keras_call *call, struct error *err)
{
    return add_activation(call, call->inputs[0], err);
}

static bool read_softmax(const struct keras_call *call, struct error *err)
{
    add_unit(call, "softmax");
    return require_last_axis(call, err);
}

static bool read_relu(const struct keras_call *call, struct error *err)
{
    struct settings settings = {.capped = json_member(call->config, "max_value") != NULL};
    if (!json_read_real(call->config, "max_value", &settings.cap, err) ||
        !json_read_real(call->config, "negative_slope", &settings.slope, err) ||
        !json_read_real(call->config, "threshold", &settings.threshold, err))
        return false;
    if (settings.capped || settings.slope != 0 || settings.threshold != 0)
        add_unit(call, "general_relu")->settings = settings;
    else
        add_unit(call, "identity")->relu = true;
    return true;
}

static bool read_pool(const struct keras_call *call, struct error *err)
{
    return read_window(call, true, add_unit(call, call->op), err);
}

static bool read_global_pool(const struct keras_call *call, struct error *err)
{
    struct unit *unit = add_unit(call, call->op);
    for (int i = 0; i < 2; i++)
        unit->settings.window[i] = (struct window_axis){call->shape.dims[i], 1, 1, 0, 0};
    bool keep_dims = false;
    if (!json_read_flag(call->config, "keepdims", &keep_dims, err))
        return false;
    int channels = shape_channels(&call->shape);
    unit->shape = keep_dims ? (struct shape){3, {1, 1, channels}} : (struct shape){1, {channels}};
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
    struct unit *unit = add_unit(call, "concatenate");
    if (!read_axis(call, &unit->settings.axis, err))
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
    struct unit *unit = add_unit(call, call->shape.rank == 1 ? "identity" : "reshape");
    unit->shape = (struct shape){1, {(int)shape_elements(&call->shape)}};
    return true;
}

static bool read_zero_padding(const struct keras_call *call, struct error *err)
{
    struct unit *unit = add_unit(call, "pad");
    json_t *padding = keras_unwrap(json_member(call->config, "padding"));
    for (int i = 0; i < 2; i++) {
        int sides[2];
        json_t *value =
            json_array_size(padding) == 2 ? json_array_get(padding, (size_t)i) : padding;
        if (!parse_pair(value, 0, sides) ||
            __builtin_add_overflow(unit->shape.dims[i], (int64_t)sides[0] + sides[1],
                                   &unit->shape.dims[i]))
            return error_input(err, "'padding' must be ((top, bottom), (left, right))");
        unit->settings.window[i] = (struct window_axis){.before = sides[0], .after = sides[1]};
    }
    return true;
}

static bool read_dropout(const struct keras_call *call, struct error *err)
{
    double rate = -1;
    if (!json_read_real(call->config, "rate", &rate, err))
        return false;
    if (rate < 0 || rate >= 1)
        return error_input(err, "'rate' must be at least 0 and less than 1");
    add_unit(call, rate > 0 ? "dropout" : "identity")->settings.rate = rate;
    return true;
}

static const struct keras_class classes[] = {
    {"Conv2D", "conv2d", read_conv, .input_rank = 3},
    {"Dense", "dense", .read = read_dense},
    {"BatchNormalization", "batch_normalization", .read = read_batch_norm},
    {"Activation", "activation", .read = read_activation},
    {"ReLU", "re_lu", .read = read_relu},
    {"Softmax", "softmax", .read = read_softmax},
    {"MaxPooling2D", "max_pooling2d", read_pool, "max_pool", .input_rank = 3},
    {"AveragePooling2D", "average_pooling2d", read_pool, "average_pool", .input_rank = 3},
    {"GlobalAveragePooling2D", "global_average_pooling2d", read_global_pool, "average_pool",
     .input_rank = 3},
    {"GlobalMaxPooling2D", "global_max_pooling2d", read_global_pool, "max_pool", .input_rank = 3},
    {"Add", "add", read_add, .merges = true},
    {"Concatenate", "concatenate", read_concatenate, .merges = true},
    {"Flatten", "flatten", .read = read_flatten},
    {"ZeroPadding2D", "zero_padding2d", read_zero_padding, .input_rank = 3},
    {"Dropout", "dropout", .read = read_dropout},
};

const struct keras_class *keras_class_find(const char *name)
{
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (text_equal(classes[i].name, name))
            return &classes[i];
    return NULL;
}
