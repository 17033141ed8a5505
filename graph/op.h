/* An op says what a unit computes: which settings it has, how its outputs and weights follow from
 * its inputs, and what its backward pass needs kept. ops/ defines them, and kernels implement them.
 */
#pragma once

#include "base/error.h"
#include "base/field.h"
#include "graph/shape.h"

enum { OP_MAX_OUTPUTS = 8, OP_MAX_WEIGHTS = 4 };

/* How a weight begins, unless whoever builds the graph says otherwise. */
enum weight_start { START_ZEROS, START_ONES, START_RANDOM };

struct op_weight {
    const char *name;
    struct shape shape;
    enum weight_start start;
    bool is_statistic;
};

/* Of an op that measures the batch. */
struct statistics {
    double momentum;   /* the share of a moving statistic that stays in each step */
    bool synchronized; /* they are the whole batch's, whatever the norm group */
    size_t sums;       /* doubles that replicas add up for each group that they share, each way */
    double slab_share; /* unless 0, it measures a slab, which has this share of the rows */
    bool always;       /* it measures in evaluation and prediction too */
    bool counts_rows;  /* a loss whose divisor depends on the data; see graph_finish */
};

/* What a shape rule is given, and what it finds. At first there is one output, shaped as the first
 * input. */
struct op_shapes {
    const void *settings;
    const struct shape *in;
    int input_count;
    int constant_count; /* in the graph */

    struct shape out[OP_MAX_OUTPUTS];
    int output_count;
    struct op_weight weights[OP_MAX_WEIGHTS];
    int weight_count;
    struct statistics statistics;
    bool stops_gradient; /* with these settings, though its op need not */
};

struct op {
    const char *name; /* stored in databases and .hpf files, as are the names of the fields */
    int least_inputs, most_inputs;
    /* Refuses all that its kernels cannot compute. NULL if there is nothing to check or infer. */
    bool (*infer)(struct op_shapes *shapes, struct error *err);
    const struct field *fields; /* of its settings, or NULL */
    size_t settings_bytes;

    bool keeps_inputs;    /* the backward pass reads the inputs */
    bool keeps_output;    /* the backward pass reads the output */
    bool has_weight_pass; /* weight gradients are a pass of their own, from the inputs and dy */
    bool takes_epilogue;  /* a following add and ReLU may join the unit */
    bool uses_groups;     /* takes statistics over norm groups, unless frozen */
    bool stops_gradient;  /* nothing flows back through it, as through a mask */
    bool blocks_weights;  /* its 4-D weights may lie in blocks, as kernels/layout.h describes */
    bool adds_to_loss;    /* as an activity regularizer does */
    bool has_floor;       /* one sample takes nearly as long as a few, which no fitted line shows */
    bool is_input;        /* reads samples from the data set */
    bool is_target;       /* reads targets from the data set, for other units */
    bool is_loss;         /* an end of the graph, whose output is never stored */
};
