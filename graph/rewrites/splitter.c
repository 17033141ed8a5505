#include "graph/rewrites/splitter.h"

#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"

struct holding *splitter_holding(const struct splitter *splitter, int tensor)
{
    while (unit_is(graph_writer(splitter->source, tensor), "identity"))
        tensor = graph_writer(splitter->source, tensor)->inputs[0];
    return &splitter->holdings[tensor];
}

bool splitter_has_only_slab(const struct splitter *splitter, int tensor, int axis)
{
    const struct holding *holding = splitter_holding(splitter, tensor);
    return holding->whole == NO_TENSOR && holding->axis == axis;
}

static int add_slab_op(const struct splitter *splitter, const char *op, int x,
                       struct slab_settings settings)
{
    settings.splits = splitter->spec.splits;
    return graph_add(splitter->graph, op, &x, 1, &settings);
}

int splitter_whole(const struct splitter *splitter, int tensor)
{
    struct holding *holding = splitter_holding(splitter, tensor);
    if (holding->whole == NO_TENSOR)
        holding->whole =
            add_slab_op(splitter, "slab_gather", holding->slab,
                        (struct slab_settings){
                            .axis = holding->axis,
                            .length = graph_shape(splitter->source, tensor)->dims[holding->axis]});
    return holding->whole;
}

/* How far past its own slab any rank must look. */
static int64_t reach_of(const struct slab_settings *rows, int own, int splits)
{
    int64_t reach = 0;
    for (int64_t s = 0; s < splits; s++) {
        int64_t first = MAX(s * rows->step + rows->offset, 0);
        int64_t end = MIN(s * rows->step + rows->offset + rows->count, rows->length);
        if (first < end)
            reach = MAX(reach, MAX(s * own - first, end - (s + 1) * own));
    }
    return reach;
}

int splitter_rows(const struct splitter *splitter, int tensor, struct slab_settings rows,
                  bool exact)
{
    const struct holding *holding = splitter_holding(splitter, tensor);
    int splits = splitter->spec.splits;
    rows.length = graph_shape(splitter->source, tensor)->dims[rows.axis];
    if (holding->slab != NO_TENSOR && holding->axis == rows.axis) {
        int own = graph_shape(splitter->graph, holding->slab)->dims[rows.axis];
        bool is_own = rows.step == own && rows.count == own && rows.offset == 0;
        if (is_own && (!exact || (int64_t)own * splits == rows.length))
            return holding->slab;
        int64_t reach = reach_of(&rows, own, splits);
        if (reach == 0 || (reach <= own && holding->whole == NO_TENSOR)) {
            rows.reach = (int)reach;
            return add_slab_op(splitter, "slab_halo", holding->slab, rows);
        }
    }
    return add_slab_op(splitter, "slab_take", splitter_whole(splitter, tensor), rows);
}

int splitter_slab(const struct splitter *splitter, int tensor, int axis, int rows)
{
    return splitter_rows(splitter, tensor,
                         (struct slab_settings){.axis = axis, .step = rows, .count = rows}, false);
}

int splitter_mask(const struct splitter *splitter, int slab, struct slab along, double fill)
{
    int rows = graph_shape(splitter->graph, slab)->dims[along.axis];
    if ((int64_t)rows * splitter->spec.splits == along.length)
        return slab;
    return add_slab_op(
        splitter, "slab_halo", slab,
        (struct slab_settings){
            .axis = along.axis, .length = along.length, .step = rows, .count = rows, .fill = fill});
}

int splitter_sum(const struct splitter *splitter, int term)
{
    return add_slab_op(splitter, "slab_sum", term, (struct slab_settings){0});
}

int splitter_add(const struct splitter *splitter, const char *op, const int *inputs, int count,
                 const void *settings, struct unit_weights weights)
{
    struct graph *graph = splitter->graph;
    struct unit unit = {.op = op_find(op),
                        .settings = (void *)settings,
                        .inputs = (int *)inputs,
                        .input_count = count};
    struct op_shapes found;
    struct error failure;
    int first = splitter->unit->first_weight + weights.first;
    bool ok = graph_append(graph, &unit, &found, &failure);
    for (int i = 0; ok && weights.slabs && i < weights.count; i++) {
        graph->weights[first + i].shape = found.weights[i].shape;
        graph->weights[first + i].slab = weights.slabs[i];
    }
    if (!ok || !graph_attach_weights(graph, first, weights.count, &found, &failure)) {
        graph_keep_failure(graph, &failure);
        return graph->tensor_count - 1;
    }
    graph->units[graph->unit_count - 1].frozen = weights.count && splitter->unit->frozen;
    return graph_newest(graph);
}

int splitter_copy(const struct splitter *splitter, const int *inputs, const void *settings)
{
    const struct unit *unit = splitter->unit;
    return splitter_add(splitter, unit->op->name, inputs, unit->input_count, settings,
                        (struct unit_weights){.count = unit->weight_count});
}

int splitter_parameter(const struct splitter *splitter, int weight, struct shape shape)
{
    struct parameter_settings settings = {0};
    shape_list(&shape, settings.shape);
    return splitter_add(splitter, "parameter", NULL, 0, &settings,
                        (struct unit_weights){.first = weight, .count = 1});
}

bool splitter_keep_whole(const struct splitter *splitter, int tensor)
{
    for (int i = 0; i < splitter->unit->output_count; i++)
        splitter->holdings[splitter->unit->first_output + i].whole = tensor + i;
    return true;
}

bool splitter_keep_slab(const struct splitter *splitter, int tensor, int axis)
{
    for (int i = 0; i < splitter->unit->output_count; i++) {
        splitter->holdings[splitter->unit->first_output + i].slab = tensor + i;
        splitter->holdings[splitter->unit->first_output + i].axis = axis;
    }
    return true;
}
