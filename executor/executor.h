/* What every part of the executor works from. */
#pragma once

#include "base/events.h"
#include "base/progress.h"
#include "comm/comm.h"
#include "graph/recipe.h"
#include "schedule/plan.h"
#include "schedule/run.h"

struct execution {
    const struct graph *graph;
    const struct recipe *recipe;
    const struct plan *plan;
    const struct comm *world; /* exactly the plan's ranks, with their threads started */
    struct progress *progress;
    struct events events; /* rank 0's; schedule/run_events.h lists them */
    /* A list of graph/metric.h, or "none", or empty for the model's own. With NULL, not even the
     * loss of each output is measured. */
    const char *metrics;
    uint64_t seed;
    bool synchronous_sends;
    bool forward_only; /* it never trains, and has no memory for that, nor an optimizer's state */
    const struct weights_files *files; /* may be NULL, for a caller that opens and saves none */
};
