/* hpf-run on data: training, evaluation, prediction and dry runs. */
#pragma once

#include "study/run/runner.h"

/* A run that stops early is recorded and reported, and then fails with STATUS_STOPPED. */
bool run_train(struct runner *runner, int64_t plan_id, struct error *err);

/* Checks the plan, data and outputs with one rank on this host, and prints no result. With data,
 * `run` gets the step that training would start from, and the one that it would end at. */
bool run_train_check(struct runner *runner, const struct plan *plan, struct run *run,
                     struct error *err);
