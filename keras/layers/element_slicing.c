/* The keras.ops that take parts of a tensor, by Python's indices or by cuts along an axis. */
#include "base/numbers.h"
#include "keras/layers/element.h"

#include <limits.h>
#include <stdlib.h>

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
            unstacks ? element_drop_axes(call->graph, part, 1 << axis) : part;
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
    return slice && !json_member(slice, "stop") && (!start || element_is_number(start, 0)) &&
           (!step || element_is_number(step, 1));
}

/* GetItem, as it goes through its key. */
struct indexing {
    struct graph *graph;
    int tensor, axis;                       /* the axis is -1 for the batch's */
    int dims[2 * SHAPE_MAX_RANK + 1], rank; /* of the result so far */
};

static bool take_index(struct indexing *at, const json_t *item, struct error *err)
{
    const json_t *slice = slice_of(item);
    int length = graph_shape(at->graph, at->tensor)->dims[at->axis];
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
    at->tensor = graph_slice(at->graph, at->tensor, at->axis++, first + (first < 0 ? length : 0),
                             count, step);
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
    size_t count = keras_item_count(key);
    int rank = call->shape.rank;
    int left = 0;
    int new_axes = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = keras_item(key, i);
        new_axes += json_is_null(item);
        left += !json_is_null(item) && !is_ellipsis(item);
    }
    if (call->input_count > 1)
        return error_input(err, "indexing by a tensor is not supported");
    if (left > rank - call->step_axes + 1 || new_axes > SHAPE_MAX_RANK)
        return error_input(err, "it has too many indices for %s", shape_text(&call->shape).text);
    struct indexing at = {call->graph, call->inputs[0], -1};
    for (size_t i = 0; i < count; i++) {
        const json_t *item = keras_item(key, i);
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
    graph_reshape(call->graph, at.tensor, shape);
    return true;
}

const struct keras_class element_slicing_classes[] = {
    OP("GetItem", get_item, NULL, "key", .merges = true),
    OP("Split", split, NULL, "indices_or_sections axis", ),
    OP("Unstack", split, "unstack", "num axis", ),
    {0},
};
