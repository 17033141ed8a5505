#include "graph/file/header.h"
#include "graph/ops/norm_stages.h"
#include "graph/ops/slab.h"

#include <stdlib.h>
#include <string.h>

static bool refuse_json(const json_error_t *why, struct error *err)
{
    return error_input(err, "%s", why->text);
}

static bool read_numbers(const json_t *list, const char *key, size_t most, int *numbers,
                         struct error *err)
{
    bool fits = (!list || json_is_array(list)) && json_array_size(list) <= most;
    for (size_t i = 0; fits && i < json_array_size(list); i++) {
        json_int_t number = json_integer_value(json_array_get(list, i));
        fits = json_is_integer(json_array_get(list, i)) && number >= 0 && number <= INT_MAX;
        numbers[i] = (int)number;
    }
    return fits || error_input(err, "'%s' must be a list of up to %zu whole numbers", key, most);
}

static bool read_shape(const json_t *list, struct shape *shape, struct error *err)
{
    if (!read_numbers(list, "shape", SHAPE_MAX_RANK, shape->dims, err))
        return false;
    shape->rank = (int)json_array_size(list);
    return shape_check("shape", shape, err);
}

static bool take_index(json_int_t given, int count, const char *key, int *index, struct error *err)
{
    *index = (int)given;
    return (given >= 0 && given < count) ||
           error_input(err, "'%s' must be a whole number below %d", key, count);
}

static bool read_layer(struct graph *graph, json_t *item, struct error *err)
{
    const char *name = NULL;
    const char *class_name = "Layer";
    json_t *shape = NULL;
    json_int_t unit = NO_UNIT;
    json_error_t why;
    if (json_unpack_ex(item, &why, JSON_STRICT, "{ss s?s s?o s?I}", "name", &name, "class",
                       &class_name, "shape", &shape, "unit", &unit))
        return refuse_json(&why, err);
    graph_begin_layer(graph, name, class_name);
    struct layer *layer = &graph->layers[graph->layer_count - 1];
    return read_shape(shape, &layer->shape, err) &&
           (unit == NO_UNIT || take_index(unit, HEADER_MAX_ITEMS, "unit", &layer->unit, err));
}

static bool read_weight(struct graph *graph, json_t *item, struct error *err)
{
    const char *name = NULL;
    json_int_t layer = 0;
    json_int_t original = graph->weight_count;
    json_t *shape = NULL;
    json_t *initializer = NULL;
    json_t *rules = NULL;
    int frozen = false;
    int no_decay = false;
    json_error_t why;
    if (json_unpack_ex(item, &why, JSON_STRICT, "{ss sI so s?o s?o s?I s?b s?b}", "name", &name,
                       "layer", &layer, "shape", &shape, "initializer", &initializer, "rules",
                       &rules, "copy_of", &original, "frozen", &frozen, "no_decay", &no_decay))
        return refuse_json(&why, err);
    struct weight *weight = APPEND(graph->weights, graph->weight_count);
    *weight = (struct weight){.frozen = frozen, .no_decay = no_decay};
    TEXT_SET(weight->name, name);
    if (strlen(name) >= sizeof weight->name)
        return error_input(err, "its name may have %zu bytes", sizeof weight->name - 1);
    return take_index(layer, graph->layer_count, "layer", &weight->layer, err) &&
           take_index(original, graph->weight_count, "copy_of", &weight->original, err) &&
           read_shape(shape, &weight->shape, err) &&
           record_read(initializer_fields, initializer, &weight->initializer, err) &&
           record_read(weight_rule_fields, rules, &weight->rules, err);
}

/* Whether `fine` is `coarse` with some axes split, as a kernel is for the heads of attention. */
static bool refines(const struct shape *fine, const struct shape *coarse)
{
    size_t own = 1;
    size_t wanted = 1;
    for (int c = 0, f = 0; c < coarse->rank && own == wanted; c++)
        for (wanted *= (size_t)coarse->dims[c]; own < wanted && f < fine->rank; f++)
            own *= (size_t)fine->dims[f];
    return own == wanted;
}

static bool attach_weights(struct graph *graph, const json_t *list, const struct op_shapes *found,
                           struct error *err)
{
    int weights[OP_MAX_WEIGHTS] = {0};
    if (!read_numbers(list, "weights", OP_MAX_WEIGHTS, weights, err))
        return false;
    for (size_t i = 1; i < json_array_size(list); i++)
        if (weights[i] - weights[i - 1] != 1)
            return error_input(err, "its weights must follow each other in the list");
    if (!graph_attach_weights(graph, weights[0], (int)json_array_size(list), found, err))
        return false;
    for (int i = 0; i < found->weight_count; i++) {
        const struct shape *given = &graph->weights[weights[i]].shape;
        const struct shape *wanted = &found->weights[i].shape;
        if (!refines(given, wanted) && !refines(wanted, given))
            return error_input(err, "its %s must be %s, and is %s", found->weights[i].name,
                               shape_text(wanted).text, shape_text(given).text);
    }
    return true;
}

static bool read_unit(struct graph *graph, json_t *item, struct error *err)
{
    const char *op = NULL;
    json_int_t layer = 0;
    json_t *inputs = NULL;
    json_t *settings = NULL;
    json_t *weights = NULL;
    int frozen = false;
    json_error_t why;
    if (json_unpack_ex(item, &why, JSON_STRICT, "{ss sI s?o s?o s?o s?b}", "op", &op, "layer",
                       &layer, "inputs", &inputs, "settings", &settings, "weights", &weights,
                       "frozen", &frozen))
        return refuse_json(&why, err);
    if (!op_find(op))
        return error_input(err, "there is no op '%.60s'; a newer hpf may have it", op);
    struct unit unit = {.op = op_find(op),
                        .settings = NEW(char, op_find(op)->settings_bytes),
                        .inputs = NEW(int, json_array_size(inputs)),
                        .input_count = (int)json_array_size(inputs)};
    struct op_shapes found;
    bool ok = take_index(layer, graph->layer_count, "layer", &unit.layer, err) &&
              read_numbers(inputs, "inputs", HEADER_MAX_ITEMS, unit.inputs, err) &&
              record_read(unit.op->fields, settings, unit.settings, err) &&
              graph_append(graph, &unit, &found, err) &&
              attach_weights(graph, weights, &found, err);
    free(unit.settings);
    free(unit.inputs);
    if (!ok)
        return error_within(err, "%s", op);
    struct unit *added = &graph->units[graph->unit_count - 1];
    if (unit_has_stage(added))
        return error_input(err, "%s: a file cannot hold a stage of a batch norm", op);
    if (unit_is_split(added))
        return error_input(err, "%s: a file cannot hold a unit of a split plan", op);
    added->layer = unit.layer;
    if (frozen)
        graph_freeze(graph, added);
    return true;
}

static bool read_list(struct graph *graph, const json_t *list, const char *noun,
                      bool (*read)(struct graph *, json_t *, struct error *), struct error *err)
{
    if (!json_is_array(list) || json_array_size(list) > HEADER_MAX_ITEMS)
        return error_input(err, "'%ss' must be a list of up to %d", noun, HEADER_MAX_ITEMS);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read(graph, json_array_get(list, i), err))
            return error_within(err, "%s %zu", noun, i);
    return true;
}

/* A layer that names no unit for its output has that of its last. */
static bool end_layers(struct graph *graph, struct error *err)
{
    for (int u = graph->unit_count - 1; u >= 0; u--) {
        struct layer *layer = &graph->layers[graph->units[u].layer];
        if (layer->unit == NO_UNIT && !graph->units[u].op->is_loss) {
            layer->unit = u;
            layer->shape = *unit_shape(&graph->units[u]);
        }
    }
    for (int l = 0; l < graph->layer_count; l++)
        if (graph->layers[l].unit >= graph->unit_count)
            return error_input(err, "layer %d: there is no unit %d", l, graph->layers[l].unit);
    return true;
}

bool header_read(const json_t *json, size_t floats, struct file_header *header, struct error *err)
{
    *header = (struct file_header){0};
    struct graph *graph = &header->graph;
    const char *name = "model";
    const char *class_names = "";
    const char *notes = NULL;
    const char *precision = precision_names[PRECISION_FLOAT32];
    json_t *optimizer = NULL;
    json_t *lists[3];
    json_int_t constants = 0;
    json_int_t steps = 0;
    int has_values = false;
    json_error_t why;
    if (json_unpack_ex((json_t *)json, &why, JSON_STRICT,
                       "{s?s so so so so s?I s?b s?I s?s s?s s?s}", "name", &name, "optimizer",
                       &optimizer, "layers", &lists[0], "weights", &lists[1], "units", &lists[2],
                       "constants", &constants, "values", &has_values, "steps", &steps,
                       "class_names", &class_names, "notes", &notes, "precision", &precision))
        return refuse_json(&why, err);
    if (!precision_parse(precision, &graph->precision))
        return error_input(err, "'precision' must be float32 or bf16, not '%.60s'", precision);
    if (constants < 0 || constants > HEADER_MAX_BYTES || (size_t)constants > floats)
        return error_input(err, "'constants' must be at most %d, and no more than the file holds",
                           HEADER_MAX_BYTES);
    if (steps < 0 || steps > (json_int_t)1 << 53 || (steps && !has_values))
        return error_input(err, "'steps' must be from 0 to 2^53, and 0 without values");
    graph->name = heap_string(name);
    graph->notes = notes ? heap_string(notes) : NULL;
    while (graph->constant_count < constants)
        (void)APPEND(graph->constants, graph->constant_count);
    header->class_names = heap_string(class_names);
    header->has_values = has_values;
    header->state.steps = steps;
    return (record_read(optimizer_fields, optimizer, &header->state.optimizer, err) ||
            error_within(err, "the optimizer")) &&
           read_list(graph, lists[0], "layer", read_layer, err) &&
           read_list(graph, lists[1], "weight", read_weight, err) &&
           read_list(graph, lists[2], "unit", read_unit, err) && end_layers(graph, err) &&
           header_check(header, err);
}
