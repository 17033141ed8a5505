/* Fits the speed of a machine's nodes, and how much they differ, to measured runs. */
#pragma once

#include "planner/predict.h"

struct observation {
    struct plan plan;
    struct recipe recipe;
    double step_s;
};

/* With runs on so many different counts of hosts, the spread is fitted too. */
enum { CALIBRATION_LEAST_COUNTS = 3 };

struct calibration_fit {
    struct calibration calibration;
    double node_spread;
    bool has_spread; /* or else that is the search's own */
    int most_hosts;
    int unexplained; /* runs that no speed of the cores would give */
};

/* It leaves out a run whose kernels the profile lacks, and one that mostly waits for its links. */
struct calibration_fit calibration_fit(const struct graph *graph, const struct search *search,
                                       const struct profile *profile,
                                       const struct observation *observations, int count);
