/* What the trainer's own files share. */
#pragma once

#include "executor/step.h"
#include "executor/trainer.h"

struct trainer {
    struct stage stage;
    struct recipe recipe; /* the stage's, with any rate that was set */
    const struct recipe *given;
    struct feed *feed;
    struct trainer_state state;
    double first_step_s;
    double opened_s, next_event_s;
};

/* Runs the batch that the spec's exchange has selected, and fails if a rank could not read it. */
bool trainer_run_batch(struct trainer *trainer, struct step_spec spec, struct step_result *result,
                       struct error *err);

/* The event "step", unless the last is too recent. */
void trainer_emit_step(struct trainer *trainer);
