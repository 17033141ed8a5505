/* The kernels that compete for each kind and phase, and their times so far. Every kernel gets a
 * round; later rounds go to those that may still win.
 *
 * The least of several noisy times is too low, since luck helped to choose it. So the winners run
 * again in final rounds, which choose nothing and say what they really cost. */
#pragma once

#include "profiler/timed_step.h"

struct contest;

enum round_type {
    ROUND_FUSED,
    ROUND_SPLIT, /* with the weight gradients put off */
    ROUND_FINAL  /* fused; no other type may follow */
};

struct contest *contest_create(const struct graph *graph, const struct recipe *recipe);
void contest_destroy(struct contest *contest);

/* Starts on a timed step. Kernels that lost badly at the last, smaller size stay out. */
void contest_begin(struct contest *contest, const struct timed_step *step,
                   struct profile_point point);

/* Chooses the next round's engines. Returns whether one of them has not run yet. */
bool contest_pick(const struct contest *contest, enum round_type type, int (*picks)[PHASE_COUNT]);

void contest_record(struct contest *contest, enum round_type type, const int (*picks)[PHASE_COUNT],
                    const struct reading (*readings)[PHASE_COUNT]);

/* Appends each kernel's median times to the profile. Rivals keep their ratios to the winner, and
 * all are scaled so that the winners add up to the median final round. */
void contest_finish(struct contest *contest, struct profile *profile);
