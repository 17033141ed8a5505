#include "executor/tasks/fitting.h"

#include "base/numbers.h"
#include "base/process.h"
#include "executor/outputs/outputs.h"
#include "executor/tasks/patience.h"
#include "executor/weights_files.h"
#include "schedule/run_events.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

bool fitting_explain(struct fitting *task, struct error *err)
{
    const struct checkpoints *checkpoints = &task->checkpoints;
    task->unsound = text_equal(err->code, "diverged");
    if (task->unsound)
        error_append(err, " at step %" PRId64, task->at->step);
    if (task->unsound && checkpoints->found) {
        error_append(err, ". The checkpoint of step %" PRId64 " in %s is kept",
                     checkpoints->latest_step, checkpoints->folder);
        TEXT_SET(err->code, "diverged_after_checkpoint");
    }
    return false;
}

/* Unless it is `needed`, a checkpoint that cannot be written is no reason to give up the run. */
static bool checkpoint(struct fitting *task, bool needed, struct error *err)
{
    bool ok = checkpoints_write(&task->checkpoints, task->trainer, err);
    task->checkpointed_s = process_now_s();
    if (ok)
        return true;
    fitting_explain(task, err);
    if (task->unsound)
        return false;
    if (needed)
        return error_within(err, "step %" PRId64 " has no checkpoint", task->at->step);
    progress_note(task->execution->progress,
                  "Warning: step %" PRId64 " has no checkpoint, and the latest is kept: %s",
                  task->at->step, err->message);
    *err = (struct error){0};
    return true;
}

bool fitting_checkpoint_is_due(const struct fitting *task)
{
    return process_now_s() - task->checkpointed_s >= task->training->checkpoint_every_s;
}

bool fitting_note_step(struct fitting *task, const struct step_report *report, struct error *err)
{
    task->asked_to_stop = report->requests.stop;
    /* The first step warms up, and the second takes its place. */
    if (report->samples == task->batch) {
        task->recent_s[MAX(task->timed - 1, 0) % RECENT_STEPS] = report->seconds;
        task->timed++;
    }
    if (!isfinite(task->at->loss)) {
        error_set_coded(err, STATUS_FAILED, "diverged", "the loss is not finite");
        return fitting_explain(task, err);
    }
    return !report->requests.checkpoint || checkpoint(task, false, err);
}

bool fitting_copy_weights(struct fitting *task, struct weights_copy **copy, struct error *err)
{
    return weights_copy_take(copy, task->execution, task->trainer, task->training->stem,
                             weights_origin_source(&task->inputs.origin), err);
}

/* The epoch whose weights are saved in place of the latest, or 0. */
static int restored_epoch(const struct fitting *task)
{
    return task->last_is_best ? 0 : task->checkpoints.best.record.epoch;
}

static void summarize(const struct fitting *task)
{
    struct events events = task->execution->events;
    const struct history *history = &task->checkpoints.history;
    struct run run = {.steps = task->at->step, .loss = task->at->step ? task->at->loss : NAN};
    if (task->timed)
        run_summarize(&run, task->recent_s, (int)MIN(MAX(task->timed - 1, 1), RECENT_STEPS),
                      task->batch);
    run_emit_timing(events, &run);
    if (task->last_is_best || restored_epoch(task))
        events_emit(
            events, "best",
            json_pack("{si}", "best_epoch",
                      task->last_is_best ? (int)task->at->epoch + 1 : restored_epoch(task)));
    /* The other ranks lack the epochs before a checkpoint. */
    bool has_history = comm_rank(task->execution->world) == 0 && history->count;
    if (has_history && !task->stopped && feed_samples(task->inputs.feed, SPLIT_TEST)) {
        int epoch = restored_epoch(task) ? restored_epoch(task) : history->count;
        const struct run_epoch *saved = &history->epochs[epoch - 1];
        run_emit_score(events, saved->test_loss, saved->test_accuracy);
    }
    /* Else no step has replaced the plan's simulated times. */
    if (task->timed && (task->batch == task->execution->recipe->batch || task->first.step == 0))
        trainer_emit_trace(task->trainer);
}

static bool save(struct fitting *task, struct error *err)
{
    const struct comm *world = task->execution->world;
    char path[PATH_MAX];
    TEXT_SET(path, task->training->save);
    bool claims = !*path && comm_rank(world) == 0;
    bool ok = !claims || outputs_claim_weights(task->training->stem,
                                               task->execution->files->usual_ending, path, err);
    char *names = feed_class_names(task->inputs.feed);
    bool saved =
        comm_agree(world, ok, err) &&
        trainer_save(task->trainer, path, names, weights_origin_source(&task->inputs.origin), err);
    free(names);
    if (!saved && claims && ok)
        unlink(path);
    return saved || fitting_explain(task, err);
}

/* Afterwards the trainer has its latest weights again, unless it has succeeded or they are lost. */
static bool save_best(struct fitting *task, struct error *err)
{
    const struct best_epoch *best = &task->checkpoints.best;
    progress_note(task->execution->progress,
                  "Saving the weights of epoch %d, with the best %s: %.4f", best->record.epoch,
                  best->record.monitor, best->record.figure);
    struct weights_copy *latest = NULL;
    if (!fitting_copy_weights(task, &latest, err))
        return false;
    struct weights_source source = weights_copy_source(best->weights);
    bool ok = trainer_set_weights(task->trainer, &source, err) && save(task, err);
    struct error lost;
    source = weights_copy_source(latest);
    task->unsound |= !ok && !trainer_set_weights(task->trainer, &source, &lost);
    weights_copy_free(latest);
    return ok;
}

/* After an error, which may have left the weights sound. It is always false. */
static bool keep_work(struct fitting *task, struct error *err)
{
    struct error failure = *err;
    struct error also;
    if (task->unsound || task->at->step == 0 || !checkpoint(task, true, &also))
        return false;
    return error_failed_coded(err, "work_kept", "%s. The work up to step %" PRId64 " is kept in %s",
                              failure.message, task->at->step, task->checkpoints.folder);
}

static bool finish(struct fitting *task, struct error *err)
{
    const struct training *training = task->training;
    if ((task->stopped || *training->checkpoint) && !checkpoint(task, task->stopped, err))
        return false;
    /* A caller that gives orders has fetched the weights, unless it was stopped. */
    bool saves = task->stopped ? training->save_stopped : *training->save || !*training->orders;
    if (saves && !(restored_epoch(task) ? save_best : save)(task, err))
        return keep_work(task, err);
    if (task->stopped)
        error_set(err, STATUS_STOPPED, "stopped after step %" PRId64, task->at->step);
    return !task->stopped;
}

static bool check_outputs(const struct fitting *task, struct error *err)
{
    const struct training *training = task->training;
    size_t bytes = weights_bytes(task->execution->graph, &task->execution->recipe->optimizer);
    char *unnamed = text_format("%s%s", training->stem, task->execution->files->usual_ending);
    const char *folder = *training->checkpoint ? training->checkpoint : unnamed;
    bool ok = (*training->save || outputs_check_room(unnamed, bytes, err)) &&
              (!dataset_takes_for_class(training->data.path, folder) ||
               error_input(err,
                           "checkpoints %s %s would become a class of the images in %s; keep them "
                           "elsewhere",
                           *training->checkpoint ? "in" : "beside",
                           *training->checkpoint ? folder : "the database", training->data.path));
    free(unnamed);
    return ok && checkpoints_check(&task->checkpoints, err);
}

static bool prepare(struct fitting *task, const struct execution *execution,
                    const struct training *training, struct error *err)
{
    *task = (struct fitting){
        .execution = execution,
        .training = training,
        .inputs = {.execution = execution, .fresh_optimizer = training->fresh_optimizer},
        .checkpoints = {.execution = execution,
                        .asked = training->checkpoint,
                        .stem = training->stem,
                        .origin = &task->inputs.origin}};
    if (training->patience)
        TEXT_SET(task->checkpoints.best.record.monitor,
                 *training->monitor ? training->monitor : "val_loss");
    struct task_sources sources = {.data = &training->data,
                                   .use = USE_TRAIN,
                                   .weights = training->weights,
                                   .save = training->save};
    const struct comm *world = execution->world;
    if (!comm_agree(world, comm_rank(world) != 0 || check_outputs(task, err), err) ||
        !inputs_open(&task->inputs, sources, err))
        return false;
    task->checkpoints.feed = task->inputs.feed;
    task->samples = feed_samples(task->inputs.feed, SPLIT_TRAIN);
    if (!task->samples)
        return error_input(err, "%s has no samples to train on", training->data.path);
    if (training->patience &&
        !patience_check(task->checkpoints.best.record.monitor, execution, task->inputs.feed, err))
        return false;
    task->batch = (int)MIN(execution->recipe->batch, task->samples);
    int64_t steps_per_epoch = (task->samples + task->batch - 1) / task->batch;
    task->total_steps = training->epochs ? training->epochs * steps_per_epoch : INT64_MAX;
    if (training->steps)
        task->total_steps = MIN(task->total_steps, training->steps);
    return true;
}

static bool find_first_step(struct fitting *task, struct error *err)
{
    const struct training *training = task->training;
    if (!checkpoints_find(&task->checkpoints, training->resume, &task->first, err))
        return false;
    if (task->first.step > task->total_steps)
        return error_input_coded(err, "past_the_end",
                                 "%s is at step %" PRId64
                                 ", and this run would end at step %" PRId64,
                                 training->checkpoint, task->first.step, task->total_steps);
    const struct comm *world = task->execution->world;
    return comm_agree(world,
                      task->checkpoints.found || comm_rank(world) != 0 ||
                          weights_origin_announce(&task->inputs.origin, training->weights, err),
                      err);
}

/* It reads whichever of the initial weights have not been read. */
static bool identify_weights(struct fitting *task, struct error *err)
{
    const struct comm *world = task->execution->world;
    struct phrase digest = {""};
    bool ok = comm_rank(world) != 0 || weights_origin_digest(&task->inputs.origin, &digest, err);
    if (!task->checkpoints.found)
        TEXT_SET(task->checkpoints.identity.start, digest.text);
    return comm_agree(world, ok, err);
}

/* A replica's ranks read for themselves, between their passes. */
static void predict_reading(const struct fitting *task, const struct layout *layout)
{
    int samples = divide_up(task->batch, layout->replicas);
    int threads = MIN(layout->threads, divide_up(samples, layout->micro_batches));
    double sample_s = comm_max(task->execution->world, feed_time_sample(task->inputs.feed));
    run_emit_reading(task->execution->events, sample_s * samples / threads);
}

static bool start(struct fitting *task, struct error *err)
{
    const struct execution *execution = task->execution;
    const struct history *history = &task->checkpoints.history;
    task->trainer = trainer_open(execution, task->inputs.feed, err);
    if (!task->trainer)
        return false;
    trainer_set_state(task->trainer, &task->first);
    if (!inputs_give_weights(&task->inputs, task->trainer, task->checkpoints.found, err) ||
        !identify_weights(task, err))
        return false;
    if (!weights_any_unused(execution->graph))
        weights_origin_close(&task->inputs.origin);
    const struct trainer_state *at = trainer_get_state(task->trainer);
    int64_t steps_left = task->checkpoints.of_stream ? 0 : task->total_steps - at->step;
    if (!optimizer_check_steps(&execution->recipe->optimizer, at->earlier_steps + at->step,
                               at->has_rate ? 0 : steps_left, err))
        return false;
    if (comm_rank(execution->world) == 0)
        trainer_restore_metrics(task->trainer, task->checkpoints.metrics);
    for (int e = 0; e < history->count; e++)
        run_emit_epoch(execution->events, &history->epochs[e]);
    predict_reading(task, &execution->plan->layout);
    run_emit_start(execution->events, task->first.step,
                   task->checkpoints.of_stream ? 0 : task->total_steps);
    task->at = at;
    task->checkpointed_s = process_now_s();
    return true;
}

bool fitting_open(struct fitting *task, const struct execution *execution,
                  const struct training *training, bool streams, struct error *err)
{
    if (!prepare(task, execution, training, err))
        return false;
    task->checkpoints.of_stream = streams;
    if (streams)
        task->total_steps = INT64_MAX;
    return checkpoints_lock(&task->checkpoints, err) && find_first_step(task, err) &&
           start(task, err);
}

bool fitting_close(struct fitting *task, bool ok, struct error *err)
{
    if (task->at) {
        summarize(task);
        ok = ok ? finish(task, err) : keep_work(task, err);
    }
    trainer_close(task->trainer);
    inputs_close(&task->inputs);
    checkpoints_close(&task->checkpoints, ok);
    return ok;
}

bool task_check_training(const struct execution *execution, const struct training *training,
                         struct error *err)
{
    struct whole_plan whole;
    struct execution alone = inputs_on_one_rank(execution, &whole);
    struct fitting task;
    bool ok = prepare(&task, &alone, training, err) && find_first_step(&task, err) &&
              identify_weights(&task, err);
    if (ok) {
        predict_reading(&task, &execution->plan->layout);
        run_emit_start(execution->events, task.first.step, task.total_steps);
    }
    inputs_close(&task.inputs);
    checkpoints_close(&task.checkpoints, false);
    return ok;
}
