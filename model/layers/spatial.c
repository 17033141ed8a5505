/* Convolution, dense, pooling and padding layers. */
#include "base/numbers.h"
#include "model/keras_reader.h"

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
    if (!keras_add_weight(call, "kernel", kernel, "GlorotUniform", err))
        return false;
    if (unit->settings.bias &&
        !keras_add_weight(call, "bias", (struct shape){1, {width}}, "Zeros", err))
        return false;
    return keras_add_activation(call, call->graph->unit_count - 1, err);
}

static bool read_conv(const struct keras_call *call, struct error *err)
{
    struct unit *unit = keras_add_unit(call, "conv");
    if (!read_window(call, false, unit, err))
        return false;
    const struct window_axis *window = unit->settings.window;
    struct shape kernel = {2, {window[0].size, window[1].size}};
    return read_linear(call, unit, "filters", kernel, err);
}

static bool read_dense(const struct keras_call *call, struct error *err)
{
    return read_linear(call, keras_add_unit(call, "dense"), "units", (struct shape){0}, err);
}

static bool read_pool(const struct keras_call *call, struct error *err)
{
    return read_window(call, true, keras_add_unit(call, call->op), err);
}

static bool read_global_pool(const struct keras_call *call, struct error *err)
{
    struct unit *unit = keras_add_unit(call, call->op);
    for (int i = 0; i < 2; i++)
        unit->settings.window[i] = (struct window_axis){call->shape.dims[i], 1, 1, 0, 0};
    bool keep_dims = false;
    if (!json_read_flag(call->config, "keepdims", &keep_dims, err))
        return false;
    int channels = shape_channels(&call->shape);
    unit->shape = keep_dims ? (struct shape){3, {1, 1, channels}} : (struct shape){1, {channels}};
    return true;
}

static bool read_zero_padding(const struct keras_call *call, struct error *err)
{
    struct unit *unit = keras_add_unit(call, "pad");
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

const struct keras_class spatial_classes[] = {
    {"Conv2D", "conv2d", read_conv, .input_rank = 3},
    {"Dense", "dense", .read = read_dense, .passes_mask = true, .takes_steps = true},
    {"MaxPooling2D", "max_pooling2d", read_pool, "max_pool", .input_rank = 3},
    {"AveragePooling2D", "average_pooling2d", read_pool, "average_pool", .input_rank = 3},
    {"GlobalAveragePooling2D", "global_average_pooling2d", read_global_pool, "average_pool",
     .input_rank = 3},
    {"GlobalMaxPooling2D", "global_max_pooling2d", read_global_pool, "max_pool", .input_rank = 3},
    {"ZeroPadding2D", "zero_padding2d", read_zero_padding, .input_rank = 3},
    {0},
};
