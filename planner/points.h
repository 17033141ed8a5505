/* The thread counts and micro-batch sizes that must be timed to rank the layouts of a space. */
#pragma once

#include "planner/space.h"

/* The points that the search and its baselines need. The caller frees them. */
struct profile_point *points_needed(const struct space *space, int *count);
