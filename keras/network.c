/* Turns a model in the plain form into units, one call of a layer at a time. Only nested models
 * recurse. */
#include "keras/network.h"

#include "graph/ops/arithmetic.h"

#include <stdlib.h>
#include <string.h>

static bool run_network(struct network_call *run, const struct keras_arguments *arguments,
                        struct keras_value_list *outputs, struct error *err);

static bool value_of(const struct network_call *run, const struct call_source *source, int *value,
                     struct error *err)
{
    const struct keras_value_list *results = &run->states[source->node].results;
    if (source->output >= results->count)
        return error_input(err, "layer '%s' has no output number %d",
                           network_node_path(run, source->node), source->output);
    *value = results->values[source->output];
    return true;
}

static bool gather_arguments(const struct network_call *run, const struct layer_call *node,
                             struct keras_arguments *arguments, struct error *err)
{
    struct keras_reader *reader = run->scope.reader;
    for (int i = 0; i < node->source_count; i++) {
        int value = 0;
        arguments->names_mask |= text_equal(node->sources[i].keyword, "mask");
        if (network_is_implied_mask(run, node, i))
            continue;
        if (!value_of(run, &node->sources[i], &value, err))
            return false;
        if (!node->sources[i].is_mask) {
            arguments->values[i] = value;
            arguments->keywords[i] = node->sources[i].keyword;
            arguments->masks[arguments->count++] = reader->values[value].mask;
        } else if (node->sources[i].masked >= 0) {
            arguments->masks[node->sources[i].masked] = keras_value_tensor(reader, value);
        } else {
            return error_input(err, "its %s belongs to no argument", node->sources[i].keyword);
        }
    }
    return arguments->count > 0 || error_input(err, "it is given no tensor");
}

static void begin_layer(struct keras_reader *reader, const struct entry *entry)
{
    graph_begin_layer(reader->graph, entry->path, json_text(entry->json, "class_name", ""));
    reader->layer_keys =
        heap_grow((void *)reader->layer_keys, (size_t)reader->place_count, sizeof(char *));
    reader->layer_keys[reader->place_count] = heap_string(entry->store_key);
    *APPEND(reader->places, reader->place_count) = entry->place;
}

void keras_end_layer(struct keras_reader *reader, struct keras_value value)
{
    struct layer *layer = &reader->graph->layers[reader->graph->layer_count - 1];
    graph_end_layer(reader->graph, value.tensor != NO_TENSOR ? value.tensor : value.moved);
    if (value.tensor != NO_TENSOR)
        return;
    int channels = shape_channels(&layer->shape);
    memmove(layer->shape.dims + 1, layer->shape.dims,
            (size_t)(layer->shape.rank - 1) * sizeof(int));
    layer->shape.dims[0] = channels;
}

/* Keras 3 lists all the weights of a frozen outermost layer as frozen, though they may train. It
 * does not load a Sequential model's flag, and Keras 2 loads no model's. */
static struct keras_call scope_of(const struct network_call *run, const struct layer_call *node)
{
    const struct entry *entry = &run->network->entries[node->entry];
    struct keras_call scope = run->scope;
    if (scope.legacy)
        scope.always_training = keras_is_told_to_train(node->training, scope.always_training);
    scope.frozen_on_load |= run->outermost && !scope.legacy && keras_is_frozen(entry->json) &&
                            !entry_is(entry, "Sequential");
    return scope;
}

static bool call_layer(struct network_call *run, const struct layer_call *node,
                       const struct keras_arguments *arguments, struct keras_value_list *results,
                       struct error *err)
{
    struct entry *entry = &run->network->entries[node->entry];
    struct keras_call scope = scope_of(run, node);
    struct keras_reader *reader = scope.reader;
    char *group = text_format("%s%s/", scope.store_group, entry->store_key);
    if (run->wrapped)
        scope.store_group = group;
    else
        begin_layer(reader, entry);
    int first_weight = reader->graph->weight_count;
    bool ok = keras_call_layer(&scope, entry->json, arguments, results, err) &&
              keras_tie_weights(reader->graph, &entry->weights, first_weight, err);
    for (int w = first_weight; run->wrapped && w < reader->context.place_count; w++) {
        double *order = &reader->context.places[w].order;
        *order = entry->place + 1 + *order / (2 * KERAS_MAX_LAYERS);
    }
    if (ok && !run->wrapped)
        keras_end_layer(reader, reader->values[results->values[0]]);
    free(group);
    return ok;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool call_network(const struct network_call *run, const struct layer_call *node,
                         const struct keras_arguments *arguments, struct keras_value_list *results,
                         struct error *err)
{
    const struct entry *entry = &run->network->entries[node->entry];
    struct network_call inner = {scope_of(run, node), entry->nested, run->wrapped};
    /* In Keras 3 a model's flag only sets those of its layers, which may have changed since. */
    inner.scope.frozen |= run->scope.reader->keras_2 && keras_is_frozen(entry->json);
    return run_network(&inner, arguments, results, err);
}

static bool read_input(struct network_call *run, const struct entry *entry,
                       struct call_state *state, struct error *err)
{
    struct keras_reader *reader = run->scope.reader;
    if (!state->port)
        return error_input(err, "it is not among the model's inputs");
    begin_layer(reader, entry);
    if (!keras_read_input(reader, run->network->json, entry->json, state->port - 1, err))
        return false;
    struct keras_value value = {
        .tensor = graph_newest(reader->graph), .moved = NO_TENSOR, .mask = NO_TENSOR};
    *APPEND(state->results.values, state->results.count) = keras_value_add(reader, value);
    keras_end_layer(reader, value);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool read_node(struct network_call *run, int n, struct error *err)
{
    const struct layer_call *node = &run->network->nodes[n];
    struct entry *entry = &run->network->entries[node->entry];
    struct keras_value_list *results = &run->states[n].results;
    struct keras_reader *reader = run->scope.reader;
    if (++reader->call_count > KERAS_MAX_CALLS || reader->graph->unit_count > KERAS_MAX_UNITS)
        return error_input(err, "the model has more than %d calls of layers, or %d operations",
                           KERAS_MAX_CALLS, KERAS_MAX_UNITS);
    struct keras_arguments arguments = {.values = NEW(int, node->source_count),
                                        .keywords = NEW(const char *, node->source_count),
                                        .masks = NEW(int, node->source_count),
                                        .arguments = node->arguments,
                                        .constants = node->constants};
    bool ok = entry_is_input(entry) ? read_input(run, entry, &run->states[n], err)
                                    : gather_arguments(run, node, &arguments, err);
    bool named = false;
    int first_weight = reader->graph->weight_count;
    if (ok && entry->nested) {
        ok = call_network(run, node, &arguments, results, err);
        named = !ok;
    } else if (ok && !entry_is_input(entry)) {
        ok = call_layer(run, node, &arguments, results, err);
    }
    ok = ok && keras_share_weights(&reader->context, entry->json, first_weight, err);
    for (int i = 0; i < results->count; i++)
        run->states[n].had_mask |= reader->values[results->values[i]].mask != NO_TENSOR;
    free(arguments.values);
    free(arguments.keywords);
    free(arguments.masks);
    return ok || (!named && error_within(err, "layer '%s' (%s)", entry->path,
                                         json_text(entry->json, "class_name", "")));
}

/* A call that must be read before this one, or -1. Each source has two indices: for itself, and for
 * the layer that Keras 3 lets read it just before, which could take its mask off. */
static int prerequisite(const struct network_call *run, const struct layer_call *node, int index)
{
    const struct call_source *source = &node->sources[index / 2];
    if (index % 2 == 0)
        return network_is_implied_mask(run, node, index / 2) ? -1 : source->node;
    if (!source->earlier_reader || !run->states[source->node].had_mask || run->scope.legacy)
        return -1;
    return (int)(source->earlier_reader - run->network->nodes);
}

/* Depth first, so that a branch's layers stay together and few tensors cross a cut. The stack is
 * explicit, since models are thousands of layers deep. */
// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool read_up_to(struct network_call *run, int last, int *stack, struct error *err)
{
    if (run->states[last].results.count > 0)
        return true;
    int depth = 1;
    stack[0] = last;
    run->states[last].open = true;
    while (depth > 0) {
        const struct layer_call *node = &run->network->nodes[stack[depth - 1]];
        struct call_state *state = &run->states[stack[depth - 1]];
        if (state->visited_sources == 2 * node->source_count) {
            if (!read_node(run, stack[--depth], err))
                return false;
            continue;
        }
        int next = prerequisite(run, node, state->visited_sources++);
        if (next < 0 || run->states[next].results.count > 0)
            continue;
        if (run->states[next].open)
            return error_input(err, "layer '%s' depends on its own output",
                               network_node_path(run, next));
        run->states[next].open = true;
        stack[depth++] = next;
    }
    return true;
}

/* Without arguments, the inputs are the graph's. */
static bool bind_inputs(struct network_call *run, const struct keras_arguments *arguments,
                        struct error *err)
{
    const struct network *network = run->network;
    if (arguments && arguments->count != network->input_count)
        return error_input(
            err, "the model '%s' has %s, and is given %d", json_text(network->json, "name", "?"),
            text_count(network->input_count, "input", "inputs").text, arguments->count);
    for (int i = 0; i < network->input_count; i++) {
        int n = network->inputs[i].node;
        struct call_state *state = &run->states[n];
        if (!entry_is_input(&network->entries[network->nodes[n].entry]) || state->port)
            return error_input(err, "the input '%s' is listed twice, or is no InputLayer",
                               network_node_path(run, n));
        state->port = i + 1;
        if (!arguments)
            continue;
        int value = arguments->values[i];
        state->had_mask = arguments->masks[i] != NO_TENSOR;
        /* Keras 3 puts the mask on the caller's own tensor. */
        if (state->had_mask && !run->scope.legacy)
            keras_set_mask(run->scope.reader, value, arguments->masks[i]);
        struct keras_value masked = run->scope.reader->values[value];
        if (masked.mask != arguments->masks[i]) {
            masked.mask = arguments->masks[i];
            value = keras_value_add(run->scope.reader, masked);
        }
        *APPEND(state->results.values, state->results.count) = value;
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool run_network(struct network_call *run, const struct keras_arguments *arguments,
                        struct keras_value_list *outputs, struct error *err)
{
    const struct network *network = run->network;
    run->states = NEW(struct call_state, network->node_count);
    /* Even calls that no output needs take a little time here, so they count towards the limit. */
    run->scope.reader->call_count += network->node_count / 16;
    int *stack = NEW(int, network->node_count);
    bool ok = bind_inputs(run, arguments, err);
    for (int i = 0; ok && i < network->output_count; i++)
        ok = read_up_to(run, network->outputs[i].node, stack, err) &&
             value_of(run, &network->outputs[i], APPEND(outputs->values, outputs->count), err);
    for (int i = 0; ok && i < network->input_count; i++)
        ok = read_up_to(run, network->inputs[i].node, stack, err);
    for (int n = 0; n < network->node_count; n++)
        free(run->states[n].results.values);
    free(run->states);
    free(stack);
    return ok;
}

static bool list_and_run(struct network_call *run, const json_t *model,
                         const struct keras_arguments *arguments, struct keras_value_list *outputs,
                         struct error *err)
{
    run->network = network_list(model, err);
    run->scope.frozen |= run->scope.reader->keras_2 && keras_is_frozen(model);
    bool ok = run->network && run_network(run, arguments, outputs, err);
    network_free(run->network);
    return ok;
}

bool keras_read_network(struct keras_reader *reader, const json_t *model,
                        struct keras_value_list *outputs, struct error *err)
{
    struct network_call run = {{.graph = reader->graph,
                                .legacy = reader->keras_2,
                                .context = &reader->context,
                                .reader = reader,
                                .store_group = "",
                                .frozen = keras_is_frozen(model)},
                               .outermost = true};
    return list_and_run(&run, model, NULL, outputs, err);
}

bool keras_read_wrapped_network(const struct keras_call *call, const json_t *model,
                                struct error *err)
{
    struct keras_reader *reader = call->reader;
    struct keras_arguments arguments = {.count = call->input_count,
                                        .values = NEW(int, call->input_count),
                                        .masks = NEW(int, call->input_count)};
    for (int i = 0; i < call->input_count; i++) {
        arguments.masks[i] = call->masks ? call->masks[i] : NO_TENSOR;
        arguments.values[i] = keras_value_add(
            reader, (struct keras_value){call->inputs[i], NO_TENSOR, arguments.masks[i]});
    }
    struct network_call run = {.scope = *call, .wrapped = true};
    struct keras_value_list outputs = {0};
    bool ok = list_and_run(&run, model, &arguments, &outputs, err) &&
              (outputs.count == 1 || error_input(err, "the model within must have one output"));
    if (ok)
        graph_identity(call->graph, keras_value_tensor(reader, outputs.values[0]));
    free(outputs.values);
    free(arguments.values);
    free(arguments.masks);
    return ok;
}
