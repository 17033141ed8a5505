/* Measures the execution's metrics, and the loss of each of several outputs. Each rank adds up its
 * own samples, and the ranks meet only when values are wanted, so no step waits for that. */
#pragma once

#include "executor/step.h"

/* An evaluation may come in the middle of an epoch, so each has its own sums. */
enum tally { TALLY_EPOCH, TALLY_EVALUATION, TALLY_COUNT };

struct meter;

/* NULL if the metrics do not suit the model. Not collective. */
struct meter *meter_create(const struct execution *execution, struct error *err);

/* Accepts NULL. */
void meter_destroy(struct meter *meter);

/* Whether the execution measures something of this name, and if so whether more of it is better. */
bool meter_knows(const struct execution *execution, const char *name, bool *rises);

/* Before a batch: an exchange that stands in for `feed`. */
struct exchange meter_watch(struct meter *meter, struct exchange feed);

/* After it, unless it failed. */
void meter_add(struct meter *meter, enum tally tally, const struct step_result *result,
               int samples);

void meter_clear(struct meter *meter, enum tally tally);

/* Collective. Appends the values to a list, with the epoch and split of `like`. */
void meter_read(const struct meter *meter, enum tally tally, struct run_metric like,
                struct run_metric **values, int *count);

/* Collective. The epoch's sums over all ranks, which the caller releases. */
json_t *meter_save(const struct meter *meter);

/* In the middle of an epoch, on rank 0. A metric that was not saved has no value in this epoch. */
void meter_restore(struct meter *meter, const json_t *saved);
