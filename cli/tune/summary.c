#include "cli/tune/summary.h"

#include "cli/report.h"
#include "graph/ops/end.h"
#include "graph/ops/noise.h"
#include "keras/places.h"

#include <stdlib.h>
#include <string.h>

static void print_table(const struct model *model)
{
    const struct graph *graph = &model->graph;
    size_t *parameters = NEW(size_t, graph->layer_count);
    for (int w = 0; w < graph->weight_count; w++)
        if (graph->weights[w].original == w)
            parameters[graph->weights[w].layer] += shape_elements(&graph->weights[w].shape);
    struct text_table table = {0};
    table_heading(&table, "layer|class|output|parameters|runs in unit");
    for (int l = 0; l < graph->layer_count; l++) {
        const struct layer *layer = &graph->layers[l];
        table_add(&table, "%s", layer->name);
        table_add(&table, "%s", layer->class_name);
        table_add(&table, "%s", shape_text(&layer->shape).text);
        table_add(&table, "%zu", parameters[l]);
        if (layer->unit == NO_UNIT)
            table_add(&table, "unused");
        else
            table_add(&table, "%d: %s", layer->unit, unit_op_text(&graph->units[layer->unit]).text);
    }
    table_print(&table, "lllrl");
    printf("%s, %s\n", text_count(model->layer_count, "layer", "layers").text,
           text_count(graph_parameters(graph), "parameter", "parameters").text);
    free(parameters);
}

static json_t *shape_json(const struct shape *shape)
{
    json_t *dims = json_array();
    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer(shape->dims[i]));
    return dims;
}

static json_t *inputs_json(const struct graph *graph)
{
    json_t *inputs = json_array();
    for (int port = 0, u; (u = graph_port_unit(graph, false, port)) != NO_UNIT; port++)
        json_array_append_new(
            inputs, json_pack("{so si}", "shape", shape_json(unit_shape(&graph->units[u])),
                              "vocabulary", unit_input(&graph->units[u])->vocabulary));
    return inputs;
}

static json_t *outputs_json(const struct graph *graph)
{
    json_t *outputs = json_array();
    for (int port = 0, u; (u = graph_port_unit(graph, true, port)) != NO_UNIT; port++) {
        const struct loss_settings *loss = unit_loss(&graph->units[u]);
        json_array_append_new(
            outputs, json_pack("{so ss sb ss?}", "shape", shape_json(unit_shape(&graph->units[u])),
                               "loss", loss->function, "takes_classes", loss->takes_classes,
                               "activation", *loss->activation ? loss->activation : NULL));
    }
    return outputs;
}

static json_t *constraint_json(const struct weight *weight)
{
    const struct weight_rules *rules = &weight->rules;
    json_t *axes = json_array();
    for (int axis = 0; axis < weight->shape.rank; axis++)
        if (rules->axes & 1 << axis)
            json_array_append_new(axes, json_integer(axis));
    return json_pack("{ss so sf sf sf}", "kind", rules->constraint, "axes", axes, "least",
                     rules->least, "most", rules->most, "rate", rules->rate);
}

/* `unit` holds the weight, and is NULL if no loss depends on it. */
static json_t *weight_json(const struct graph *graph, const struct weight *weight, const char *key,
                           const struct unit *unit)
{
    json_t *object = json_pack("{ss ss ss so si}", "layer", graph->layers[weight->layer].name,
                               "name", weight->name, "key", key, "shape",
                               shape_json(&weight->shape), "original", weight->original);
    bool changes = unit && !weight->frozen &&
                   (weight->is_statistic ? unit_uses_groups(unit) : unit_trains(unit));
    json_object_set_new(object, "used", json_boolean(unit));
    json_object_set_new(object, "statistic", json_boolean(weight->is_statistic));
    json_object_set_new(object, "changes", json_boolean(changes));
    report_set_real(object, "l1", weight->rules.l1);
    report_set_real(object, "l2", weight->rules.l2);
    json_object_set_new(object, "constraint",
                        unit && *weight->rules.constraint ? constraint_json(weight) : json_null());
    return object;
}

static json_t *weights_json(const struct graph *graph)
{
    const struct unit **holders = NEW(const struct unit *, graph->weight_count);
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int i = 0; i < unit->weight_count; i++)
            holders[unit->first_weight + i] = unit;
    struct keras_places places;
    struct error no_keys;
    keras_places_read(graph, &places, &no_keys);
    json_t *weights = json_array();
    for (int w = 0; w < graph->weight_count; w++)
        json_array_append_new(
            weights, weight_json(graph, &graph->weights[w], places.weights[w].key, holders[w]));
    keras_places_free(&places);
    free((void *)holders);
    return weights;
}

static json_t *calls_json(const struct graph *graph)
{
    json_t *calls = json_array();
    for (int l = 0; l < graph->layer_count; l++)
        json_array_append_new(calls,
                              json_pack("{ss sb s[] s[]}", "layer", graph->layers[l].name, "used",
                                        graph->layers[l].unit != NO_UNIT, "noise", "penalties"));
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++) {
        const json_t *call = json_array_get(calls, (size_t)unit->layer);
        const struct penalty_settings *penalty = unit->settings;
        for (const struct field *field = unit->op->fields; field && field->name; field++)
            if (text_equal(field->name, "rate") && field_real(field, unit->settings) > 0)
                json_array_append_new(json_object_get(call, "noise"),
                                      json_real(field_real(field, unit->settings)));
        if (unit->op->adds_to_loss)
            json_array_append_new(json_object_get(call, "penalties"),
                                  json_pack("{sf sf}", "l1", penalty->l1, "l2", penalty->l2));
    }
    return calls;
}

/* From the text that a plan stores, so that no setting can be left out. */
static json_t *optimizer_json(const struct optimizer *optimizer)
{
    struct text text = {0};
    optimizer_write(optimizer, &text);
    json_t *object = json_object();
    for (char *rest = text.chars + strlen(" "); rest;) {
        char *value = strsep(&rest, " ");
        const char *key = strsep(&value, "=");
        double number = 0;
        json_object_set_new(
            object, key, text_parse_real(value, &number) ? json_real(number) : json_string(value));
    }
    free(text.chars);
    report_set_real(object, "first_rate", optimizer_rate(optimizer, 0));
    return object;
}

static void add_training(json_t *object, const struct model *model)
{
    json_object_set_new(object, "inputs", inputs_json(&model->graph));
    json_object_set_new(object, "outputs", outputs_json(&model->graph));
    json_object_set_new(object, "weights", weights_json(&model->graph));
    json_object_set_new(object, "calls", calls_json(&model->graph));
    json_object_set_new(object, "optimizer", optimizer_json(&model->optimizer));
}

/* A model whose loss or optimizer would be refused still has layers to count. */
static void print_json(const struct model *model, const char *path,
                       struct keras_overrides overrides)
{
    json_t *object =
        json_pack("{ss si sI}", "model", model->graph.name, "layers", model->layer_count,
                  "parameters", (json_int_t)graph_parameters(&model->graph));
    overrides.layers_only = false;
    struct model whole;
    struct error refusal = {0};
    if (model_files_read(path, &overrides, &whole, &refusal)) {
        add_training(object, &whole);
        model_free(&whole);
    } else {
        json_object_set_new(object, "refusal", report_path_json(refusal.message));
        json_object_set_new(object, "refusal_code", json_string(refusal.code));
    }
    report_json(object);
}

void summary_print(const struct model *model, const char *path,
                   const struct keras_overrides *overrides, bool json)
{
    if (json)
        print_json(model, path, *overrides);
    else
        print_table(model);
}
