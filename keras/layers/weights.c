/* What Keras says of the weights that the builder adds. */
#include "keras/layers/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Numbers the weight among those of its group. */
static bool add_place(const struct keras_call *call, struct error *err)
{
    struct keras_context *context = call->context;
    const struct weight *weights = call->graph->weights;
    int own = context->place_count;
    struct keras_place *place = APPEND(context->places, context->place_count);
    place->fixed = call->frozen_on_load - call->frozen;
    int length = snprintf(place->key, sizeof place->key, "%svars/", call->store_group);
    if (length + 3 > (int)sizeof place->key)
        return error_input(err, "its wrappers are nested too deeply");
    int number = 0;
    /* No layer spreads a group over more weights than this, though a wrapped model has many. */
    const int reach = 64;
    for (int w = own - 1; w >= 0 && w > own - reach; w--)
        number += weights[w].layer == weights[own].layer &&
                  text_starts_with(context->places[w].key, place->key);
    snprintf(place->key + length, 3, "%u", (unsigned)number % 100);
    return true;
}

static struct phrase setting_key(const char *weight, const char *kind)
{
    struct phrase key;
    size_t stem = strlen(weight) - (text_ends_with(weight, "_kernel") ? strlen("_kernel") : 0);
    snprintf(key.text, sizeof key.text, "%.*s_%s", (int)stem, weight, kind);
    return key;
}

bool keras_read_weight(const struct keras_call *call, const char *name, struct shape shape,
                       const char *default_initializer, struct error *err)
{
    struct graph *graph = call->graph;
    if (!graph_check(graph, err) || !shape_check(name, &shape, err))
        return false;
    struct weight *weight = &graph->weights[call->context->place_count];
    graph_rename_weight(graph, call->context->place_count, name, shape);
    return add_place(call, err) &&
           keras_read_initializer(call, setting_key(name, "initializer").text, default_initializer,
                                  weight, err) &&
           keras_read_regularizer(call->config, setting_key(name, "regularizer").text,
                                  &weight->rules.l1, &weight->rules.l2, err) &&
           keras_read_constraint(call->config, setting_key(name, "constraint").text, weight, err);
}

static const char *usual_initializer(const char *name)
{
    static const char *const classes[][2] = {{"kernel", "GlorotUniform"},
                                             {"recurrent_kernel", "Orthogonal"},
                                             {"embeddings", "RandomUniform"},
                                             {"gamma moving_variance", "Ones"}};
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (text_has_word(classes[i][0], name))
            return classes[i][1];
    return "Zeros";
}

bool keras_read_weights(const struct keras_call *call, struct error *err)
{
    bool ok = graph_check(call->graph, err);
    while (ok && call->context->place_count < call->graph->weight_count) {
        const struct weight *next = &call->graph->weights[call->context->place_count];
        ok = keras_read_weight(call, next->name, next->shape, usual_initializer(next->name), err);
    }
    return ok;
}

bool keras_copy_weights(const struct keras_call *call, int first, struct error *err)
{
    struct keras_context *context = call->context;
    for (int w = first; context->place_count < call->graph->weight_count; w++) {
        struct keras_place place = context->places[w];
        call->graph->weights[context->place_count] = call->graph->weights[w];
        *APPEND(context->places, context->place_count) = place;
    }
    return graph_check(call->graph, err);
}

bool keras_tie_weights(struct graph *graph, struct keras_weight_run *run, int first,
                       struct error *err)
{
    if (!run->known)
        *run = (struct keras_weight_run){first, graph->weight_count - first, true};
    bool same = run->count == graph->weight_count - first;
    for (int i = 0; same && i < run->count; i++) {
        const struct weight *original = &graph->weights[run->first + i];
        struct weight *copy = &graph->weights[first + i];
        same = shape_equal(&copy->shape, &original->shape);
        copy->original = original->original;
    }
    return same || error_input(err, "it is shared, and this call's input needs other weights");
}

bool keras_share_weights(struct keras_context *context, const json_t *layer, int first,
                         struct error *err)
{
    const json_t *id = json_member(layer, "shared_object_id");
    if (!id)
        return true;
    const char *name =
        json_text(layer, "name", json_text(json_member(layer, "config"), "name", ""));
    char *key = text_format("%.0f %s", json_number_value(id), name);
    int index = names_find(&context->shared_ids, key);
    if (index < 0) {
        names_set(&context->shared_ids, key, index = context->shared_count);
        APPEND(context->shared, context->shared_count)->known = false;
    }
    free(key);
    return keras_tie_weights(&context->model->graph, &context->shared[index], first, err);
}
