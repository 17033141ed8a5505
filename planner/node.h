/* The node model: carries the time of one pass from the cores that timed it to those of the machine
 * that is planned for, with however many threads. docs/cost-model.md gives the formulas. */
#pragma once

#include "planner/parallelism.h"
#include "schedule/search.h"

/* What one core reads and writes in a second, alone. It is an assumed typical figure. */
#define NODE_CORE_BYTES_PER_S 20e9

/* Bytes that a rank touches. */
struct footprint {
    double fixed, each_sample;
};

/* It borrows the machines. */
struct node {
    const struct machine *target, *profiled;
    double peak_ratio;       /* of a target's core to a profiled one */
    double profiled_flops;   /* the probe's rate */
    double calibrated_speed; /* 1 without a calibration */
    struct footprint step;   /* between two uses of a weight, or of a kept activation */
};

/* One phase of one unit. Its warm bytes were written or read by a neighbouring unit, and its cold
 * ones a pass or a step ago. */
struct node_work {
    struct footprint warm, cold;
    double sample_flops;
    bool sums_gradients; /* so threads that divide the samples each have their own */
};

struct node_team {
    int threads;
    double samples;
    int busy_cores; /* of a host */
};

/* A pass whose busiest thread has `share` of the work, and would take `seconds` as it was timed. */
struct node_call {
    const struct node_work *work;
    const struct parallelism *parallelism;
    struct node_team team, timed;
    double seconds, share;
};

struct node node_create(const struct graph *graph, const struct search *search,
                        const struct profile *profile);
struct node_work node_work_of(const struct graph *graph, int unit, int phase,
                              const struct optimizer *optimizer);
double node_seconds(const struct node *node, const struct node_call *call);

/* By what factor the slowest of so many cores is behind, if they meet after every pass. */
double node_slowest_in_pass(double cores);

/* The relative standard deviation between the target's cores, over a whole step. */
double node_core_spread(const struct machine *target, const struct profile *profile);

/* How many standard deviations the largest of so many normal draws is expected at. */
double node_expected_largest(double count);
