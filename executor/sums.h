/* The local work around a step's collectives. Nothing here communicates. */
#pragma once

#include "executor/step.h"

struct step_sums {
    struct totals own;
    double *totals; /* the stage's */
};

/* Zeros, for the start of a step. */
struct step_sums sums_start(const struct stage *stage);

/* Before a collective starts: computes this rank's terms, and returns the buffer that has them. */
void *sums_prepare(const struct stage *stage, const struct step_spec *spec,
                   const struct collective *collective, struct step_sums *sums);

/* Once it is complete: takes the sum wherever else it is needed. */
void sums_deliver(const struct stage *stage, const struct collective *collective);

/* After the buckets, in which each split has added the whole batch's statistics. */
void sums_average_statistics(const struct stage *stage);

/* A loss that leaves rows out was divided by all of them, and is a mean over the rest. */
double sums_row_scale(const struct stage *stage, const struct step_spec *spec,
                      const struct step_sums *sums);

/* Whether the gradients are completed for a sum of their squares, before the update. */
bool sums_has_squares(const struct stage *stage);

/* The sum that the squares of a weight, or of a part of one, belong to. */
double *sums_squares_of(const struct stage *stage, const struct trained *trained);

struct step_result sums_result(const struct stage *stage, const struct step_spec *spec,
                               const struct step_sums *sums);
