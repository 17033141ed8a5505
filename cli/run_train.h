/* hpf-run on data. */
#pragma once

#include "cli/options.h"
#include "cli/run.h"

/* Their offsets are within a struct training. */
extern const struct option_group training_options;

/* What can be checked before the database is opened. */
bool run_train_check(const struct training *training, struct error *err);

bool run_train(struct runner *runner, int64_t plan_id, struct error *err);
