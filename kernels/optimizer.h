/* The update of one weight. It leaves the gradient zero for the next step. */
#pragma once

#include "kernels/simd.h"
#include "model/graph.h"
#include "model/recipe.h"

struct parameter {
    float *values, *gradient;
    float *state; /* optimizer_state_count arrays of weight_stride floats */
};

void optimizer_update(const struct optimizer *optimizer, const struct simd *simd,
                      const struct unit *unit, const struct weight *weight,
                      struct parameter parameter);
