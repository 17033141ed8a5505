/* The costs of a split graph that has not been timed, from those of the whole one. */
#pragma once

#include "schedule/profile.h"

/* The caller frees the result. */
struct profile split_costs_scale(const struct profile *profile, const struct graph *whole,
                                 const struct graph *split);

/* Gives a kind that only moves values the costs of doing so, wherever the first kind was timed. */
void split_costs_add_copying(struct profile *profile, const struct graph *graph, int kind);
