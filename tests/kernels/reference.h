/* Every op as a plain double-precision loop over tensors in Keras's order. */
#pragma once

#include "kernels/kernel.h"
#include "tests/testing.h"

enum { MAX_OPERANDS = 8 };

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
    struct array in[MAX_OPERANDS], weights[OP_MAX_WEIGHTS];
    struct array out;            /* the unit's outputs, one after another */
    struct array data;           /* what the batch fetches: samples or targets */
    struct array sample_weights; /* of a loss: none, or one for each sample or row */
    struct totals totals;
};

/* Adds the op's result to the output, and the output's gradient to those of inputs and weights. */
typedef void reference_op(struct problem *problem);

/* A unit's only output always gets one. */
static inline bool output_has_gradient(const struct unit *unit, int output)
{
    return unit->output_count == 1 || unit->outputs[output].needs_gradient;
}

/* Where a value lies: its sample, and then its place on each axis. */
struct coordinates {
    size_t sample;
    int at[SHAPE_MAX_RANK];
};

struct coordinates place_of(size_t index, const struct shape *shape);
size_t index_of(struct coordinates place, const struct shape *shape);

const struct shape *input_shape(const struct problem *p, int input);
size_t output_start(const struct problem *p, int output); /* in `out` */
size_t output_pixels(const struct problem *p);
double log_sum_exp(const double *values, size_t count);

/* out[to] += factor * from[at], and the same backwards. */
void add_term(struct problem *p, size_t to, struct array *from, size_t at, double factor);
