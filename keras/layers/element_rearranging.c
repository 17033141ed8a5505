/* The keras.ops that rearrange a tensor. None may touch the batch's axis. */
#include "keras/layers/element.h"

#include <stdlib.h>

static bool read_reshape_op(const struct keras_call *call, struct error *err)
{
    const json_t *list = element_argument(call, "newshape", 1);
    const json_t *batch = json_array_get(list, 0);
    if (!json_is_null(batch) && !element_is_number(batch, -1))
        return error_input(err, "its new shape must begin with -1, for the batch");
    return element_reshape(call, list, 1, err);
}

static bool read_transpose(const struct keras_call *call, struct error *err)
{
    const json_t *list = element_argument(call, "axes", 1);
    if (!element_is_number(json_array_get(list, 0), 0))
        return tensor_refuse_batch(err);
    return element_permute(call, list, 1, err);
}

/* The row's op is "swap" or "move". */
static bool read_two_axes(const struct keras_call *call, struct error *err)
{
    bool swaps = text_equal(call->op, "swap");
    int from = 0;
    int to = 0;
    if (!element_parse_axis(call, element_argument(call, swaps ? "axis1" : "source", 1),
                            call->shape.rank, &from, err) ||
        !element_parse_axis(call, element_argument(call, swaps ? "axis2" : "destination", 2),
                            call->shape.rank, &to, err))
        return false;
    int order[SHAPE_MAX_RANK] = {0, 1, 2, 3, 4};
    for (int i = from, way = to > from ? 1 : -1; i != to && !swaps; i += way)
        order[i] = i + way;
    order[from] = swaps ? to : order[from];
    order[to] = from;
    graph_permute(call->graph, call->inputs[0], order);
    return true;
}

/* ExpandDims, or Stack, which is the same for each of several tensors and then joins them. */
static bool read_stack(const struct keras_call *call, struct error *err)
{
    json_t *given = keras_sole_value(element_argument(call, "axis", 1));
    int axis = 0;
    if (!element_parse_axis(call, given ? given : json_null(), call->shape.rank + 1, &axis, err))
        return false;
    if (json_array_size(json_array_get(call->constants, 0)) > (size_t)call->input_count)
        return error_input(err, "it can join tensors only, and no constants");
    int *parts = NEW(int, call->input_count);
    bool ok = true;
    for (int i = 0; ok && i < call->input_count; i++) {
        ok = (shape_equal(graph_shape(call->graph, call->inputs[i]), &call->shape) ||
              error_input(err, "its tensors must have one shape")) &&
             element_insert_axis(call->graph, call->inputs[i], axis, 1, err);
        parts[i] = graph_newest(call->graph);
    }
    if (ok)
        graph_concatenate(call->graph, parts, call->input_count, axis);
    free(parts);
    return ok;
}

static bool read_squeeze(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "axis", 1);
    bool all = !given || json_is_null(given);
    int axes = 0;
    for (int i = call->step_axes; all && i < call->shape.rank; i++)
        axes |= (call->shape.dims[i] == 1) << i;
    if (!all && !element_parse_axes(call, given, &axes, err))
        return false;
    struct shape dropped = shape_pick(&call->shape, axes, false);
    if (shape_elements(&dropped) > 1)
        return error_input(err, "it can drop only axes of length 1");
    element_drop_axes(call->graph, call->inputs[0], axes);
    return true;
}

static bool read_flip(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "axis", 1);
    int axes = 0;
    if (!element_parse_axes(call, given ? given : json_null(), &axes, err))
        return false;
    for (int i = 0, x = call->inputs[0]; i < call->shape.rank; i++)
        if (axes >> i & 1)
            x = graph_slice(call->graph, x, i, call->shape.dims[i] - 1, call->shape.dims[i], -1);
    return true;
}

/* Repeats the whole of an axis, or each of its items. */
static bool repeat(struct graph *graph, int *x, int axis, const json_t *times, bool each,
                   struct error *err)
{
    struct shape shape = *graph_shape(graph, *x);
    int count = 0;
    if (!json_whole(times, 1, &count))
        return error_input(err, "it must repeat a whole number of times");
    if (count == 1)
        return true;
    struct shape before = shape_pick(&shape, shape_axes(0, axis + each), false);
    int64_t outer = (int64_t)shape_elements(&before);
    struct shape flat = {3, {1, 1, 1}};
    if (!op_set_length(&flat.dims[0], outer, err) ||
        !op_set_length(&flat.dims[2], (int64_t)shape_elements(&shape) / outer, err) ||
        !op_set_length(&shape.dims[axis], (int64_t)shape.dims[axis] * count, err))
        return false;
    *x = graph_reshape(graph, *x, flat);
    flat.dims[1] = count;
    *x = graph_reshape(graph, graph_broadcast(graph, *x, flat), shape);
    return true;
}

static bool read_repeat(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "axis", 2);
    int axis = 0;
    return element_parse_axis(call, given ? given : json_null(), call->shape.rank, &axis, err) &&
           repeat(call->graph, &(int){call->inputs[0]}, axis,
                  keras_sole_value(element_argument(call, "repeats", 1)), true, err);
}

static bool read_tile(const struct keras_call *call, struct error *err)
{
    json_t *list = element_argument(call, "repeats", 1);
    int count = (int)keras_item_count(list);
    int x = call->inputs[0];
    for (int i = 0; i < count; i++) {
        const json_t *times = keras_item(list, (size_t)i);
        int axis = call->shape.rank - count + i;
        if (axis < call->step_axes - 1 || (axis < call->step_axes && !element_is_number(times, 1)))
            return tensor_refuse_batch(err);
        if (axis >= call->step_axes && !repeat(call->graph, &x, axis, times, false, err))
            return false;
    }
    return true;
}

static bool read_broadcast_to(const struct keras_call *call, struct error *err)
{
    const json_t *list = element_argument(call, "shape", 1);
    struct shape shape = call->shape;
    bool fits = json_array_size(list) == (size_t)(shape.rank - call->step_axes) + 1;
    for (int i = call->step_axes; fits && i < shape.rank; i++) {
        const json_t *dim = json_array_get(list, (size_t)(i - call->step_axes) + 1);
        fits = (json_is_null(dim) || json_whole(dim, 1, &shape.dims[i])) &&
               (call->shape.dims[i] == 1 || call->shape.dims[i] == shape.dims[i]);
    }
    if (!fits)
        return error_input(err, "its shape does not fit a batch of %s samples",
                           shape_text(&call->shape).text);
    graph_broadcast(call->graph, call->inputs[0], shape);
    return true;
}

const struct keras_class element_rearranging_classes[] = {
    OP("Reshape", reshape_op, NULL, "newshape", ),
    OP("Transpose", transpose, NULL, "axes", ),
    OP("Swapaxes", two_axes, "swap", "axis1 axis2", ),
    OP("Moveaxis", two_axes, "move", "source destination", ),
    OP("ExpandDims", stack, NULL, "axis", ),
    OP("Squeeze", squeeze, NULL, "axis", ),
    OP("Flip", flip, NULL, "axis", ),
    OP("Repeat", repeat, NULL, "repeats axis", ),
    OP("Tile", tile, NULL, "repeats", ),
    OP("BroadcastTo", broadcast_to, NULL, "shape", ),
    OP("Stack", stack, NULL, "axis", .merges = true),
    {0},
};
