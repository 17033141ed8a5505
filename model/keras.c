/* The structure of a Keras file: which layers there are, and what each one reads. */
#include "base/names.h"
#include "model/keras_reader.h"

#include <stdlib.h>

/* A layer of the file. */
struct entry {
    const json_t *json, *config;
    const char *name, *class_name;
    int *sources, source_count; /* entries that it reads */
    int store_number;           /* how many layers of its class come before it */
    int visited_sources;
    bool open;
    int unit;
};

struct reader {
    const struct keras_overrides *overrides;
    struct graph *graph;
    struct entry *entries;
    int entry_count;
    struct names by_name;
};

static bool refuse_old_file(struct error *err)
{
    return error_input(err, "this file is from Keras 2 or older; save it again with Keras 3");
}

static bool is_input(const struct entry *entry)
{
    return text_equal(entry->class_name, "InputLayer");
}

/* Users' classes and keras.ops share names with layers. NULL for a layer of Keras's own. */
static const char *foreign_origin(const struct entry *entry)
{
    if (text_starts_with(json_text(entry->json, "module", ""), "keras.src.ops"))
        return "keras.ops operation";
    return keras_is_custom(entry->json) ? "custom layer" : NULL;
}

static bool check_classes(const struct reader *reader, struct error *err)
{
    struct names seen = {0};
    struct text list = {0};
    for (int i = 0; i < reader->entry_count; i++) {
        const struct entry *entry = &reader->entries[i];
        const char *origin = foreign_origin(entry);
        bool supported = !origin && (is_input(entry) || keras_class_find(entry->class_name));
        if (supported || names_find(&seen, entry->class_name) >= 0)
            continue;
        names_set(&seen, entry->class_name, i);
        text_join(&list, ", ", entry->class_name);
        text_append(&list, " (%s '%s')", origin ? origin : "layer", entry->name);
    }
    bool ok = !list.chars ||
              error_input(err, "unsupported layers: %s; docs/models.md lists the supported ones",
                          list.chars);
    names_free(&seen);
    free(list.chars);
    return ok;
}

static bool list_entries(struct reader *reader, const json_t *layers, struct error *err)
{
    struct names class_counts = {0};
    reader->entries = NEW(struct entry, json_array_size(layers));
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(layers); i++) {
        struct entry *entry = &reader->entries[reader->entry_count++];
        entry->json = json_array_get(layers, i);
        entry->config = json_member(entry->json, "config");
        entry->class_name = json_text(entry->json, "class_name", NULL);
        entry->name = json_text(entry->json, "name", json_text(entry->config, "name", NULL));
        entry->unit = NO_UNIT;
        if (!entry->class_name || !entry->name) {
            ok = error_input(err, "layer %zu has no class or no name", i + 1);
        } else if (names_find(&reader->by_name, entry->name) >= 0) {
            ok = error_input(err, "two layers are named '%s'", entry->name);
        } else {
            names_set(&reader->by_name, entry->name, (int)i);
            entry->store_number = names_find(&class_counts, entry->class_name) + 1;
            names_set(&class_counts, entry->class_name, entry->store_number);
        }
    }
    names_free(&class_counts);
    return ok && check_classes(reader, err);
}

/* A reference is [layer name, call, output]. */
static bool resolve(const struct reader *reader, const json_t *reference, int *entry,
                    struct error *err)
{
    const char *name = json_string_value(json_array_get(reference, 0));
    if (!name)
        return error_input(err, "expected the output of a layer, and found a constant or nothing");
    *entry = names_find(&reader->by_name, name);
    return *entry >= 0 || error_input(err, "the model has no layer named '%s'", name);
}

/* Keras writes a missing mask as null, or as one null for each input. */
static bool holds_nothing(json_t *value)
{
    value = keras_unwrap(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_null(json_array_get(value, i)))
            return false;
    return json_is_null(value) || json_is_array(value);
}

/* `training` needs no check: fit() and evaluate() replace whatever a layer was called with. */
static bool check_arguments(const json_t *call, struct error *err)
{
    const json_t *arguments = json_member(call, "args");
    for (size_t i = 1; i < json_array_size(arguments); i++)
        if (!holds_nothing(json_array_get(arguments, i)))
            return error_input(err, "it is called with a second argument, such as a mask, and "
                                    "that is not supported");
    const char *key = NULL;
    json_t *value = NULL;
    json_t *keywords = json_member(call, "kwargs");
    json_object_foreach(keywords, key, value)
    {
        if (!text_equal(key, "inputs") && !text_equal(key, "training") && !holds_nothing(value))
            return error_input(err, "the call argument '%s' is not supported", key);
    }
    return true;
}

static bool link_entry(const struct reader *reader, struct entry *entry, struct error *err)
{
    const json_t *calls = json_member(entry->json, "inbound_nodes");
    const json_t *call = json_array_get(calls, 0);
    if (json_is_array(call))
        return refuse_old_file(err);
    if (json_array_size(calls) > 1)
        return error_input(err, "it is called %zu times, and shared layers are not supported",
                           json_array_size(calls));
    if (!check_arguments(call, err))
        return false;

    json_t *argument = json_array_get(json_member(call, "args"), 0);
    if (!argument)
        argument = json_member(json_member(call, "kwargs"), "inputs");
    argument = keras_unwrap(argument);
    size_t count = json_is_array(argument) ? json_array_size(argument) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *tensor = json_is_array(argument) ? json_array_get(argument, i) : argument;
        json_t *history = json_member(json_member(tensor, "config"), "keras_history");
        if (!resolve(reader, keras_unwrap(history), APPEND(entry->sources, entry->source_count),
                     err))
            return false;
    }
    return true;
}

/* The one layer that "input_layers" or "output_layers" names. */
static bool find_end(const struct reader *reader, json_t *ends, const char *what, int *entry,
                     struct error *err)
{
    ends = keras_sole_value(ends);
    if (json_is_string(json_array_get(ends, 0)))
        return resolve(reader, ends, entry, err);
    return error_input(err, "the model has %zu %s, and exactly one is supported",
                       json_array_size(ends) + json_object_size(ends), what);
}

static bool link_functional(struct reader *reader, const json_t *config, int *output,
                            struct error *err)
{
    for (int i = 0; i < reader->entry_count; i++) {
        struct entry *entry = &reader->entries[i];
        if (!is_input(entry) && !link_entry(reader, entry, err))
            return error_within(err, "layer '%s'", entry->name);
    }
    int input = 0;
    return find_end(reader, json_member(config, "input_layers"), "inputs", &input, err) &&
           find_end(reader, json_member(config, "output_layers"), "outputs", output, err);
}

static void link_sequential(struct reader *reader, int *output)
{
    for (int i = 1; i < reader->entry_count; i++)
        *APPEND(reader->entries[i].sources, reader->entries[i].source_count) = i - 1;
    *output = reader->entry_count - 1;
}

static bool read_input(struct reader *reader, const json_t *config, struct error *err)
{
    struct shape shape = {0};
    if (reader->overrides->input_shapes && !shape_parse(reader->overrides->input_shapes, &shape))
        return error_input(err, "--input-shape takes dimensions such as 224,224,3, not '%s'",
                           reader->overrides->input_shapes);
    const json_t *dims = keras_unwrap(json_member(config, "batch_shape"));
    if (!dims && json_member(config, "batch_input_shape"))
        return refuse_old_file(err);
    if (reader->graph->unit_count > 0)
        return error_input(err, "it is a second input, and exactly one is supported");
    const char *dtype = json_text(config, "dtype", "float32");
    if (!text_equal(dtype, "float32") && !text_equal(dtype, "float64"))
        return error_input(err, "inputs of dtype %s are not supported; make the input float32",
                           dtype);
    if (!shape.rank) {
        size_t count = json_array_size(dims);
        if (count > SHAPE_MAX_RANK + 1)
            return error_input(err, "a sample may have at most %d dimensions", SHAPE_MAX_RANK);
        bool known = count > 1;
        for (size_t i = 1; i < count; i++)
            known &= json_whole(json_array_get(dims, i), 1, &shape.dims[shape.rank++]);
        if (!known)
            return error_input(err, "the input's dimensions are not all known; give them with "
                                    "--input-shape, such as 224,224,3");
    }
    graph_add_unit(reader->graph, "input", NULL, 0)->shape = shape;
    return keras_check_shape("input", &shape, err);
}

static bool read_call(struct reader *reader, const struct entry *entry, struct error *err)
{
    struct graph *graph = reader->graph;
    const struct keras_class *class = keras_class_find(entry->class_name);
    /* A Sequential model that was never built has no InputLayer. */
    bool implicit_input = entry->source_count == 0 && entry == reader->entries;
    if (implicit_input && !read_input(reader, entry->config, err))
        return false;
    int count = entry->source_count + implicit_input;
    if (count == 0 || (count > 1 && !class->merges))
        return error_input(err, "it is given %d inputs", count);

    int *inputs = NEW(int, count);
    for (int i = 0; i < entry->source_count; i++)
        inputs[i] = reader->entries[entry->sources[i]].unit;
    struct keras_call call = {graph,    entry->config, inputs, count, graph->units[inputs[0]].shape,
                              class->op};
    bool ok = !class->input_rank || call.shape.rank == class->input_rank ||
              error_input(err, "it needs samples of %d dimensions, and gets %s", class->input_rank,
                          shape_text(&call.shape).text);
    int earlier_weights = graph->weight_count;
    ok = ok && keras_check_settings(entry->config, err) && class->read(&call, err) &&
         (graph->weight_count == earlier_weights || keras_check_trainable(entry->config, err));
    free(inputs);
    return ok;
}

static bool read_entry(struct reader *reader, struct entry *entry, struct error *err)
{
    struct graph *graph = reader->graph;
    struct layer *layer = APPEND(graph->layers, graph->layer_count);
    const char *store_name =
        is_input(entry) ? "input_layer" : keras_class_find(entry->class_name)->store_name;
    layer->name = heap_string(entry->name);
    layer->class_name = heap_string(entry->class_name);
    layer->store_key = entry->store_number
                           ? text_format("layers/%s_%d", store_name, entry->store_number)
                           : text_format("layers/%s", store_name);

    bool ok =
        is_input(entry) ? read_input(reader, entry->config, err) : read_call(reader, entry, err);
    if (ok) {
        layer->unit = entry->unit = graph->unit_count - 1;
        layer->shape = graph->units[layer->unit].shape;
        ok = keras_check_shape("output", &layer->shape, err);
    }
    return ok || error_within(err, "layer '%s' (%s)", entry->name, entry->class_name);
}

/* Depth first from the output, so that a branch's layers stay together and few tensors cross a
 * cut. The stack is explicit, since models are thousands of layers deep. */
static bool read_entries(struct reader *reader, int output, struct error *err)
{
    int *stack = NEW(int, reader->entry_count);
    int depth = 1;
    stack[0] = output;
    reader->entries[output].open = true;
    bool ok = true;
    while (ok && depth > 0) {
        struct entry *entry = &reader->entries[stack[depth - 1]];
        if (entry->visited_sources == entry->source_count) {
            ok = read_entry(reader, entry, err);
            depth--;
            continue;
        }
        int next = entry->sources[entry->visited_sources++];
        struct entry *source = &reader->entries[next];
        if (source->unit != NO_UNIT)
            continue;
        if (source->open) {
            ok = error_input(err, "layer '%s' depends on its own output", source->name);
        } else {
            source->open = true;
            stack[depth++] = next;
        }
    }
    free(stack);
    return ok;
}

static bool read_model(struct reader *reader, const json_t *root, struct keras_model *model,
                       struct error *err)
{
    const json_t *config = json_member(root, "config");
    const json_t *layers = json_member(config, "layers");
    const char *class_name = json_text(root, "class_name", NULL);
    if (!class_name || !config)
        return error_input(err, "this is not a Keras model; write one with model.to_json()");
    if (json_is_array(config))
        return refuse_old_file(err);
    if (keras_is_custom(root))
        return error_input(err,
                           "%s is a subclass, whose Python code is not in the file; save a plain "
                           "keras.Model(inputs, outputs) or keras.Sequential instead",
                           class_name);
    if (json_array_size(layers) == 0)
        return error_input(err,
                           "this %s lists no layers; save a Keras 3 Sequential or Functional "
                           "model with model.to_json()",
                           class_name);
    if (!list_entries(reader, layers, err) || !keras_check_settings(config, err) ||
        !keras_check_trainable(config, err))
        return false;

    int output = 0;
    bool sequential = text_equal(class_name, "Sequential");
    if (sequential)
        link_sequential(reader, &output);
    else if (!link_functional(reader, config, &output, err))
        return false;
    model->graph.name = heap_string(json_text(config, "name", "model"));
    model->layer_count = reader->entry_count - (sequential && is_input(&reader->entries[0]));
    if (!read_entries(reader, output, err))
        return false;
    if (reader->overrides->layers_only)
        return true;
    if (model->graph.weight_count == 0)
        return error_input(err, "the model has no weights to train");
    struct keras_output end = {reader->entries[output].name, reader->entries[output].unit, NO_UNIT};
    return keras_read_compile(json_member(root, "compile_config"), reader->overrides, &end, 1,
                              model, err);
}

void keras_model_free(struct keras_model *model)
{
    graph_free(&model->graph);
    free(model->config.data);
    for (int i = 0; i < model->warning_count; i++)
        free(model->warnings[i]);
    free(model->warnings);
}

bool keras_read(const char *path, const struct keras_overrides *overrides,
                struct keras_model *model, struct error *err)
{
    *model = (struct keras_model){0};
    if (text_ends_with(path, ".keras") || text_ends_with(path, ".h5"))
        return error_input(err,
                           "%s: only JSON models are read; write one with model.to_json(), "
                           "and give hpf-run its .weights.h5 file",
                           path);
    json_t *root = json_read_file(path, err);
    if (!root)
        return false;

    struct reader reader = {.overrides = overrides, .graph = &model->graph};
    bool ok = read_model(&reader, root, model, err);
    for (int i = 0; i < reader.entry_count; i++)
        free(reader.entries[i].sources);
    free(reader.entries);
    names_free(&reader.by_name);
    json_decref(root);
    if (!ok) {
        graph_free(&model->graph);
        return error_within(err, "%s", path);
    }
    graph_fuse(&model->graph);
    return true;
}
