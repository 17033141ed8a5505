/* For tests that run a trainer in their own process. */
#pragma once

#include "base/numbers.h"
#include "executor/trainer.h"
#include "tests/testing.h"

/* MPI without a daemon or a network, and with files that no other test's MPI removes. */
struct comm *start_alone(void);

/* Into the lists of a plan that a test has made by hand. */
void insert_messages(const struct graph *model, const struct recipe *own, struct plan *plan);

/* For one rank and one thread, with two micro-batches unless the model has batch norms. */
struct plan plan_alone(const struct graph *model, const struct recipe *own);

/* The report is the last one's. */
struct step_report take_steps(struct trainer *trainer, int count);

/* A sink for predictions of one value each. The context is a series. */
bool keep_outputs(void *context, int port, const float *values, int samples, struct error *err);
