/* The interpreter: one step of a stage's action list, on the real clock. */
#pragma once

#include "executor/stage.h"

/* A global batch: `samples` positions of an epoch's order, from `first`. */
struct step_spec {
    const struct dataset *data;
    enum split split;
    int64_t first;
    int samples;
    bool shuffled;
    int64_t epoch, step;
    /* Evaluation runs the same list without its backward half, which cannot add a deadlock. */
    bool training;
};

/* Collective. Every rank gets the whole batch's totals. Nothing is allocated. */
struct totals step_run(struct stage *stage, const struct step_spec *spec);
