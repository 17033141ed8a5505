/* Layers that rearrange a tensor. Step axes stay in front. */
#include "keras/layers/element.h"

#include <string.h>

static struct shape step_shape(const struct keras_call *call)
{
    return shape_pick(&call->shape, shape_axes(0, call->step_axes), false);
}

static bool read_identity(const struct keras_call *call, struct error *err)
{
    (void)err;
    graph_identity(call->graph, call->inputs[0]);
    return true;
}

static bool read_flatten(const struct keras_call *call, struct error *err)
{
    struct shape shape = step_shape(call);
    if (!shape_check_rank((size_t)shape.rank + 1, err))
        return false;
    size_t length = shape_elements(&call->shape) / shape_elements(&shape);
    if (!op_set_length(&shape.dims[shape.rank++], (int64_t)length, err))
        return false;
    graph_reshape(call->graph, call->inputs[0], shape);
    return true;
}

bool element_reshape(const struct keras_call *call, const json_t *list, size_t first,
                     struct error *err)
{
    struct shape shape = step_shape(call);
    if (!json_is_array(list))
        return error_input(err, "its new shape must be a list");
    if (!shape_check_rank((size_t)shape.rank + json_array_size(list) - first, err))
        return false;
    int *unknown = NULL;
    for (size_t i = first; i < json_array_size(list); i++) {
        int *dim = &shape.dims[shape.rank++];
        if (!json_whole(json_array_get(list, i), -1, dim) || *dim == 0 || (*dim < 0 && unknown))
            return error_input(err, "its new shape must be positive numbers, and at most one -1");
        unknown = *dim < 0 ? dim : unknown;
        *dim = *dim < 0 ? 1 : *dim;
    }
    size_t elements = shape_elements(&call->shape);
    if (unknown && shape_is_valid(&shape) && elements % shape_elements(&shape) == 0 &&
        !op_set_length(unknown, (int64_t)(elements / shape_elements(&shape)), err))
        return false;
    graph_reshape(call->graph, call->inputs[0], shape);
    return true;
}

static bool read_reshape(const struct keras_call *call, struct error *err)
{
    return element_reshape(call, element_argument(call, "target_shape", -1), 0, err);
}

bool element_permute(const struct keras_call *call, const json_t *list, size_t first,
                     struct error *err)
{
    int rank = call->shape.rank;
    int order[SHAPE_MAX_RANK] = {0, 1, 2, 3, 4};
    if (json_array_size(list) != first + (size_t)(rank - call->step_axes))
        return error_input(err, "it must list each axis of its %s input once",
                           shape_text(&call->shape).text);
    for (int i = call->step_axes; i < rank; i++)
        if (!element_parse_axis(call, json_array_get(list, first++), rank, &order[i], err))
            return false;
    keras_mark_channels(call->graph, call->inputs[0],
                        order[0] == 1 && order[2] == 0 ? "first" : "last");
    graph_permute(call->graph, call->inputs[0], order);
    return true;
}

static bool read_permute(const struct keras_call *call, struct error *err)
{
    return element_permute(call, element_argument(call, "dims", -1), 0, err);
}

bool element_insert_axis(struct graph *graph, int input, int axis, int repeats, struct error *err)
{
    struct shape shape = *graph_shape(graph, input);
    if (!shape_check_rank((size_t)shape.rank + 1, err))
        return false;
    memmove(&shape.dims[axis + 1], &shape.dims[axis], (size_t)(shape.rank++ - axis) * sizeof(int));
    shape.dims[axis] = 1;
    if (axis > 0 || repeats == 1)
        input = graph_reshape(graph, input, shape);
    shape.dims[axis] = repeats;
    if (repeats > 1)
        graph_broadcast(graph, input, shape);
    return graph_check(graph, err);
}

int element_drop_axes(struct graph *graph, int input, int axes)
{
    return graph_reshape(graph, input, shape_pick(graph_shape(graph, input), ~axes, false));
}

static bool read_repeat_vector(const struct keras_call *call, struct error *err)
{
    int repeats = 0;
    return setting_read_size(call->config, "n", &repeats, err) &&
           element_insert_axis(call->graph, call->inputs[0], call->step_axes, repeats, err);
}

const struct keras_class element_shapes_classes[] = {
    STEPWISE("Identity", identity, NULL, "", ),
    RESHAPING("Flatten", flatten, "", ),
    RESHAPING("Reshape", reshape, "target_shape", ),
    RESHAPING("Permute", permute, "dims", ),
    RESHAPING("RepeatVector", repeat_vector, "n", .input_rank = 1),
    OP("Identity", identity, NULL, "", ),
    OP("Copy", identity, NULL, "", ),
    {0},
};
