/* Whether a plan suits the hosts that the runner has surveyed. */
#pragma once

#include "study/run/runner.h"

/* Fails, with the fix, unless the plan can run on these hosts. The message begins "plan ID ". */
bool fit_check(const struct runner *runner, const struct plan *plan, struct error *err);

/* Once for each runner, if the plan was tuned on another processor or network. */
void fit_warn_of_machine(struct runner *runner, const struct plan *plan);
