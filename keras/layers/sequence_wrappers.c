/* The layers that run recurrent ones: RNN with its cells, and Bidirectional. */
#include "graph/ops/movement.h"
#include "keras/layers/sequence.h"

#include <stdio.h>

/* Hands a wrapped layer the sequence and some of the states. `own` must outlive the inner call. */
static void pass_operands(struct inner_call *inner, const struct sequence_operands *all,
                          int first_state, int state_count, struct sequence_operands *own)
{
    static const char *const no_keywords[1 + MAX_STATES];
    *own = *all;
    for (int i = 1; i <= state_count; i++)
        own->inputs[i] = all->inputs[first_state + i];
    inner->call.inputs = own->inputs;
    inner->call.masks = own->masks;
    inner->call.keywords = no_keywords;
    inner->call.input_count = 1 + state_count;
}

/* Has the newest recurrence write its results in the opposite order. */
static void flip_newest(struct graph *graph)
{
    const struct unit *unit = &graph->units[graph->unit_count - 1];
    while (!text_has_word("simple_rnn gru lstm", unit->op->name))
        unit--;
    struct recurrent_settings *own = unit->settings;
    own->flips = own->returns_steps;
}

/* A copy of a wrapped layer whose settings may be changed. The caller releases it. */
static json_t *copy_layer(const json_t *layer, json_t **config)
{
    json_t *copy = json_deep_copy(layer);
    *config = json_member(copy, "config");
    return copy;
}

static bool flag_of(const json_t *config, const char *key)
{
    bool value = false;
    struct error ignored; /* the layer's own reader reports it */
    json_read_flag(config, key, &value, &ignored);
    return value;
}

/* A stack of cells is a stack of layers, all but the last of which return every step. */
static bool read_cell(struct inner_call *inner, const json_t *cell, bool last, struct error *err)
{
    static const char *const from_rnn[] = {"return_sequences", "return_state", "go_backwards",
                                           "stateful", "zero_output_for_mask"};
    json_t *config = NULL;
    json_t *layer = copy_layer(cell, &config);
    for (int i = 0; i < COUNT_OF(from_rnn); i++)
        json_object_set_new(config, from_rnn[i],
                            json_boolean(flag_of(inner->call.config, from_rnn[i])));
    if (!last)
        json_object_set_new(config, "return_sequences", json_true());
    bool ok = inner_read(inner, layer, err);
    if (ok && !last && flag_of(config, "go_backwards"))
        flip_newest(inner->call.graph);
    json_decref(layer);
    return ok;
}

static struct phrase cell_group(bool stacked, const struct cell_class *class, int number)
{
    struct phrase group = {"cell/"};
    if (stacked && number)
        snprintf(group.text, sizeof group.text, "cell/cells/%s_%d/", class->store_name, number);
    else if (stacked)
        snprintf(group.text, sizeof group.text, "cell/cells/%s/", class->store_name);
    return group;
}

static bool read_rnn(const struct keras_call *call, struct error *err)
{
    const json_t *cell = json_member(call->config, "cell");
    bool stacked = text_equal(json_text(cell, "class_name", ""), "StackedRNNCells");
    const json_t *cells = json_member(json_member(cell, "config"), "cells");
    size_t count = stacked ? json_array_size(cells) : 1;
    struct sequence_operands all;
    if (!sequence_find_operands(call, &all, err))
        return false;
    int numbers[COUNT_OF(cell_classes)] = {0};
    int states = 0;
    struct keras_results *results = call->results;
    results->count = 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *layer = stacked ? json_array_get(cells, i) : cell;
        const char *name = json_text(layer, "class_name", "?");
        const struct cell_class *class = cell_class_of(name);
        if (!class || !text_ends_with(name, "Cell"))
            return error_input(
                err, "its cell is a %s; SimpleRNNCell, GRUCell and LSTMCell are supported", name);
        if (all.state_count && states + class->states > all.state_count)
            return error_input(err, "it is given too few initial states");
        struct inner_call inner;
        struct sequence_operands own;
        inner_enter(&inner, call, cell_group(stacked, class, numbers[class - cell_classes]++).text);
        pass_operands(&inner, &all, states, all.state_count ? class->states : 0, &own);
        states += class->states;
        if (!read_cell(&inner, layer, i + 1 == count, err) ||
            !sequence_append_results(results, &inner.results, 1, err))
            return false;
        results->outputs[0] = all.inputs[0] = inner.results.outputs[0];
        results->mask = inner.results.mask;
    }
    results->sets_mask = true;
    if (all.state_count > states)
        return error_input(err, "it is given too many initial states");
    return count || error_input(err, "it has no cells");
}

/* Keras zeroes the hidden steps of both directions, so that they can be merged. */
static bool read_direction(const struct keras_call *call, const struct sequence_operands *all,
                           bool back, struct keras_results *results, struct error *err)
{
    const json_t *given = back ? json_member(call->config, "backward_layer") : NULL;
    const json_t *saved = given ? given : json_member(call->config, "layer");
    const char *name = json_text(saved, "class_name", "?");
    bool unrolled = text_starts_with(name, "ConvLSTM");
    if (!cell_class_of(name) && !text_equal(name, "RNN") && !unrolled)
        return error_input(
            err, "it holds a %s; SimpleRNN, GRU, LSTM, ConvLSTM and RNN are supported", name);
    json_t *config = NULL;
    json_t *layer = copy_layer(saved, &config);
    if (back && !given) {
        json_object_set_new(config, "go_backwards", json_boolean(!flag_of(config, "go_backwards")));
        json_object_del(layer, "shared_object_id");
    }
    json_object_set_new(config, "zero_output_for_mask",
                        json_boolean(flag_of(config, "return_sequences")));
    struct inner_call inner;
    struct sequence_operands own;
    int half = all->state_count / 2;
    inner_enter(&inner, call, back ? "backward_layer/" : "forward_layer/");
    pass_operands(&inner, all, back ? half : 0, back ? all->state_count - half : half, &own);
    bool ok = inner_read(&inner, layer, err);
    *results = inner.results;
    if (ok && back && !unrolled)
        flip_newest(call->graph);
    if (ok && back && unrolled && flag_of(config, "return_sequences")) {
        int steps = graph_shape(call->graph, results->outputs[0])->dims[0];
        results->outputs[0] =
            graph_slice(call->graph, results->outputs[0], 0, steps - 1, steps, -1);
    }
    json_decref(layer);
    return ok;
}

static bool merge_directions(const struct keras_call *call, const char *mode, int outputs[2],
                             struct error *err)
{
    static const char *const classes[][2] = {
        {"concat", "Concatenate"}, {"sum", "Add"}, {"ave", "Average"}, {"mul", "Multiply"}};
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (text_equal(mode, classes[i][0]))
            return inner_apply_class(call, classes[i][1], json_object(), outputs, 2, err);
    return error_input(err, "'merge_mode' must be concat, sum, ave, mul or None");
}

static bool read_bidirectional(const struct keras_call *call, struct error *err)
{
    struct sequence_operands all;
    struct keras_results ways[2];
    if (!sequence_find_operands(call, &all, err) ||
        !read_direction(call, &all, false, &ways[0], err) ||
        !read_direction(call, &all, true, &ways[1], err))
        return false;
    const json_t *mode = json_object_get(call->config, "merge_mode");
    int outputs[] = {ways[0].outputs[0], ways[1].outputs[0]};
    if (!json_is_null(mode) &&
        !merge_directions(call, mode ? json_string_value(mode) : "concat", outputs, err))
        return false;
    sequence_set_results(call, outputs[0], ways[0].mask);
    call->results->masks_second = json_is_null(mode);
    if (json_is_null(mode))
        call->results->outputs[call->results->count++] = outputs[1];
    return sequence_append_results(call->results, &ways[0], 1, err) &&
           sequence_append_results(call->results, &ways[1], 1, err);
}

const struct keras_class sequence_wrappers_classes[] = {
    {"RNN", read_rnn, SEVERAL, .settings = RNN_SETTINGS "cell"},
    {"Bidirectional", read_bidirectional, SEVERAL,
     .settings = "layer backward_layer merge_mode initial_state sequences"},
    {0},
};
