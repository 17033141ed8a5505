/* The update of one weight, in Keras's order: regularizers, clipping, weight decay, the optimizer's
 * rule, and the constraint. */
#pragma once

#include "graph/graph.h"
#include "graph/recipe.h"
#include "kernels/simd.h"
#include "kernels/update.h"

/* A weight, or a run of its values. */
struct parameter {
    float *values, *gradient;
    float *state; /* optimizer_state_count arrays, `stride` floats apart */
    size_t count, stride;
};

/* A weight that trains, where it lies. */
struct trained {
    const struct optimizer *optimizer;
    const struct simd *simd;
    const struct unit *unit;
    const struct weight *weight;
    struct parameter parameter;
    bool is_copy;        /* of a shared weight, whose original stands for it in sums over weights */
    bool keeps_gradient; /* which nothing clears, since its kernel overwrites it in each step */
    /* Only of an embedding's table: for each row, whether this rank has added to its gradient. */
    uint8_t *used_rows;
};

/* What its regularizer adds to the loss. */
double optimizer_penalty(const struct trained *trained);

/* Scales the loss's gradient and adds the regularizer's. Returns the square of its norm, if the
 * optimizer clips by the global one. */
double optimizer_complete(const struct trained *trained, double scale);

/* For a step counted from 0. `squares` is the sum of optimizer_complete over the whole model. */
struct update optimizer_prepare(const struct optimizer *optimizer, int64_t step, double squares);

/* Of a whole weight. It leaves the gradient zero for the next step, unless it is kept. */
void optimizer_update(const struct trained *trained, struct update update);

/* Whether that starts no threads, so that several threads may each update other weights. */
bool optimizer_is_serial(const struct trained *trained);

/* The same in parts, for a weight whose runs move on different ranks. If the optimizer clips each
 * weight, a run moves by `squares`, the sum of optimizer_squares over all the weight's runs. One
 * that moves elsewhere only has its gradient cleared. The constraint takes the whole weight. */
double optimizer_squares(const struct trained *trained);
void optimizer_move(const struct trained *trained, struct update update, double squares);
void optimizer_clear(const struct trained *trained);
void optimizer_constrain(const struct trained *trained);

/* Completing and moving, as a weight pass does them. The weight must be of no table and not frozen,
 * and the optimizer must clip by no norm. The second is for a pass that has stored the gradient. */
struct joined_update optimizer_join(const struct trained *trained, struct update update,
                                    double scale);
void optimizer_move_joined(const struct joined_update *joined, float *gradient, size_t count);
