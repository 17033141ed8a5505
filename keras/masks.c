/* Keras 3's masks: which it passes along by itself and which a user has computed, and which tensors
 * share one. */
#include "graph/ops/arithmetic.h"
#include "graph/ops/mask.h"
#include "graph/ops/noise.h"
#include "keras/network.h"

#include <stdlib.h>

/* NULL if that tensor has not been read. */
static const struct keras_value *known_value(const struct network_call *run,
                                             const struct call_source *source)
{
    const struct keras_value_list *results = &run->states[source->node].results;
    return source->output < results->count
               ? &run->scope.reader->values[results->values[source->output]]
               : NULL;
}

static const struct layer_call *origin_of(const struct network_call *run,
                                          const struct call_source *source)
{
    return &run->network->nodes[run->network->nodes[source->node].origin];
}

/* The call that makes a call's first tensor, if that call is of one of these classes. Or NULL. */
static const struct layer_call *source_of(const struct network_call *run,
                                          const struct layer_call *node, const char *classes)
{
    bool fits =
        node && node->source_count > 0 && entry_is(&run->network->entries[node->entry], classes);
    return fits ? origin_of(run, node->sources) : NULL;
}

/* Whether a call computes just what an Embedding or a Masking layer made `mask` from. */
static bool restates_mask(const struct network_call *run, const struct layer_call *node, int mask)
{
    const struct graph *graph = run->scope.graph;
    const struct layer_call *within = source_of(run, node, "ops.Any");
    if (within && entry_axis(&run->network->entries[node->entry]) != -1)
        return false;
    node = within ? within : node;
    const struct keras_value *value =
        source_of(run, node, "ops.NotEqual") && node->source_count == 1
            ? known_value(run, node->sources)
            : NULL;
    const json_t *other = json_array_get(node->constants, 1);
    const struct unit *unit = graph_writer(graph, mask);
    const struct mask_settings *settings = unit->settings;
    return value && unit_is(unit, "mask") && unit->inputs[0] == value->tensor &&
           settings->rank + (within != NULL) == graph_shape(graph, value->tensor)->rank &&
           json_is_number(other) && json_number_value(other) == settings->hidden_value;
}

/* A Concatenate layer widens each mask to its tensor's shape, which no user has a reason to do. */
static bool restates_concatenation(const struct network_call *run, const struct layer_call *node)
{
    const struct layer_call *part =
        source_of(run, source_of(run, node, "ops.Any"), "ops.Concatenate");
    if (source_of(run, part, "ops.LogicalOr"))
        return source_of(run, origin_of(run, &part->sources[part->source_count - 1]),
                         "ops.ZerosLike");
    return source_of(run, part, "ops.BroadcastTo");
}

/* Whether it may come from mask_by_mode. */
static bool may_depend_on_mode(const struct graph *graph, int mask)
{
    bool *feeds = NEW(bool, graph->unit_count);
    bool found = false;
    feeds[graph->tensors[mask]->unit] = true;
    for (int u = graph->tensors[mask]->unit; u >= 0 && !found; u--) {
        found = feeds[u] && unit_is(&graph->units[u], "where");
        for (int i = 0; feeds[u] && i < graph->units[u].input_count; i++)
            feeds[graph->tensors[graph->units[u].inputs[i]]->unit] = true;
    }
    free(feeds);
    return found;
}

/* Keras 3 spells out as operations the masks that it passes along by itself, so these look like a
 * user's. All are computed as spelt, except where that would only repeat the tensor's own mask.
 * MultiHeadAttention always takes the query's own. */
bool network_is_implied_mask(const struct network_call *run, const struct layer_call *node,
                             int index)
{
    const struct call_source *source = &node->sources[index];
    if (!source->is_mask || source->masked < 0)
        return false;
    if (text_equal(source->keyword, "query_mask") && !run->scope.legacy &&
        entry_is(&run->network->entries[node->entry], "MultiHeadAttention"))
        return true;
    const struct keras_value *value = known_value(run, &node->sources[source->masked]);
    const struct layer_call *maker = origin_of(run, source);
    return value && value->mask != NO_TENSOR &&
           (restates_mask(run, maker, value->mask) ||
            (restates_concatenation(run, maker) &&
             !may_depend_on_mode(run->scope.graph, value->mask)));
}

void keras_note_same_tensor(struct keras_reader *reader, const json_t *layer, int input,
                            int *result)
{
    struct keras_value *given = &reader->values[input];
    struct keras_value *made = &reader->values[*result];
    if (keras_returns_input(layer)) {
        made->alike = given->alike;
        *given = *made;
        *result = input;
    } else if (keras_is_noise(layer)) {
        made->alike = given->alike = given->alike ? given->alike : input + 1;
    }
}

/* Ones stand for no mask. */
static int mask_by_mode(struct graph *graph, int training, int inference)
{
    if (training == inference)
        return training;
    int either = training != NO_TENSOR ? training : inference;
    int ones = graph_affine(graph, either, 0, 1);
    return graph_where(graph, graph_in_training(graph, either),
                       training != NO_TENSOR ? training : ones,
                       inference != NO_TENSOR ? inference : ones);
}

void keras_set_mask(struct keras_reader *reader, int value, int mask)
{
    struct keras_value *own = &reader->values[value];
    if (own->mask == mask)
        return;
    own->mask = mask;
    for (int v = 0; own->alike && v < reader->value_count; v++)
        if (reader->values[v].alike == own->alike)
            reader->values[v].mask = mask_by_mode(reader->graph, reader->values[v].mask, mask);
}
