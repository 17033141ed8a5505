/* Which samples a call works on, and where they come from. */
#pragma once

#include "graph/graph.h"

/* Sums over samples. The accuracy is correct / judged, where any output classifies. */
struct totals {
    double loss, correct, judged;
    double counted; /* the samples' worth of rows that a mean divides by */
};

struct batch;
struct joined_update;

/* The way between a step and its data. Values are floats in plain order, for a whole micro-batch.
 */
struct exchange {
    /* Writes the samples of an input unit, or the targets of a loss or of a target unit. */
    void (*fetch)(const struct batch *batch, const struct unit *unit, float *values);
    /* NULL, unless predicting. Then a loss fetches nothing, and hands over the model's output. */
    void (*emit)(const struct batch *batch, const struct unit *loss, const float *values);
    void *context;

    /* May be NULL. Writes the sample weights of a loss that has a port, and returns how many each
     * sample has: 0 for none, or a factor of unit_loss_rows, each for a run of rows. */
    size_t (*weigh)(const struct batch *batch, const struct unit *loss, float *weights);
    /* May be NULL. Shows each output once in training and evaluation, as `emit` would. `mask` is
     * the values of the unit's second input, or NULL. */
    void (*observe)(const struct batch *batch, const struct unit *output, const float *values,
                    const float *mask);
};

struct batch {
    int first, samples; /* the micro-batch's place in the global batch */
    /* The samples before and after these that other replicas hold of the same pool, which is a run
     * of whole norm groups. */
    int before, after;
    int global_samples;
    int split; /* this rank's number among those that share the samples */
    bool training;
    uint64_t seed;
    int64_t step;
    struct exchange exchange;
    struct totals *totals;
    double *output_losses; /* by port, or NULL: as the totals' loss, but without its weight */

    bool is_first; /* of the step's micro-batches */
    /* NULL, or the update of the unit's first weight, for a weight pass whose kernel `updates`. The
     * pass then moves the weight by its whole gradient, and need not store that. */
    const struct joined_update *joined;
};
