/* Times steps on synthetic data, with the speed probe between them. */
#include "executor/tasks/tasks.h"

#include "base/numbers.h"
#include "base/process.h"
#include "base/stop.h"
#include "executor/trainer.h"
#include "kernels/engine/probe.h"
#include "schedule/run_events.h"

#include <math.h>
#include <stdlib.h>

static const double warm_up_s = 0.2;
static const double default_length_s = 3;
static const double probe_share = 0.15; /* of the time that steps take */

struct benchmarking {
    const struct execution *execution;
    struct trainer *trainer;
    struct probe *probe;
    double step_s; /* of the latest step */
    struct run timed;
    struct series probes_s;
};

/* Every rank gets the same time, so that all make the same decisions. */
static bool time_step(struct benchmarking *task, struct error *err)
{
    const struct comm *world = task->execution->world;
    struct step_report report;
    comm_barrier(world);
    if (!trainer_step(task->trainer, (struct trainer_requests){0}, &report, err))
        return false;
    task->step_s = comm_max(world, report.seconds);
    return true;
}

static bool warm_up(struct benchmarking *task, struct error *err)
{
    double spent_s = 0;
    while (spent_s < warm_up_s) {
        if (!time_step(task, err))
            return false;
        spent_s += task->step_s;
    }
    return true;
}

static bool measure(struct benchmarking *task, int steps, struct error *err)
{
    if (steps == 0)
        steps = (int)fmin(fmax(ceil(default_length_s / task->step_s), 3), 2000);
    /* The probe evicts little, but short steps would notice, so they run in bursts between. */
    int burst = (int)fmin(ceil(0.1 / task->step_s), steps);
    double span_s = probe_share * burst * task->step_s;
    series_add(&task->probes_s, probe_measure(task->probe, span_s));
    for (int i = 1; i <= steps; i++) {
        if (!comm_agree(task->execution->world, stop_check(err), err) || !time_step(task, err))
            return false;
        *APPEND(task->timed.times_s, task->timed.time_count) = task->step_s;
        progress_update(task->execution->progress, "benchmark step %d/%d: %s", i, steps,
                        text_seconds(task->step_s).text);
        if (i % burst == 0 || i == steps)
            series_add(&task->probes_s, probe_measure(task->probe, span_s));
    }
    return true;
}

static void summarize(struct benchmarking *task)
{
    struct run *timed = &task->timed;
    timed->steps = timed->time_count;
    timed->loss = trainer_get_state(task->trainer)->loss;
    run_summarize(timed, timed->times_s, timed->time_count, task->execution->recipe->batch);
    run_emit_timing(task->execution->events, timed);
    trainer_emit_trace(task->trainer);
}

bool task_benchmark(const struct execution *execution, int steps, double *probe_s,
                    struct error *err)
{
    struct feed *feed = feed_open(execution, NULL, USE_TRAIN, err);
    struct benchmarking task = {.execution = execution,
                                .trainer = feed ? trainer_open(execution, feed, err) : NULL};
    if (task.trainer) {
        trainer_initialize_weights(task.trainer);
        if (execution->recipe->optimizer.schedule.table) /* which may be shorter than a benchmark */
            trainer_set_rate(task.trainer, trainer_get_rate(task.trainer));
        task.probe = probe_create(execution->plan->layout.threads, err);
    }
    bool ok = task.trainer && comm_agree(execution->world, task.probe != NULL, err);
    if (ok) {
        run_emit_start(execution->events, 0, steps);
        execution->progress->shown_s = process_now_s();
        ok = warm_up(&task, err) && measure(&task, steps, err);
        summarize(&task);
        *probe_s = series_median(task.probes_s);
    }
    free(task.probes_s.values);
    run_free(&task.timed);
    probe_destroy(task.probe);
    trainer_close(task.trainer);
    feed_close(feed);
    return ok;
}
