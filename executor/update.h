/* The end of a step: what needs the whole batch, or the whole model, before weights can change. */
#pragma once

#include "executor/step.h"

/* Collective. Completes this rank's `totals` with the regularizers and, in training, updates its
 * weights. The replicas must have summed their gradients. */
void update_run(const struct stage *stage, const struct step_spec *spec, struct totals *totals);
