/* Turns a layout into a plan: its cuts, its kernels, and whatever saves enough memory. */
#pragma once

#include "planner/draft.h"

bool candidate_may_shard(const struct pins *pins, const struct layout *layout);

/* The fastest plan found that fits the hosts' memory, sharded or not. If none does, the result is
 * false and the plan is the smallest one found. The caller frees it either way. */
bool candidate_build(struct candidate_builder *builder, const struct layout *layout,
                     struct plan *plan);

/* Moves cuts for as long as the simulator finds that faster and the plan still fits. */
void candidate_refine(struct candidate_builder *builder, struct plan *plan);
