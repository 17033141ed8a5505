/* The keras.ops that rearrange a tensor. None may touch the batch's axis. */
#include "base/numbers.h"
#include "keras/layers/element.h"

#include <limits.h>
#include <stdlib.h>

static bool is_whole(const json_t *value, int wanted)
{
    return json_is_number(value) && json_number_value(value) == wanted;
}

static bool read_reshape_op(const struct keras_call *call, struct error *err)
{
    const json_t *list = element_argument(call, "newshape", 1);
    const json_t *batch = json_array_get(list, 0);
    if (!json_is_null(batch) && !is_whole(batch, -1))
        return error_input(err, "its new shape must begin with -1, for the batch");
    return element_reshape(call, list, 1, err);
}

static bool read_transpose(const struct keras_call *call, struct error *err)
{
    const json_t *list = element_argument(call, "axes", 1);
    if (!is_whole(json_array_get(list, 0), 0))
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

static int add_without_axes(struct graph *graph, int input, int axes)
{
    return graph_reshape(graph, input, shape_pick(graph_shape(graph, input), ~axes, false));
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
    add_without_axes(call->graph, call->inputs[0], axes);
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
    int count = json_is_array(list) ? (int)json_array_size(list) : 1;
    int x = call->inputs[0];
    for (int i = 0; i < count; i++) {
        const json_t *times = json_is_array(list) ? json_array_get(list, (size_t)i) : list;
        int axis = call->shape.rank - count + i;
        if (axis < call->step_axes - 1 || (axis < call->step_axes && !is_whole(times, 1)))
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

/* A bound of a Python slice. It is left alone if it is absent or null. */
static bool parse_bound(const json_t *value, int length, int least, int most, int *bound)
{
    if (!value || json_is_null(value))
        return true;
    double given = json_number_value(value);
    given += given < 0 ? length : 0;
    *bound = (int)MAX(least, MIN(given, most));
    return json_is_number(value);
}

/* The row's op is "unstack" for parts of one item, which lose the axis. */
static bool read_split(const struct keras_call *call, struct error *err)
{
    bool unstacks = call->op != NULL;
    json_t *given = element_argument(call, "axis", 2);
    const json_t *cuts = element_argument(call, "indices_or_sections", 1);
    int axis = 0;
    if (!element_parse_axis(call, given ? given : json_null(), call->shape.rank, &axis, err))
        return false;
    int length = call->shape.dims[axis];
    int count = unstacks ? length : (int)json_array_size(cuts) + 1;
    bool even = unstacks || !json_is_array(cuts);
    if (even && !unstacks && (!json_whole(cuts, 1, &count) || length % count != 0))
        return error_input(err, "it cannot split an axis of %d equally", length);
    if (count > KERAS_MAX_OUTPUTS)
        return error_input(err, "it has %d outputs, and the limit is %d", count, KERAS_MAX_OUTPUTS);
    struct split_settings split = {.axis = axis};
    for (int i = 0, first = 0, end = 0; i < count; i++, first = end) {
        end = even ? first + length / count : length;
        if ((!even && !parse_bound(json_array_get(cuts, (size_t)i), length, 0, length, &end)) ||
            end <= first)
            return error_input(err, "its cuts must be rising numbers within an axis of %d", length);
        split.lengths[i] = end - first;
    }
    int part = graph_split(call->graph, call->inputs[0], &split);
    for (int i = 0; i < count && graph_check(call->graph, err); i++, part++)
        call->results->outputs[call->results->count++] =
            unstacks ? add_without_axes(call->graph, part, 1 << axis) : part;
    return graph_check(call->graph, err);
}

static bool is_ellipsis(const json_t *item)
{
    return text_equal(json_text(item, "class_name", ""), "__ellipsis__");
}

/* The object with a slice's start, stop and step, or NULL for another kind of index. */
static const json_t *slice_of(const json_t *item)
{
    if (text_equal(json_text(item, "class_name", ""), "__slice__"))
        return json_member(item, "config");
    return json_is_object(item) && !json_member(item, "class_name") ? item : NULL;
}

static bool takes_all(const json_t *slice)
{
    const json_t *start = json_member(slice, "start");
    const json_t *step = json_member(slice, "step");
    return slice && !json_member(slice, "stop") && (!start || is_whole(start, 0)) &&
           (!step || is_whole(step, 1));
}

/* GetItem, as it goes through its key. */
struct indexing {
    struct graph *graph;
    int unit, axis;                         /* the axis is -1 for the batch's */
    int dims[2 * SHAPE_MAX_RANK + 1], rank; /* of the result so far */
};

static bool take_index(struct indexing *at, const json_t *item, struct error *err)
{
    const json_t *slice = slice_of(item);
    int length = graph_shape(at->graph, at->unit)->dims[at->axis];
    int step = 1;
    int first = 0;
    int count = 1;
    if (slice) {
        if (!json_read_int(slice, "step", -INT_MAX, &step, err))
            return false;
        int least = step < 0 ? -1 : 0;
        int end = step < 0 ? -1 : length;
        first = step < 0 ? length - 1 : 0;
        if (step == 0 ||
            !parse_bound(json_member(slice, "start"), length, least, least + length, &first) ||
            !parse_bound(json_member(slice, "stop"), length, least, least + length, &end))
            return error_input(err, "a slice must have numbers for its bounds, and a step");
        count = divide_up(MAX(step < 0 ? first - end : end - first, 0), abs(step));
        at->dims[at->rank++] = count;
    } else if (!json_whole(item, -length, &first) || first >= length) {
        return error_input(err, "an index must be a slice, or a number within an axis of %d",
                           length);
    }
    if (count == 0)
        return error_input(err, "it takes nothing from an axis of %d", length);
    at->unit =
        graph_slice(at->graph, at->unit, at->axis++, first + (first < 0 ? length : 0), count, step);
    return true;
}

/* Keeps the axes up to `end` whole. */
static void take_all(const struct keras_call *call, struct indexing *at, int end)
{
    for (at->axis = MAX(at->axis, 0); at->axis < end; at->axis++)
        at->dims[at->rank++] = call->shape.dims[at->axis];
}

static bool read_get_item(const struct keras_call *call, struct error *err)
{
    json_t *key = element_argument(call, "key", 1);
    size_t count = json_is_array(key) ? json_array_size(key) : 1;
    int rank = call->shape.rank;
    int left = 0;
    int new_axes = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(key) ? json_array_get(key, i) : key;
        new_axes += json_is_null(item);
        left += !json_is_null(item) && !is_ellipsis(item);
    }
    if (call->input_count > 1)
        return error_input(err, "indexing by a tensor is not supported");
    if (left > rank - call->step_axes + 1 || new_axes > SHAPE_MAX_RANK)
        return error_input(err, "it has too many indices for %s", shape_text(&call->shape).text);
    struct indexing at = {call->graph, call->inputs[0], -1};
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(key) ? json_array_get(key, i) : key;
        if (is_ellipsis(item)) {
            if (rank - left >= call->step_axes)
                take_all(call, &at, rank - left);
            continue;
        }
        if (at.axis < 0 && !takes_all(slice_of(item)))
            return tensor_refuse_batch(err);
        left -= !json_is_null(item);
        if (at.axis < 0)
            take_all(call, &at, call->step_axes);
        else if (json_is_null(item))
            at.dims[at.rank++] = 1;
        else if (!take_index(&at, item, err))
            return false;
    }
    take_all(call, &at, rank);
    if (!shape_check_rank((size_t)at.rank, err))
        return false;
    struct shape shape = {at.rank};
    for (int i = 0; i < at.rank; i++)
        shape.dims[i] = at.dims[i];
    graph_reshape(call->graph, at.unit, shape);
    return true;
}

const struct keras_class element_indexing_classes[] = {
    OP("GetItem", get_item, NULL, "key", .merges = true),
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
    OP("Split", split, NULL, "indices_or_sections axis", ),
    OP("Unstack", split, "unstack", "num axis", ),
    {0},
};
