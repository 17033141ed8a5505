/* The costs of a split graph that has not been timed, from those of the whole one. */
#pragma once

#include "schedule/profile.h"

/* The caller frees the result. */
struct profile split_costs_scale(const struct profile *profile, const struct graph *whole,
                                 const struct graph *split);
