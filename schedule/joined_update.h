/* Where a weight's update may be joined to its last weight pass, which has the gradient in cache.
 * Nothing else may need that gradient, and the step's totals must be known by then. */
#pragma once

#include "graph/recipe.h"
#include "schedule/plan.h"

/* Replicas sum their gradients first. A pipeline's updates run side by side, and would run one
 * after another if the gradients that it sends had to wait for them. */
bool joined_update_suits_layout(const struct layout *layout);

/* For the unit's first weight. */
bool joined_update_suits_unit(const struct graph *graph, const struct unit *unit,
                              const struct optimizer *optimizer);

/* Whether the kernel of that name `updates`. In a profile, its `each_step_s` is what the update
 * adds to its pass. */
bool joined_update_has_kernel(const char *name);
