/* What the kernels of this family share. */
#pragma once

#include "kernels/sequence/loops.h"

/* How many separate sequences a sample holds. */
int sequence_count(const struct unit *unit, const struct shape *input);

/* Writes `count` dropout factors for each sample: zero, or what keeps the mean. */
void sequence_draw_factors(const struct kernel_call *call, size_t count, float *factors);
