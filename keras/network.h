/* One call of a model, nested or not, while network.c reads its layers. */
#pragma once

#include "keras/listing.h"

struct network_call {
    struct keras_call scope;
    struct network *network;
    bool wrapped; /* all its units and weights belong to the wrapper's layer */
    bool outermost;
    struct call_state {
        struct keras_value_list results;
        int visited_sources;
        int port; /* of the outermost model's inputs, from 1 */
        bool open;
        bool had_mask; /* on any result, whether or not a reader has taken it off since */
    } * states;        /* of each of its calls of layers */
};

static inline const char *network_node_path(const struct network_call *run, int node)
{
    return run->network->entries[run->network->nodes[node].entry].path;
}

/* masks.c. Whether the call's source of that index is a mask that only repeats a tensor's own. */
bool network_is_implied_mask(const struct network_call *run, const struct layer_call *node,
                             int index);
