/* The parts of hpf-run. */
#pragma once

#include "cli/report.h"
#include "cli/session.h"
#include "db/store.h"

struct run_options {
    struct training training;
    const char *hostfile;
    int top, plan;
    int64_t seed;
    double baseline_budget_s;
    bool no_baselines, oversubscribe, synchronous_sends, json;
};

struct runner {
    struct session *session;
    const struct run_options *options;
    struct database *db; /* as it was at the start */
    struct search search;
    struct graph graph;
    struct survey here;
};

/* Fails, with the fix, unless the plan can run on these hosts. */
bool runner_check_fit(const struct runner *runner, const struct plan *plan, struct error *err);

/* Runs the plan once, as a benchmark unless there is data. The result is not yet in the database.
 */
bool runner_execute(struct runner *runner, const struct plan *plan, const struct training *training,
                    struct run *run, struct error *err);

/* Adds a run to the database. If that fails, it is kept in a copy, which the error names. */
bool runner_record(struct runner *runner, struct run *run, struct error *err);

bool run_benchmark(struct runner *runner, int64_t plan_id, struct error *err);
