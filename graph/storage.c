/* How a graph's units and tensors are added, dropped, copied and freed. */
#include "graph/graph.h"

#include <stdlib.h>

/* Numbers the outputs of unit `u` as the next tensors. */
static void list_outputs(struct graph *graph, int u)
{
    struct unit *unit = &graph->units[u];
    unit->first_output = graph->tensor_count;
    for (int i = 0; i < unit->output_count; i++) {
        unit->outputs[i].unit = u;
        graph->tensors =
            heap_grow((void *)graph->tensors, (size_t)graph->tensor_count, sizeof(struct tensor *));
        graph->tensors[graph->tensor_count++] = &unit->outputs[i];
    }
}

static bool check_inputs(const struct graph *graph, const struct unit *unit, struct error *err)
{
    const struct op *op = unit->op;
    if (unit->input_count < op->least_inputs || unit->input_count > op->most_inputs)
        return error_input(err, "%s cannot take %s", op->name,
                           text_count(unit->input_count, "input", "inputs").text);
    for (int i = 0; i < unit->input_count; i++)
        if (unit->inputs[i] < 0 || unit->inputs[i] >= graph->tensor_count ||
            graph_writer(graph, unit->inputs[i])->op->is_loss)
            return error_input(err, "its input %d is no tensor that comes before it", i + 1);
    return true;
}

static bool infer(const struct graph *graph, const struct unit *unit, struct op_shapes *found,
                  struct error *err)
{
    struct shape *in = NEW(struct shape, unit->input_count + 1);
    for (int i = 0; i < unit->input_count; i++)
        in[i] = *graph_shape(graph, unit->inputs[i]);
    *found = (struct op_shapes){.settings = unit->settings,
                                .in = in,
                                .input_count = unit->input_count,
                                .constant_count = graph->constant_count,
                                .out = {in[0]},
                                .output_count = 1};
    bool ok = !unit->op->infer || unit->op->infer(found, err);
    free(in);
    found->in = NULL;
    for (int i = 0; ok && i < found->weight_count; i++)
        ok = shape_check(found->weights[i].name, &found->weights[i].shape, err);
    for (int i = 0; ok && i < found->output_count; i++)
        ok = shape_check("output", &found->out[i], err);
    return ok;
}

bool graph_append(struct graph *graph, const struct unit *unit, struct op_shapes *found,
                  struct error *err)
{
    if (!check_inputs(graph, unit, err) || !infer(graph, unit, found, err))
        return false;
    struct unit added = {.op = unit->op,
                         .settings = heap_copy(unit->settings, unit->op->settings_bytes, 1),
                         .inputs = COPY(unit->inputs, unit->input_count),
                         .input_count = unit->input_count,
                         .outputs = NEW(struct tensor, found->output_count),
                         .output_count = found->output_count,
                         .epilogue = {.residual = NO_TENSOR},
                         .first_weight = graph->weight_count,
                         .statistics = found->statistics,
                         .stops_gradient = found->stops_gradient,
                         .layer = graph->layer_count - 1,
                         .stream = graph->unit_count};
    for (int i = 0; i < found->output_count; i++)
        added.outputs[i] = (struct tensor){.shape = found->out[i],
                                           .type = ELEMENT_FLOAT32,
                                           .layout = shape_layout(&found->out[i])};
    *APPEND(graph->units, graph->unit_count) = added;
    list_outputs(graph, graph->unit_count - 1);
    return true;
}

bool graph_attach_weights(struct graph *graph, int first, int count, const struct op_shapes *found,
                          struct error *err)
{
    struct unit *unit = &graph->units[graph->unit_count - 1];
    if (count != found->weight_count || first < 0 || first > graph->weight_count - count)
        return error_input(err, "it needs %s",
                           text_count(found->weight_count, "weight", "weights").text);
    for (int i = 0; i < count; i++) {
        const struct op_weight *wanted = &found->weights[i];
        struct weight *weight = &graph->weights[first + i];
        if (unit->op->blocks_weights
                ? !shape_equal(&weight->shape, &wanted->shape)
                : shape_elements(&weight->shape) != shape_elements(&wanted->shape))
            return error_input(err, "its %s must be %s, and is %s", wanted->name,
                               shape_text(&wanted->shape).text, shape_text(&weight->shape).text);
        weight->is_statistic = wanted->is_statistic;
    }
    unit->first_weight = first;
    unit->weight_count = count;
    return true;
}

static void free_unit(struct unit *unit)
{
    for (int i = 0; i < unit->output_count; i++)
        free(unit->outputs[i].readers);
    free(unit->outputs);
    free(unit->settings);
    free(unit->inputs);
    free(unit->measured_as);
}

static int replacement(const int *replaced_by, int tensor)
{
    while (replaced_by && replaced_by[tensor] != NO_TENSOR)
        tensor = replaced_by[tensor];
    return tensor;
}

/* A layer whose output is gone is named after the last of its units that stays. */
static void follow_layers(struct graph *graph, const bool *dropped, const int *replaced_by)
{
    int *index = NEW(int, graph->unit_count);
    for (int u = 0, kept = 0; u < graph->unit_count; u++)
        index[u] = dropped[u] ? NO_UNIT : kept++;
    for (struct layer *layer = graph->layers; layer < graph->layers + graph->layer_count; layer++)
        if (layer->unit != NO_UNIT) {
            int tensor = replacement(replaced_by, graph->units[layer->unit].first_output);
            layer->unit = index[graph->tensors[tensor]->unit];
        }
    for (int u = graph->unit_count - 1; u >= 0; u--) {
        int l = graph->units[u].layer;
        if (l >= 0 && graph->layers[l].unit == NO_UNIT)
            graph->layers[l].unit = index[u];
    }
    free(index);
}

void graph_drop_units(struct graph *graph, const bool *dropped, const int *replaced_by)
{
    follow_layers(graph, dropped, replaced_by);
    int *index = NEW(int, graph->tensor_count);
    int count = graph->unit_count;
    graph->unit_count = graph->tensor_count = 0;
    for (int u = 0; u < count; u++) {
        struct unit unit = graph->units[u];
        if (dropped[u]) {
            free_unit(&unit);
            continue;
        }
        for (int i = 0; i < unit.input_count; i++)
            unit.inputs[i] = index[replacement(replaced_by, unit.inputs[i])];
        if (unit.epilogue.residual != NO_TENSOR)
            unit.epilogue.residual = index[replacement(replaced_by, unit.epilogue.residual)];
        for (int i = 0; i < unit.output_count; i++)
            index[unit.first_output + i] = graph->tensor_count + i;
        graph->units[graph->unit_count] = unit;
        list_outputs(graph, graph->unit_count++);
    }
    free(index);
}

static char *copy_text(const char *text)
{
    return text ? heap_string(text) : NULL;
}

struct graph graph_copy_without_units(const struct graph *graph)
{
    struct graph copy = {.name = copy_text(graph->name),
                         .notes = copy_text(graph->notes),
                         .precision = graph->precision,
                         .splits = graph->splits};
    for (int l = 0; l < graph->layer_count; l++) {
        struct layer *layer = APPEND(copy.layers, copy.layer_count);
        *layer = graph->layers[l];
        layer->name = heap_string(layer->name);
        layer->class_name = heap_string(layer->class_name);
    }
    for (int w = 0; w < graph->weight_count; w++)
        *APPEND(copy.weights, copy.weight_count) = graph->weights[w];
    for (int i = 0; i < graph->constant_count; i++)
        *APPEND(copy.constants, copy.constant_count) = graph->constants[i];
    return copy;
}

struct graph graph_copy(const struct graph *graph)
{
    struct graph copy = graph_copy_without_units(graph);
    for (int u = 0; u < graph->unit_count; u++) {
        struct unit *unit = APPEND(copy.units, copy.unit_count);
        *unit = graph->units[u];
        unit->settings = heap_copy(unit->settings, unit->op->settings_bytes, 1);
        unit->inputs = COPY(unit->inputs, unit->input_count);
        unit->outputs = COPY(unit->outputs, unit->output_count);
        unit->measured_as = copy_text(unit->measured_as);
        for (int i = 0; i < unit->output_count; i++) {
            unit->outputs[i].readers = NULL;
            unit->outputs[i].reader_count = 0;
        }
        list_outputs(&copy, u);
    }
    return copy;
}

// NOLINTNEXTLINE(misc-no-recursion): a source has no source
void graph_free(struct graph *graph)
{
    if (graph->source)
        graph_free(graph->source);
    for (int k = 0; k < graph->kind_count; k++)
        free(graph->kinds[k].signature);
    for (int l = 0; l < graph->layer_count; l++) {
        free(graph->layers[l].name);
        free(graph->layers[l].class_name);
    }
    for (int u = 0; u < graph->unit_count; u++)
        free_unit(&graph->units[u]);
    void *owned[] = {graph->name,  graph->layers,  graph->weights,   graph->units,
                     graph->notes, graph->failure, graph->constants, (void *)graph->tensors,
                     graph->kinds, graph->source,  graph->rewrites};
    for (int i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    *graph = (struct graph){0};
}
