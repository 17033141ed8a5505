/* Prices a plan's passes, messages and collectives, which gives the simulator its timings. */
#pragma once

#include "planner/predict.h"
#include "planner/simulate.h"

/* Micro-batches differ by a group, and the last may have a short group too. */
enum { MAX_CLASSES = 4 };

/* It borrows the predictor and the plan. */
struct plan_estimate {
    const struct predictor *predictor;
    const struct plan *plan;
    struct usage usages[MAX_CLASSES];
    int class_count;
    /* Most partitions use the same kernels, so each kind's latest rates are kept. */
    struct known {
        const struct kernel_choice *choice;
        int partition;
        struct rates rates[MAX_CLASSES];
    } * known;
    struct plan_tables *tables;
    struct timings timings;
    double *unit_s; /* for each chunk: how long a unit runs, as a random moment finds it */
};

struct plan_estimate estimate_start(const struct predictor *predictor, const struct plan *plan);
void estimate_free(struct plan_estimate *estimate);

/* For each class, until the next call for a unit of this kind. */
const struct rates *estimate_rates(const struct plan_estimate *estimate, int partition, int unit);

/* Gives the estimate's plan an algorithm for each collective that has none, and drops the rest. */
void estimate_choose_algorithms(const struct plan_estimate *estimate, struct plan *plan);

/* Call it once. `slowdowns` has a factor for each partition's computation. */
void estimate_fill_timings(struct plan_estimate *estimate, const double *slowdowns);
