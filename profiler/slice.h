/* A unit that is too large to time is timed on a slice: fewer of its channels or table rows, fewer
 * samples, or shorter axes. Such a unit overflows every cache, so its costs are
 * proportional to its size. */
#pragma once

#include "schedule/profile.h"

struct slice {
    struct graph graph; /* a copy in which only `unit` makes sense; empty if nothing was cut */
    int unit, samples;
    size_t bytes; /* that timing it takes */
    size_t whole_weight_floats;
    struct cost_scale scale; /* of the whole unit to the slice */
};

/* Halves the unit until it takes at most `most_bytes` and fits a rank, or cannot be halved. One
 * with an excess (sample.h) is also halved until each thread has none. */
struct slice slice_create(const struct graph *graph, int unit, struct profile_point point,
                          size_t most_bytes);
void slice_free(struct slice *slice);

/* From what was measured on the slice to the whole unit's cost. */
void slice_scale(const struct slice *slice, struct unit_cost *cost);
