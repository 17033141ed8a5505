/* Activations, as settings of other layers, as layers and as ops. */
#include "keras/layers/element.h"

#include <math.h>

static bool acts_along_axes(const char *name)
{
    return text_equal(name, "softmax") || text_equal(name, "log_softmax") ||
           text_equal(name, "sparsemax") || text_equal(name, "glu");
}

/* The first half of the last axis, gated by the second. */
static bool add_glu(struct graph *graph, int input, struct error *err)
{
    struct shape shape = *graph_shape(graph, input);
    int half = shape_channels(&shape) / 2;
    if (shape_channels(&shape) % 2)
        return error_input(err, "glu halves an axis, and gets one of %d", shape_channels(&shape));
    int gate =
        graph_function(graph, graph_slice(graph, input, shape.rank - 1, half, half, 1), "sigmoid");
    graph_merge(graph, "multiply", graph_slice(graph, input, shape.rank - 1, 0, half, 1), gate);
    return true;
}

static bool add_along_axes(struct graph *graph, const char *name, int input, int axes,
                           struct error *err)
{
    int count = __builtin_popcount((unsigned)axes);
    if (count == 0 || (count > 1 && text_equal(name, "glu")))
        return error_input(err, "%s needs one axis to act along", name);
    input = graph_move_last(graph, input, axes);
    struct shape moved = *graph_shape(graph, input);
    struct shape rows = moved;
    for (int i = 1; i < count; i++, rows.rank--)
        if (!op_set_length(&rows.dims[rows.rank - 2],
                           (int64_t)rows.dims[rows.rank - 2] * rows.dims[rows.rank - 1], err))
            return false;
    if (text_equal(name, "glu")) {
        if (!add_glu(graph, input, err))
            return false;
    } else if (count > 1) {
        graph_reshape(graph, graph_function(graph, graph_reshape(graph, input, rows), name), moved);
    } else {
        graph_function(graph, input, name);
    }
    if (axes != shape_axes(moved.rank - count, moved.rank))
        graph_move_back(graph, graph_newest(graph), axes);
    return true;
}

static bool add_named(struct graph *graph, const char *name, int input, struct error *err)
{
    /* TensorFlow's own functions are saved under these names. */
    if (text_equal(name, "softmax_v2") || text_equal(name, "log_softmax_v2"))
        name = text_equal(name, "softmax_v2") ? "softmax" : "log_softmax";
    int rank = graph_shape(graph, input)->rank;
    if (acts_along_axes(name))
        return add_along_axes(graph, name, input, (1 << rank) >> 1, err);
    struct activation activation;
    if (text_equal(name, "linear"))
        graph_identity(graph, input);
    else if (activation_find(name, &activation))
        graph_function(graph, input, name);
    else
        return error_input(err, "the activation '%s' is not one of Keras's", name);
    return true;
}

bool keras_add_activation(const struct keras_call *call, int input, struct error *err)
{
    const json_t *setting = json_member(call->config, "activation");
    if (!setting || json_is_string(setting))
        return add_named(call->graph, setting ? json_string_value(setting) : "linear", input, err);
    if (!json_is_string(json_member(setting, "config")))
        return inner_apply(call, "activation/", setting, &input, 1, err) ||
               error_within(err, "its activation");
    const char *name = json_text(setting, "config", "");
    const char *module = json_text(setting, "module", "");
    if (text_starts_with(module, "keras.") || text_starts_with(module, "tf_keras.") ||
        text_starts_with(module, "tensorflow."))
        return add_named(call->graph, name, input, err);
    return error_input(err, "its activation is a custom function (%s); name one of Keras's", name);
}

static bool read_activation(const struct keras_call *call, struct error *err)
{
    return keras_add_activation(call, call->inputs[0], err);
}

/* The arguments that give a function's two parameters, in the order in which it takes them. */
static const struct {
    const char *function, *first, *second;
} parameters[] = {
    {"leaky_relu", "negative_slope"},
    {"leaky_relu", "alpha"},
    {"elu", "alpha"},
    {"celu", "alpha"},
    {"soft_shrink", "threshold"},
    {"hard_shrink", "threshold"},
    {"squareplus", "b"},
    {"threshold", "theta"},
    {"threshold", "threshold", "default_value"},
};

/* One with its parameters. The layer LeakyReLU has another slope than the function. */
static bool read_function(const struct keras_call *call, struct error *err)
{
    bool is_layer = text_equal(call->op, "LeakyReLU");
    const char *name = is_layer ? "leaky_relu" : call->op;
    double approximate = !call->legacy;
    if (text_equal(name, "gelu") && !element_read_real(call, "approximate", 1, &approximate, err))
        return false;
    if (text_equal(name, "gelu") && approximate != 0)
        name = "gelu_tanh";
    struct activation_settings settings = activation_named(name);
    double *values = settings.parameters;
    if (is_layer)
        settings.relu.slope = 0.3;
    for (int i = 0; i < COUNT_OF(parameters); i++)
        if (text_equal(parameters[i].function, name) &&
            (!element_read_real(call, parameters[i].first, 1, &values[0], err) ||
             (parameters[i].second &&
              !element_read_real(call, parameters[i].second, 2, &values[1], err))))
            return false;
    if (text_equal(name, "celu") && settings.elu.alpha == 0)
        return error_input(err, "'alpha' must not be zero");
    if (text_equal(name, "celu"))
        settings.elu.rate = 1 / settings.elu.alpha;
    graph_activation(call->graph, call->inputs[0], &settings);
    return true;
}

static bool read_relu(const struct keras_call *call, struct error *err)
{
    double slope = 0;
    double threshold = 0;
    double cap = INFINITY;
    if (!element_read_real(call, "negative_slope", -1, &slope, err) ||
        !element_read_real(call, "threshold", -1, &threshold, err) ||
        !element_read_real(call, "max_value", -1, &cap, err))
        return false;
    if (threshold < 0 || cap < 0)
        return error_input(err, "'threshold' and 'max_value' must not be negative");
    int input = call->inputs[0];
    if (slope == 0 && threshold == 0 && (cap == 6 || isinf(cap)))
        return add_named(call->graph, cap == 6 ? "relu6" : "relu", input, err);
    bool leaky = threshold == 0 && isinf(cap);
    struct activation_settings settings = {
        .relu = {.slope = slope, .threshold = threshold, .most = leaky ? 0 : cap}};
    TEXT_SET(settings.function, leaky ? "leaky_relu" : "relu");
    graph_activation(call->graph, input, &settings);
    return true;
}

/* The layer, whose row names no op, takes a mask that broadcasts against its input. */
static bool read_softmax(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    int input = call->inputs[0];
    int mask = call->op ? NO_TENSOR : call->masks[0];
    json_t *given = element_argument(call, "axis", 1);
    int axes = 0;
    if (!element_parse_axes(call, call->legacy && json_is_null(given) ? NULL : given, &axes, err))
        return false;
    if (mask != NO_TENSOR) {
        struct shape shape = *graph_shape(graph, mask);
        struct shape both;
        if (shape.rank != call->shape.rank || !shape_broadcast(&shape, &call->shape, &both) ||
            !shape_equal(&both, &call->shape))
            return error_input(err, "its mask of %s does not fit its %s input",
                               shape_text(&shape).text, shape_text(&call->shape).text);
        input = graph_where(graph, mask, input, graph_scalar(graph, -1e9));
    }
    if (!add_along_axes(graph, call->op ? call->op : "softmax", input, axes, err))
        return false;
    if (mask != NO_TENSOR && !call->legacy)
        graph_merge(graph, "multiply", graph_newest(graph), mask);
    return true;
}

static bool read_prelu(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "shared_axes", -1);
    int shared = 0;
    if (given && !json_is_null(given) && !element_parse_axes(call, given, &shared, err))
        return false;
    struct shape spread = shape_pick(&call->shape, ~shared, true);
    struct shape shape = shape_pick(&spread, shape_axes(call->step_axes, spread.rank), false);
    if (!tensor_add_parameter(call, shape, "alpha", shape, "Zeros", err))
        return false;
    graph_merge(call->graph, "prelu", call->inputs[0], graph_newest(call->graph));
    return true;
}

#define FUNCTION(class, op, parameters) OP(class, function, op, parameters, )

const struct keras_class element_activations_classes[] = {
    STEPWISE("Activation", activation, NULL, "activation", ),
    STEPWISE("ReLU", relu, NULL, "max_value negative_slope threshold", ),
    STEPWISE("LeakyReLU", function, "LeakyReLU", "negative_slope alpha", ),
    STEPWISE("ELU", function, "elu", "alpha", ),
    STEPWISE("ThresholdedReLU", function, "threshold", "theta", ),
    STEPWISE("PReLU", prelu, NULL, "shared_axes", ),
    STEPWISE("Softmax", softmax, NULL, "axis", ),
    FUNCTION("Negative", "negative", ""),
    FUNCTION("Absolute", "abs", ""),
    FUNCTION("Abs", "abs", ""),
    FUNCTION("Sign", "sign", ""),
    FUNCTION("Square", "square", ""),
    FUNCTION("Sqrt", "sqrt", ""),
    FUNCTION("Rsqrt", "rsqrt", ""),
    FUNCTION("Reciprocal", "reciprocal", ""),
    FUNCTION("Exp", "exponential", ""),
    FUNCTION("Expm1", "expm1", ""),
    FUNCTION("Log", "log", ""),
    FUNCTION("Log1p", "log1p", ""),
    FUNCTION("Erf", "erf", ""),
    FUNCTION("Sin", "sin", ""),
    FUNCTION("Cos", "cos", ""),
    FUNCTION("Floor", "floor", ""),
    FUNCTION("Ceil", "ceil", ""),
    FUNCTION("Trunc", "trunc", ""),
    FUNCTION("Round", "round", ""),
    FUNCTION("LogicalNot", "equal", ""),
    FUNCTION("OnesLike", "ones", "dtype"),
    FUNCTION("ZerosLike", "zeros", "dtype"),
    FUNCTION("StopGradient", "stop_gradient", ""),
    FUNCTION("Relu", "relu", ""),
    FUNCTION("Relu6", "relu6", ""),
    FUNCTION("LeakyRelu", "leaky_relu", "negative_slope alpha"),
    FUNCTION("Elu", "elu", "alpha"),
    FUNCTION("Celu", "celu", "alpha"),
    FUNCTION("Selu", "selu", ""),
    FUNCTION("Gelu", "gelu", "approximate"),
    FUNCTION("Silu", "silu", ""),
    FUNCTION("Mish", "mish", ""),
    FUNCTION("Sigmoid", "sigmoid", ""),
    FUNCTION("LogSigmoid", "log_sigmoid", ""),
    FUNCTION("Tanh", "tanh", ""),
    FUNCTION("TanhShrink", "tanh_shrink", ""),
    FUNCTION("Softplus", "softplus", ""),
    FUNCTION("Softsign", "softsign", ""),
    FUNCTION("Squareplus", "squareplus", "b"),
    FUNCTION("SparsePlus", "sparse_plus", ""),
    FUNCTION("SparseSigmoid", "sparse_sigmoid", ""),
    FUNCTION("HardSigmoid", "hard_sigmoid", ""),
    FUNCTION("HardSilu", "hard_silu", ""),
    FUNCTION("HardTanh", "hard_tanh", ""),
    FUNCTION("HardShrink", "hard_shrink", "threshold"),
    FUNCTION("SoftShrink", "soft_shrink", "threshold"),
    FUNCTION("Threshold", "threshold", "threshold default_value"),
    OP("ReLU", relu, NULL, "max_value negative_slope threshold", ),
    OP("Softmax", softmax, "softmax", "axis", ),
    OP("LogSoftmax", softmax, "log_softmax", "axis", ),
    OP("Sparsemax", softmax, "sparsemax", "axis", ),
    OP("Glu", softmax, "glu", "axis", ),
    {0},
};
