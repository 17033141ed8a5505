/* What the trainer's own files share. */
#pragma once

#include "executor/meter.h"
#include "executor/step.h"
#include "executor/trainer.h"

struct trainer {
    struct stage stage;
    struct recipe recipe; /* the stage's, with any rate that was set */
    const struct recipe *given;
    struct feed *feed;
    int *sizes, size_count; /* of the batches that the stage takes, besides the recipe's */
    struct trainer_state state;
    struct meter *meter;
    struct run_metric *metrics; /* of the epochs so far */
    int metric_count;
    double first_step_s;
    double opened_s, next_event_s;
};

/* With those that came with the weights. */
int64_t trainer_optimizer_steps(const struct trainer *trainer);

/* Runs the batch that the spec's exchange has selected, and fails if a rank could not read it. */
bool trainer_run_batch(struct trainer *trainer, struct step_spec spec, struct step_result *result,
                       struct error *err);

/* The event "step", unless the last is too recent. */
void trainer_emit_step(struct trainer *trainer);

/* Collective. Keeps a split's values: the epoch's for training, and else the latest evaluation's.
 */
void trainer_note_scores(struct trainer *trainer, int epoch, enum split split, struct score score);

/* Those that were kept for one epoch, if it is the latest. */
void trainer_emit_metrics(const struct trainer *trainer, int epoch);
