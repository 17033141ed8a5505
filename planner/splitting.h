/* The search among split graphs: how many ranks share each sample, and where the splitting ends. */
#pragma once

#include "planner/space.h"

/* The plans of the best split graph, as ranking_plans gives them, and that graph in `split`. None
 * if no split fits, or could beat `whole`, the best plan without any, which may be NULL. */
struct plan *splitting_plans(const struct space *space, const struct profile *profile,
                             const struct plan *whole, int kept, struct split_graph *split,
                             int *count);

/* The least memory on a host that a split plan needs, or SIZE_MAX. */
size_t splitting_least_bytes(const struct space *space, const struct profile *profile);
