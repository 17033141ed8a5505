/* Training for epochs. */
#include "executor/tasks/fitting.h"

#include "base/process.h"
#include "base/stop.h"
#include "executor/tasks/patience.h"

#include <inttypes.h>
#include <stdlib.h>

static void show_step(const struct fitting *task)
{
    const struct trainer_state *at = task->at;
    double left_s = (process_now_s() - task->started_s) / (double)(at->step - task->first.step) *
                    (double)(task->total_steps - at->step);
    progress_update(
        task->execution->progress,
        "epoch %" PRId64 ", step %" PRId64 "/%" PRId64 ": loss %.4f, %.1f images/s, %s left",
        at->epoch + 1, at->step, task->total_steps, at->sums.loss / (double)at->position,
        (double)at->position / at->seconds, text_seconds(left_s).text);
}

static void show_epoch(const struct fitting *task, int epoch)
{
    int count = 0;
    const struct run_metric *metrics = trainer_get_metrics(task->trainer, &count);
    struct text line = {0};
    const char *split = split_names[SPLIT_TRAIN];
    for (const struct run_metric *metric = metrics; metric < metrics + count; metric++) {
        if (metric->epoch != epoch)
            continue;
        if (!text_equal(metric->split, split))
            text_append(&line, "; %s", split = metric->split);
        else if (line.chars)
            text_append(&line, ",");
        text_append(&line, " %s %.4f", metric->name, metric->value);
    }
    progress_note(task->execution->progress, "epoch %d:%s", epoch, line.chars);
    free(line.chars);
}

static bool take_step(struct fitting *task, struct error *err)
{
    struct trainer_requests requests = {.checkpoint = fitting_checkpoint_is_due(task)};
    struct step_report report;
    if (!trainer_step(task->trainer, requests, &report, err) ||
        !fitting_note_step(task, &report, err))
        return false;
    show_step(task);
    return true;
}

/* An epoch that stays open goes into no checkpoint, and competes only for being saved. */
static bool watch_epoch(struct fitting *task, const struct run_epoch *epoch, struct error *err)
{
    struct best_epoch *best = &task->checkpoints.best;
    struct best_record record =
        patience_after(best->record, task->execution, task->trainer, epoch->epoch);
    comm_broadcast(task->execution->world, &record, sizeof record);
    if (task->at->position > 0) {
        task->last_is_best = record.epoch == epoch->epoch;
        return true;
    }
    if (record.epoch == epoch->epoch && !fitting_copy_weights(task, &best->weights, err))
        return fitting_explain(task, err);
    best->record = record;
    return true;
}

/* An epoch that the last step cuts short is reported too, but stays open for a run that resumes. */
static bool end_epoch(struct fitting *task, struct error *err)
{
    struct run_epoch epoch;
    if (!trainer_end_epoch(task->trainer, &epoch, err)) {
        task->stopped = err->status == STATUS_STOPPED;
        return task->stopped;
    }
    struct history *history = &task->checkpoints.history;
    *APPEND(history->epochs, history->count) = epoch;
    show_epoch(task, epoch.epoch);
    return !task->training->patience || watch_epoch(task, &epoch, err);
}

static bool loop(struct fitting *task, struct error *err)
{
    const struct trainer_state *at = task->at;
    task->started_s = process_now_s();
    task->execution->progress->shown_s = task->started_s;
    task->asked_to_stop = comm_max(task->execution->world, stop_requested()) > 0;
    for (;;) {
        bool finished = at->step == task->total_steps;
        bool ends_epoch = at->position == task->samples || (finished && at->position > 0);
        if (ends_epoch && !end_epoch(task, err))
            return false;
        finished |=
            patience_is_over(&task->checkpoints.best.record, task->training->patience, at->epoch);
        task->stopped |= task->asked_to_stop && !finished;
        if (finished || task->stopped)
            return true;
        if (!take_step(task, err))
            return false;
    }
}

bool task_train(const struct execution *execution, const struct training *training,
                struct error *err)
{
    struct fitting task;
    bool ok = fitting_open(&task, execution, training, false, err) && loop(&task, err);
    return fitting_close(&task, ok, err);
}
