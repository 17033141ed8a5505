#include "profiler/contest.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_ENTRANTS = 24 };

/* How much slower than the best a kernel may be, to keep running and to enter a larger size. */
static const double contending = 1.15;
static const double hopeless = 1.5;
/* And to get a second trial. */
static const double doubtful = 1.25;

struct entrant {
    bool entered, retired;
    struct series seconds[2]; /* fused and split */
    struct series accumulate_s, each_step_s;
    struct series final_s; /* only of a winner */
};

struct contest {
    const struct graph *graph;
    const struct recipe *recipe;
    const struct timed_step *step;
    struct profile_point point;
    bool has_trials;
    struct entrant (*entrants)[PHASE_COUNT][MAX_ENTRANTS];
    struct series totals_s; /* of the final rounds, with each kind as often as the graph has it */
};

struct contest *contest_create(const struct graph *graph, const struct recipe *recipe)
{
    struct contest *contest = NEW(struct contest, 1);
    *contest = (struct contest){.graph = graph, .recipe = recipe};
    contest->entrants = heap_zeroed((size_t)graph->kind_count, sizeof *contest->entrants);
    return contest;
}

static void forget_times(struct entrant *entrants)
{
    for (struct entrant *entrant = entrants; entrant < entrants + MAX_ENTRANTS; entrant++) {
        free(entrant->seconds[0].values);
        free(entrant->seconds[1].values);
        free(entrant->accumulate_s.values);
        free(entrant->each_step_s.values);
        free(entrant->final_s.values);
        *entrant = (struct entrant){.retired = entrant->retired};
    }
}

void contest_destroy(struct contest *contest)
{
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            forget_times(contest->entrants[kind][phase]);
    free(contest->totals_s.values);
    free(contest->entrants);
    free(contest);
}

void contest_begin(struct contest *contest, const struct timed_step *step,
                   struct profile_point point)
{
    contest->step = step;
    contest->point = point;
    contest->has_trials = false;
    contest->totals_s.count = 0;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; step->timed_counts[kind] && phase < PHASE_COUNT; phase++) {
            struct entrant *entrants = contest->entrants[kind][phase];
            bool any = false;
            for (int lenient = 0; lenient < 2 && !any; lenient++)
                for (int e = 0; e < MIN(step->engine_count, MAX_ENTRANTS); e++) {
                    bool offers = phase == PHASE_UPDATE
                                      ? e == 0
                                      : timed_step_offers(step, e, kind, (enum pass)phase);
                    entrants[e].entered = offers && (lenient || !entrants[e].retired);
                    any |= entrants[e].entered;
                }
        }
}

/* The least time seen, since noise only adds. Work that is done once a step counts by `share`. */
static double best_time(const struct entrant *entrant, double share)
{
    return numbers_quantile(entrant->seconds[0].values, entrant->seconds[0].count, 0) +
           numbers_quantile(entrant->accumulate_s.values, entrant->accumulate_s.count, 0) +
           share * numbers_quantile(entrant->each_step_s.values, entrant->each_step_s.count, 0);
}

/* How far behind the best it is, with the number of micro-batches that suits it most. */
static double lag(const struct entrant *entrants, int e, double least_share)
{
    const double shares[] = {1, least_share};
    double least = INFINITY;
    for (int s = 0; s < COUNT_OF(shares); s++) {
        double best_s = INFINITY;
        for (int other = 0; other < MAX_ENTRANTS; other++)
            if (entrants[other].seconds[0].count)
                best_s = fmin(best_s, best_time(&entrants[other], shares[s]));
        least = fmin(least, best_s > 0 ? best_time(&entrants[e], shares[s]) / best_s : 1);
    }
    return least;
}

static int pick(const struct contest *contest, const struct entrant *entrants, bool split)
{
    double least_share = (double)contest->point.samples / contest->recipe->batch;
    int chosen = -1;
    for (int e = 0; e < MAX_ENTRANTS; e++) {
        if (!entrants[e].entered)
            continue;
        int runs = entrants[e].seconds[0].count;
        if (runs == 0)
            return e;
        /* One bad round may be noise. */
        double allowed = runs == 1 && !split ? hopeless : contending;
        if (lag(entrants, e, least_share) <= allowed &&
            (chosen < 0 ||
             entrants[e].seconds[split].count < entrants[chosen].seconds[split].count))
            chosen = e;
    }
    return MAX(chosen, 0);
}

/* By the medians, which are what the planner will see. */
static int winner_of(const struct entrant *entrants)
{
    int winner = 0;
    double best_s = INFINITY;
    for (int e = 0; e < MAX_ENTRANTS; e++) {
        double seconds = series_median(entrants[e].seconds[0]) +
                         series_median(entrants[e].accumulate_s) +
                         series_median(entrants[e].each_step_s);
        if (entrants[e].entered && seconds < best_s) {
            winner = e;
            best_s = seconds;
        }
    }
    return winner;
}

static bool is_contested(const struct entrant *entrants)
{
    int entered = 0;
    for (int e = 0; e < MAX_ENTRANTS; e++)
        entered += entrants[e].entered;
    return entered > 1;
}

/* Of those that may still win, the one with the fewest trials, and then the closest behind the
 * leader, since noise can only have held a kernel back. */
static int pick_trial(const struct contest *contest, const struct entrant *entrants)
{
    double least_share = (double)contest->point.samples / contest->recipe->batch;
    int chosen = NO_PICK;
    int open = 0;
    double least_turn = INFINITY;
    for (int e = 0; e < MAX_ENTRANTS; e++) {
        int runs = entrants[e].seconds[0].count;
        if (!entrants[e].entered)
            continue;
        if (runs == 0)
            return is_contested(entrants) ? e : NO_PICK;
        double behind = lag(entrants, e, least_share);
        if (behind > (runs == 1 ? doubtful : contending))
            continue;
        open++;
        double turn = runs + (behind > 1 ? behind : hopeless);
        chosen = turn < least_turn ? e : chosen;
        least_turn = fmin(least_turn, turn);
    }
    return open > 1 ? chosen : NO_PICK;
}

/* Whether a round has only winners, and chooses nothing. */
static bool is_decided(const struct contest *contest, enum round_type type)
{
    return type == ROUND_FINAL || (type == ROUND_SPLIT && contest->has_trials);
}

static bool splits(enum round_type type, int phase)
{
    return type == ROUND_SPLIT && (phase == PASS_BACKWARD || phase == PASS_WEIGHT);
}

bool contest_pick(const struct contest *contest, enum round_type type, int (*picks)[PHASE_COUNT])
{
    bool untried = false;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            const struct entrant *entrants = contest->entrants[kind][phase];
            int e = is_decided(contest, type) ? winner_of(entrants)
                    : type == ROUND_TRIAL     ? pick_trial(contest, entrants)
                                              : pick(contest, entrants, splits(type, phase));
            picks[kind][phase] = e;
            untried |= e != NO_PICK && entrants[e].entered && entrants[e].seconds[0].count == 0;
        }
    return untried && !is_decided(contest, type);
}

void contest_record(struct contest *contest, enum round_type type, const int (*picks)[PHASE_COUNT],
                    const struct reading (*readings)[PHASE_COUNT])
{
    double total_s = 0;
    contest->has_trials |= type == ROUND_TRIAL;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; contest->step->timed_counts[kind] && phase < PHASE_COUNT; phase++) {
            if (picks[kind][phase] == NO_PICK)
                continue;
            struct entrant *entrants = contest->entrants[kind][phase];
            struct entrant *entrant = &entrants[picks[kind][phase]];
            const struct reading *reading = &readings[kind][phase];
            total_s += contest->graph->kinds[kind].unit_count * reading->seconds;
            if (type == ROUND_FINAL)
                series_add(&entrant->final_s, reading->seconds);
            if (is_decided(contest, type) && is_contested(entrants) && !splits(type, phase))
                continue;
            series_add(&entrant->seconds[splits(type, phase)], reading->seconds);
            series_add(&entrant->accumulate_s, reading->accumulate_s);
            series_add(&entrant->each_step_s, reading->each_step_s);
        }
    if (type == ROUND_FINAL)
        series_add(&contest->totals_s, total_s);
}

/* How much longer the winner took in the final rounds than in those that it won. */
static double final_ratio(const struct entrant *entrants)
{
    const struct entrant *winner = &entrants[winner_of(entrants)];
    double won_s = series_median(winner->seconds[0]);
    return is_contested(entrants) && winner->final_s.count && won_s > 0
               ? series_median(winner->final_s) / won_s
               : 1;
}

/* How much longer a pass takes when split, by whichever kernel was timed that way. */
static double split_ratio(const struct entrant *entrants, int own)
{
    for (int i = 0; i < MAX_ENTRANTS; i++) {
        const struct entrant *entrant = &entrants[(own + i) % MAX_ENTRANTS];
        double fused_s = series_median(entrant->seconds[0]) * final_ratio(entrants);
        if (entrant->seconds[1].count && fused_s > 0)
            return series_median(entrant->seconds[1]) / fused_s;
    }
    return 1;
}

static struct unit_cost cost_of(const struct contest *contest, int kind, int phase, int e)
{
    const struct entrant *entrants = contest->entrants[kind][phase];
    const struct entrant *entrant = &entrants[e];
    struct unit_cost cost = {.kind = kind,
                             .phase = phase,
                             .threads = contest->point.threads,
                             .samples = contest->point.samples};
    cost.seconds = series_median(entrant->seconds[0]) * final_ratio(entrants);
    cost.split_s = cost.seconds * split_ratio(entrants, e);
    cost.accumulate_s = series_median(entrant->accumulate_s);
    cost.each_step_s = series_median(entrant->each_step_s);
    cost.spread = numbers_spread(entrant->seconds[0].values, entrant->seconds[0].count);
    if (phase == PHASE_UPDATE) {
        TEXT_SET(cost.kernel, profile_update_name(&contest->recipe->optimizer).text);
        return cost;
    }
    const struct engine *engine = contest->step->engines[e];
    const struct kernel *kernel = engine_kernel(engine, kind, (enum pass)phase);
    const struct kernel_traits *traits = engine_traits(engine, kind, (enum pass)phase);
    TEXT_SET(cost.kernel, kernel ? kernel->name : "none");
    TEXT_SET(cost.implementation, traits->implementation);
    cost.needs = traits->needs;
    return cost;
}

static void finish_phase(struct contest *contest, int kind, int phase, struct profile *profile)
{
    struct entrant *entrants = contest->entrants[kind][phase];
    /* With few samples a kernel can lose for reasons that more samples would remove. */
    double limit = contest->point.samples < 16 ? 2 * hopeless : hopeless;
    for (int e = 0; e < MAX_ENTRANTS; e++)
        if (entrants[e].seconds[0].count) {
            struct unit_cost cost = cost_of(contest, kind, phase, e);
            *APPEND(profile->costs, profile->cost_count) = cost;
            entrants[e].retired = lag(entrants, e, 0) > limit;
        }
    forget_times(entrants);
}

/* Brief pauses strike other units in each round, so no unit's median has them, and every step has.
 * A team meets those of all its threads. */
static double pause_ratio(const struct contest *contest)
{
    double medians_s = 0;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            for (int e = 0; e < MAX_ENTRANTS; e++)
                medians_s += contest->graph->kinds[kind].unit_count *
                             series_median(contest->entrants[kind][phase][e].final_s);
    return medians_s > 0 ? series_median(contest->totals_s) / medians_s : 1;
}

void contest_finish(struct contest *contest, struct profile *profile)
{
    double ratio = pause_ratio(contest);
    int first = profile->cost_count;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            finish_phase(contest, kind, phase, profile);
    for (int i = first; i < profile->cost_count; i++) {
        profile->costs[i].seconds *= ratio;
        profile->costs[i].split_s *= ratio;
    }
}
