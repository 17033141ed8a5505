#include "graph/ops/recurrent.h"

#include <inttypes.h>

#define GATE(member) FIELD(struct gate_inputs_settings, member)
#define CELL(member) FIELD(struct recurrent_settings, member)

static const struct field gate_fields[] = {GATE(axis),  GATE(rate),   GATE(gates), GATE(units),
                                           GATE(cudnn), GATE(always), {0}};
static const struct field cell_fields[] = {CELL(axis),
                                           CELL(bias),
                                           CELL(rate),
                                           CELL(gates),
                                           CELL(activation),
                                           CELL(gate_activation),
                                           CELL(masked),
                                           CELL(zeroes_masked),
                                           CELL(backwards),
                                           CELL(flips),
                                           CELL(returns_steps),
                                           CELL(returns_states),
                                           CELL(resets_after),
                                           CELL(two_biases),
                                           CELL(cudnn),
                                           CELL(always),
                                           {0}};

static bool check_steps(const struct shape *in, int axis, struct error *err)
{
    return (axis >= 0 && axis == in->rank - 2) ||
           error_input(err, "it needs samples of %" PRId64 " dimensions, and gets %s",
                       (int64_t)axis + 2, shape_text(in).text);
}

static bool infer_gate_inputs(struct op_shapes *shapes, struct error *err)
{
    const struct gate_inputs_settings *own = shapes->settings;
    struct shape kernel = {2, {shape_channels(shapes->in)}};
    if (own->gates < 1 || own->gates > 4)
        return error_input(err, "'gates' must be from 1 to 4");
    if (!check_steps(shapes->in, own->axis, err) || !op_check_rate(own->rate, err) ||
        !op_set_length(&kernel.dims[1], (int64_t)own->gates * own->units, err))
        return false;
    shapes->out->dims[own->axis + 1] = kernel.dims[1];
    op_add_weight(shapes, "kernel", kernel, START_RANDOM);
    return true;
}

static bool check_cell(const struct recurrent_settings *own, int gates, struct error *err)
{
    struct activation activation;
    if (own->gates != gates || (own->resets_after && gates != 3) ||
        own->two_biases != (own->resets_after || own->cudnn) ||
        (own->cudnn && gates == 3 && !own->resets_after) || (own->flips && !own->returns_steps))
        return error_input(err, "its settings contradict each other, or its op");
    return op_check_rate(own->rate, err) &&
           ((activation_find(own->activation, &activation) &&
             activation_find(own->gate_activation, &activation)) ||
            error_input(err, "its activations must act on each value alone"));
}

static bool check_states(const struct op_shapes *shapes, int states, const struct shape *state,
                         struct error *err)
{
    const struct recurrent_settings *own = shapes->settings;
    const struct shape *in = shapes->in;
    int given = shapes->input_count - 1 - own->masked;
    if (given && given != states)
        return error_input(err, "it has %s, and is given %d",
                           text_count(states, "state", "states").text, given);
    for (int i = 1 + own->masked; i < shapes->input_count; i++)
        if (!shape_equal(&in[i], state))
            return error_input(err, "its states are %s, and it is given one of %s",
                               shape_text(state).text, shape_text(&in[i]).text);
    return !own->masked || shape_elements(&in[1]) == shape_pixels(in) ||
           error_input(err, "its mask must have a value for each step");
}

static bool infer_cell(struct op_shapes *shapes, int gates, struct error *err)
{
    const struct recurrent_settings *own = shapes->settings;
    struct shape *out = shapes->out;
    int columns = shape_channels(out);
    int states = gates == 4 ? 2 : 1;
    if (!check_cell(own, gates, err) || !check_steps(out, own->axis, err))
        return false;
    if (columns % gates)
        return error_input(err, "%d channels do not make %d gates", columns, gates);
    int *rows = &out->dims[own->axis];
    rows[1] = columns / gates;
    struct shape state = shape_pick(out, ~(1 << own->axis), false);
    op_add_weight(shapes, "recurrent_kernel", (struct shape){2, {rows[1], columns}}, START_RANDOM);
    if (own->bias)
        op_add_weight(shapes, "bias",
                      own->two_biases ? (struct shape){2, {2, columns}}
                                      : (struct shape){1, {columns}},
                      START_ZEROS);
    int64_t count = (own->returns_steps ? rows[0] : 1) + (int64_t)own->returns_states * states;
    if (!op_set_length(rows, count, err))
        return false;
    if (!own->returns_steps && !own->returns_states)
        *out = state;
    return check_states(shapes, states, &state, err);
}

static bool infer_simple(struct op_shapes *shapes, struct error *err)
{
    return infer_cell(shapes, 1, err);
}

static bool infer_gru(struct op_shapes *shapes, struct error *err)
{
    return infer_cell(shapes, 3, err);
}

static bool infer_lstm(struct op_shapes *shapes, struct error *err)
{
    return infer_cell(shapes, 4, err);
}

#define RECURRENT(rule)                                                                            \
    OP_INPUTS(1, 9), rule, OP_SETTINGS(recurrent_settings, cell_fields), .has_floor = true

const struct op recurrent_ops[] = {
    {"gate_inputs", OP_INPUTS(1, 1), infer_gate_inputs,
     OP_SETTINGS(gate_inputs_settings, gate_fields), .has_weight_pass = true},
    {"simple_rnn", RECURRENT(infer_simple)},
    {"gru", RECURRENT(infer_gru)},
    {"lstm", RECURRENT(infer_lstm)},
    {0},
};
