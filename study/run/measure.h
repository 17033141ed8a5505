/* One benchmark of one plan, without data. */
#pragma once

#include "study/run/runner.h"

/* How many runs a plan gets. The machine drifts, so those that `compete` get several, in turns. */
int benchmark_turns(const struct run_request *request, bool compete);

/* Measures a plan of the runner's search once, and records it. The run has its results unless it
 * failed or was stopped, even if it could not be recorded. */
bool benchmark_measure(struct runner *runner, const struct plan *plan, int steps, struct run *run,
                       struct error *err);

/* Whether that gave a result. */
bool benchmark_succeeded(const struct run *run);

/* About how long that takes. */
double benchmark_length_s(const struct plan *plan, int steps);

/* Fails, with the reason, if a baseline would take longer than the user allows. */
bool benchmark_check_budget(const struct runner *runner, const struct plan *plan,
                            struct error *err);
