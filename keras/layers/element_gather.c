/* The layers and keras.ops that take or give indices. */
#include "graph/ops/composite.h"
#include "graph/ops/index.h"
#include "keras/layers/element.h"

#include <stdlib.h>

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value);
}

static bool add_array(struct graph *graph, json_t *value, int *tensor, struct error *err)
{
    struct shape shape;
    float *values = NULL;
    if (!element_parse_array(value, &shape, &values, err))
        return false;
    *tensor = graph_constant(graph, shape, values);
    free(values);
    return true;
}

/* Constant indices can be checked now. */
static bool check_indices(const struct graph *graph, int indices, int length, struct error *err)
{
    const struct unit *unit = graph_writer(graph, indices);
    if (!unit_is(unit, "constant"))
        return true;
    const float *values = graph->constants + ((struct constant_settings *)unit->settings)->first;
    for (size_t i = 0; i < shape_elements(unit_shape(unit)); i++)
        if (values[i] < (float)-length || values[i] >= (float)length)
            return error_input(err, "its index %g is outside an axis of %d", values[i], length);
    return true;
}

/* The indices' batch comes first in the result only if the table is indexed on its first axis. */
static bool take_from_table(const struct keras_call *call, json_t *saved, struct error *err)
{
    struct graph *graph = call->graph;
    json_t *given = element_argument(call, "axis", 2);
    int table = NO_TENSOR;
    if (!add_array(graph, saved, &table, err))
        return false;
    const struct shape *shape = graph_shape(graph, table);
    double axis = json_number_value(given);
    if (axis != 0 && axis != -shape->rank)
        return tensor_refuse_batch(err);
    if (!is_given(given) && !call->op)
        table = graph_reshape(graph, table, (struct shape){1, {(int)shape_elements(shape)}});
    graph_gather(graph, table, call->inputs[0], &(struct gather_settings){0});
    return true;
}

/* Take, or TensorFlow's gather, whose row names an op. That can pair axes, the batch's first. */
static bool read_take(const struct keras_call *call, struct error *err)
{
    json_t *table = json_array_get(call->constants, 0);
    json_t *paired = element_argument(call, "batch_dims", -1);
    json_t *axis = element_argument(call, "axis", 2);
    int batch_dims = 0;
    if (is_given(paired) && !json_whole(paired, 0, &batch_dims))
        return error_input(err, "'batch_dims' must be a whole number from 0 up");
    if (call->input_count != 1 + (batch_dims > 0) || batch_dims > SHAPE_MAX_RANK)
        return tensor_refuse_batch(err);
    if (is_given(table))
        return take_from_table(call, table, err);
    struct gather_settings gather = {.paired_axes =
                                         batch_dims ? call->step_axes + batch_dims - 1 : 0};
    int indices = call->inputs[call->input_count - 1];
    axis = is_given(axis) ? axis : batch_dims ? paired : json_null();
    if (!element_parse_axis(call, axis, call->shape.rank, &gather.axis, err) ||
        (!batch_dims &&
         !add_array(call->graph, element_argument(call, "indices", 1), &indices, err)))
        return false;
    graph_gather(call->graph, call->inputs[0], indices, &gather);
    return check_indices(call->graph, indices, call->shape.dims[gather.axis], err);
}

static bool read_take_along_axis(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    json_t *given = element_argument(call, "axis", 2);
    struct element_operand operands[2];
    int axis = 0;
    if (!element_read_operands(call, 2, operands, err) ||
        !element_parse_axis(call, given ? given : json_null(), call->shape.rank, &axis, err))
        return false;
    int x = element_operand_tensor(graph, operands[0]);
    int indices = element_operand_tensor(graph, operands[1]);
    if (graph_shape(graph, x)->rank != graph_shape(graph, indices)->rank)
        return error_input(err, "its indices must have as many axes as its input");
    graph_take_along_axis(graph, x, indices, axis);
    return check_indices(graph, indices, graph_shape(graph, x)->dims[axis], err);
}

static bool read_search(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "axis", 1);
    struct scan_settings scan = {0};
    double keeps = 0;
    if (!element_parse_axis(call, given ? given : json_null(), call->shape.rank, &scan.axis, err) ||
        !element_read_real(call, "keepdims", 2, &keeps, err))
        return false;
    int places = graph_scan(call->graph, call->op, call->inputs[0], &scan);
    if (keeps != 0)
        graph_reshape(call->graph, places, shape_pick(&call->shape, ~(1 << scan.axis), true));
    return true;
}

static bool read_one_hot(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "axis", 2);
    struct one_hot_settings one_hot = {0};
    int axis = 0;
    double on = 1;
    double off = 0;
    if (!json_whole(element_argument(call, "num_classes", 1), 1, &one_hot.depth))
        return error_input(err, "its number of classes must be a whole number from 1 up");
    if (!element_parse_axis(call, is_given(given) ? given : NULL, call->shape.rank + 1, &axis,
                            err) ||
        !element_read_real(call, "on_value", -1, &on, err) ||
        !element_read_real(call, "off_value", -1, &off, err))
        return false;
    int rows = graph_one_hot(call->graph, call->inputs[0], &one_hot);
    graph_move_back(call->graph, graph_affine(call->graph, rows, on - off, off), 1 << axis);
    return true;
}

/* In any output mode but "int". `weights` has a factor for each id that is counted, or is
 * NO_TENSOR. */
static bool encode(const struct keras_call *call, int ids, int weights, const char *mode, int depth,
                   struct error *err)
{
    struct graph *graph = call->graph;
    struct shape shape = *graph_shape(graph, ids);
    int own_axes = shape.rank - call->step_axes;
    struct one_hot_settings one_hot = {.depth = depth};
    if (text_equal(mode, "one_hot")) {
        one_hot.counts = own_axes > 0 && shape_channels(&shape) == 1;
        graph_one_hot(graph, ids, &one_hot);
        return true;
    }
    if (own_axes != 1)
        return error_input(err, "with output_mode '%s' a sample must be one row, and is '%s'", mode,
                           shape_text(&shape).text);
    one_hot.counts = weights == NO_TENSOR;
    int rows = graph_one_hot(graph, ids, &one_hot);
    if (weights != NO_TENSOR) {
        rows = graph_merge(graph, "multiply", rows, graph_add_last_axis(graph, weights));
        graph_reduce(graph, rows, "sum", 1 << call->step_axes, false);
    }
    if (text_equal(mode, "multi_hot"))
        graph_function(graph, rows, "not_equal");
    return true;
}

static bool read_category_encoding(const struct keras_call *call, struct error *err)
{
    static const char *const modes[] = {"multi_hot", "one_hot", "count", NULL};
    const char *mode = NULL;
    int depth = 0;
    if (!setting_read_size(call->config, "num_tokens", &depth, err) ||
        !setting_read_choice(call->config, "output_mode", modes, &mode, err))
        return false;
    if (call->input_count > 1 + text_equal(mode, "count"))
        return error_input(err, "it is given %d inputs", call->input_count);
    return encode(call, call->inputs[0], call->input_count > 1 ? call->inputs[1] : NO_TENSOR, mode,
                  depth, err);
}

/* A value's bin is the number of boundaries that it has reached. */
static bool add_bins(const struct keras_call *call, json_t *saved, int *bins, struct error *err)
{
    struct graph *graph = call->graph;
    int boundaries = NO_TENSOR;
    if (!add_array(graph, saved, &boundaries, err) ||
        !shape_check_rank((size_t)call->shape.rank + 1, err))
        return false;
    if (graph_shape(graph, boundaries)->rank != 1)
        return error_input(err, "its boundaries must be a list of numbers");
    *bins = shape_channels(graph_shape(graph, boundaries)) + 1;
    int x = graph_merge(graph, "subtract", graph_add_last_axis(graph, call->inputs[0]), boundaries);
    graph_reduce(graph, graph_function(graph, x, "greater_equal"), "sum", 1 << call->shape.rank,
                 false);
    return true;
}

static bool read_digitize(const struct keras_call *call, struct error *err)
{
    return add_bins(call, element_argument(call, "bins", 1), &(int){0}, err);
}

static bool read_discretization(const struct keras_call *call, struct error *err)
{
    static const char *const modes[] = {"int", "one_hot", "multi_hot", "count", NULL};
    json_t *boundaries = json_member(call->config, "bin_boundaries");
    const char *mode = NULL;
    int bins = 0;
    if (!boundaries)
        return error_input(err, "its config has no 'bin_boundaries'; make the layer with those "
                                "that adapt() found");
    return setting_read_choice(call->config, "output_mode", modes, &mode, err) &&
           add_bins(call, boundaries, &bins, err) &&
           (text_equal(mode, "int") ||
            encode(call, graph_newest(call->graph), NO_TENSOR, mode, bins, err));
}

const struct keras_class element_gather_classes[] = {
    RESHAPING("CategoryEncoding", category_encoding, "num_tokens output_mode sparse",
              .merges = true, .rescales = true),
    RESHAPING("Discretization", discretization,
              "bin_boundaries num_bins epsilon output_mode sparse", .rescales = true),
    OP("Take", take, NULL, "indices axis", .merges = true),
    OP("Gather", take, "gather", "indices axis batch_dims validate_indices", .merges = true),
    OP("TakeAlongAxis", take_along_axis, NULL, "axis", .merges = true),
    OP("Argmax", search, "argmax", "axis keepdims output_type", ),
    OP("Argmin", search, "argmin", "axis keepdims output_type", ),
    OP("OneHot", one_hot, NULL, "num_classes axis sparse on_value off_value", .rescales = true),
    OP("Digitize", digitize, NULL, "bins", .rescales = true),
    {0},
};
