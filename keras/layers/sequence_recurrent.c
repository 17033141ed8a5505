/* Recurrent layers. Each is a projection of all steps' inputs, which holds the kernel, and then the
 * recurrence, which holds the recurrent kernel and the bias. */
#include "graph/ops/conv.h"
#include "graph/ops/recurrent.h"
#include "graph/size_limits.h"
#include "keras/layers/sequence.h"

#include <stdio.h>

const struct cell_class cell_classes[CELL_CLASS_COUNT] = {
    {"SimpleRNN", "simple_rnn_cell", 1, 1},
    {"GRU", "gru_cell", 3, 1},
    {"LSTM", "lstm_cell", 4, 2},
};

const struct cell_class *cell_class_of(const char *name)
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
    if (!r.class)
        return error_input(err, "it has no cell that hpf knows");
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
    {0},
};
