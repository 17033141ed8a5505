#include "graph/ops/slab.h"

#include "base/algorithm.h"

#define SLAB(member) FIELD(struct slab_settings, member)

static const struct field fields[] = {SLAB(splits), SLAB(axis),  SLAB(length), SLAB(step),
                                      SLAB(offset), SLAB(count), SLAB(reach),  SLAB(fill),
                                      SLAB(clamps), {0}};

static bool check_axis(const struct op_shapes *shapes, struct error *err)
{
    const struct slab_settings *slab = shapes->settings;
    return op_check_axis(slab->axis, shapes->in->rank, err) &&
           ((slab->splits > 1 && slab->length > 0 &&
             (slab->axis == 0 || slab->axis == shapes->in->rank - 1)) ||
            error_input(err, "it needs several ranks, and the first axis or the last"));
}

static bool infer_take(struct op_shapes *shapes, struct error *err)
{
    const struct slab_settings *slab = shapes->settings;
    if (!check_axis(shapes, err))
        return false;
    shapes->out->dims[slab->axis] = slab->count;
    return (shapes->in->dims[slab->axis] == slab->length && !slab->reach) ||
           error_input(err, "its input must be the whole");
}

static bool check_slab(const struct op_shapes *shapes, struct error *err)
{
    const struct slab_settings *slab = shapes->settings;
    if (!check_axis(shapes, err))
        return false;
    int rows = shapes->in->dims[slab->axis];
    return ((int64_t)rows * slab->splits >= slab->length && slab->reach >= 0 &&
            slab->reach <= rows) ||
           error_input(err, "its slabs must cover the whole, and hold their neighbours' halos");
}

static bool infer_halo(struct op_shapes *shapes, struct error *err)
{
    const struct slab_settings *slab = shapes->settings;
    if (!check_slab(shapes, err))
        return false;
    shapes->out->dims[slab->axis] = slab->count;
    return true;
}

static bool infer_gather(struct op_shapes *shapes, struct error *err)
{
    const struct slab_settings *slab = shapes->settings;
    if (!check_slab(shapes, err))
        return false;
    shapes->out->dims[slab->axis] = slab->length;
    return true;
}

#define OP(name, rule)                                                                             \
    {                                                                                              \
        (name), OP_INPUTS(1, 1), (rule), OP_SETTINGS(slab_settings, fields)                        \
    }

const struct op slab_ops[] = {
    OP("slab_take", infer_take),
    OP("slab_halo", infer_halo),
    OP("slab_gather", infer_gather),
    OP("slab_sum", NULL),
    {0},
};

struct slab_traffic unit_slab_traffic(const struct graph *graph, const struct unit *unit)
{
    if (unit->op->fields != fields)
        return (struct slab_traffic){SLAB_STAYS};
    const struct slab_settings *slab = unit->settings;
    const struct shape *in = graph_shape(graph, unit->inputs[0]);
    size_t floats = shape_elements(in);
    if (unit_is(unit, "slab_sum"))
        return (struct slab_traffic){SLAB_SUMMED, 1, floats};
    if (unit_is(unit, "slab_gather"))
        return (struct slab_traffic){SLAB_GATHERED, slab->splits, floats};
    if (!slab->reach)
        return (struct slab_traffic){SLAB_STAYS};
    return (struct slab_traffic){SLAB_NEIGHBOURS, HALO_SHARES,
                                 floats / (size_t)in->dims[slab->axis] * (size_t)slab->reach};
}

bool unit_is_split(const struct unit *unit)
{
    bool is_split = unit->op->fields == fields;
    for (const struct field *field = unit->op->fields; field && field->name; field++)
        is_split |= text_starts_with(field->name, "slab_") &&
                    (field->type == FIELD_REAL ? field_real(field, unit->settings) != 0
                                               : field_integer(field, unit->settings) != 0);
    return is_split;
}
