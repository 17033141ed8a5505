/* A sample of a model: one unit of each kind, with its neighbours.
 *
 * A kernel's time depends on which of its operands are in cache. Timing it in a loop gets that
 * wrong, and running a model of 10,000 units takes too long. So the profiler runs short stretches
 * of the real graph, laid out by the real memory planner, and stands in for the units that it skips
 * with as much memory traffic as evicts the caches. */
#pragma once

#include "graph/graph.h"

struct sample {
    int *units, unit_count;
    int *chunk_of; /* for each unit of the graph: 0 if sampled, else 1 */
    bool *timed;   /* for each unit: it has its neighbours, and its kind is this sample's to time */
    bool *chosen;  /* for each unit: it is the one of those that stands for its kind */
    int end_kind;
    size_t skipped_bytes; /* that the other units touch in one pass */
};

/* Takes kinds from `first_kind` on, while they fit in about `budget_bytes`, and at least one. */
struct sample sample_choose(const struct graph *graph, int first_kind, int samples,
                            size_t budget_bytes);
void sample_free(struct sample *sample);

/* A guess at one core's time for a step of the sample, from its arithmetic and its weights. */
double sample_guess_seconds(const struct graph *graph, const struct sample *sample, int samples);

/* For each kind, the unit that a sample takes. The caller frees them. */
int *sample_representatives(const struct graph *graph);

/* A unit's operands and outputs, and about all that it takes when it is sampled alone. */
size_t sample_tensor_bytes(const struct graph *graph, int unit, int samples);
size_t sample_alone_bytes(const struct graph *graph, int unit, int samples);

/* How many times one sample of a unit is as large, or as much work, as a thread needs for a fair
 * time. Above 1 it overflows every cache, and is timed without its neighbours. */
double sample_excess(const struct graph *graph, int unit);
