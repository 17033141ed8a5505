/* What is asked of stored plans, and how the answers come back. */
#pragma once

#include "executor/tasks/tasks.h"
#include "schedule/run.h"
#include "schedule/search.h"

/* Zero or empty where nothing was said. */
struct run_request {
    struct training training;
    bool evaluate, dry_run;
    char predict[PATH_MAX];
    const char *hostfile;
    int top;   /* measure so many of a search's best plans */
    int nodes; /* of all plans, measure only those for so many hosts */
    int repeats;
    int64_t seed;
    double baseline_budget_s, lock_patience_s;
    bool all; /* measure every plan, so that no one of them decides how many ranks are right */
    bool no_baselines, oversubscribe, synchronous_sends;
};

/* Whether a run on data would train, and not evaluate or predict. */
static inline bool run_request_trains(const struct run_request *request)
{
    return !request->evaluate && !*request->predict;
}

/* A plan and its run, which is all zeros if it was not measured. */
struct measurement {
    struct plan plan;
    struct run run;
    int repeats; /* of a benchmark: how many runs this is the median of */
};

/* Of the first over the second, or 0 unless both exist and were measured fairly. */
double measurement_speedup(const struct measurement *own, const struct measurement *other);

struct benchmark_result {
    const struct measurement *candidates; /* fastest first; the first is the one that is compared */
    int count;
    const struct measurement *const *baselines; /* for each baseline, or NULL where there is none */
    int batch;
};

struct all_row {
    struct measurement own;
    int batch;
    double speedup; /* over one core, or 0 */
    bool failed;
};

struct runner;

/* A task reports what it has even if it then fails, as after a stop. Each function is given
 * `context`, and may keep nothing else that it is given. */
struct run_observer {
    void (*benchmarked)(void *context, const struct benchmark_result *result);
    void (*measured_all)(void *context, const struct all_row *rows, int count);
    void (*repeated)(void *context, const struct measurement *now, const struct run *before);
    void (*trained)(void *context, const struct runner *runner, const struct measurement *done);
    /* `misfit` is why the plan cannot run on this host, or NULL. */
    void (*checked)(void *context, const struct measurement *checked, const struct error *misfit);
    void *context;
};
