/* Cuts a chain of units into stages so that the slowest stage is as fast as can be.
 *
 * Position j lies before unit j, and every array has an entry for positions 0 to `units`. A stage
 * from i to j takes  work[j] - work[i] + boundary[i] + boundary[j]. */
#pragma once

#include <stdbool.h>

struct cut_problem {
    int units, stages;
    const double *work;     /* running sums */
    const double *boundary; /* what crossing there costs each side; zero at the ends */
    const double *wire;     /* a link is a stage too, which takes this long */

    /* Stage s needs  lasting[j] - lasting[i] + in_flight[s] * (kept[j] - kept[i])  bytes. */
    const double *lasting, *kept, *in_flight;
    double capacity;
};

/* Writes the `stages + 1` positions at which stages begin and end, and returns the slowest one's
 * time. That is infinite if no cuts fit the capacity. */
double cuts_balance(const struct cut_problem *problem, int *positions);
