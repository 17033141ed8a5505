#include "graph/ops/recurrent.h"
#include "tests/kernels/sequence_reference.h"
#include "tests/kernels/sequence_tape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What the projections of the inputs and of the state have in common. */
struct projection {
    int sequences; /* in a sample */
    int gates, ins, units;
    double rate;
    bool cudnn;
};

static int kernel_index(const struct projection *j, int in, int gate, int unit)
{
    int at = j->cudnn ? unit * j->ins + in : in * j->units + unit;
    return (at / j->units * j->gates + gate) * j->units + at % j->units;
}

static double kept(const struct problem *p, const struct projection *j, int sequence, int gate,
                   int channel)
{
    int row = sequence % j->sequences * j->gates + gate;
    return reference_kept(p, j->rate, reference_sample_key(p, sequence / j->sequences),
                          row * j->ins + channel);
}

void reference_gate_inputs(struct problem *p)
{
    const struct gate_inputs_settings *s = p->unit->settings;
    int outs = shape_channels(unit_shape(p->unit));
    int units = outs / s->gates;
    int ins = shape_channels(input_shape(p, 0));
    int steps = unit_shape(p->unit)->dims[s->axis];
    struct projection projection = {.sequences = reference_sequences(p, s->axis),
                                    .gates = s->gates,
                                    .ins = ins,
                                    .units = units,
                                    .rate = s->rate,
                                    .cudnn = s->cudnn};
    for (int i = 0; i < (int)p->out.count; i++)
        for (int c = 0; c < ins; c++) {
            int gate = i % outs / units;
            int x = i / outs * ins + c;
            int w = kernel_index(&projection, c, gate, i % units);
            double factor = kept(p, &projection, i / outs / steps, gate, c);
            add_term(p, (size_t)i, &p->in[0], (size_t)x, factor * p->weights[0].values[w]);
            p->weights[0].gradient[w] += factor * p->in[0].values[x] * p->out.gradient[i];
        }
}

enum { MAX_UNITS = 130 };

struct recurrence_problem {
    struct problem *p;
    const struct recurrent_settings *settings;
    struct projection projection;
    struct tape tape;
    term in[MAX_OPERANDS], kernel, bias, zero;
    int units, steps;
    int sequence, time;
    term states[2][MAX_UNITS];
};

static term activate(struct recurrence_problem *r, const char *name, term x)
{
    double z = tape_value(&r->tape, x);
    double sigmoid = 1 / (1 + exp(-z));
    if (text_equal(name, "tanh"))
        return tape_apply(&r->tape, x, tanh(z), 1 - tanh(z) * tanh(z));
    if (text_equal(name, "sigmoid"))
        return tape_apply(&r->tape, x, sigmoid, sigmoid * (1 - sigmoid));
    if (text_equal(name, "softsign"))
        return tape_apply(&r->tape, x, z / (1 + fabs(z)), 1 / pow(1 + fabs(z), 2));
    assert_string_equal(name, "hard_sigmoid");
    return tape_apply(&r->tape, x, fmin(fmax(z / 6 + 0.5, 0), 1), (fabs(z) < 3) / 6.0);
}

static term from_input(struct recurrence_problem *r, int gate, int unit)
{
    int row = r->sequence * r->steps + r->time;
    term x = r->in[0] + (row * r->settings->gates + gate) * r->units + unit;
    return r->settings->bias ? tape_add(&r->tape, x, r->bias + gate * r->units + unit) : x;
}

static term from_state(struct recurrence_problem *r, const term *state, int gate, int unit)
{
    bool bias = r->settings->bias && r->settings->two_biases;
    term sum = bias ? r->bias + (r->settings->gates + gate) * r->units + unit : r->zero;
    for (int c = 0; c < r->units; c++) {
        term dropped =
            tape_line(&r->tape, state[c], kept(r->p, &r->projection, r->sequence, gate, c), 0);
        sum = tape_add_product(&r->tape, sum, dropped,
                               r->kernel + kernel_index(&r->projection, c, gate, unit));
    }
    return sum;
}

static term gate_of(struct recurrence_problem *r, const char *activation, int gate, int unit)
{
    term sum =
        tape_add(&r->tape, from_input(r, gate, unit), from_state(r, r->states[0], gate, unit));
    return activate(r, activation, sum);
}

static void step_lstm(struct recurrence_problem *r, term next[2][MAX_UNITS])
{
    const char *gated = r->settings->gate_activation;
    struct tape *t = &r->tape;
    for (int u = 0; u < r->units; u++) {
        term remembered = tape_multiply(t, gate_of(r, gated, 1, u), r->states[1][u]);
        term candidate = gate_of(r, r->settings->activation, 2, u);
        next[1][u] = tape_add_product(t, remembered, gate_of(r, gated, 0, u), candidate);
        term shown = activate(r, r->settings->activation, next[1][u]);
        next[0][u] = tape_multiply(t, gate_of(r, gated, 3, u), shown);
    }
}

static void step_gru(struct recurrence_problem *r, term next[2][MAX_UNITS])
{
    struct tape *t = &r->tape;
    term resets[MAX_UNITS] = {0};
    term reset_state[MAX_UNITS] = {0};
    for (int u = 0; u < r->units; u++) {
        resets[u] = gate_of(r, r->settings->gate_activation, 1, u);
        reset_state[u] = tape_multiply(t, resets[u], r->states[0][u]);
    }
    for (int u = 0; u < r->units; u++) {
        term inner = r->settings->resets_after
                         ? tape_multiply(t, resets[u], from_state(r, r->states[0], 2, u))
                         : from_state(r, reset_state, 2, u);
        term candidate =
            activate(r, r->settings->activation, tape_add(t, from_input(r, 2, u), inner));
        term update = gate_of(r, r->settings->gate_activation, 0, u);
        term remembered = tape_multiply(t, update, r->states[0][u]);
        next[0][u] = tape_add_product(t, remembered, tape_line(t, update, -1, 1), candidate);
    }
}

static void take_step(struct recurrence_problem *r)
{
    term next[2][MAX_UNITS] = {0};
    if (r->p->unit->op == op_find("lstm"))
        step_lstm(r, next);
    else if (r->p->unit->op == op_find("gru"))
        step_gru(r, next);
    else
        for (int u = 0; u < r->units; u++)
            next[0][u] = gate_of(r, r->settings->activation, 0, u);
    memcpy(r->states, next, sizeof next);
}

static void write_row(struct recurrence_problem *r, int rows, int row, const term *terms)
{
    for (int u = 0; u < r->units; u++)
        tape_write(&r->tape, r->p, (r->sequence * rows + row) * r->units + u, terms[u]);
}

static void run_sequence(struct recurrence_problem *r)
{
    const struct recurrent_settings *s = r->settings;
    int states = r->p->unit->op == op_find("lstm") ? 2 : 1;
    int rows = (s->returns_steps ? r->steps : 1) + s->returns_states * states;
    int given = r->p->unit->input_count - 1 - s->masked;
    term output[MAX_UNITS] = {0};
    for (int u = 0; u < r->units; u++) {
        output[u] = r->zero;
        for (int i = 0; i < states; i++)
            r->states[i][u] =
                given ? r->in[1 + s->masked + i] + r->sequence * r->units + u : r->zero;
    }
    for (int step = 0; step < r->steps; step++) {
        r->time = s->backwards ? r->steps - 1 - step : step;
        bool live = !s->masked || r->p->in[1].values[r->sequence * r->steps + r->time] != 0;
        if (live)
            take_step(r);
        for (int u = 0; u < r->units && (live || s->zeroes_masked); u++)
            output[u] = live ? r->states[0][u] : r->zero;
        if (s->returns_steps)
            write_row(r, rows, s->flips ? r->steps - 1 - step : step, output);
    }
    if (!s->returns_steps)
        write_row(r, rows, 0, output);
    for (int i = 0; s->returns_states && i < states; i++)
        write_row(r, rows, rows - states + i, r->states[i]);
}

void reference_recurrent(struct problem *p)
{
    const struct recurrent_settings *s = p->unit->settings;
    struct recurrence_problem r = {p, s};
    r.units = shape_channels(unit_shape(p->unit));
    r.steps = input_shape(p, 0)->dims[s->axis];
    r.projection = (struct projection){.sequences = reference_sequences(p, s->axis),
                                       .gates = s->gates,
                                       .ins = r.units,
                                       .units = r.units,
                                       .rate = s->rate,
                                       .cudnn = s->cudnn};
    assert_true(r.units <= MAX_UNITS);
    r.zero = tape_constant(&r.tape, 0);
    for (int i = 0; i < p->unit->input_count; i++)
        r.in[i] = tape_read(&r.tape, &p->in[i]);
    r.kernel = tape_read(&r.tape, &p->weights[0]);
    r.bias = tape_read(&r.tape, &p->weights[1]);
    for (r.sequence = 0; r.sequence < p->batch.samples * r.projection.sequences; r.sequence++)
        run_sequence(&r);
    tape_finish(&r.tape);
}
