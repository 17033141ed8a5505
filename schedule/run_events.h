/* A run as events, and the one way back from them. Their members have the names of struct run's.
 *
 *     begin        what the command knows of the run; the first event
 *     hosts        the ranks' processor and versions, and whether they share cores
 *     reading      what a training's data is predicted to add to a step: reading_s
 *     start        the input is accepted: resumed_at, total_steps
 *     step         now and then: steps, loss, first_step_s
 *     epoch        a struct run_epoch; those of a checkpoint come before "start"
 *     metric       a struct run_metric, before its epoch or score. It replaces any like it
 *     checkpoint   the folder, or empty once it is removed
 *     output       the weights or predictions that were written
 *     score        of the test set
 *     best         with early stopping: best_epoch
 *     timing       after the last step
 *     trace        a partition's times of actions, in order
 *     rank         a struct run_rank, in order
 *     adjustment   the command's verdict on a benchmark
 *     error, end   see struct work_end. An error makes the run stopped or failed, and else the end
 *                  makes it done. With neither it is running, as far as the events tell. */
#pragma once

#include "base/events.h"
#include "schedule/run.h"

/* Fails unless the file can be read and has a "begin". Free the run either way. */
bool run_fold(const char *path, struct run *run, struct error *err);

/* Each takes its event's members from `run`. */
void run_emit_begin(struct events events, const struct run *run);
void run_emit_hosts(struct events events, const struct run *run);
void run_emit_timing(struct events events, const struct run *run);
void run_emit_adjustment(struct events events, const struct run *run);

void run_emit_reading(struct events events, double reading_s);
void run_emit_start(struct events events, int64_t resumed_at, int64_t total_steps);
void run_emit_epoch(struct events events, const struct run_epoch *epoch);
void run_emit_metric(struct events events, const struct run_metric *metric);
void run_emit_score(struct events events, double loss, double accuracy);
void run_emit_trace(struct events events, const struct action_list *actions);
void run_emit_rank(struct events events, const struct run_rank *rank);

/* `name` is "checkpoint" or "output". */
void run_emit_path(struct events events, const char *name, const char *path);

/* Of a struct run_epoch, as checkpoints and reports have it too. */
extern const struct field run_epoch_fields[];
extern const struct field run_metric_fields[];
json_t *run_epochs_json(const struct run_epoch *epochs, int count);
