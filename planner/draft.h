/* What is known of a layout before it is simulated: its kernels, and from sums over the units where
 * its cuts should lie. */
#pragma once

#include "planner/predict.h"
#include "planner/space.h"

/* What the layouts of one search share. */
struct candidate_builder {
    const struct predictor *predictor;
    const struct pins *pins;
    double *crossing_floats;  /* of one sample, at each position between units */
    double *roundable_floats; /* of those, in tensors that may be rounded */
    double *kept_floats;      /* running sums of what the backward pass needs of one sample */
    double *narrow_floats;    /* and of the part that may wait in bfloat16 */
    /* The work done so far, in units and actions handled. Budgets count it in place of seconds, so
     * that a search gives the same answer on a busy machine. */
    double effort;
    double most_effort; /* from which on a plan is not improved any further */
    double too_slow_s;  /* a plan that takes so long is not sized, and counts as not fitting */
};

struct candidate_builder builder_create(const struct predictor *predictor, const struct pins *pins);
void builder_free(struct candidate_builder *builder);

/* What a micro-batch sends across a position between units. */
struct rounded_message builder_message_at(const struct candidate_builder *builder, int position,
                                          const struct usage *usage);

/* Ways for a partition to save memory, from the one that usually costs the least time. */
enum { SAVING_COUNT = 6 };
extern const struct saving {
    bool lean, narrows, recomputes;
} savings[SAVING_COUNT];

/* The work on one layout. */
struct plan_draft {
    struct candidate_builder *builder;
    const struct layout *layout;
    struct usage usage;
    struct kernel_choice *choices[2]; /* fastest and lean, for each kind */
    int chunks;
    double *in_flight; /* for each chunk */
    double *boundary_s, *wire_s;
    bool narrows; /* whether memory is saved by bfloat16 before anything else, or never */
};

/* The next way after `saving` that the draft and the pins allow, or -1. The first follows -1. */
int saving_next(const struct plan_draft *draft, int saving);

struct plan_draft draft_start(struct candidate_builder *builder, const struct layout *layout);
void draft_free(struct plan_draft *draft);

enum cut_goal { BALANCE_TIME, BALANCE_MEMORY };

/* Sets each chunk's first unit, and after those the end. Each chunk gets at most `capacity` bytes,
 * by an estimate that the exact layout then checks. */
bool draft_find_cuts(const struct plan_draft *draft, int saving, enum cut_goal goal,
                     double capacity, int *positions);
