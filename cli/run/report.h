/* What hpf-run prints on standard output. */
#pragma once

#include "cli/report.h"
#include "db/merge.h"
#include "study/run/runner.h"

/* It prints tables or JSON, as `json` says, which must outlast it. */
struct run_observer report_observer(bool *json);

void report_merge(const char *from, const char *into, const struct merge_counts *merged, bool json);

/* A plan's keys, and those of its run if it has one. */
json_t *report_run_json(const struct measurement *measurement);

/* The observer's functions for runs on data, in train_report.c. */
void report_training(void *as_json, const struct runner *runner, const struct measurement *done);
void report_dry_run(void *as_json, const struct measurement *checked, const struct error *misfit);

/* Makes the predicted step in a plan's object that of a training on the run's data. */
void report_add_reading(json_t *object, const struct measurement *measurement);
