/* The order in which Keras 3 runs a model's calls: those furthest from the outputs first. It shows
 * in the results, since MultiHeadAttention takes the mask off a tensor that others may read. */
#include "base/numbers.h"
#include "keras/listing.h"

#include <stdlib.h>

struct call_order {
    int node, depth;
    int arrival; /* from 1: when the walk back from the outputs first met it */
};

/* Lists the calls that the outputs need, each after its sources, and returns their number. */
static int list_needed(const struct network *network, int *needed)
{
    int *stack = NEW(int, network->node_count);
    int *progress = NEW(int, network->node_count); /* 0 if unseen, else 1 + the sources taken */
    int count = 0;
    for (int i = 0; i < network->output_count; i++) {
        stack[0] = network->outputs[i].node;
        if (progress[stack[0]])
            continue;
        progress[stack[0]] = 1;
        for (int top = 0; top >= 0;) {
            const struct layer_call *node = &network->nodes[stack[top]];
            if (progress[stack[top]] > node->source_count) {
                needed[count++] = stack[top--];
                continue;
            }
            int next = node->sources[progress[stack[top]]++ - 1].node;
            if (!progress[next]) {
                progress[next] = 1;
                stack[++top] = next;
            }
        }
    }
    free(stack);
    free(progress);
    return count;
}

/* A call of a shared layer is at least as deep as the calls of that layer that were met before. */
static void find_depths(const struct network *network, struct call_order *orders)
{
    int *needed = NEW(int, network->node_count);
    int *layer_depths = NEW(int, network->entry_count);
    int arrivals = 0;
    for (int i = list_needed(network, needed) - 1; i >= 0; i--) {
        const struct layer_call *node = &network->nodes[needed[i]];
        struct call_order *order = &orders[needed[i]];
        order->arrival = order->arrival ? order->arrival : ++arrivals;
        order->depth = layer_depths[node->entry] = MAX(order->depth, layer_depths[node->entry]);
        for (int s = 0; s < node->source_count; s++) {
            struct call_order *source = &orders[node->sources[s].node];
            source->arrival = source->arrival ? source->arrival : ++arrivals;
            source->depth = MAX(source->depth, order->depth + 1);
        }
    }
    free(needed);
    free(layer_depths);
}

static int compare_orders(const void *a, const void *b)
{
    const struct call_order *first = a;
    const struct call_order *second = b;
    return first->depth != second->depth ? second->depth - first->depth
                                         : first->arrival - second->arrival;
}

/* Besides such layers, Keras 3's masks have these operations that change nothing. */
static bool hands_on(const struct network *network, const struct layer_call *node)
{
    const struct entry *entry = &network->entries[node->entry];
    if (node->source_count == 2 && entry_is(entry, "ops.LogicalOr"))
        return network->nodes[node->sources[0].node].origin ==
                   network->nodes[node->sources[1].node].origin &&
               node->sources[0].output == node->sources[1].output;
    return node->source_count == 1 && (keras_returns_input(entry->json) ||
                                       (entry_is(entry, "ops.ConvertToTensor") &&
                                        !json_member(json_member(entry->json, "config"), "dtype")));
}

static void find_origins(struct network *network)
{
    int *needed = NEW(int, network->node_count);
    for (int n = 0; n < network->node_count; n++)
        network->nodes[n].origin = network->nodes[n].inference_origin = n;
    for (int i = 0, count = list_needed(network, needed); i < count; i++) {
        struct layer_call *node = &network->nodes[needed[i]];
        bool unchanged = hands_on(network, node);
        if (unchanged)
            node->origin = network->nodes[node->sources[0].node].origin;
        if (unchanged ||
            (node->source_count == 1 && keras_is_noise(network->entries[node->entry].json)))
            node->inference_origin = network->nodes[node->sources[0].node].inference_origin;
    }
    free(needed);
}

static bool may_erase_masks(const struct network *network)
{
    for (int i = 0; i < network->entry_count; i++)
        if (network->entries[i].nested || entry_is(&network->entries[i], "MultiHeadAttention"))
            return true;
    return false;
}

void network_order_readers(struct network *network)
{
    find_origins(network);
    if (!may_erase_masks(network))
        return;
    struct call_order *orders = NEW(struct call_order, network->node_count);
    for (int n = 0; n < network->node_count; n++)
        orders[n].node = n;
    find_depths(network, orders);
    qsort(orders, (size_t)network->node_count, sizeof *orders, compare_orders);
    for (int i = 0; i < network->node_count; i++) {
        struct layer_call *node = &network->nodes[orders[i].node];
        if (!orders[i].arrival || keras_is_operation(network->entries[node->entry].json))
            continue;
        for (int s = 0; s < node->source_count; s++) {
            struct layer_call *read =
                &network->nodes[network->nodes[node->sources[s].node].inference_origin];
            if (read->last_reader == node)
                continue;
            node->sources[s].earlier_reader = read->last_reader;
            read->last_reader = node;
        }
    }
    free(orders);
}
