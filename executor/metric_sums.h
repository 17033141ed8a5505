/* Each kind of metric as sums over rows, which ranks and batches may add up in any order. */
#pragma once

#include "graph/metric.h"

#include <stddef.h>

/* One row of an output. */
struct metric_row {
    const float *outputs, *targets;
    size_t width;
    bool has_class; /* the target is one class number, and not `width` values */
    double weight;
};

/* It reads only the row's `width` and `has_class`. */
bool metric_suits(const struct metric *metric, const struct metric_row *row);

int metric_sum_count(const struct metric *metric);
void metric_add(const struct metric *metric, const struct metric_row *row, double *sums);

/* As in Keras, a quotient by zero is zero. */
double metric_value(const struct metric *metric, const double *sums);
