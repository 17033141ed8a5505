#include "schedule/run.h"

#include "base/numbers.h"
#include "base/process.h"

#include <stdlib.h>
#include <time.h>

struct run run_begin(int64_t plan_id, const char *kind)
{
    struct run run = {.plan_id = plan_id, .token = process_token(), .running = true};
    time_t now = time(NULL);
    struct tm utc;
    strftime(run.created, sizeof run.created, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    TEXT_SET(run.kind, kind);
    return run;
}

const char *run_status(const struct run *run)
{
    if (*run->error)
        return "failed";
    if (run->running)
        return "running";
    return run->stopped ? "stopped" : "done";
}

void run_fail(struct run *run, const char *reason)
{
    run->running = false;
    TEXT_SET(run->error, reason);
}

bool run_is_benchmark(const struct run *run)
{
    return text_equal(run->kind, "benchmark");
}

bool run_is_timed(const struct run *run)
{
    return run_is_benchmark(run) && text_equal(run_status(run), "done") && !run->oversubscribed &&
           !run->synchronous_sends;
}

void run_summarize(struct run *run, const double *times_s, int count, int batch)
{
    run->step_s = numbers_median(times_s, count);
    run->step_spread = numbers_spread(times_s, count);
    run->images_per_s = run->step_s > 0 ? batch / run->step_s : 0;
}

struct run run_summary(const struct run *run)
{
    struct run summary = *run;
    summary.times_s = NULL;
    summary.epochs = NULL;
    summary.ranks = NULL;
    summary.trace = NULL;
    summary.time_count = summary.epoch_count = summary.rank_count = summary.trace_count = 0;
    return summary;
}

void run_free(struct run *run)
{
    for (int p = 0; p < run->trace_count; p++)
        free(run->trace[p].actions);
    free(run->trace);
    free(run->times_s);
    free(run->epochs);
    free(run->ranks);
    *run = (struct run){0};
}
