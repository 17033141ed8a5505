#include "graph/file/header.h"

static json_t *list_json(const int *numbers, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

static json_t *layer_json(const struct layer *layer)
{
    return json_pack("{ss ss so so*}", "name", layer->name, "class", layer->class_name, "shape",
                     list_json(layer->shape.dims, layer->shape.rank), "unit",
                     layer->unit == NO_UNIT ? NULL : json_integer(layer->unit));
}

static json_t *weight_json(const struct graph *graph, int w)
{
    const struct weight *weight = &graph->weights[w];
    return json_pack("{ss si so so so so* so* so*}", "name", weight->name, "layer", weight->layer,
                     "shape", list_json(weight->shape.dims, weight->shape.rank), "initializer",
                     record_write(initializer_fields, &weight->initializer), "rules",
                     record_write(weight_rule_fields, &weight->rules), "copy_of",
                     weight->original == w ? NULL : json_integer(weight->original), "frozen",
                     weight->frozen ? json_true() : NULL, "no_decay",
                     weight->no_decay ? json_true() : NULL);
}

static json_t *unit_json(const struct unit *unit)
{
    int weights[OP_MAX_WEIGHTS];
    for (int i = 0; i < unit->weight_count; i++)
        weights[i] = unit->first_weight + i;
    return json_pack("{ss si so so so sb}", "op", unit->op->name, "layer", unit->layer, "inputs",
                     list_json(unit->inputs, unit->input_count), "settings",
                     record_write(unit->op->fields, unit->settings), "weights",
                     list_json(weights, unit->weight_count), "frozen", unit->frozen);
}

json_t *header_write(const struct file_header *header)
{
    const struct graph *graph = &header->graph;
    json_t *layers = json_array();
    json_t *weights = json_array();
    json_t *units = json_array();
    for (int l = 0; l < graph->layer_count; l++)
        json_array_append_new(layers, layer_json(&graph->layers[l]));
    for (int w = 0; w < graph->weight_count; w++)
        json_array_append_new(weights, weight_json(graph, w));
    for (int u = 0; u < graph->unit_count; u++)
        json_array_append_new(units, unit_json(&graph->units[u]));
    /* Classes are named after folders, whose names need not be UTF-8. Those go unnamed. */
    return json_pack(
        "{ss* so so so so si sb sI so* ss* ss*}", "name", graph->name, "optimizer",
        record_write(optimizer_fields, &header->state.optimizer), "layers", layers, "weights",
        weights, "units", units, "constants", graph->constant_count, "values", header->has_values,
        "steps", (json_int_t)header->state.steps, "class_names", json_string(header->class_names),
        "notes", graph->notes, "precision",
        graph->precision == PRECISION_FLOAT32 ? NULL : precision_names[graph->precision]);
}
