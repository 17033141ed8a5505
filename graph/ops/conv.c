#include "graph/ops/conv.h"

#include "base/numbers.h"

#define DENSE(member) FIELD(struct dense_settings, member)
#define CONV(member) FIELD(struct conv_settings, member)
#define STAGES NORM_STAGE_FIELDS(struct conv_settings, stages.)

static const struct field dense_fields[] = {DENSE(units), DENSE(bias), DENSE(transposed), {0}};
static const struct field conv_fields[] = {WINDOW_FIELDS, CONV(filters), CONV(bias), STAGES, {0}};
static const struct field grouped_fields[] = {
    WINDOW_FIELDS, CONV(filters), CONV(groups), CONV(bias), {0}};
static const struct field depthwise_fields[] = {WINDOW_FIELDS, CONV(bias), STAGES, {0}};
static const struct field transposed_fields[] = {
    WINDOW_FIELDS, CONV(filters), CONV(bias), FIELD_LIST(struct conv_settings, sides), {0}};
static const struct field repeat_fields[] = {FIELD(struct repeat_settings, times), {0}};

/* The output has its channels already. */
static void add_weights(struct op_shapes *shapes, const struct window *window, int rows,
                        int columns, bool bias)
{
    struct shape kernel = {0};
    while (kernel.rank < window_axis_count(window)) {
        kernel.dims[kernel.rank] = window->axes[kernel.rank].size;
        kernel.rank++;
    }
    kernel.dims[kernel.rank++] = rows;
    kernel.dims[kernel.rank++] = columns;
    op_add_weight(shapes, "kernel", kernel, START_RANDOM);
    if (bias)
        op_add_weight(shapes, "bias", (struct shape){1, {shape_channels(shapes->out)}},
                      START_ZEROS);
}

static bool infer_dense(struct op_shapes *shapes, struct error *err)
{
    const struct dense_settings *dense = shapes->settings;
    if (!op_check_axis(0, shapes->in->rank, err))
        return false;
    shapes->out->dims[shapes->in->rank - 1] = dense->units;
    int sides[] = {shape_channels(shapes->in), dense->units};
    add_weights(shapes, &(struct window){0}, sides[dense->transposed], sides[!dense->transposed],
                dense->bias);
    return !dense->transposed || !dense->bias ||
           error_input(err, "with a transposed kernel it cannot have a bias");
}

static bool infer_conv(struct op_shapes *shapes, struct error *err)
{
    const struct conv_settings *conv = shapes->settings;
    int channels = shape_channels(shapes->in);
    int groups = MAX(conv->groups, 1);
    if (channels % groups || conv->filters % groups)
        return error_input(err, "groups=%d must divide both its %d channels and its %d filters",
                           groups, channels, conv->filters);
    if (!window_infer(&conv->window, shapes->in, shapes->out, err))
        return false;
    shapes->out->dims[shapes->in->rank - 1] = conv->filters;
    add_weights(shapes, &conv->window, channels / groups, conv->filters, conv->bias);
    return norm_stages_infer(&conv->stages, shapes, err);
}

static bool infer_depthwise(struct op_shapes *shapes, struct error *err)
{
    const struct conv_settings *conv = shapes->settings;
    if (window_axis_count(&conv->window) == WINDOW_MAX_AXES)
        return error_input(err, "its window may have two axes at most");
    if (!window_infer(&conv->window, shapes->in, shapes->out, err))
        return false;
    add_weights(shapes, &conv->window, shape_channels(shapes->in), 1, conv->bias);
    return norm_stages_infer(&conv->stages, shapes, err);
}

static bool infer_transposed(struct op_shapes *shapes, struct error *err)
{
    const struct conv_settings *conv = shapes->settings;
    const struct shape *in = shapes->in;
    struct shape *out = shapes->out;
    struct shape back;
    if (!window_check_axes(&conv->window, in, err))
        return false;
    for (int i = 0; i < window_axis_count(&conv->window); i++)
        window_sides(&conv->window, out)[i] = conv->sides[i];
    if (!shape_check("output", out, err) || !window_infer(&conv->window, out, &back, err))
        return false;
    if (!shape_equal(&back, in))
        return error_input(err, "its window does not lead from %s back to %s", shape_text(out).text,
                           shape_text(in).text);
    out->dims[in->rank - 1] = conv->filters;
    add_weights(shapes, &conv->window, conv->filters, shape_channels(in), conv->bias);
    return true;
}

static bool infer_repeat(struct op_shapes *shapes, struct error *err)
{
    const struct repeat_settings *repeat = shapes->settings;
    return op_check_axis(0, shapes->in->rank, err) &&
           op_set_length(&shapes->out->dims[shapes->in->rank - 1],
                         (int64_t)shape_channels(shapes->in) * repeat->times, err);
}

#define LINEAR_OF(inputs) OP_INPUTS(1, inputs), .has_weight_pass = true, .takes_epilogue = true
#define LINEAR LINEAR_OF(1)
#define STAGED LINEAR_OF(STAGE_ADDEND + 1)

const struct op conv_ops[] = {
    {"dense", LINEAR, .infer = infer_dense, OP_SETTINGS(dense_settings, dense_fields)},
    {"conv", STAGED, .infer = infer_conv, OP_SETTINGS(conv_settings, conv_fields),
     .blocks_weights = true},
    {"grouped_conv", LINEAR, .infer = infer_conv, OP_SETTINGS(conv_settings, grouped_fields)},
    {"depthwise_conv", STAGED, .infer = infer_depthwise,
     OP_SETTINGS(conv_settings, depthwise_fields)},
    {"transposed_conv", LINEAR, .infer = infer_transposed,
     OP_SETTINGS(conv_settings, transposed_fields), .blocks_weights = true},
    {"repeat_channels", OP_INPUTS(1, 1), infer_repeat, OP_SETTINGS(repeat_settings, repeat_fields)},
    {0},
};

/* With several filters for each channel it is one with one, on channels that are each repeated.
 * Their weights lie in the same order. */
int graph_depthwise_conv(struct graph *graph, int x, const struct conv_settings *settings)
{
    struct repeat_settings repeat = {settings->filters / shape_channels(graph_shape(graph, x))};
    if (repeat.times > 1)
        x = graph_add(graph, "repeat_channels", &x, 1, &repeat);
    return graph_add(graph, "depthwise_conv", &x, 1,
                     &(struct conv_settings){.window = settings->window, .bias = settings->bias});
}

int graph_conv(struct graph *graph, int x, const struct conv_settings *settings)
{
    int groups = settings->groups;
    if (groups > 1 && groups == shape_channels(graph_shape(graph, x)) &&
        settings->filters % groups == 0 && window_axis_count(&settings->window) < WINDOW_MAX_AXES)
        return graph_depthwise_conv(graph, x, settings);
    struct conv_settings conv = *settings;
    conv.groups = groups > 1 ? groups : 0;
    return graph_add(graph, conv.groups ? "grouped_conv" : "conv", &x, 1, &conv);
}
