/* ConvLSTM, unrolled: each step has two convolutions with copies of the weights. So the steps run
 * on the convolutions' own kernels, and a pipeline may be cut between them. */
#include "graph/ops/conv.h"
#include "graph/ops/recurrent.h"
#include "keras/layers/sequence.h"
#include "keras/layers/spatial.h"

#include <stdlib.h>

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATES };
enum { MOST_STEPS = 10000 };

/* The convolution of a step's input, or of the state. With dropout each gate sees other values, so
 * it has a group for each gate, which reads a copy of its own. The kernel is the same. */
struct gate_conv {
    struct conv_settings conv;
    double rate;
    int factors; /* of the dropout, which all steps share; or NO_TENSOR */
};

struct conv_lstm {
    const struct keras_call *cell;
    struct sequence_operands operands;
    struct gate_conv input, recurrent;
    struct shape step, state; /* with the channels last */
    char activation[CELL_ACTIVATION_BYTES], gate_activation[CELL_ACTIVATION_BYTES];
    bool channels_first, biases_forget, masked, zeroes_masked;
    bool backwards, returns_steps, returns_states;
};

/* What one step hands to the next. The output differs from `h` only where steps are masked. */
struct conv_lstm_state {
    int h, c, output;
};

static bool read_settings(const struct keras_call *call, struct conv_lstm *r, struct error *err)
{
    const json_t *config = call->config;
    r->recurrent.conv.bias = r->biases_forget = true;
    r->channels_first = text_equal(json_text(config, "data_format", NULL), "channels_first");
    if (!json_read_flag(config, "use_bias", &r->recurrent.conv.bias, err) ||
        !json_read_flag(config, "unit_forget_bias", &r->biases_forget, err) ||
        !json_read_flag(config, "return_sequences", &r->returns_steps, err) ||
        !json_read_flag(config, "return_state", &r->returns_states, err) ||
        !json_read_flag(config, "go_backwards", &r->backwards, err) ||
        !json_read_flag(config, "zero_output_for_mask", &r->zeroes_masked, err) ||
        !setting_read_rate(config, "dropout", &r->input.rate, err) ||
        !setting_read_rate(config, "recurrent_dropout", &r->recurrent.rate, err) ||
        !sequence_read_activation(config, "activation", "tanh", r->activation, err) ||
        !sequence_read_activation(config, "recurrent_activation", "sigmoid", r->gate_activation,
                                  err))
        return false;
    r->masked = sequence_is_masked(call, &r->operands);
    r->zeroes_masked &= !call->legacy; /* Keras 2 ignores it here */
    return true;
}

static bool read_windows(const struct keras_call *call, struct conv_lstm *r, struct error *err)
{
    const struct shape *in = graph_shape(call->graph, r->operands.inputs[0]);
    int rank = (call->op[0] - '0') + 1;
    if (in->rank != rank + 1 || in->dims[0] > MOST_STEPS)
        return error_input(err, "it needs up to %d steps of %d dimensions, and gets %s", MOST_STEPS,
                           rank, shape_text(in).text);
    r->step = shape_pick(in, r->channels_first ? ~3 : ~1, false);
    shape_extend(&r->step, &in->dims[1], r->channels_first);
    struct keras_call step = *call;
    step.shape = r->step;
    int filters = 0;
    if (!setting_read_size(call->config, "filters", &filters, err) ||
        !op_set_length(&r->input.conv.filters, (int64_t)GATES * filters, err) ||
        !spatial_read_window(&step, false, &r->input.conv.window, err) ||
        !window_infer(&r->input.conv.window, &r->step, &r->state, err))
        return false;
    r->state.dims[rank - 1] = filters;
    r->recurrent.conv.filters = r->input.conv.filters;
    for (int i = 0; i < rank - 1; i++) {
        struct window_axis *axis = &r->recurrent.conv.window.axes[i];
        *axis = (struct window_axis){
            .size = r->input.conv.window.axes[i].size, .stride = 1, .dilation = 1};
        window_pad_evenly(axis, r->state.dims[i], r->state.dims[i]);
    }
    return true;
}

static int add_channels_last(const struct conv_lstm *r, int x)
{
    return r->channels_first ? graph_move_last(r->cell->graph, x, 1) : x;
}

static int add_saved_order(const struct conv_lstm *r, int x)
{
    return r->channels_first ? graph_move_back(r->cell->graph, x, 1) : x;
}

static bool start(const struct conv_lstm *r, struct conv_lstm_state *state, struct error *err)
{
    struct graph *graph = r->cell->graph;
    const struct sequence_operands *operands = &r->operands;
    const struct shape *in = graph_shape(graph, operands->inputs[0]);
    if (r->masked && shape_elements(graph_shape(graph, operands->masks[0])) != (size_t)in->dims[0])
        return error_input(err, "its mask is %s, and must have one value for each of %d steps",
                           shape_text(graph_shape(graph, operands->masks[0])).text, in->dims[0]);
    int zeros = graph_broadcast(graph, graph_scalar(graph, 0), r->state);
    *state = (struct conv_lstm_state){.h = zeros, .c = zeros, .output = zeros};
    if (operands->state_count == 0)
        return true;
    if (operands->state_count == 2) {
        state->h = add_channels_last(r, operands->inputs[1]);
        state->c = add_channels_last(r, operands->inputs[2]);
    }
    return (operands->state_count == 2 && shape_equal(graph_shape(graph, state->h), &r->state) &&
            shape_equal(graph_shape(graph, state->c), &r->state)) ||
           error_input(err, "it needs two initial states of %s", shape_text(&r->state).text);
}

static int project(struct graph *graph, struct gate_conv *projection, int x)
{
    if (projection->rate == 0)
        return graph_conv(graph, x, &projection->conv);
    x = graph_concatenate(graph, (int[]){x, x, x, x}, GATES, graph_shape(graph, x)->rank - 1);
    if (projection->factors == NO_TENSOR) {
        struct shape shape = *graph_shape(graph, x);
        int ones = graph_broadcast(graph, graph_scalar(graph, 1), shape);
        projection->factors = graph_dropout(graph, ones, projection->rate, 0);
    }
    projection->conv.groups = GATES;
    return graph_conv(graph, graph_merge(graph, "multiply", x, projection->factors),
                      &projection->conv);
}

static bool read_kernel(const struct conv_lstm *r, const char *name, const struct shape *in,
                        const char *initializer, struct error *err)
{
    struct shape shape = {0};
    for (int i = 0; i < in->rank - 1; i++)
        shape_extend(&shape, &r->input.conv.window.axes[i].size, 1);
    shape_extend(&shape, (int[]){shape_channels(in), r->input.conv.filters}, 2);
    return keras_read_weight(r->cell, name, shape, initializer, err);
}

static bool read_weights(const struct conv_lstm *r, struct error *err)
{
    struct graph *graph = r->cell->graph;
    if (!read_kernel(r, "kernel", &r->step, "GlorotUniform", err) ||
        !read_kernel(r, "recurrent_kernel", &r->state, "Orthogonal", err) ||
        !keras_read_weights(r->cell, err))
        return false;
    if (r->recurrent.conv.bias && r->biases_forget)
        sequence_bias_forget_gate(&graph->weights[graph->weight_count - 1], false);
    return true;
}

static void add_step(struct conv_lstm *r, int step, struct conv_lstm_state *state)
{
    struct graph *graph = r->cell->graph;
    int x = graph_slice(graph, r->operands.inputs[0], 0, step, 1, 1);
    x = add_channels_last(r, graph_reshape(graph, x, shape_pick(graph_shape(graph, x), ~1, false)));
    x = project(graph, &r->input, x);
    x = graph_merge(graph, "add", x, project(graph, &r->recurrent, state->h));
    int filters = shape_channels(&r->state);
    int first =
        graph_split(graph, x,
                    &(struct split_settings){.axis = r->state.rank - 1,
                                             .lengths = {filters, filters, filters, filters}});
    if (graph->failure)
        return;
    int gates[GATES];
    for (int g = 0; g < GATES; g++)
        gates[g] =
            graph_function(graph, first + g, g == CANDIDATE ? r->activation : r->gate_activation);
    int kept = graph_merge(graph, "multiply", gates[FORGET_GATE], state->c);
    int c = graph_merge(graph, "add", kept,
                        graph_merge(graph, "multiply", gates[INPUT_GATE], gates[CANDIDATE]));
    int h =
        graph_merge(graph, "multiply", gates[OUTPUT_GATE], graph_function(graph, c, r->activation));
    if (!r->masked) {
        *state = (struct conv_lstm_state){.h = h, .c = c, .output = h};
        return;
    }
    int shown = graph_slice(graph, graph_as_mask(graph, r->operands.masks[0]), 0, step, 1, 1);
    shown = graph_reshape(graph, shown, (struct shape){0});
    state->output =
        graph_where(graph, shown, h, r->zeroes_masked ? graph_scalar(graph, 0) : state->output);
    state->h = graph_where(graph, shown, h, state->h);
    state->c = graph_where(graph, shown, c, state->c);
}

/* Leaves each step's output in `outputs`, with an axis for the steps. */
static bool unroll(struct conv_lstm *r, int steps, struct conv_lstm_state *state, int *outputs,
                   struct error *err)
{
    struct graph *graph = r->cell->graph;
    int first_weight = graph->weight_count;
    for (int i = 0; i < steps; i++) {
        add_step(r, r->backwards ? steps - 1 - i : i, state);
        if (!(i ? keras_copy_weights(r->cell, first_weight, err) : read_weights(r, err)))
            return false;
        int output = add_saved_order(r, state->output);
        struct shape shape = {1, {1}};
        shape_extend(&shape, graph_shape(graph, output)->dims, r->state.rank);
        outputs[i] = r->returns_steps ? graph_reshape(graph, output, shape) : output;
    }
    return true;
}

/* The row's op is the number of spatial axes. */
static bool read_conv_lstm(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct inner_call inner;
    struct conv_lstm r = {.cell = inner_enter(&inner, call, "cell/"),
                          .input.factors = NO_TENSOR,
                          .recurrent.factors = NO_TENSOR};
    struct conv_lstm_state state;
    if (!sequence_find_operands(call, &r.operands, err) || !read_settings(call, &r, err) ||
        !read_windows(call, &r, err) || !start(&r, &state, err))
        return false;
    int steps = graph_shape(graph, r.operands.inputs[0])->dims[0];
    int *outputs = NEW(int, steps);
    bool ok = unroll(&r, steps, &state, outputs, err);
    if (ok && r.returns_steps)
        sequence_set_results(call, graph_concatenate(graph, outputs, steps, 0),
                             r.operands.masks[0]);
    else if (ok)
        sequence_set_results(call, graph_identity(graph, outputs[steps - 1]), NO_TENSOR);
    free(outputs);
    for (int i = 0; ok && r.returns_states && i < 2; i++)
        call->results->outputs[call->results->count++] = add_saved_order(&r, i ? state.c : state.h);
    return ok;
}

#define CONV_LSTM(axes)                                                                            \
    {                                                                                              \
        "ConvLSTM" #axes "D", read_conv_lstm, #axes,                                               \
            .merges = true,                                                                        \
            .settings = "filters kernel_size strides padding dilation_rate activation "            \
                        "recurrent_activation use_bias unit_forget_bias dropout "                  \
                        "recurrent_dropout return_sequences return_state go_backwards unroll "     \
                        "zero_output_for_mask initial_state sequences"                             \
    }

const struct keras_class sequence_conv_lstm_classes[] = {
    CONV_LSTM(1),
    CONV_LSTM(2),
    CONV_LSTM(3),
    {0},
};
