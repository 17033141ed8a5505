/* The kernels that compete for one kind of unit, their times, and whose turn it is (contest.h).
 *
 * Other kernels are compared within their phase. A joint one (graph/joint.h) is compared in the
 * backward pass, with the sum of the best two that it would replace. It has no turns of its own in
 * the weight pass, and none in rounds that put weight gradients off. */
#pragma once

#include "base/numbers.h"
#include "profiler/timed_step.h"

enum { MAX_ENTRANTS = 24 };

struct entrant {
    bool entered, retired, joint;
    bool updates; /* its `each_step_s` stands for the update, which its rivals have still to make */
    struct series seconds[2]; /* fused and split */
    struct series accumulate_s, each_step_s;
    struct series final_s; /* only of a winner */
};

/* An entrant's number is that of its engine in the timed step. */
struct entrants {
    struct entrant each[PHASE_COUNT][MAX_ENTRANTS];
    double least_share; /* of a step that one micro-batch may be */
};

/* The median, or the lower of the middle two, since noise only adds. */
double entrants_typical(struct series times);

bool entrants_compete(const struct entrants *entrants, int phase);

/* By the typical times, which are what the planner will see. */
int entrants_winner(const struct entrants *entrants, int phase, bool split);

/* For a round in which every phase runs. */
int entrants_pick(const struct entrants *entrants, int phase, bool split);

/* For a trial, or NO_PICK if the winner is clear. */
int entrants_pick_trial(const struct entrants *entrants, int phase);

/* Whether that pick has not been timed, or would lose by one time that may well have been noise. */
bool entrants_owe_trial(const struct entrants *entrants, int phase);

/* Whether it lost so badly that it need not be timed on more samples. */
bool entrants_is_hopeless(const struct entrants *entrants, int phase, int e, int samples);
