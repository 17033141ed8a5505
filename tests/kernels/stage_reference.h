#pragma once

#include "tests/kernels/reference.h"

reference_op reference_moments, reference_norm_coefficients, reference_normalize;

/* Solves a convolution that does stages of batch norms. `solve` does so for one that does none. */
void stages_solve(struct problem *p, reference_op *op,
                  void (*solve)(struct problem *p, reference_op *op));
