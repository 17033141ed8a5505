/* Convolutions and dense layers in the terms of hpf's own vector loops. */
#pragma once

#include "kernels/kernel.h"

/* Also serves the calls made once a step, whose tensors are NULL. */
struct linear linear_describe(const struct kernel_call *call, enum pass pass);

/* Whether that has the unit's output as `in`, and its input as `out`. */
bool linear_is_reversed(const struct kernel_spec *spec);
