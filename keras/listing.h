/* A model in the plain form, with its references resolved. It points into the model's JSON. */
#pragma once

#include "keras/private.h"

/* A tensor that a node is given. */
struct call_source {
    const char *keyword; /* or NULL */
    int node, output;
    bool is_mask;
    int masked; /* the source that a mask belongs to, or -1 */
    const struct layer_call
        *earlier_reader; /* of the same call's results, in Keras 3's order; or NULL */
};

/* One call of a layer. */
struct layer_call {
    int entry;
    struct call_source *sources;
    int source_count;
    json_t *arguments, *constants;
    const json_t *training; /* that argument, or NULL */
    int origin;             /* the call whose result it hands on unchanged, or itself */
    int inference_origin;   /* likewise when dropouts do so too */
    /* Of its results, or of those that others hand on at inference. Set only where the readers'
     * order can matter. */
    const struct layer_call *last_reader;
};

struct entry {
    const json_t *json;
    const char *name;
    char *path, *store_key; /* both begin with those of the models around it */
    int place;              /* among all layers of the file */
    int first_node, node_count;
    struct network *nested;
    struct keras_weight_run weights;
};

struct network {
    const json_t *json;
    struct entry *entries;
    struct layer_call *nodes;
    struct call_source *inputs, *outputs;
    int entry_count, node_count, input_count, output_count;
    struct names by_name;
};

struct network *network_list(const json_t *model, struct error *err);
void network_free(struct network *network); /* accepts NULL */

/* order.c: fills in the origin and the readers of each call. */
void network_order_readers(struct network *network);

/* `classes` have spaces between. */
bool entry_is(const struct entry *entry, const char *classes);
bool entry_is_input(const struct entry *entry);
double entry_axis(const struct entry *entry); /* NAN unless it has just one */
