/* Ranks the layouts of one graph's space by simulating them. */
#pragma once

#include "planner/predict.h"
#include "planner/space.h"

/* The fastest `kept` plans and the fastest of each strategy, the chosen one first; none if nothing
 * fits. The caller frees them. */
struct plan *ranking_plans(const struct predictor *predictor, const struct space *space, int kept,
                           int *count);

/* The same choice among plans that have been found. It frees the others. */
void ranking_keep(struct plan *plans, int *count, int kept);

/* The plan that needs the least memory, and whether it fits. The caller frees it either way. */
bool ranking_leanest(const struct predictor *predictor, const struct space *space,
                     struct plan *plan);
