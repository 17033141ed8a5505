/* Compares plans with their baselines, or with their earlier runs. */
#pragma once

#include "study/run/runner.h"

/* One plan or the best few, and then the baselines. */
bool run_benchmark(struct runner *runner, int64_t plan_id, struct error *err);

/* Measures a stored benchmark again, and reports the change. */
bool run_rerun(struct runner *runner, int run_id, struct error *err);
