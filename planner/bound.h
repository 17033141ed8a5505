/* Times that a layout's plan is not expected to beat, at a small part of the cost of building it.
 */
#pragma once

#include "planner/candidate.h"

/* It borrows the predictor and the pins, and keeps what it has worked out. */
struct bounds {
    const struct predictor *predictor;
    const struct pins *pins;
    double gradient_bytes;
    int forward_sums, backward_sums; /* of batch norm's statistics, one after the other */
    size_t least_sum_bytes;
    struct model_time *times; /* ascending by their keys */
    int time_count;
    struct known_placement *placements; /* of the latest shape */
    int placement_count;
};

struct bounds bounds_create(const struct predictor *predictor, const struct pins *pins);
void bounds_free(struct bounds *bounds);

/* For every layout with the threads, partitions and replicas of `shape`. */
double bound_shape_s(struct bounds *bounds, const struct layout *shape);

/* Infinite if the layout cannot fit in memory. It stops raising the bound at `enough_s`. */
double bound_layout_s(struct bounds *bounds, const struct layout *layout, double enough_s);
