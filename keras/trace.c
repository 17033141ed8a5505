#include "keras/trace.h"

#include "base/numbers.h"
#include "graph/file/header.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"
#include "keras/private.h"

#include <stdlib.h>

struct lowering {
    struct keras_reader reader;
    struct keras_value_list values; /* the reader's number for each of the trace's */
    int *weight_steps, weight_count;
};

static bool find_value(const struct lowering *lowering, const json_t *number, int *value,
                       struct error *err)
{
    int index = 0;
    if (!json_whole(number, 0, &index) || index >= lowering->values.count)
        return error_input(err, "it reads a value that no earlier step gives");
    *value = lowering->values.values[index];
    return true;
}

/* Null stands for NO_TENSOR. */
static bool find_tensor(struct lowering *lowering, const json_t *number, int *tensor,
                        struct error *err)
{
    int value = 0;
    *tensor = NO_TENSOR;
    if (!number || json_is_null(number))
        return true;
    if (!find_value(lowering, number, &value, err))
        return false;
    *tensor = keras_value_tensor(&lowering->reader, value);
    return true;
}

static struct keras_call scope_of(struct keras_reader *reader)
{
    return (struct keras_call){.graph = reader->graph,
                               .legacy = reader->keras_2,
                               .context = &reader->context,
                               .reader = reader,
                               .store_group = ""};
}

/* Through the builder's own function where that finds shorter ways, or knows the parameters. */
static int add_op(struct graph *graph, const char *op, const int *inputs, int count,
                  const void *settings, const json_t *given)
{
    const struct activation_settings *curve = settings;
    if (count == 2 && text_equal(op, "multiply"))
        return graph_merge(graph, op, inputs[0], inputs[1]);
    if (count == 1 && text_equal(op, "affine"))
        return graph_affine(graph, inputs[0], curve->line.scale, curve->line.offset);
    if (count == 1 && text_equal(op, "activation") && !json_member(given, "parameters"))
        return graph_function(graph, inputs[0], curve->function);
    return graph_add(graph, op, inputs, count, settings);
}

static bool name_weights(struct keras_reader *reader, const json_t *weights, struct error *err)
{
    struct keras_call scope = scope_of(reader);
    if ((int)json_array_size(weights) != reader->graph->weight_count - reader->context.place_count)
        return error_input(err, "it does not list the weights of its op");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(weights); i++) {
        const json_t *weight = json_array_get(weights, i);
        const json_t *dims = json_member(weight, "shape");
        struct shape shape = {.rank = (int)MIN(json_array_size(dims), SHAPE_MAX_RANK)};
        for (int axis = 0; axis < shape.rank; axis++)
            json_whole(json_array_get(dims, (size_t)axis), 1, &shape.dims[axis]);
        ok = keras_read_weight(&scope, json_text(weight, "name", "values"), shape, "Zeros", err);
    }
    return ok;
}

/* With a constant, arithmetic is how a model rescales its input. */
static void note_rescaled(struct keras_reader *reader, const char *op, const int *inputs, int count)
{
    bool rescales = text_has_word("affine embedding", op);
    for (int i = 0; i < count && text_has_word("add subtract multiply divide", op); i++)
        rescales |= unit_is(graph_writer(reader->graph, inputs[i]), "constant");
    for (int i = 0; i < count && rescales; i++)
        *APPEND(reader->rescaled, reader->rescaled_count) = inputs[i];
}

static bool lower_op(struct lowering *lowering, const json_t *step, struct error *err)
{
    struct keras_reader *reader = &lowering->reader;
    const struct op *op = op_find(json_text(step, "op", ""));
    if (!op)
        return error_input(err, "there is no op '%.60s'", json_text(step, "op", ""));
    const json_t *numbers = json_member(step, "inputs");
    int count = (int)json_array_size(numbers);
    int *inputs = NEW(int, count);
    void *settings = NEW(char, op->settings_bytes);
    bool ok = record_read(op->fields, json_member(step, "settings"), settings, err);
    for (int i = 0; ok && i < count; i++) {
        int value = 0;
        ok = find_value(lowering, json_array_get(numbers, (size_t)i), &value, err);
        inputs[i] = ok ? keras_value_tensor(reader, value) : NO_TENSOR;
    }
    if (ok) {
        note_rescaled(reader, op->name, inputs, count);
        struct keras_value result = {
            add_op(reader->graph, op->name, inputs, count, settings, json_member(step, "settings")),
            NO_TENSOR, NO_TENSOR};
        *APPEND(lowering->values.values, lowering->values.count) = keras_value_add(reader, result);
    }
    free(inputs);
    free(settings);
    return ok && graph_check(reader->graph, err) &&
           name_weights(reader, json_member(step, "weights"), err);
}

static bool gather_arguments(struct lowering *lowering, const json_t *step,
                             struct keras_arguments *arguments, struct error *err)
{
    for (int i = 0; i < arguments->count; i++) {
        size_t at = (size_t)i;
        if (!find_value(lowering, json_array_get(json_member(step, "inputs"), at),
                        &arguments->values[i], err) ||
            !find_tensor(lowering, json_array_get(json_member(step, "masks"), at),
                         &arguments->masks[i], err))
            return false;
        arguments->keywords[i] =
            json_string_value(json_array_get(json_member(step, "keywords"), at));
        arguments->names_mask |= arguments->masks[i] != NO_TENSOR;
    }
    return arguments->count > 0 || error_input(err, "it is given no tensor");
}

static bool take_results(struct lowering *lowering, const json_t *elements,
                         const struct keras_value_list *results, struct error *err)
{
    bool fits = (int)json_array_size(elements) == results->count;
    for (int i = 0; fits && i < results->count; i++) {
        struct keras_value value = lowering->reader.values[results->values[i]];
        size_t own =
            shape_elements(graph_shape(lowering->reader.graph, MAX(value.tensor, value.moved)));
        fits = (json_int_t)own == json_integer_value(json_array_get(elements, (size_t)i));
        *APPEND(lowering->values.values, lowering->values.count) = results->values[i];
    }
    return fits || error_input(err, "its results have other shapes in hpf than in Keras");
}

static bool lower_layer(struct lowering *lowering, const json_t *step, struct error *err)
{
    struct keras_reader *reader = &lowering->reader;
    json_t *layer = json_member(step, "layer");
    int count = (int)json_array_size(json_member(step, "inputs"));
    struct keras_arguments arguments = {.count = count,
                                        .values = NEW(int, count),
                                        .keywords = NEW(const char *, count),
                                        .masks = NEW(int, count),
                                        .arguments = json_member(step, "arguments")};
    struct keras_call scope = scope_of(reader);
    scope.step_axes = json_is_true(json_member(step, "steps"));
    scope.always_training = json_is_true(json_member(step, "always"));
    struct keras_value_list results = {0};
    bool ok =
        keras_normalize_layer(layer, json_is_true(json_member(step, "inference")), reader, err) &&
        gather_arguments(lowering, step, &arguments, err) &&
        keras_call_layer(&scope, layer, &arguments, &results, err) &&
        take_results(lowering, json_member(step, "elements"), &results, err);
    free(results.values);
    free(arguments.values);
    free((void *)arguments.keywords);
    free(arguments.masks);
    return ok;
}

/* The ops of one layer's code share that layer while they follow each other. */
static bool lower_step(struct lowering *lowering, const json_t *step, int index, struct error *err)
{
    struct graph *graph = lowering->reader.graph;
    const char *name = json_text(step, "name", "");
    const char *class_name = json_text(step, "class", "Layer");
    bool is_layer = json_is_object(json_member(step, "layer"));
    if (is_layer || !graph->layer_count ||
        !text_equal(graph->layers[graph->layer_count - 1].name, name))
        graph_begin_layer(graph, name, class_name);
    int first = lowering->values.count;
    if (!(is_layer ? lower_layer : lower_op)(lowering, step, err))
        return error_within(err, "layer '%s' (%s)", name, class_name);
    keras_end_layer(&lowering->reader, lowering->reader.values[lowering->values.values[first]]);
    while (lowering->weight_count < graph->weight_count)
        *APPEND(lowering->weight_steps, lowering->weight_count) = index;
    return graph->unit_count <= KERAS_MAX_UNITS ||
           error_input(err, "the model has more than %d operations", KERAS_MAX_UNITS);
}

static bool lower_outputs(struct lowering *lowering, const json_t *trace, struct error *err)
{
    const json_t *list = json_member(trace, "outputs");
    int count = (int)json_array_size(list);
    struct keras_output *outputs = NEW(struct keras_output, count);
    bool ok = count > 0 || error_input(err, "the model has no outputs");
    for (int port = 0; ok && port < count; port++) {
        const json_t *output = json_array_get(list, (size_t)port);
        int value = 0;
        outputs[port] = (struct keras_output){.name = json_text(output, "name", ""), .port = port};
        ok = find_value(lowering, json_member(output, "value"), &value, err) &&
             find_tensor(lowering, json_member(output, "mask"), &outputs[port].mask, err);
        outputs[port].tensor = ok ? keras_value_tensor(&lowering->reader, value) : NO_TENSOR;
    }
    keras_mark_unscaled_inputs(&lowering->reader);
    ok = ok &&
         keras_read_compile(&lowering->reader, json_member(trace, "compile"), outputs, count, err);
    free(outputs);
    return ok;
}

static bool lower(struct lowering *lowering, const json_t *trace, struct error *err)
{
    struct keras_reader *reader = &lowering->reader;
    struct graph *graph = reader->graph;
    int constants = 0;
    if (!json_whole(json_member(trace, "constants"), 0, &constants) || constants > HEADER_MAX_BYTES)
        return error_input(err, "a trace may have up to %d constant values", HEADER_MAX_BYTES);
    while (graph->constant_count < constants)
        (void)APPEND(graph->constants, graph->constant_count);
    graph->name = heap_string(json_text(trace, "name", "model"));
    reader->keras_2 = json_is_true(json_member(trace, "keras_2"));
    const json_t *steps = json_member(trace, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!lower_step(lowering, json_array_get(steps, i), (int)i, err))
            return false;
    return keras_check_replacements_used(reader, err) && lower_outputs(lowering, trace, err) &&
           graph_check(graph, err) &&
           (graph->weight_count > 0 || error_input(err, "the model has no weights to train"));
}

/* Drops what no loss needs. */
static json_t *prune(struct lowering *lowering)
{
    int *index = NEW(int, lowering->weight_count);
    graph_prune(lowering->reader.graph, NULL, 0, index);
    json_t *sources = json_array();
    for (int w = 0; w < lowering->weight_count; w++)
        if (index[w] >= 0)
            json_array_append_new(sources, json_pack("[is]", lowering->weight_steps[w],
                                                     lowering->reader.context.places[w].key));
    free(index);
    return sources;
}

static json_t *report(struct lowering *lowering, const json_t *trace)
{
    const struct model *model = lowering->reader.model;
    json_t *sources = prune(lowering);
    json_t *constants = json_array();
    for (int i = (int)json_integer_value(json_member(trace, "constants"));
         i < model->graph.constant_count; i++)
        json_array_append_new(constants, json_sprintf("%.9g", model->graph.constants[i]));
    json_t *warnings = json_array();
    for (int i = 0; i < model->warning_count; i++)
        json_array_append_new(warnings, json_string(model->warnings[i]));
    struct file_header header = {.graph = model->graph, .state.optimizer = model->optimizer};
    return json_pack("{so so so so}", "header", header_write(&header), "constants", constants,
                     "sources", sources, "warnings", warnings);
}

json_t *keras_lower_trace(const char *path, const struct keras_overrides *overrides,
                          struct error *err)
{
    struct model model = {.has_weights = true};
    struct lowering lowering = {.reader = keras_reader_make(overrides, &model)};
    json_error_t why;
    json_t *trace = json_load_file(path, 0, &why);
    bool ok = (trace || error_input(err, "%s is no trace of a model: %s", path, why.text)) &&
              keras_parse_replacements(&lowering.reader, err) && lower(&lowering, trace, err);
    json_t *result = ok ? report(&lowering, trace) : NULL;
    json_decref(trace);
    free(lowering.values.values);
    free(lowering.weight_steps);
    keras_reader_free(&lowering.reader);
    model_free(&model);
    return result;
}

json_t *keras_list_classes(void)
{
    json_t *names = json_array();
    for (int i = 0; keras_class_at(i); i++)
        json_array_append_new(names, json_string(keras_class_at(i)->name));
    return json_pack("{so}", "classes", names);
}
