/* Normalization and rescaling layers. The ops act on the last axes, so others are moved there. */
#include "graph/ops/norm.h"
#include "keras/layers/element.h"

#include <math.h>
#include <stdlib.h>

static bool read_common(const struct keras_call *call, struct norm_settings *settings,
                        struct error *err)
{
    return json_read_flag(call->config, "center", &settings->bias, err) &&
           json_read_flag(call->config, "scale", &settings->scale, err) &&
           element_read_real(call, "epsilon", -1, &settings->epsilon, err);
}

/* Keras 2 has another kernel for images, which takes no mask. */
static bool is_fused(const struct keras_call *call, bool synchronized, int axis)
{
    int rank = call->shape.rank - call->step_axes;
    return call->legacy && !synchronized && (rank == 3 || rank == 4) &&
           (axis == call->step_axes || axis == call->shape.rank - 1);
}

/* A unit is frozen as a whole. Where Keras 2 trains gamma and beta and leaves the statistics, or
 * the reverse, those two are units of their own. */
static bool add_batch_norm(const struct keras_call *call, struct batch_norm_settings settings,
                           bool frozen, int x, int mask, struct error *err)
{
    struct graph *graph = call->graph;
    struct shape shape = {1, {shape_channels(graph_shape(graph, x))}};
    struct {
        bool *wanted;
        const char *name, *initializer, *op;
        int tensor;
    } apart[] = {{&settings.norm.scale, "gamma", "Ones", "multiply", NO_TENSOR},
                 {&settings.norm.bias, "beta", "Zeros", "add", NO_TENSOR}};
    for (int i = 0; frozen != call->frozen && i < COUNT_OF(apart); i++) {
        if (!*apart[i].wanted)
            continue;
        if (!tensor_add_parameter(call, shape, apart[i].name, shape, apart[i].initializer, err))
            return false;
        apart[i].tensor = graph_newest(graph);
        *apart[i].wanted = false;
    }
    x = graph_batch_norm(graph, x, mask, &settings);
    if (!keras_read_weights(call, err))
        return false;
    if (frozen)
        graph_freeze(graph, graph_writer(graph, x));
    for (int i = 0; i < COUNT_OF(apart); i++)
        if (apart[i].tensor != NO_TENSOR)
            x = graph_merge(graph, apart[i].op, x, apart[i].tensor);
    return true;
}

static bool read_batch_norm(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct batch_norm_settings settings = {.norm = {.bias = true, .scale = true, .epsilon = 1e-3},
                                           .momentum = 0.99};
    int axis = 0;
    if (!element_read_axis(call, -1, &axis, err) || !read_common(call, &settings.norm, err) ||
        !json_read_real(call->config, "momentum", &settings.momentum, err) ||
        !json_read_flag(call->config, "synchronized", &settings.synchronized, err))
        return false;
    const json_t *mode = json_member(call->config, "training");
    bool frozen = json_is_boolean(mode) ? json_is_false(mode)
                  : call->legacy        ? call->frozen_itself
                                        : call->frozen;
    settings.always = !frozen && (call->always_training || json_is_true(mode));
    if (json_is_true(mode) && call->frozen)
        settings.momentum = 1;
    /* Keras 3 calls a layer within TimeDistributed once for each step. Keras 2 takes the steps for
     * samples. */
    struct shape steps = shape_pick(&call->shape, shape_axes(0, call->step_axes), false);
    if (!call->legacy && !frozen && shape_elements(&steps) > 1)
        settings.norm.axis = call->step_axes;

    bool moves = axis != call->shape.rank - 1;
    int mask = frozen || is_fused(call, settings.synchronized, axis) ? NO_TENSOR : call->masks[0];
    if (mask != NO_TENSOR && moves)
        return error_input(err, "with a mask, it needs the last axis, and a mask of the others");
    mask = mask == NO_TENSOR ? mask : graph_add_last_axis(graph, mask);
    int x = moves ? graph_move_last(graph, call->inputs[0], 1 << axis) : call->inputs[0];
    if (!add_batch_norm(call, settings, frozen, x, mask, err))
        return false;
    if (moves)
        graph_move_back(graph, graph_newest(graph), 1 << axis);
    return true;
}

static int add_row_norm(struct graph *graph, int x, int axes, const char *function,
                        struct norm_settings norm)
{
    struct layer_norm_settings settings = {.norm = norm};
    settings.norm.axis = graph_shape(graph, x)->rank - __builtin_popcount((unsigned)axes);
    TEXT_SET(settings.function, function);
    return graph_move_back(
        graph, graph_layer_norm(graph, graph_move_last(graph, x, axes), &settings), axes);
}

/* The row's op is "layer" or "rms". */
static bool read_layer_norm(const struct keras_call *call, struct error *err)
{
    bool rms = text_equal(call->op, "rms");
    struct norm_settings settings = {.bias = !rms, .scale = true, .epsilon = rms ? 1e-6 : 1e-3};
    bool uncentred = false;
    int axes = 0;
    if (!element_parse_axes(call, element_argument(call, "axis", -1), &axes, err) ||
        !read_common(call, &settings, err) ||
        !json_read_flag(call->config, "rms_scaling", &uncentred, err))
        return false;
    if (!axes)
        return error_input(err, "'axis' must name at least one axis");
    struct shape shape = shape_pick(&call->shape, axes, false);
    if (rms && axes != shape_axes(call->shape.rank - shape.rank, call->shape.rank))
        return error_input(err, "only the last axes are supported, since Keras scales along those");
    settings.scale |= uncentred || rms;
    settings.bias &= !uncentred && !rms;
    add_row_norm(call->graph, call->inputs[0], axes, uncentred ? "uncentred" : call->op, settings);
    return rms ? keras_read_weight(call, "scale", shape, "Ones", err)
               : keras_read_weights(call, err);
}

int element_add_unit_norm(struct graph *graph, int input, int axes, double least)
{
    return add_row_norm(graph, input, axes, "unit", (struct norm_settings){.epsilon = least});
}

/* The row of the op, unlike the layer's, names one. Keras 2 limits the square of the length. */
static bool read_unit_norm(const struct keras_call *call, struct error *err)
{
    double least = call->op && !call->legacy ? 1e-7 : 1e-12;
    double order = 2;
    int axes = 0;
    if (!element_parse_axes(call, element_argument(call, "axis", 1), &axes, err) ||
        !element_read_real(call, "epsilon", -1, &least, err) ||
        !element_read_real(call, "order", -1, &order, err))
        return false;
    if (order != 2 || least < 0)
        return error_input(err, "'order' must be 2, and 'epsilon' must not be negative");
    element_add_unit_norm(call->graph, call->inputs[0], axes, call->legacy ? sqrt(least) : least);
    return true;
}

static bool read_group_norm(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct group_norm_settings settings = {
        .norm = {.axis = call->step_axes, .bias = true, .scale = true, .epsilon = 1e-3},
        .groups = 32};
    int axis = 0;
    if (!element_read_axis(call, -1, &axis, err) || !read_common(call, &settings.norm, err) ||
        !json_read_int(call->config, "groups", -1, &settings.groups, err))
        return false;
    if (call->legacy && call->masks[0] != NO_TENSOR)
        return error_input(err, "Keras 2's masked statistics are not supported");
    if (settings.groups < 0)
        settings.groups = call->shape.dims[axis];
    int x = graph_move_last(graph, call->inputs[0], 1 << axis);
    graph_move_back(graph, graph_group_norm(graph, x, &settings), 1 << axis);
    return keras_read_weights(call, err);
}

static bool apply_setting(const struct keras_call *call, const char *name, const char *function,
                          int input, struct error *err)
{
    struct element_operand operand;
    return (element_parse_operand(call->graph, element_argument(call, name, -1), call->shape.rank,
                                  &operand, err) &&
            element_combine(call->graph, function, (struct element_operand){input}, operand, err) &&
            !call->graph->failure) ||
           error_within(call->graph->failure ? call->graph->failure : err, "'%s'", name);
}

static bool read_rescaling(const struct keras_call *call, struct error *err)
{
    return apply_setting(call, "scale", "multiply", call->inputs[0], err) &&
           (!json_member(call->config, "offset") ||
            apply_setting(call, "offset", "add", graph_newest(call->graph), err));
}

/* Keras matches the array's axes to the last of those that have statistics. */
static bool add_given_statistic(const struct keras_call *call, const char *name, int axes,
                                struct error *err)
{
    struct shape given;
    float *values = NULL;
    if (!element_parse_array(element_argument(call, name, -1), &given, &values, err))
        return error_within(err, "'%s'", name);
    struct shape shape = shape_pick(&call->shape, 0, true);
    int left = given.rank;
    bool fits = true;
    for (int i = shape.rank - 1; i >= 0 && left > 0; i--) {
        shape.dims[i] = axes >> i & 1 ? given.dims[--left] : 1;
        fits &= shape.dims[i] == 1 || shape.dims[i] == call->shape.dims[i];
    }
    fits &= shape_elements(&shape) == shape_elements(&given);
    if (fits)
        graph_constant(call->graph, shape, values);
    free(values);
    return fits || error_input(err, "its %s of shape %s does not fit its axes of a %s sample", name,
                               shape_text(&given).text, shape_text(&call->shape).text);
}

static bool add_statistic(const struct keras_call *call, const char *name, int axes,
                          struct error *err)
{
    if (json_member(call->config, "mean"))
        return add_given_statistic(call, name, axes, err);
    bool is_mean = text_equal(name, "mean");
    struct keras_call fixed = *call;
    fixed.frozen = fixed.frozen_on_load = true;
    int values = graph_parameter(call->graph, shape_pick(&call->shape, axes, true), !is_mean);
    if (!keras_read_weight(&fixed, name, shape_pick(&call->shape, axes, false),
                           is_mean ? "Zeros" : "Ones", err) ||
        !keras_read_weights(&fixed, err))
        return false;
    graph_freeze(call->graph, graph_writer(call->graph, values));
    return true;
}

static bool read_normalization(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    json_t *given = element_argument(call, "axis", -1);
    bool inverts = false;
    int axes = 0;
    if ((!json_is_null(given) && !element_parse_axes(call, given, &axes, err)) ||
        !json_read_flag(call->config, "invert", &inverts, err) ||
        !add_statistic(call, "mean", axes, err))
        return false;
    int mean = graph_newest(graph);
    if (!add_statistic(call, "variance", axes, err))
        return false;
    int deviation =
        graph_clip(graph, graph_function(graph, graph_newest(graph), "sqrt"), 1e-7, INFINITY);
    int x = call->inputs[0];
    if (inverts)
        graph_merge(graph, "add", graph_merge(graph, "multiply", x, deviation), mean);
    else
        graph_merge(graph, "divide", graph_merge(graph, "subtract", x, mean), deviation);
    return true;
}

const struct keras_class element_norm_classes[] = {
    STEPWISE("BatchNormalization", batch_norm, NULL,
             "axis momentum epsilon center scale synchronized fused renorm_momentum", ),
    STEPWISE("LayerNormalization", layer_norm, "layer", "axis epsilon center scale rms_scaling", ),
    STEPWISE("RMSNormalization", layer_norm, "rms", "axis epsilon", ),
    STEPWISE("GroupNormalization", group_norm, NULL, "groups axis epsilon center scale", ),
    STEPWISE("UnitNormalization", unit_norm, NULL, "axis", ),
    STEPWISE("Rescaling", rescaling, NULL, "scale offset", .rescales = true),
    STEPWISE("Normalization", normalization, NULL, "axis mean variance invert", .rescales = true),
    OP("Normalize", unit_norm, "unit", "axis order epsilon", ),
    {0},
};
