/* A run's checkpoints. Rank 0 alone touches their folder, and names it in the event "checkpoint".
 * Everything here is collective, except where noted. */
#pragma once

#include "executor/checkpoint/best.h"
#include "executor/checkpoint/lock.h"
#include "executor/checkpoint/origin.h"
#include "executor/checkpoint/state.h"

/* Fill in the first five, and leave the rest zero. Call checkpoints_close whatever happens. */
struct checkpoints {
    const struct execution *execution;
    const char *asked; /* the folder, or empty for a new one whose name begins with `stem` */
    const char *stem;
    const struct feed *feed;
    struct weights_origin *origin; /* open on rank 0; the checkpoint to resume from replaces it */

    struct best_epoch best; /* the caller names its monitor, if any, and keeps it up to date */
    bool of_stream; /* whose samples and batch may be others each time; set it before finding */
    struct identity identity;
    struct history history; /* whole on rank 0; the caller appends each epoch */
    json_t *metrics;        /* on rank 0: those of the checkpoint that was found, or NULL */
    bool found;             /* there is a checkpoint to go on from */
    int64_t latest_step, latest_epoch;
    double latest_rate;
    char folder[PATH_MAX];
    struct lease *lock;
};

/* Fails unless the folder that was asked for, if any, can be written and has room. It is not
 * collective, needs no feed, and changes nothing. */
bool checkpoints_check(const struct checkpoints *checkpoints, struct error *err);

/* Takes that folder for this run. */
bool checkpoints_lock(struct checkpoints *checkpoints, struct error *err);

/* Finds where the run stands: at zero, unless it resumes. Without the lock it only looks. */
bool checkpoints_find(struct checkpoints *checkpoints, bool resume, struct trainer_state *state,
                      struct error *err);

bool checkpoints_write(struct checkpoints *checkpoints, const struct trainer *trainer,
                       struct error *err);

/* Not collective. Once a run is `finished`, a folder that nobody asked for is removed. */
void checkpoints_close(struct checkpoints *checkpoints, bool finished);
