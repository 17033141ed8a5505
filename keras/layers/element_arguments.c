/* The arguments of layers and ops: numbers, axes and arrays. */
#include "keras/layers/element.h"

#include <stdlib.h>

json_t *element_argument(const struct keras_call *call, const char *name, int position)
{
    json_t *value = json_object_get(call->config, name);
    if (!value)
        value = json_object_get(call->arguments, name);
    if (!value && position >= 0)
        value = json_array_get(call->constants, (size_t)position);
    return keras_unwrap(value);
}

/* NumPy arrays and scalars, and constant tensors, are saved within an object. */
static json_t *bare(json_t *value)
{
    const char *class = json_text(value, "class_name", "");
    if (text_equal(class, "__numpy__") || text_equal(class, "__tensor__"))
        return json_member(json_member(value, "config"), "value");
    return keras_unwrap(value);
}

static bool parse_real(const json_t *value, double *real)
{
    *real = json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    return json_is_boolean(value) || json_is_number(value);
}

bool element_is_number(const json_t *value, int wanted)
{
    return json_is_number(value) && json_number_value(value) == wanted;
}

bool element_read_real(const struct keras_call *call, const char *name, int position, double *value,
                       struct error *err)
{
    const json_t *given = element_argument(call, name, position);
    return !given || json_is_null(given) || parse_real(bare((json_t *)given), value) ||
           error_input(err, "'%s' must be a number", name);
}

bool element_parse_axis(const struct keras_call *call, const json_t *value, int rank, int *axis,
                        struct error *err)
{
    int own = rank - call->step_axes;
    int given = -1;
    bool whole = !value || json_whole(value, -own - 1, &given);
    if (json_is_null(value) || (whole && (given == 0 || given == -own - 1)))
        return tensor_refuse_batch(err);
    if (!whole || given > own)
        return error_input(err, "its axis must be a whole number from %d to %d", -own, own);
    *axis = given < 0 ? rank + given : call->step_axes + given - 1;
    return true;
}

bool element_parse_axes(const struct keras_call *call, json_t *value, int *axes, struct error *err)
{
    *axes = 0;
    for (size_t i = 0; i < keras_item_count(value); i++) {
        int axis = 0;
        if (!element_parse_axis(call, keras_item(value, i), call->shape.rank, &axis, err))
            return false;
        *axes |= 1 << axis;
    }
    return true;
}

bool element_read_axis(const struct keras_call *call, int position, int *axis, struct error *err)
{
    json_t *value = keras_sole_value(element_argument(call, "axis", position));
    if (json_is_array(value))
        return error_input(err, "'axis' must be one axis");
    return element_parse_axis(call, value, call->shape.rank, axis, err);
}

/* NULL if a list on the way has another length than the first of its depth. */
static const json_t *array_item(json_t *value, const struct shape *shape, size_t index)
{
    size_t stride = shape_elements(shape);
    for (int i = 0; i < shape->rank; i++) {
        if (json_array_size(value) != (size_t)shape->dims[i])
            return NULL;
        stride /= (size_t)shape->dims[i];
        value = bare(json_array_get(value, index / stride));
        index %= stride;
    }
    return value;
}

bool element_parse_array(json_t *value, struct shape *shape, float **values, struct error *err)
{
    value = bare(value);
    *shape = (struct shape){0};
    *values = NULL;
    for (json_t *list = value; json_is_array(list) && shape->rank < SHAPE_MAX_RANK;
         list = bare(json_array_get(list, 0)))
        shape->dims[shape->rank++] = (int)json_array_size(list);
    bool ok = shape_is_valid(shape);
    for (size_t count = 0; ok && count < shape_elements(shape);) {
        double real = 0;
        ok = parse_real(array_item(value, shape, count), &real);
        *APPEND(*values, count) = (float)real;
    }
    if (ok)
        return true;
    free(*values);
    *values = NULL;
    return error_input(err, "a constant must be a number, or numbers in lists of equal lengths");
}

bool element_parse_operand(struct graph *graph, json_t *value, int rank,
                           struct element_operand *operand, struct error *err)
{
    *operand = (struct element_operand){NO_TENSOR};
    if (parse_real(bare(value), &operand->number))
        return true;
    struct shape given;
    float *values = NULL;
    if (!element_parse_array(value, &given, &values, err))
        return false;
    bool spans_batch = given.rank > rank;
    bool fits = !spans_batch || (given.rank == rank + 1 && given.dims[0] == 1);
    if (fits)
        operand->tensor =
            graph_constant(graph, shape_pick(&given, spans_batch ? ~1 : ~0, false), values);
    free(values);
    return fits || error_input(err, "its constant of shape %s reaches into the batch's axis",
                               shape_text(&given).text);
}

int element_operand_tensor(struct graph *graph, struct element_operand operand)
{
    return operand.tensor == NO_TENSOR ? graph_scalar(graph, operand.number) : operand.tensor;
}

/* NumPy matches axes from the last, so tensors of unequal ranks would not agree on the batch. */
bool element_read_operands(const struct keras_call *call, int count,
                           struct element_operand *operands, struct error *err)
{
    int next = 0;
    for (int i = 0; i < count; i++) {
        json_t *constant = json_array_get(call->constants, (size_t)i);
        if ((!constant || json_is_null(constant)) && next < call->input_count)
            operands[i] = (struct element_operand){call->inputs[next++]};
        else if (!element_parse_operand(call->graph, constant, call->shape.rank - call->step_axes,
                                        &operands[i], err))
            return false;
    }
    if (next < call->input_count)
        return error_input(err, "it is given %d tensors", call->input_count);
    for (int i = 1; i < call->input_count; i++)
        if (graph_shape(call->graph, call->inputs[i])->rank != call->shape.rank)
            return error_input(err,
                               "its tensors have unequal ranks, so their batches do not match");
    return true;
}
