/* What a checkpoint holds besides arrays: which run it is, and how far that has come. */
#pragma once

#include "base/json.h"
#include "executor/trainer.h"

/* What decides a run's result. No plan is part of it. */
struct identity {
    char model[24], data[24], start[24]; /* digests; the last is of the initial weights */
    char seed[24], batch[24], norm_group[24], precision[24];
    char optimizer[2048];
    struct rate_schedule schedule; /* of a table, only the rates that were used count */
};

/* A run's epochs so far. Its owner frees them. */
struct history {
    struct run_epoch *epochs;
    int count;
};

/* Collective. It leaves the start alone. */
void identity_find(const struct execution *execution, const struct feed *feed,
                   struct identity *identity);

/* `epochs` has the state's complete epochs. The caller releases the result. */
json_t *checkpoint_state_write(const struct identity *identity, const struct trainer_state *reached,
                               const struct run_epoch *epochs);

/* Fails, naming the difference, unless it is the same run. Appends the epochs to `history`. */
bool checkpoint_state_read(const json_t *state, const struct identity *identity,
                           struct trainer_state *reached, struct history *history,
                           struct error *err);

/* The model's digest is of its units, which another version of hpf may form differently. So a
 * difference then proves nothing, and checkpoint_state_read lets it pass. This gives that version,
 * for a warning, or else NULL. */
const char *checkpoint_state_doubt(const json_t *state, const struct identity *identity);
