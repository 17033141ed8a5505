/* Recurrent layers. Each is a projection of all steps' inputs, which holds the kernel, and then the
 * recurrence, which holds the recurrent kernel and the bias. */
#include "graph/ops/conv.h"
#include "graph/ops/recurrent.h"
#include "graph/size_limits.h"
#include "keras/layers/sequence.h"

#include <stdio.h>

static const struct cell_class {
    const char *name, *store_name;
    int gates, states;
} cell_classes[] = {
    {"SimpleRNN", "simple_rnn_cell", 1, 1},
    {"GRU", "gru_cell", 3, 1},
    {"LSTM", "lstm_cell", 4, 2},
};

/* For "LSTM", "LSTMCell" and "CuDNNLSTM" alike. NULL for any other name. */
static const struct cell_class *cell_class_of(const char *name)
{
    for (int i = 0; i < COUNT_OF(cell_classes); i++)
        if (text_starts_with(name, cell_classes[i].name) ||
            text_ends_with(name, cell_classes[i].name))
            return &cell_classes[i];
    return NULL;
}

bool sequence_find_operands(const struct keras_call *call, struct sequence_operands *operands,
                            struct error *err)
{
    int first = 0;
    while (first + 1 < call->input_count && text_equal(call->keywords[first], "initial_state"))
        first++;
    if (call->input_count > 1 + MAX_STATES)
        return error_input(err, "it is given %d initial states", call->input_count - 1);
    *operands = (struct sequence_operands){{call->inputs[first]}, {call->masks[first]}};
    for (int i = 0; i < call->input_count; i++)
        if (i != first) {
            operands->inputs[++operands->state_count] = call->inputs[i];
            operands->masks[operands->state_count] = NO_TENSOR;
        }
    return true;
}

/* Keras 3 hands a layer its input's mask only if that is its one tensor. */
bool sequence_is_masked(const struct keras_call *call, const struct sequence_operands *operands)
{
    return operands->masks[0] != NO_TENSOR &&
           (call->legacy || call->names_mask || !operands->state_count);
}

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

struct recurrence {
    const struct cell_class *class;
    struct sequence_operands operands;
    struct recurrent_settings settings;
    int units;
    double input_rate;
    bool drops_by_gate, biases_forget;
};

bool sequence_read_activation(const json_t *config, const char *key, const char *usual,
                              char name[static CELL_ACTIVATION_BYTES], struct error *err)
{
    const json_t *setting = json_object_get(config, key);
    const char *given = json_is_null(setting) ? "linear" : json_string_value(setting);
    given = setting ? given : usual;
    struct activation activation;
    if (!given || !activation_find(given, &activation))
        return error_input(
            err, "'%s' must name one of Keras's activations that act on each value alone", key);
    text_copy(name, CELL_ACTIVATION_BYTES, given);
    return true;
}

static bool read_settings(const struct keras_call *call, struct recurrence *r, struct error *err)
{
    const json_t *config = call->config;
    struct recurrent_settings *own = &r->settings;
    bool stateful = false;
    int implementation = 2;
    r->settings = (struct recurrent_settings){.axis = call->step_axes, .bias = true};
    r->biases_forget = r->class->states == 2;
    own->gates = r->class->gates;
    own->cudnn = text_starts_with(call->op, "CuDNN");
    own->resets_after = own->cudnn && own->gates == 3;
    if (!setting_read_size(config, "units", &r->units, err) ||
        !json_read_int(config, "implementation", 0, &implementation, err) ||
        !json_read_flag(config, "stateful", &stateful, err) ||
        !json_read_flag(config, "use_bias", &own->bias, err) ||
        !json_read_flag(config, "unit_forget_bias", &r->biases_forget, err) ||
        !json_read_flag(config, "reset_after", &own->resets_after, err) ||
        !json_read_flag(config, "return_sequences", &own->returns_steps, err) ||
        !json_read_flag(config, "return_state", &own->returns_states, err) ||
        !json_read_flag(config, "go_backwards", &own->backwards, err) ||
        !json_read_flag(config, "zero_output_for_mask", &own->zeroes_masked, err) ||
        !setting_read_rate(config, "dropout", &r->input_rate, err) ||
        !setting_read_rate(config, "recurrent_dropout", &own->rate, err) ||
        !sequence_read_activation(config, "activation", "tanh", own->activation, err) ||
        !sequence_read_activation(config, "recurrent_activation", "sigmoid", own->gate_activation,
                                  err))
        return false;
    own->resets_after &= own->gates == 3;
    own->two_biases = own->resets_after || own->cudnn;
    own->masked = sequence_is_masked(call, &r->operands);
    own->zeroes_masked &= own->masked;
    r->drops_by_gate = r->input_rate > 0 && own->gates > 1 && (implementation < 2 || own->rate > 0);
    if (stateful)
        return error_input(err,
                           "stateful=True is not supported, since hpf treats each batch on its "
                           "own; join the parts of each sequence and save it with stateful=False");
    return shape_check_indivisible("gates", &(struct shape){3, {2, own->gates, r->units}}, err);
}

static struct shape state_shape(const struct graph *graph, const struct recurrence *r)
{
    struct shape shape = tensor_row_shape(*graph_shape(graph, r->operands.inputs[0]));
    shape.dims[shape.rank - 1] = r->units;
    return shape;
}

static bool check_operands(const struct keras_call *call, const struct recurrence *r,
                           struct error *err)
{
    const struct sequence_operands *operands = &r->operands;
    struct shape input = *graph_shape(call->graph, operands->inputs[0]);
    if (input.rank != call->step_axes + 2)
        return error_input(err, "it needs samples of %d dimensions, and gets %s",
                           call->step_axes + 2, shape_text(&input).text);
    return tensor_check_mask(call->graph, operands->masks[0], operands->inputs[0], err);
}

static bool add_projection(const struct keras_call *cell, const struct recurrence *r,
                           struct error *err)
{
    const struct recurrent_settings *own = &r->settings;
    int input = r->operands.inputs[0];
    bool by_gate = r->drops_by_gate || own->cudnn;
    if (r->input_rate > 0 && !by_gate)
        input = graph_dropout(cell->graph, input, r->input_rate, 1 << cell->step_axes);
    if (by_gate)
        graph_gate_inputs(cell->graph, input,
                          &(struct gate_inputs_settings){.axis = cell->step_axes,
                                                         .rate = r->input_rate,
                                                         .gates = own->gates,
                                                         .units = r->units,
                                                         .cudnn = own->cudnn});
    else
        graph_dense(cell->graph, input, &(struct dense_settings){.units = own->gates * r->units});
    return keras_read_weights(cell, err);
}

void sequence_bias_forget_gate(struct weight *bias, bool cudnn)
{
    struct initializer plain = bias->initializer;
    snprintf(bias->initializer.distribution, sizeof plain.distribution, "%.16s%s",
             plain.distribution, cudnn ? "+cudnn" : "+forget");
}

static bool add_bias(const struct keras_call *cell, const struct recurrence *r, struct error *err)
{
    const struct recurrent_settings *own = &r->settings;
    int columns = own->gates * r->units;
    struct shape shape = {1, {own->cudnn ? 2 * columns : columns}};
    if (own->two_biases && !own->cudnn)
        shape = (struct shape){2, {2, columns}};
    if (!keras_read_weight(cell, "bias", shape, "Zeros", err))
        return false;
    if (r->biases_forget)
        sequence_bias_forget_gate(&cell->graph->weights[cell->graph->weight_count - 1], own->cudnn);
    return true;
}

static bool add_recurrence(const struct keras_call *cell, const struct recurrence *r,
                           struct error *err)
{
    const struct recurrent_settings *own = &r->settings;
    int inputs[2 + MAX_STATES] = {graph_newest(cell->graph)};
    int count = 1;
    if (own->masked)
        inputs[count++] = graph_as_mask(cell->graph, r->operands.masks[0]);
    for (int i = 1; i <= r->operands.state_count; i++)
        inputs[count++] = r->operands.inputs[i];
    graph_recurrent(cell->graph, inputs, count, own);
    struct shape kernel = {2, {r->units, own->gates * r->units}};
    return keras_read_weight(cell, "recurrent_kernel", kernel, "Orthogonal", err) &&
           (!own->bias || add_bias(cell, r, err));
}

static void split_results(const struct keras_call *call, const struct recurrence *r)
{
    struct graph *graph = call->graph;
    const struct recurrent_settings *own = &r->settings;
    int all = graph_newest(graph);
    sequence_set_results(call, all, own->returns_steps ? r->operands.masks[0] : NO_TENSOR);
    if (!own->returns_states)
        return;
    int axis = call->step_axes;
    int steps = graph_shape(graph, all)->dims[axis] - r->class->states;
    call->results->count = 1 + r->class->states;
    for (int i = 0; i < call->results->count; i++) {
        int rows = graph_slice(graph, all, axis, i ? steps + i - 1 : 0, i ? 1 : steps, 1);
        call->results->outputs[i] =
            i == 0 && own->returns_steps ? rows : graph_reshape(graph, rows, state_shape(graph, r));
    }
}

static bool read_recurrent(const struct keras_call *call, struct error *err)
{
    struct recurrence r = {cell_class_of(call->op)};
    bool is_cell = text_ends_with(call->op, "Cell");
    if (is_cell && !json_member(call->config, "return_sequences"))
        return error_input(err, "a cell is supported only within an RNN layer");
    if (!sequence_find_operands(call, &r.operands, err) || !read_settings(call, &r, err) ||
        !check_operands(call, &r, err))
        return false;
    struct inner_call inner;
    const struct keras_call *cell =
        inner_enter(&inner, call, is_cell || r.settings.cudnn ? "" : "cell/");
    if (!add_projection(cell, &r, err) || !add_recurrence(cell, &r, err))
        return false;
    split_results(call, &r);
    return true;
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

#define RNN_SETTINGS                                                                               \
    "return_sequences return_state go_backwards stateful unroll zero_output_for_mask input_dim "   \
    "input_length initial_state sequences "
#define CELL_SETTINGS RNN_SETTINGS "units activation use_bias dropout recurrent_dropout "
#define GATED_SETTINGS CELL_SETTINGS "recurrent_activation implementation use_cudnn "

const struct keras_class sequence_recurrent_classes[] = {
    {"SimpleRNN", read_recurrent, "SimpleRNN", SEVERAL, .settings = CELL_SETTINGS "implementation"},
    {"GRU", read_recurrent, "GRU", SEVERAL, .settings = GATED_SETTINGS "reset_after"},
    {"LSTM", read_recurrent, "LSTM", SEVERAL, .settings = GATED_SETTINGS "unit_forget_bias"},
    {"SimpleRNNCell", read_recurrent, "SimpleRNNCell", SEVERAL, .settings = CELL_SETTINGS},
    {"GRUCell", read_recurrent, "GRUCell", SEVERAL, .settings = GATED_SETTINGS "reset_after"},
    {"LSTMCell", read_recurrent, "LSTMCell", SEVERAL,
     .settings = GATED_SETTINGS "unit_forget_bias"},
    {"CuDNNGRU", read_recurrent, "CuDNNGRU", SEVERAL, .settings = RNN_SETTINGS "units"},
    {"CuDNNLSTM", read_recurrent, "CuDNNLSTM", SEVERAL,
     .settings = RNN_SETTINGS "units unit_forget_bias"},
    {"RNN", read_rnn, SEVERAL, .settings = RNN_SETTINGS "cell"},
    {"Bidirectional", read_bidirectional, SEVERAL,
     .settings = "layer backward_layer merge_mode initial_state sequences"},
    {0},
};
