/* Every op as a plain double-precision loop over tensors in Keras's order. */
#pragma once

#include "kernels/kernel.h"
#include "tests/testing.h"

enum { MAX_OPERANDS = 4 };

/* Values, and the gradient of the objective by each. */
struct array {
    double *values, *gradient;
    size_t count;
};

/* One micro-batch through the last unit of a graph. */
struct problem {
    const struct graph *graph;
    const struct unit *unit;
    struct batch batch;
    struct array in[MAX_OPERANDS], out, weights[KERNEL_MAX_WEIGHTS];
    struct array data; /* what the batch fetches: samples or targets */
    struct totals totals;
};

/* Adds the op's result to the output, and the output's gradient to those of inputs and weights. */
typedef void reference_op(struct problem *problem);

reference_op reference_input, reference_conv, reference_dense, reference_batch_norm, reference_copy,
    reference_general_relu, reference_softmax, reference_dropout, reference_max_pool,
    reference_average_pool, reference_concatenate, reference_pad, reference_cross_entropy;
