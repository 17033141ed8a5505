#include "keras/listing.h"

#include <math.h>
#include <stdlib.h>

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
void network_free(struct network *network)
{
    if (!network)
        return;
    for (int i = 0; i < network->entry_count; i++) {
        free(network->entries[i].path);
        free(network->entries[i].store_key);
        network_free(network->entries[i].nested);
    }
    for (int i = 0; i < network->node_count; i++) {
        free(network->nodes[i].sources);
        json_decref(network->nodes[i].arguments);
        json_decref(network->nodes[i].constants);
    }
    free(network->entries);
    free(network->nodes);
    free(network->inputs);
    free(network->outputs);
    names_free(&network->by_name);
    free(network);
}

bool entry_is(const struct entry *entry, const char *classes)
{
    return text_has_word(classes, json_text(entry->json, "class_name", "?"));
}

bool entry_is_input(const struct entry *entry)
{
    return entry_is(entry, "InputLayer");
}

double entry_axis(const struct entry *entry)
{
    const json_t *axis = keras_sole_value(json_member(json_member(entry->json, "config"), "axis"));
    return json_is_number(axis) ? json_number_value(axis) : NAN;
}

/* Lists the tensors within `value`, and gives a copy of it with nulls in their places. */
// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
static json_t *take_sources(const struct network *network, json_t *value, const char *keyword,
                            struct call_source **sources, int *count, struct error *err)
{
    const json_t *reference = keras_tensor_reference(value);
    if (reference) {
        const char *name = json_string_value(json_array_get(reference, 0));
        int e = names_find(&network->by_name, name);
        json_int_t call = json_integer_value(json_array_get(reference, 1));
        if (e < 0)
            error_set(err, STATUS_BAD_INPUT, "the model has no layer named '%s'", name);
        else if (call >= network->entries[e].node_count)
            error_set(err, STATUS_BAD_INPUT, "layer '%s' has no call number %d", name, (int)call);
        else
            *APPEND(*sources, *count) =
                (struct call_source){keyword, network->entries[e].first_node + (int)call,
                                     (int)json_integer_value(json_array_get(reference, 2)),
                                     keras_is_mask_keyword(keyword)};
        return json_null();
    }
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(
            copy, take_sources(network, json_array_get(value, i), keyword, sources, count, err));
    const char **keys = json_sorted_keys(value);
    for (size_t i = 0; i < json_object_size(value); i++)
        json_object_set_new(
            copy, keys[i],
            take_sources(network, json_object_get(value, keys[i]), keyword, sources, count, err));
    free(keys);
    return copy;
}

/* The argument that a keyword's first mask belongs to, among a node's `count` tensors. */
static int masked_argument(const struct layer_call *node, int count, const char *keyword)
{
    static const char *const attention[] = {"query", "value", "key"};
    for (int a = 0; a < COUNT_OF(attention); a++) {
        if (!text_starts_with(keyword, attention[a]))
            continue;
        for (int i = 0; i < count; i++)
            if (text_equal(node->sources[i].keyword, attention[a]))
                return i;
        return a < count && !node->sources[a].keyword ? a : count;
    }
    return 0;
}

/* A list has a mask, or null, for each argument in turn. */
static void link_masks(const struct network *network, json_t *value, const char *keyword, int count,
                       struct layer_call *node, struct error *err)
{
    int first = masked_argument(node, count, keyword);
    const char **keys = json_sorted_keys(value);
    bool listed = json_is_array(value) || (json_is_object(value) && !keras_tensor_reference(value));
    size_t length = listed ? json_array_size(value) + json_object_size(value) : 1;
    for (size_t i = 0; i < length; i++) {
        json_t *item = !listed                ? value
                       : json_is_array(value) ? json_array_get(value, i)
                                              : json_object_get(value, keys[i]);
        int earlier = node->source_count;
        json_decref(take_sources(network, item, keyword, &node->sources, &node->source_count, err));
        for (int s = earlier; s < node->source_count; s++)
            node->sources[s].masked = s == earlier && first + (int)i < count ? first + (int)i : -1;
        if (json_is_number(item) || json_is_boolean(item) || json_member(item, "class_name"))
            error_set(err, STATUS_BAD_INPUT, "a constant %s is not supported", keyword);
    }
    free(keys);
}

static void link_node(const struct network *network, const json_t *json, struct layer_call *node,
                      struct error *err)
{
    node->constants = take_sources(network, json_object_get(json, "args"), NULL, &node->sources,
                                   &node->source_count, err);
    node->arguments = json_object();
    const json_t *keywords = json_member(json, "kwargs");
    node->training = json_member(keywords, "training");
    const char **keys = json_sorted_keys(keywords);
    for (size_t i = 0; i < json_object_size(keywords); i++) {
        if (keras_is_mask_keyword(keys[i]) || text_equal(keys[i], "training"))
            continue;
        int earlier = node->source_count;
        json_t *rest = take_sources(network, json_object_get(keywords, keys[i]), keys[i],
                                    &node->sources, &node->source_count, err);
        if (node->source_count == earlier)
            json_object_set(node->arguments, keys[i], rest);
        json_decref(rest);
    }
    /* Masks come last, for the tensors that they belong to must be read before them. */
    int count = node->source_count;
    for (size_t i = 0; i < json_object_size(keywords); i++)
        if (keras_is_mask_keyword(keys[i]))
            link_masks(network, json_object_get(keywords, keys[i]), keys[i], count, node, err);
    free(keys);
}

static bool link_network(struct network *network, struct error *err)
{
    struct error found = {0};
    for (int n = 0; n < network->node_count; n++) {
        struct layer_call *node = &network->nodes[n];
        const struct entry *entry = &network->entries[node->entry];
        if (entry_is_input(entry))
            continue;
        const json_t *calls = json_member(entry->json, "inbound_nodes");
        link_node(network, json_array_get(calls, (size_t)(n - entry->first_node)), node, &found);
        if (found.status)
            return error_input(err, "layer '%s': %s", entry->path, found.message);
    }
    const json_t *config = json_member(network->json, "config");
    json_decref(take_sources(network, json_member(config, "inputs"), NULL, &network->inputs,
                             &network->input_count, &found));
    json_decref(take_sources(network, json_member(config, "outputs"), NULL, &network->outputs,
                             &network->output_count, &found));
    return !found.status || error_input(err, "%s", found.message);
}

/* Early versions of Keras 3 merge masks along a new axis before the batch's. A last one does as
 * well. Goes through the calls that stack the masks, and returns whether each is of that form. */
// NOLINTNEXTLINE(misc-no-recursion): three calls deep
static bool restack_masks(const struct network *network, int n, int level, bool changes)
{
    static const char *const classes[] = {"ops.All ops.Any", "ops.Concatenate", "ops.ExpandDims"};
    const struct layer_call *node = &network->nodes[n];
    const struct entry *entry = &network->entries[node->entry];
    bool fits = entry_is(entry, classes[level]) && entry_axis(entry) == 0;
    for (int s = 0; fits && level + 1 < COUNT_OF(classes) && s < node->source_count; s++)
        fits = restack_masks(network, node->sources[s].node, level + 1, changes) || changes;
    if (fits && changes)
        json_object_set_new(json_member(entry->json, "config"), "axis", json_integer(-1));
    return fits;
}

/* Keras files a layer under its class and the number of that class's layers before it. */
static char *store_key_of(const json_t *layer, const char *prefix, struct names *counts)
{
    if (keras_is_operation(layer))
        return heap_string("");
    char *name = keras_snake_case(json_text(layer, "saved_class", ""));
    int number = names_find(counts, name) + 1;
    names_set(counts, name, number);
    char *key = number ? text_format("%slayers/%s_%d", prefix, name, number)
                       : text_format("%slayers/%s", prefix, name);
    free(name);
    return key;
}

static struct network *list_network(int *places, const json_t *model, const struct entry *around,
                                    struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool list_entry(int *places, struct network *network, const struct entry *around,
                       struct entry *entry, struct error *err)
{
    entry->name = json_text(entry->json, "name", "");
    entry->path =
        around ? text_format("%s/%s", around->path, entry->name) : heap_string(entry->name);
    entry->place = (*places)++;
    entry->first_node = network->node_count;
    entry->node_count =
        entry_is_input(entry) ? 1 : (int)json_array_size(json_member(entry->json, "inbound_nodes"));
    for (int n = 0; n < entry->node_count; n++)
        APPEND(network->nodes, network->node_count)->entry = (int)(entry - network->entries);
    names_set(&network->by_name, entry->name, (int)(entry - network->entries));
    if (!keras_is_model(entry->json))
        return true;
    entry->nested = list_network(places, entry->json, entry, err);
    return entry->nested != NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static struct network *list_network(int *places, const json_t *model, const struct entry *around,
                                    struct error *err)
{
    const json_t *layers = json_member(json_member(model, "config"), "layers");
    struct network *network = NEW(struct network, 1);
    network->json = model;
    network->entries = NEW(struct entry, json_array_size(layers));
    char *prefix = around ? text_format("%s/", around->store_key) : heap_string("");
    struct names counts = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(layers); i++) {
        struct entry *entry = &network->entries[network->entry_count++];
        entry->json = json_array_get(layers, i);
        entry->store_key = store_key_of(entry->json, prefix, &counts);
        ok = list_entry(places, network, around, entry, err);
    }
    names_free(&counts);
    free(prefix);
    if (ok && link_network(network, err)) {
        for (int n = 0; n < network->node_count; n++)
            if (restack_masks(network, n, 0, false))
                restack_masks(network, n, 0, true);
        network_order_readers(network);
        return network;
    }
    network_free(network);
    return NULL;
}

struct network *network_list(const json_t *model, struct error *err)
{
    int places = 0;
    return list_network(&places, model, NULL, err);
}
