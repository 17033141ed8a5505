/* The kernels that compete for each kind and phase, and their times so far. Every kernel gets a
 * round; later rounds go to those that may still win.
 *
 * The least of several noisy times is too low, since luck helped to choose it. So the winners run
 * again in final rounds, which choose nothing and say what they really cost.
 *
 * Where a round is long, trials take the place of the fused rounds, and alone choose the winners.
 */
#pragma once

#include "profiler/timed_step.h"

struct contest;

struct contest *contest_create(const struct graph *graph, const struct recipe *recipe);
void contest_destroy(struct contest *contest);

/* Starts on a timed step. Kernels that lost badly at the last, smaller size stay out. */
void contest_begin(struct contest *contest, const struct timed_step *step,
                   struct profile_point point);

/* Whether some kernel must have a first or second trial, however long that takes. Those go first.
 */
bool contest_owes_trials(const struct contest *contest);

/* Chooses the next round's engines. Returns whether one of them has not run yet. A trial
 * has NO_PICK wherever the winner is clear. */
bool contest_pick(const struct contest *contest, enum round_type type, int (*picks)[PHASE_COUNT]);

void contest_record(struct contest *contest, enum round_type type, const int (*picks)[PHASE_COUNT],
                    const struct reading (*readings)[PHASE_COUNT]);

/* Appends each kernel's typical times to the profile. Rivals keep their ratios to the winner, and
 * all are scaled so that the winners add up to the median final round. */
void contest_finish(struct contest *contest, struct profile *profile);
