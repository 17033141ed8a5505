/* Random values for a unit, and the reference's answer to them. */
#pragma once

#include "tests/kernels/reference.h"

/* Every value is exact in float32. The weights follow from `step` alone. */
struct problem *problem_create(const struct graph *graph, struct dice *dice, int samples, int step);
/* To the nearest number with eight significant bits, or on a tie to the even one. */
double rounded_to_bf16(double value);

/* Its inputs, weights and output gradients. Solve it again afterwards. */
void problem_round_to_bf16(struct problem *p);

void problem_destroy(struct problem *problem);

/* Computes the output, with its residual and ReLU, and all gradients. Returns the objective that
 * those are the gradients of. */
double problem_solve(struct problem *problem, reference_op *op);
