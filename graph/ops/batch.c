#include "graph/ops/batch.h"

static const struct field size_fields[] = {FIELD_LIST(struct batch_size_settings, shape), {0}};

static bool infer_size(struct op_shapes *shapes, struct error *err)
{
    (void)err;
    shapes->out[0] = shape_of(((const struct batch_size_settings *)shapes->settings)->shape);
    return true;
}

static bool infer_sum(struct op_shapes *shapes, struct error *err)
{
    (void)err;
    shapes->statistics = (struct statistics){
        .synchronized = true, .sums = shape_elements(shapes->in), .always = true};
    return true;
}

const struct op batch_ops[] = {
    {"batch_size", OP_INPUTS(0, 0), infer_size, OP_SETTINGS(batch_size_settings, size_fields)},
    {"batch_sum", OP_INPUTS(1, 1), infer_sum},
    {0},
};
