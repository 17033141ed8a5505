#include "schedule/run.h"

#include "base/numbers.h"
#include "base/process.h"

#include <stdlib.h>
#include <time.h>

const char *const run_status_names[RUN_STATUS_COUNT] = {[RUN_RUNNING] = "running",
                                                        [RUN_FAILED] = "failed",
                                                        [RUN_STOPPED] = "stopped",
                                                        [RUN_DONE] = "done"};

struct run run_begin(int64_t plan_id, const char *kind)
{
    struct run run = {.plan_id = plan_id, .token = process_token()};
    time_t now = time(NULL);
    struct tm utc;
    strftime(run.created, sizeof run.created, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    TEXT_SET(run.kind, kind);
    return run;
}

enum run_status run_status_named(const char *name)
{
    for (enum run_status status = 0; status < RUN_STATUS_COUNT; status++)
        if (text_equal(name, run_status_names[status]))
            return status;
    return RUN_RUNNING;
}

void run_fail(struct run *run, const char *reason)
{
    run->status = RUN_FAILED;
    TEXT_SET(run->error, reason);
}

bool run_is_benchmark(const struct run *run)
{
    return text_equal(run->kind, "benchmark");
}

bool run_is_timed(const struct run *run)
{
    return run_is_benchmark(run) && run->status == RUN_DONE && !run->oversubscribed &&
           !run->synchronous_sends;
}

void run_summarize(struct run *run, const double *times_s, int count, int batch)
{
    run->step_s = numbers_median(times_s, count);
    run->step_spread = numbers_spread(times_s, count);
    run->images_per_s = run->step_s > 0 ? batch / run->step_s : 0;
}

int run_saved_epoch(const struct run *run)
{
    return run->best_epoch ? MIN(run->best_epoch, run->epoch_count) : run->epoch_count;
}

void run_metrics_set(struct run_metric **metrics, int *count, struct run_metric metric)
{
    for (int m = *count - 1; m >= 0 && (*metrics)[m].epoch >= metric.epoch; m--) {
        struct run_metric *known = &(*metrics)[m];
        if (known->epoch == metric.epoch && text_equal(known->split, metric.split) &&
            text_equal(known->name, metric.name)) {
            *known = metric;
            return;
        }
    }
    *APPEND(*metrics, *count) = metric;
}

struct run run_summary(const struct run *run)
{
    struct run summary = *run;
    summary.times_s = NULL;
    summary.epochs = NULL;
    summary.metrics = NULL;
    summary.metric_count = 0;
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
    free(run->metrics);
    for (int r = 0; r < run->rank_count; r++)
        free(run->ranks[r].cpus);
    free(run->ranks);
    *run = (struct run){0};
}
