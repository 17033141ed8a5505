/* Tells the masks that Keras 3 passes along by itself from those that a user has computed. */
#include "graph/ops/mask.h"
#include "keras/network.h"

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
           (restates_mask(run, maker, value->mask) || restates_concatenation(run, maker));
}

/* At inference a dropout returns the very tensor that it was given, and Keras 3's
 * MultiHeadAttention then takes the mask off that too. */
void network_warn_of_attention_masks(const struct network_call *run, int n)
{
    const struct layer_call *node = &run->network->nodes[n];
    for (int i = 0; i < node->source_count; i++) {
        int from = run->network->nodes[node->sources[i].node].origin;
        const struct layer_call *before =
            source_of(run, &run->network->nodes[from],
                      "Dropout SpatialDropout1D AlphaDropout GaussianDropout GaussianNoise");
        if (before && run->states[from].had_mask && before->reader_count > 1)
            model_warn(
                run->scope.reader->model,
                "layer '%s' takes the mask off '%s'. When Keras evaluates, the input of that "
                "dropout loses its mask too; hpf keeps it there, as both do in training",
                network_node_path(run, n), network_node_path(run, from));
    }
}
