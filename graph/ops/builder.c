#include "graph/ops/builder.h"

#include <math.h>
#include <stdlib.h>

// clang-format off
#define OP_FILES(X)                                                                                \
    X(end) X(arithmetic) X(movement) X(noise) X(norm) X(conv) X(pool) X(image) X(mask)             \
    X(attention) X(recurrent) X(index) X(batch) X(norm_stages) X(slab)
// clang-format on

#define DECLARATION(file) extern const struct op file##_ops[];
#define ROW(file) file##_ops,
OP_FILES(DECLARATION)
static const struct op *const tables[] = {OP_FILES(ROW)};

const struct op *op_find(const char *name)
{
    for (int t = 0; t < COUNT_OF(tables); t++)
        for (const struct op *op = tables[t]; op->name; op++)
            if (text_equal(op->name, name))
                return op;
    return NULL;
}

const struct op *op_at(int index)
{
    for (int t = 0; t < COUNT_OF(tables); t++)
        for (const struct op *op = tables[t]; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}

/* Random weights are uniform, with the variance of Glorot and Bengio (2010). */
static struct initializer first_values(const struct op_weight *weight)
{
    if (weight->start != START_RANDOM)
        return (struct initializer){"constant", {weight->start == START_ONES}};
    const struct shape *shape = &weight->shape;
    double elements = (double)shape_elements(shape);
    double rows = shape->rank > 1 ? shape->dims[shape->rank - 2] : 1;
    double limit = sqrt(6 / (elements / shape_channels(shape) + elements / rows));
    return (struct initializer){"uniform", {-limit, limit}};
}

static void add_weights(struct graph *graph, const struct op_shapes *found)
{
    graph->units[graph->unit_count - 1].weight_count = found->weight_count;
    for (int i = 0; i < found->weight_count; i++) {
        const struct op_weight *wanted = &found->weights[i];
        struct weight weight = {.layer = graph->layer_count - 1,
                                .original = graph->weight_count,
                                .shape = wanted->shape,
                                .initializer = first_values(wanted),
                                .is_statistic = wanted->is_statistic};
        TEXT_SET(weight.name, wanted->name);
        *APPEND(graph->weights, graph->weight_count) = weight;
    }
}

void graph_keep_failure(struct graph *graph, const struct error *failure)
{
    if (!graph->failure)
        graph->failure = COPY(failure, 1);
}

int graph_add(struct graph *graph, const char *op, const int *inputs, int count,
              const void *settings)
{
    if (graph->layer_count == 0)
        graph_begin_layer(graph, op, op);
    struct unit unit = {.op = op_find(op),
                        .settings = (void *)settings,
                        .inputs = (int *)inputs,
                        .input_count = count};
    struct op_shapes found;
    struct error failure;
    if (unit.op ? graph_append(graph, &unit, &found, &failure)
                : error_input(&failure, "there is no op '%s'", op)) {
        add_weights(graph, &found);
        return graph_newest(graph);
    }
    graph_keep_failure(graph, &failure);
    return count ? inputs[0] : graph->tensor_count - 1;
}

bool graph_check(const struct graph *graph, struct error *err)
{
    if (graph->failure)
        *err = *graph->failure;
    return !graph->failure;
}

void graph_begin_layer(struct graph *graph, const char *name, const char *class_name)
{
    *APPEND(graph->layers, graph->layer_count) = (struct layer){
        .name = heap_string(name), .class_name = heap_string(class_name), .unit = NO_UNIT};
}

void graph_end_layer(struct graph *graph, int output)
{
    struct layer *layer = &graph->layers[graph->layer_count - 1];
    layer->unit = graph->tensors[output]->unit;
    layer->shape = *graph_shape(graph, output);
}

void graph_reorder_layers(struct graph *graph, const int *order)
{
    int *index = NEW(int, graph->layer_count);
    struct layer *before = COPY(graph->layers, graph->layer_count);
    for (int l = 0; l < graph->layer_count; l++) {
        graph->layers[l] = before[order[l]];
        index[order[l]] = l;
    }
    for (int u = 0; u < graph->unit_count; u++)
        graph->units[u].layer = index[graph->units[u].layer];
    for (int w = 0; w < graph->weight_count; w++)
        graph->weights[w].layer = index[graph->weights[w].layer];
    free(before);
    free(index);
}

void graph_rename_weight(struct graph *graph, int weight, const char *name, struct shape shape)
{
    struct weight *which = &graph->weights[weight];
    if (!shape_is_valid(&shape) || shape_elements(&shape) != shape_elements(&which->shape)) {
        struct error failure;
        error_set(&failure, STATUS_BAD_INPUT, "its %s of %s cannot be seen as %s", name,
                  shape_text(&which->shape).text, shape_text(&shape).text);
        graph_keep_failure(graph, &failure);
        return;
    }
    which->shape = shape;
    if (name != which->name)
        TEXT_SET(which->name, name);
}

void graph_freeze(struct graph *graph, struct unit *unit)
{
    unit->frozen = unit->weight_count > 0;
    for (int i = 0; i < unit->weight_count; i++)
        graph->weights[unit->first_weight + i].rules = (struct weight_rules){0};
}

void op_add_weight(struct op_shapes *shapes, const char *name, struct shape shape,
                   enum weight_start start)
{
    shapes->weights[shapes->weight_count++] =
        (struct op_weight){.name = name, .shape = shape, .start = start};
}

bool op_set_length(int *dim, int64_t length, struct error *err)
{
    *dim = length > INT_MAX || length < 0 ? 0 : (int)length;
    return length <= INT_MAX || error_input(err, "it would need an axis of 2^31 elements or more");
}

bool op_check_axis(int axis, int rank, struct error *err)
{
    return (axis >= 0 && axis < rank) || error_input(err, "its input has too few dimensions");
}

bool op_check_rate(double rate, struct error *err)
{
    return (rate >= 0 && rate < 1) || error_input(err, "'rate' must be from 0 to below 1");
}
