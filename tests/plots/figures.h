/* A study with known measurements, and checks of a figure's CSV file against its database. Files
 * are in the scratch folder. */
#pragma once

#include "schedule/run.h"
#include "tests/cli/commands.h"

/* The default plan of the latest search for this strategy and these cores, at batch 64. */
int64_t study_plan(const char *database, const char *strategy, int cores);

/* A finished run, for the caller to adjust and store. Its three steps take 0.8, 1 and 1.2 times
 * `step_s`, and its trace is the simulated one at half the speed. */
struct run study_run(const char *database, int64_t plan_id, const char *kind, double step_s);

/* It frees the run. */
void study_store(const char *database, struct run run);

/* The file is the table `csv`, beside the database's views. The query must give rows, and each must
 * have two numbers that agree. */
void figure_agrees(const char *database, const char *csv, const char *query);

/* It lasts until the next call. */
const char *figure_text(const char *file);
