/* Keras's losses on one row of a model's output. */
#pragma once

#include "graph/op.h"
#include "graph/ops/end.h"

struct loss_row {
    const struct loss_settings *settings;

    const float *outputs;
    const float *targets; /* smoothed; or the one class, if the loss takes classes */
    float *gradient;      /* holds the outputs' softmax at first, if the function needs that */
    size_t count;
};

size_t loss_largest_at(const float *values, size_t count);

struct loss_function;

/* NULL for an unknown name. */
const struct loss_function *loss_function_find(const char *name);

/* Whether it is a mean of terms, one for each output. */
bool loss_function_is_mean(const struct loss_function *function);

bool loss_function_needs_softmax(const struct loss_settings *settings);

/* Returns the row's loss, and writes its gradient by the outputs. */
double loss_function_run(const struct loss_function *function, const struct loss_row *row);
