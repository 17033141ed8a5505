/* Turns a model in the plain form into units, one call of a layer at a time. Only nested models
 * recurse. */
#include "graph/ops/arithmetic.h"
#include "graph/ops/mask.h"
#include "keras/listing.h"

#include <stdlib.h>
#include <string.h>

/* One call of a network. */
struct pass {
    struct keras_call scope;
    struct network *network;
    bool wrapped; /* all its units and weights belong to the wrapper's layer */
    bool outermost;
    struct visit {
        struct keras_value_list results;
        int visited_sources;
        int port; /* of the outermost model's inputs, from 1 */
        bool open;
        bool had_mask; /* on any result, whether or not a reader has taken it off since */
    } * visits;
};

static bool run_network(struct pass *pass, const struct keras_arguments *arguments,
                        struct keras_value_list *outputs, struct error *err);

static const struct entry *entry_of(const struct pass *pass, int node)
{
    return &pass->network->entries[pass->network->nodes[node].entry];
}

static const char *node_path(const struct pass *pass, int node)
{
    return entry_of(pass, node)->path;
}

static bool value_of(const struct pass *pass, const struct source *source, int *value,
                     struct error *err)
{
    const struct keras_value_list *results = &pass->visits[source->node].results;
    if (source->output >= results->count)
        return error_input(err, "layer '%s' has no output number %d", node_path(pass, source->node),
                           source->output);
    *value = results->values[source->output];
    return true;
}

/* NULL if that tensor has not been read. */
static const struct keras_value *known_value(const struct pass *pass, const struct source *source)
{
    const struct keras_value_list *results = &pass->visits[source->node].results;
    return source->output < results->count
               ? &pass->scope.reader->values[results->values[source->output]]
               : NULL;
}

static const struct layer_call *origin_of(const struct pass *pass, const struct source *source)
{
    return &pass->network->nodes[pass->network->nodes[source->node].origin];
}

/* The call that makes a call's first tensor, if that call is of one of these classes. Or NULL. */
static const struct layer_call *source_of(const struct pass *pass, const struct layer_call *node,
                                          const char *classes)
{
    bool fits =
        node && node->source_count > 0 && entry_is(&pass->network->entries[node->entry], classes);
    return fits ? origin_of(pass, node->sources) : NULL;
}

/* Whether a call computes just what an Embedding or a Masking layer made `mask` from. */
static bool restates_mask(const struct pass *pass, const struct layer_call *node, int mask)
{
    const struct graph *graph = pass->scope.graph;
    const struct layer_call *within = source_of(pass, node, "ops.Any");
    if (within && entry_axis(&pass->network->entries[node->entry]) != -1)
        return false;
    node = within ? within : node;
    const struct keras_value *value =
        source_of(pass, node, "ops.NotEqual") && node->source_count == 1
            ? known_value(pass, node->sources)
            : NULL;
    const json_t *other = json_array_get(node->constants, 1);
    const struct unit *unit = graph_writer(graph, mask);
    const struct mask_settings *settings = unit->settings;
    return value && unit_is(unit, "mask") && unit->inputs[0] == value->unit &&
           settings->rank + (within != NULL) == graph_shape(graph, value->unit)->rank &&
           json_is_number(other) && json_number_value(other) == settings->hidden_value;
}

/* A Concatenate layer widens each mask to its tensor's shape, which no user has a reason to do. */
static bool restates_concatenation(const struct pass *pass, const struct layer_call *node)
{
    const struct layer_call *part =
        source_of(pass, source_of(pass, node, "ops.Any"), "ops.Concatenate");
    if (source_of(pass, part, "ops.LogicalOr"))
        return source_of(pass, origin_of(pass, &part->sources[part->source_count - 1]),
                         "ops.ZerosLike");
    return source_of(pass, part, "ops.BroadcastTo");
}

/* Keras 3 spells out as operations the masks that it passes along by itself, so these look like a
 * user's. All are computed as spelt, except where that would only repeat the tensor's own mask.
 * MultiHeadAttention always takes the query's own. */
static bool is_implied_mask(const struct pass *pass, const struct layer_call *node, int index)
{
    const struct source *source = &node->sources[index];
    if (!source->is_mask || source->masked < 0)
        return false;
    if (text_equal(source->keyword, "query_mask") && !pass->scope.legacy &&
        entry_is(&pass->network->entries[node->entry], "MultiHeadAttention"))
        return true;
    const struct keras_value *value = known_value(pass, &node->sources[source->masked]);
    const struct layer_call *maker = origin_of(pass, source);
    return value && value->mask != NO_TENSOR &&
           (restates_mask(pass, maker, value->mask) || restates_concatenation(pass, maker));
}

/* At inference a dropout returns the very tensor that it was given, and Keras 3's
 * MultiHeadAttention then takes the mask off that too. */
static void warn_of_attention_masks(const struct pass *pass, int n)
{
    const struct layer_call *node = &pass->network->nodes[n];
    for (int i = 0; i < node->source_count; i++) {
        int from = pass->network->nodes[node->sources[i].node].origin;
        const struct layer_call *before =
            source_of(pass, &pass->network->nodes[from],
                      "Dropout SpatialDropout1D AlphaDropout GaussianDropout GaussianNoise");
        if (before && pass->visits[from].had_mask && before->reader_count > 1)
            model_warn(
                pass->scope.reader->model,
                "layer '%s' takes the mask off '%s'. When Keras evaluates, the input of that "
                "dropout loses its mask too; hpf keeps it there, as both do in training",
                node_path(pass, n), node_path(pass, from));
    }
}

static bool gather_arguments(const struct pass *pass, const struct layer_call *node,
                             struct keras_arguments *arguments, struct error *err)
{
    struct keras_reader *reader = pass->scope.reader;
    for (int i = 0; i < node->source_count; i++) {
        int value = 0;
        arguments->names_mask |= text_equal(node->sources[i].keyword, "mask");
        if (is_implied_mask(pass, node, i))
            continue;
        if (!value_of(pass, &node->sources[i], &value, err))
            return false;
        if (!node->sources[i].is_mask) {
            arguments->values[i] = value;
            arguments->keywords[i] = node->sources[i].keyword;
            arguments->masks[arguments->count++] = reader->values[value].mask;
        } else if (node->sources[i].masked >= 0) {
            arguments->masks[node->sources[i].masked] = keras_value_unit(reader, value);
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
    graph_end_layer(reader->graph, value.unit != NO_TENSOR ? value.unit : value.moved);
    if (value.unit != NO_TENSOR)
        return;
    int channels = shape_channels(&layer->shape);
    memmove(layer->shape.dims + 1, layer->shape.dims,
            (size_t)(layer->shape.rank - 1) * sizeof(int));
    layer->shape.dims[0] = channels;
}

/* Keras 3 lists all the weights of a frozen outermost layer as frozen, though they may train. It
 * does not load a Sequential model's flag, and Keras 2 loads no model's. */
static struct keras_call scope_of(const struct pass *pass, const struct entry *entry)
{
    struct keras_call scope = pass->scope;
    scope.frozen_on_load |= pass->outermost && !scope.legacy && keras_is_frozen(entry->json) &&
                            !entry_is(entry, "Sequential");
    return scope;
}

static bool call_layer(struct pass *pass, struct entry *entry,
                       const struct keras_arguments *arguments, struct keras_value_list *results,
                       struct error *err)
{
    struct keras_call scope = scope_of(pass, entry);
    struct keras_reader *reader = scope.reader;
    char *group = text_format("%s%s/", scope.store_group, entry->store_key);
    if (pass->wrapped)
        scope.store_group = group;
    else
        begin_layer(reader, entry);
    int first_weight = reader->graph->weight_count;
    bool ok = keras_call_layer(&scope, entry->json, arguments, results, err) &&
              keras_tie_weights(reader->graph, &entry->weights, first_weight, err);
    for (int w = first_weight; pass->wrapped && w < reader->context.place_count; w++) {
        double *order = &reader->context.places[w].order;
        *order = entry->place + 1 + *order / (2 * KERAS_MAX_LAYERS);
    }
    if (ok && !pass->wrapped)
        keras_end_layer(reader, reader->values[results->values[0]]);
    free(group);
    return ok;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool call_network(const struct pass *pass, const struct entry *entry,
                         const struct keras_arguments *arguments, struct keras_value_list *results,
                         struct error *err)
{
    struct pass inner = {scope_of(pass, entry), entry->nested, pass->wrapped};
    /* In Keras 3 a model's flag only sets those of its layers, which may have changed since. */
    inner.scope.frozen |= pass->scope.reader->keras_2 && keras_is_frozen(entry->json);
    return run_network(&inner, arguments, results, err);
}

static bool read_input(struct pass *pass, const struct entry *entry, struct visit *visit,
                       struct error *err)
{
    struct keras_reader *reader = pass->scope.reader;
    if (!visit->port)
        return error_input(err, "it is not among the model's inputs");
    begin_layer(reader, entry);
    if (!keras_read_input(reader, pass->network->json, entry->json, visit->port - 1, err))
        return false;
    struct keras_value value = {graph_newest(reader->graph), NO_TENSOR, NO_TENSOR};
    *APPEND(visit->results.values, visit->results.count) = keras_value_add(reader, value);
    keras_end_layer(reader, value);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool read_node(struct pass *pass, int n, struct error *err)
{
    const struct layer_call *node = &pass->network->nodes[n];
    struct entry *entry = &pass->network->entries[node->entry];
    struct keras_value_list *results = &pass->visits[n].results;
    struct keras_reader *reader = pass->scope.reader;
    if (++reader->call_count > KERAS_MAX_CALLS || reader->graph->unit_count > KERAS_MAX_UNITS)
        return error_input(err, "the model has more than %d calls of layers, or %d operations",
                           KERAS_MAX_CALLS, KERAS_MAX_UNITS);
    struct keras_arguments arguments = {.values = NEW(int, node->source_count),
                                        .keywords = NEW(const char *, node->source_count),
                                        .masks = NEW(int, node->source_count),
                                        .arguments = node->arguments,
                                        .constants = node->constants};
    bool ok = entry_is_input(entry) ? read_input(pass, entry, &pass->visits[n], err)
                                    : gather_arguments(pass, node, &arguments, err);
    if (ok && !reader->keras_2 && entry_is(entry, "MultiHeadAttention"))
        warn_of_attention_masks(pass, n);
    bool named = false;
    int first_weight = reader->graph->weight_count;
    if (ok && entry->nested) {
        ok = call_network(pass, entry, &arguments, results, err);
        named = !ok;
    } else if (ok && !entry_is_input(entry)) {
        ok = call_layer(pass, entry, &arguments, results, err);
    }
    ok = ok && keras_share_weights(&reader->context, entry->json, first_weight, err);
    for (int i = 0; i < results->count; i++)
        pass->visits[n].had_mask |= reader->values[results->values[i]].mask != NO_TENSOR;
    free(arguments.values);
    free(arguments.keywords);
    free(arguments.masks);
    return ok || (!named && error_within(err, "layer '%s' (%s)", entry->path,
                                         json_text(entry->json, "class_name", "")));
}

/* A call that must be read before this one, or -1. Each source has two indices: for itself, and for
 * the layer that Keras 3 lets read it just before, which could take its mask off. */
static int prerequisite(const struct pass *pass, const struct layer_call *node, int index)
{
    const struct source *source = &node->sources[index / 2];
    if (index % 2 == 0)
        return is_implied_mask(pass, node, index / 2) ? -1 : source->node;
    if (!source->earlier_reader || !pass->visits[source->node].had_mask || pass->scope.legacy)
        return -1;
    return (int)(source->earlier_reader - pass->network->nodes);
}

/* Depth first, so that a branch's layers stay together and few tensors cross a cut. The stack is
 * explicit, since models are thousands of layers deep. */
// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool read_up_to(struct pass *pass, int last, int *stack, struct error *err)
{
    if (pass->visits[last].results.count > 0)
        return true;
    int depth = 1;
    stack[0] = last;
    pass->visits[last].open = true;
    while (depth > 0) {
        const struct layer_call *node = &pass->network->nodes[stack[depth - 1]];
        struct visit *visit = &pass->visits[stack[depth - 1]];
        if (visit->visited_sources == 2 * node->source_count) {
            if (!read_node(pass, stack[--depth], err))
                return false;
            continue;
        }
        int next = prerequisite(pass, node, visit->visited_sources++);
        if (next < 0 || pass->visits[next].results.count > 0)
            continue;
        if (pass->visits[next].open)
            return error_input(err, "layer '%s' depends on its own output", node_path(pass, next));
        pass->visits[next].open = true;
        stack[depth++] = next;
    }
    return true;
}

/* Without arguments, the inputs are the graph's. */
static bool bind_inputs(struct pass *pass, const struct keras_arguments *arguments,
                        struct error *err)
{
    const struct network *network = pass->network;
    if (arguments && arguments->count != network->input_count)
        return error_input(
            err, "the model '%s' has %s, and is given %d", json_text(network->json, "name", "?"),
            text_count(network->input_count, "input", "inputs").text, arguments->count);
    for (int i = 0; i < network->input_count; i++) {
        int n = network->inputs[i].node;
        struct visit *visit = &pass->visits[n];
        if (!entry_is_input(&network->entries[network->nodes[n].entry]) || visit->port)
            return error_input(err, "the input '%s' is listed twice, or is no InputLayer",
                               node_path(pass, n));
        visit->port = i + 1;
        if (!arguments)
            continue;
        int value = arguments->values[i];
        visit->had_mask = arguments->masks[i] != NO_TENSOR;
        /* Keras 3 puts the mask on the caller's own tensor. */
        if (visit->had_mask && !pass->scope.legacy)
            pass->scope.reader->values[value].mask = arguments->masks[i];
        struct keras_value masked = pass->scope.reader->values[value];
        if (masked.mask != arguments->masks[i]) {
            masked.mask = arguments->masks[i];
            value = keras_value_add(pass->scope.reader, masked);
        }
        *APPEND(visit->results.values, visit->results.count) = value;
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool run_network(struct pass *pass, const struct keras_arguments *arguments,
                        struct keras_value_list *outputs, struct error *err)
{
    const struct network *network = pass->network;
    pass->visits = NEW(struct visit, network->node_count);
    /* Even calls that no output needs take a little time here, so they count towards the limit. */
    pass->scope.reader->call_count += network->node_count / 16;
    int *stack = NEW(int, network->node_count);
    bool ok = bind_inputs(pass, arguments, err);
    for (int i = 0; ok && i < network->output_count; i++)
        ok = read_up_to(pass, network->outputs[i].node, stack, err) &&
             value_of(pass, &network->outputs[i], APPEND(outputs->values, outputs->count), err);
    for (int i = 0; ok && i < network->input_count; i++)
        ok = read_up_to(pass, network->inputs[i].node, stack, err);
    for (int n = 0; n < network->node_count; n++)
        free(pass->visits[n].results.values);
    free(pass->visits);
    free(stack);
    return ok;
}

static bool list_and_run(struct pass *pass, const json_t *model,
                         const struct keras_arguments *arguments, struct keras_value_list *outputs,
                         struct error *err)
{
    pass->network = network_list(model, err);
    pass->scope.frozen |= pass->scope.reader->keras_2 && keras_is_frozen(model);
    bool ok = pass->network && run_network(pass, arguments, outputs, err);
    network_free(pass->network);
    return ok;
}

bool keras_read_network(struct keras_reader *reader, const json_t *model,
                        struct keras_value_list *outputs, struct error *err)
{
    struct pass pass = {{.graph = reader->graph,
                         .legacy = reader->keras_2,
                         .context = &reader->context,
                         .reader = reader,
                         .store_group = "",
                         .frozen = keras_is_frozen(model)},
                        .outermost = true};
    return list_and_run(&pass, model, NULL, outputs, err);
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
    struct pass pass = {.scope = *call, .wrapped = true};
    struct keras_value_list outputs = {0};
    bool ok = list_and_run(&pass, model, &arguments, &outputs, err) &&
              (outputs.count == 1 || error_input(err, "the model within must have one output"));
    if (ok)
        graph_identity(call->graph, keras_value_unit(reader, outputs.values[0]));
    free(outputs.values);
    free(arguments.values);
    free(arguments.masks);
    return ok;
}
