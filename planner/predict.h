/* A plan's time and memory, from its layout, chunks and kernels. */
#pragma once

#include "planner/collective_cost.h"
#include "planner/costs.h"

/* It borrows the graph, the search and the profile. */
struct predictor {
    const struct graph *graph;
    const struct search *search;
    const struct profile *profile;
    struct costs costs;
    struct links links;
    int group_size;
};

/* Described links take the place of the profile's, tier by tier. */
struct predictor predictor_create(const struct graph *graph, const struct search *search,
                                  const struct profile *profile);
void predictor_free(struct predictor *predictor);

/* Of one of the first replica's micro-batches. */
int predict_samples(const struct predictor *predictor, const struct layout *layout, int micro);

/* How the largest micro-batch of a layout is run. */
struct usage predict_usage(const struct predictor *predictor, const struct layout *layout);

/* The factor by which a layout's computation exceeds its profiled time. */
double predict_slowdown(const struct predictor *predictor, const struct layout *layout);

/* A rank's time to convert so many values to or from bfloat16. */
double predict_conversion_s(const struct predictor *predictor, const struct usage *usage,
                            double values);

/* Generates the plan's action lists anew, chooses its collectives' algorithms, simulates them, and
 * sets its predicted times. */
void predict_time(const struct predictor *predictor, struct plan *plan);

/* Of so many bytes, over each run of so many of the first partition's replicas. */
struct collective_cost predict_sum(const struct predictor *predictor, const struct layout *layout,
                                   int replicas, double bytes);

/* Sets the predicted sizes, from the action lists that the plan has. */
void predict_memory(const struct predictor *predictor, struct plan *plan);

/* The step time of the plan's own lists, with each rank slower than the profile's reference by the
 * factor in `slowdowns`. */
double predict_adjusted(const struct predictor *predictor, const struct plan *plan,
                        const double *slowdowns);
