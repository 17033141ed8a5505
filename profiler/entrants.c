#include "profiler/entrants.h"

#include <math.h>

/* How much slower than the best a kernel may be, to keep running and to enter a larger size. */
static const double contending = 1.15;
static const double hopeless = 1.5;
/* And to get a second trial. */
static const double doubtful = 1.25;
/* And to count as level with it. */
static const double level = 1.05;

static int runs_of(const struct entrant *entrant)
{
    return entrant->seconds[0].count;
}

static double least_of(struct series times)
{
    return numbers_quantile(times.values, times.count, 0);
}

double entrants_typical(struct series times)
{
    int middle = (times.count - 1) / 2;
    return numbers_quantile(times.values, times.count, (double)middle / MAX(times.count - 1, 1));
}

/* Work that is done once a step counts by `share`. */
static double time_of(const struct entrant *entrant, double (*summary)(struct series), double share)
{
    return summary(entrant->seconds[0]) + summary(entrant->accumulate_s) +
           (entrant->updates ? 0 : share * summary(entrant->each_step_s));
}

/* Of those that are not joint. */
static double leading_time(const struct entrant *each, double (*summary)(struct series),
                           double share)
{
    double best_s = INFINITY;
    for (const struct entrant *entrant = each; entrant < each + MAX_ENTRANTS; entrant++)
        if (runs_of(entrant) && !entrant->joint)
            best_s = fmin(best_s, time_of(entrant, summary, share));
    return best_s;
}

static double ratio_to_leader(const struct entrants *entrants, int phase, int e,
                              double (*summary)(struct series), double share)
{
    const struct entrant *entrant = &entrants->each[phase][e];
    double best_s = leading_time(entrants->each[phase], summary, share);
    if (entrant->joint)
        best_s += leading_time(entrants->each[PASS_WEIGHT], summary, share);
    return best_s > 0 ? time_of(entrant, summary, share) / best_s : 1;
}

/* How far behind it is by the least times, with the number of micro-batches that suits it most. */
static double lag(const struct entrants *entrants, int phase, int e, double least_share)
{
    return fmin(ratio_to_leader(entrants, phase, e, least_of, 1),
                ratio_to_leader(entrants, phase, e, least_of, least_share));
}

/* The lag that it may really have. A pause can spoil a time by any amount, so a single one does not
 * count against a kernel that is level with the best in another pass. */
static double prospect(const struct entrants *entrants, int phase, int e, double least_share)
{
    for (int pass = 0; runs_of(&entrants->each[phase][e]) == 1 && pass < PASS_COUNT; pass++)
        if (pass != phase && runs_of(&entrants->each[pass][e]) &&
            lag(entrants, pass, e, least_share) <= level)
            return 1;
    return lag(entrants, phase, e, least_share);
}

static bool has_turns(const struct entrants *entrants, int phase, int e, bool split)
{
    const struct entrant *entrant = &entrants->each[phase][e];
    return entrant->entered && !(entrant->joint && (split || phase == PASS_WEIGHT));
}

bool entrants_compete(const struct entrants *entrants, int phase)
{
    int entered = 0;
    for (int e = 0; e < MAX_ENTRANTS; e++)
        entered += entrants->each[phase][e].entered;
    return entered > 1;
}

int entrants_winner(const struct entrants *entrants, int phase, bool split)
{
    int winner = 0;
    double least = INFINITY;
    for (int e = 0; e < MAX_ENTRANTS; e++) {
        double ratio = has_turns(entrants, phase, e, split)
                           ? ratio_to_leader(entrants, phase, e, entrants_typical, 1)
                           : INFINITY;
        winner = ratio < least ? e : winner;
        least = fmin(least, ratio);
    }
    return winner;
}

int entrants_pick(const struct entrants *entrants, int phase, bool split)
{
    const struct entrant *each = entrants->each[phase];
    int chosen = -1;
    for (int e = 0; e < MAX_ENTRANTS; e++) {
        if (!has_turns(entrants, phase, e, split))
            continue;
        if (runs_of(&each[e]) == 0)
            return e;
        double behind = (split ? lag : prospect)(entrants, phase, e, entrants->least_share);
        if (behind <= (runs_of(&each[e]) == 1 && !split ? hopeless : contending) &&
            (chosen < 0 || each[e].seconds[split].count < each[chosen].seconds[split].count))
            chosen = e;
    }
    return MAX(chosen, 0);
}

/* Of those that may still win, the one with the fewest trials, and then the closest behind. */
int entrants_pick_trial(const struct entrants *entrants, int phase)
{
    int chosen = NO_PICK;
    int open = 0;
    double least_turn = INFINITY;
    for (int e = 0; e < MAX_ENTRANTS; e++) {
        int runs = runs_of(&entrants->each[phase][e]);
        if (!has_turns(entrants, phase, e, false))
            continue;
        if (runs == 0)
            return entrants_compete(entrants, phase) ? e : NO_PICK;
        double behind = prospect(entrants, phase, e, entrants->least_share);
        if (behind > (runs == 1 ? doubtful : contending))
            continue;
        open++;
        bool leads = lag(entrants, phase, e, entrants->least_share) <= 1;
        double turn = runs + (leads ? hopeless : behind);
        chosen = turn < least_turn ? e : chosen;
        least_turn = fmin(least_turn, turn);
    }
    return open > 1 ? chosen : NO_PICK;
}

/* The leader is owed nothing, since noise can only have held it back. */
bool entrants_owe_trial(const struct entrants *entrants, int phase)
{
    int e = entrants_pick_trial(entrants, phase);
    if (e == NO_PICK || runs_of(&entrants->each[phase][e]) > 1)
        return false;
    return runs_of(&entrants->each[phase][e]) == 0 ||
           (lag(entrants, phase, e, entrants->least_share) > 1 &&
            prospect(entrants, phase, e, entrants->least_share) <= contending);
}

/* With few samples a kernel can lose for reasons that more samples would remove. The least of the
 * leader's many times may also be far below any single one. */
bool entrants_is_hopeless(const struct entrants *entrants, int phase, int e, int samples)
{
    double typical = fmin(ratio_to_leader(entrants, phase, e, entrants_typical, 1),
                          ratio_to_leader(entrants, phase, e, entrants_typical, 0));
    return fmin(prospect(entrants, phase, e, 0), typical) >
           (samples < 16 ? 2 * hopeless : hopeless);
}
