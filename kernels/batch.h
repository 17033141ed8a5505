/* Which samples a call works on, and where they come from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct totals {
    double loss, correct; /* sums over samples */
};

struct batch {
    int first, samples; /* the micro-batch's place in the global batch */
    int global_samples;
    bool training;
    uint64_t seed;
    int64_t step;

    /* Writes the micro-batch's inputs or targets as floats, in plain order. */
    void (*fetch)(const struct batch *batch, bool targets, float *values);
    const void *source;
    struct totals *totals;
};
