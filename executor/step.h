/* The interpreter: one step of a stage's action list, on the real clock. */
#pragma once

#include "executor/feed.h"
#include "executor/stage.h"

struct step_spec {
    struct exchange exchange;
    int samples; /* in the global batch */
    /* Evaluation runs the same list without its backward half, which cannot add a deadlock. */
    bool training;
    int64_t step;         /* from 0, for the optimizer and for random numbers */
    struct feed *checked; /* gets a feed_check once its samples are read; NULL for none */
    /* This rank's requests. A signal or the time limit (base/stop.h) also asks to stop. */
    bool stop, checkpoint;
};

/* The same on every rank, so that no caller needs a collective of its own between steps. */
struct step_result {
    struct totals totals; /* of the whole batch, with the regularizers in the loss */
    /* By port, and valid until the next step. Each is the output's loss times the batch's samples,
     * without the loss's weight. */
    const double *output_losses;
    bool stop, checkpoint; /* some rank asked for it */
    /* Some rank's feed failed its check, and no weight has changed. For the reason, call
     * comm_agree(world, feed_check(feed, err), err). */
    bool bad_samples;
};

/* Collective. Nothing is allocated. */
struct step_result step_run(struct stage *stage, const struct step_spec *spec);
