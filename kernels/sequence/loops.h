/* This family's vector loops, which kernels/simd/sequence*.c compile for each instruction set.
 * graph/ops/attention.h and recurrent.h describe the tensors. */
#pragma once

#include "graph/activation.h"
#include "graph/ops/attention.h"
#include "graph/ops/recurrent.h"
#include "kernels/rounds.h"
#include "kernels/sequence/dense_plan.h"

/* A mask's strides are zero along the axes that it lacks. */
struct attention_mask {
    int input;
    size_t sequence_stride, head_stride, query_stride, key_stride;
};

/* A task is one key head of one sequence, or a share of its queries if there are few such. It takes
 * them a tile at a time, so that scores never leave the cache, and the backward pass computes them
 * again. Tasks that share a key head each have a scratch of their own, with their part of its
 * gradients. */
struct attention_plan {
    int sequences; /* in a sample */
    int queries, keys, key_width, value_width;
    int tile, threads, shares;
    bool has_values;     /* else the output is the scores */
    bool needs_all_keys; /* no key can be skipped, since a query may come to average them all */
    struct attention_mask masks[ATTENTION_MAX_MASKS];
    int mask_count;
    const struct bf16_loops *bf16; /* or NULL */
    size_t thread_floats;
};

enum cell { CELL_SIMPLE, CELL_GRU, CELL_LSTM };
enum { MAX_GATES = 4 };

/* Of one step of a masked sequence: whether it is computed, and whether it has an output. */
enum { STEP_LIVE = 1, STEP_SHOWN = 2 };

/* Gates that share one product with the state. */
struct recurrent_part {
    int first_gate, gates;
    int first_plane; /* where the product goes */
};

/* A task is a bundle of sequences, which one subteam of threads takes through all steps. The
 * threads of a subteam divide the units, and wait for each other in every step. Each step saves a
 * record of `planes` sums and then `states` states, each for the whole bundle. */
struct recurrent_plan {
    enum cell cell;
    struct activation activation, gate_activation;
    int sequences, steps; /* in the micro-batch, and in a sequence */
    int gates, units, blocks, planes, states;
    int output_rows;
    struct recurrent_part parts[MAX_GATES];
    int part_count;
    int bundle, threads, subteam;
    const struct bf16_loops *bf16; /* or NULL */
    size_t thread_floats;

    /* Of the recurrent kernel's gradient, for each part. */
    struct dense_plan products[MAX_GATES];
    struct rounds rounds;

    /* In floats: the first within what is saved, the others within the scratch. */
    size_t step_flags_at, factors_at, sums_at, operands_at, inner_at, gradient_at, products_at;
};

/* Arrays of the rows of all sequences. */
struct recurrent_arrays {
    const uint8_t *step_flags; /* for each step in the order taken, or NULL without a mask */
    const float *factors;      /* of dropout, [gate][unit], or NULL */

    /* The backward pass fills these, from which the weights' gradients follow. */
    float *gradient; /* of the projected inputs */
    float *inner;    /* the gradient of a GRU's last product, if it resets after it */
    float *operands; /* [part][sequence][step][unit]: what each product read. NULL if frozen */
    double *sums;    /* [subteam][plane][block][lane]: of the planes' gradients */
};

struct sequence_loops {
    size_t (*attention_thread_floats)(const struct attention_plan *plan);
    void (*attention_forward)(const struct attention_plan *plan, const struct kernel_call *call);
    void (*attention_backward)(const struct attention_plan *plan, const struct kernel_call *call);

    /* Fills the cache from the recurrent kernel, for one pass. */
    void (*recurrent_prepare)(const struct recurrent_plan *plan, const struct kernel_call *call,
                              enum pass pass);
    void (*recurrent_run)(const struct recurrent_plan *plan, const struct kernel_call *call,
                          const struct recurrent_arrays *arrays, enum pass pass);
};

/* Planes in a thread's scratch: a spare, the gates' dropout factors, the gradient of a record, and
 * the states' gradients that are set aside during a masked step. A subteam uses its first thread's
 * gradient. */
enum {
    SPARE_PLANE,
    FACTOR_PLANES,
    GRADIENT_PLANES = FACTOR_PLANES + MAX_GATES,
    SET_ASIDE_PLANES = GRADIENT_PLANES + MAX_GATES + 2,
    THREAD_PLANES = SET_ASIDE_PLANES + 2
};
