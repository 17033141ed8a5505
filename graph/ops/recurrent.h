/* Recurrence. The first `axis` axes of a sample count separate sequences. Beyond them:
 *
 *     gate_inputs  reads [step][channel], which it drops out for each gate and projects by its
 *                  "kernel". Without dropout a dense unit does the same.
 *     simple_rnn, gru, lstm
 *                  read projected inputs [step][gate, unit], a mask [step] if `masked`, and the
 *                  initial states if any. The output has a row for each step or for the last, and
 *                  then one for each final state if `returns_states`; a single row lacks that axis.
 *                  The weights are the "recurrent_kernel" and any "bias". */
#pragma once

#include "graph/ops/builder.h"

enum { CELL_ACTIVATION_BYTES = 24 };

struct gate_inputs_settings {
    int axis;
    double rate;
    int gates, units;
    bool cudnn;  /* each gate's part of a kernel holds its transpose, in row order */
    bool always; /* it drops out at inference too */
};

static inline int graph_gate_inputs(struct graph *graph, int x,
                                    const struct gate_inputs_settings *settings)
{
    return graph_add(graph, "gate_inputs", &x, 1, settings);
}

struct recurrent_settings {
    int axis;
    bool bias;
    double rate; /* drops out the state */
    int gates;   /* 1, 3 or 4, for simple_rnn, gru and lstm */
    char activation[CELL_ACTIVATION_BYTES], gate_activation[CELL_ACTIVATION_BYTES];
    bool masked, zeroes_masked; /* a hidden step's output is zero, in place of the one before */
    bool backwards;             /* reads the last step first */
    bool flips;                 /* writes its first result last */
    bool returns_steps, returns_states;
    bool resets_after; /* GRU: the reset gate applies after the recurrent product */
    bool two_biases;   /* one for the inputs and one for the recurrent product */
    bool cudnn;
    bool always; /* it drops out at inference too */
};

static inline int graph_recurrent(struct graph *graph, const int *inputs, int count,
                                  const struct recurrent_settings *settings)
{
    const char *op = settings->gates == 4 ? "lstm" : settings->gates == 3 ? "gru" : "simple_rnn";
    return graph_add(graph, op, inputs, count, settings);
}
