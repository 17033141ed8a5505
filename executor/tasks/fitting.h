/* What a training has around its steps, whoever chooses those: its inputs, checkpoints and times,
 * and its ways to end. Everything here is collective, except where noted. */
#pragma once

#include "executor/checkpoint/checkpoint.h"
#include "executor/tasks/inputs.h"
#include "executor/tasks/tasks.h"

/* Step times are kept for so many of the latest steps, so that memory stays flat. */
enum { RECENT_STEPS = 1024 };

struct fitting {
    const struct execution *execution;
    const struct training *training;
    struct task_inputs inputs;
    struct checkpoints checkpoints;
    int batch; /* smaller than the recipe's if the data set is */
    int64_t samples, total_steps;
    struct trainer_state first; /* which is zero unless it resumes */

    struct trainer *trainer;
    const struct trainer_state *at; /* NULL until it has started */
    bool asked_to_stop, stopped;
    bool unsound;      /* the weights are not worth keeping */
    bool last_is_best; /* an epoch that stays open has beaten the complete ones */
    double started_s, checkpointed_s, recent_s[RECENT_STEPS];
    int64_t timed;
};

/* Starts or resumes. With `streams`, the data set is only the first of many. Call fitting_close
 * whatever the result. */
bool fitting_open(struct fitting *task, const struct execution *execution,
                  const struct training *training, bool streams, struct error *err);

/* By this rank's clock, and so not collective. */
bool fitting_checkpoint_is_due(const struct fitting *task);

/* After each step. It writes any checkpoint that was requested, and fails if the loss is not
 * finite. */
bool fitting_note_step(struct fitting *task, const struct step_report *report, struct error *err);

/* Replaces `*copy` on rank 0 with the present weights. */
bool fitting_copy_weights(struct fitting *task, struct weights_copy **copy, struct error *err);

/* If the error is of numbers that are no longer finite, it then says what is kept. It is always
 * false, and not collective. */
bool fitting_explain(struct fitting *task, struct error *err);

/* Saves, or after an error keeps what it can. If `stopped`, it fails with STATUS_STOPPED. */
bool fitting_close(struct fitting *task, bool ok, struct error *err);
