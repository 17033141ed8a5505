/* The kernels that compete for each kind and phase, and their times so far. Every kernel gets a
 * round; later rounds go to those that may still win. */
#pragma once

#include "profiler/rig.h"

struct contest;

struct contest *contest_create(const struct graph *graph, const struct recipe *recipe);
void contest_destroy(struct contest *contest);

/* Starts on a rig. Kernels that lost badly at the last, smaller size stay out. */
void contest_begin(struct contest *contest, const struct rig *rig, struct profile_point point);

/* Chooses the next round's engines. Returns whether one of them has not run yet. */
bool contest_pick(struct contest *contest, bool split, int (*picks)[PHASE_COUNT]);

void contest_record(struct contest *contest, bool split, const int (*picks)[PHASE_COUNT],
                    const struct reading (*readings)[PHASE_COUNT]);

/* Appends each kernel's median times to the profile. */
void contest_finish(struct contest *contest, struct profile *profile);
