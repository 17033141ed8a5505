/* Turns a layout into a plan: its cuts, its kernels, and whatever saves enough memory. */
#pragma once

#include "planner/predict.h"
#include "planner/space.h"

struct candidate_builder {
    const struct predictor *predictor;
    const struct pins *pins;
    double *crossing_floats;  /* of one sample, at each position between units */
    double *roundable_floats; /* of those, in tensors that may be rounded */
    double *kept_floats;      /* running sums of what the backward pass needs of one sample */
    /* The work done so far, in units and actions handled. Budgets count it in place of seconds, so
     * that a search gives the same answer on a busy machine. */
    double effort;
    double most_effort; /* from which on a plan is not improved any further */
    double too_slow_s;  /* a plan that takes so long is not sized, and counts as not fitting */
};

struct candidate_builder builder_create(const struct predictor *predictor, const struct pins *pins);
void builder_free(struct candidate_builder *builder);

bool candidate_may_shard(const struct pins *pins, const struct layout *layout);

/* The fastest plan found that fits the hosts' memory, sharded or not. If none does, the result is
 * false and the plan is the smallest one found. The caller frees it either way. */
bool candidate_build(struct candidate_builder *builder, const struct layout *layout,
                     struct plan *plan);

/* Moves cuts for as long as the simulator finds that faster and the plan still fits. */
void candidate_refine(struct candidate_builder *builder, struct plan *plan);
