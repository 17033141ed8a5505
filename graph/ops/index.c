#include "graph/ops/index.h"

#define GATHER(member) FIELD(struct gather_settings, member)
#define ONE_HOT(member) FIELD(struct one_hot_settings, member)
#define SCAN(member) FIELD(struct scan_settings, member)

static const struct field gather_fields[] = {GATHER(axis), GATHER(paired_axes), {0}};
static const struct field one_hot_fields[] = {ONE_HOT(depth), ONE_HOT(counts), {0}};
static const struct field cumsum_fields[] = {SCAN(axis), SCAN(backwards), SCAN(exclusive), {0}};
static const struct field search_fields[] = {SCAN(axis), {0}};

static bool check_indexed(int length, struct error *err)
{
    const int exact = 1 << 24;
    return length <= exact ||
           error_input(err, "it can index at most %d places, since indices are held as float32",
                       exact);
}

static bool infer_gather(struct op_shapes *shapes, struct error *err)
{
    const struct gather_settings *gather = shapes->settings;
    const struct shape *x = &shapes->in[0];
    const struct shape *indices = &shapes->in[1];
    int paired = gather->paired_axes;
    if (!op_check_axis(gather->axis, x->rank, err))
        return false;
    bool pairs = paired >= 0 && paired <= gather->axis && paired <= indices->rank;
    for (int i = 0; pairs && i < paired; i++)
        pairs = x->dims[i] == indices->dims[i];
    if (!pairs)
        return error_input(err, "it cannot pair the first %d axes of %s and of its indices, %s",
                           paired, shape_text(x).text, shape_text(indices).text);
    int rank = x->rank - 1 + indices->rank - paired;
    if (!shape_check_rank((size_t)rank, err))
        return false;
    shapes->out[0] = shape_pick(x, shape_axes(0, gather->axis), false);
    shape_extend(shapes->out, indices->dims + paired, indices->rank - paired);
    shape_extend(shapes->out, x->dims + gather->axis + 1, x->rank - gather->axis - 1);
    return check_indexed(x->dims[gather->axis], err);
}

static bool infer_one_hot(struct op_shapes *shapes, struct error *err)
{
    const struct one_hot_settings *one_hot = shapes->settings;
    struct shape *out = shapes->out;
    if (one_hot->counts ? !op_check_axis(0, out->rank, err)
                        : !shape_check_rank((size_t)out->rank + 1, err))
        return false;
    out->rank += !one_hot->counts;
    out->dims[out->rank - 1] = one_hot->depth;
    return check_indexed(one_hot->depth, err);
}

static bool infer_scan(struct op_shapes *shapes, struct error *err)
{
    const struct scan_settings *scan = shapes->settings;
    return op_check_axis(scan->axis, shapes->in->rank, err);
}

static bool infer_search(struct op_shapes *shapes, struct error *err)
{
    const struct scan_settings *scan = shapes->settings;
    if (!infer_scan(shapes, err))
        return false;
    shapes->out[0] = shape_pick(shapes->in, ~(1 << scan->axis), false);
    return check_indexed(shapes->in->dims[scan->axis], err);
}

#define SEARCH OP_SETTINGS(scan_settings, search_fields), .stops_gradient = true

const struct op index_ops[] = {
    {"gather", OP_INPUTS(2, 2), infer_gather, OP_SETTINGS(gather_settings, gather_fields),
     .keeps_inputs = true},
    {"one_hot", OP_INPUTS(1, 1), infer_one_hot, OP_SETTINGS(one_hot_settings, one_hot_fields),
     .stops_gradient = true},
    {"cumsum", OP_INPUTS(1, 1), infer_scan, OP_SETTINGS(scan_settings, cumsum_fields)},
    {"argmax", OP_INPUTS(1, 1), infer_search, SEARCH},
    {"argmin", OP_INPUTS(1, 1), infer_search, SEARCH},
    {0},
};
