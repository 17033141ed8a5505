#include "profiler/contest.h"

#include "graph/joint.h"
#include "profiler/entrants.h"

#include <math.h>
#include <stdlib.h>

struct contest {
    const struct graph *graph;
    const struct recipe *recipe;
    const struct timed_step *step;
    struct profile_point point;
    bool has_trials;
    struct entrants *entrants; /* for each kind */
    struct series totals_s; /* of the final rounds, with each kind as often as the graph has it */
};

struct contest *contest_create(const struct graph *graph, const struct recipe *recipe)
{
    struct contest *contest = NEW(struct contest, 1);
    *contest = (struct contest){.graph = graph, .recipe = recipe};
    contest->entrants = NEW(struct entrants, graph->kind_count);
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
            forget_times(contest->entrants[kind].each[phase]);
    free(contest->totals_s.values);
    free(contest->entrants);
    free(contest);
}

static void enter(const struct timed_step *step, int kind, enum pass pass, struct entrant *each)
{
    bool any = false;
    for (int lenient = 0; lenient < 2 && !any; lenient++)
        for (int e = 0; e < MIN(step->engine_count, MAX_ENTRANTS); e++) {
            const struct kernel *kernel = engine_kernel(step->engines[e], kind, pass);
            each[e].entered =
                timed_step_offers(step, e, kind, pass) && (lenient || !each[e].retired);
            each[e].joint = kernel && kernel_is_joint(kernel->name);
            each[e].updates = engine_traits(step->engines[e], kind, pass)->updates;
            any |= each[e].entered && !each[e].joint;
        }
}

void contest_begin(struct contest *contest, const struct timed_step *step,
                   struct profile_point point)
{
    contest->step = step;
    contest->point = point;
    contest->has_trials = false;
    contest->totals_s.count = 0;
    for (int kind = 0; kind < contest->graph->kind_count; kind++) {
        struct entrants *entrants = &contest->entrants[kind];
        entrants->least_share = (double)point.samples / contest->recipe->batch;
        entrants->each[PHASE_UPDATE][0].entered = step->timed_counts[kind] > 0;
        for (enum pass pass = 0; step->timed_counts[kind] && pass < PASS_COUNT; pass++)
            enter(step, kind, pass, entrants->each[pass]);
    }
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

static int pick(const struct contest *contest, enum round_type type, int kind, int phase)
{
    const struct entrants *entrants = &contest->entrants[kind];
    if (is_decided(contest, type))
        return entrants_winner(entrants, phase, splits(type, phase));
    return type == ROUND_TRIAL ? entrants_pick_trial(entrants, phase)
                               : entrants_pick(entrants, phase, splits(type, phase));
}

bool contest_owes_trials(const struct contest *contest)
{
    bool owes = false;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            owes |= entrants_owe_trial(&contest->entrants[kind], phase);
    return owes;
}

bool contest_pick(const struct contest *contest, enum round_type type, int (*picks)[PHASE_COUNT])
{
    bool only_owed = type == ROUND_TRIAL && contest_owes_trials(contest);
    bool untried = false;
    for (int kind = 0; kind < contest->graph->kind_count; kind++) {
        const struct entrants *entrants = &contest->entrants[kind];
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            bool waits = only_owed && !entrants_owe_trial(entrants, phase);
            int e = picks[kind][phase] = waits ? NO_PICK : pick(contest, type, kind, phase);
            untried |= e != NO_PICK && entrants->each[phase][e].entered &&
                       entrants->each[phase][e].seconds[0].count == 0;
        }
        int backward = picks[kind][PASS_BACKWARD];
        if (backward != NO_PICK && entrants->each[PASS_BACKWARD][backward].joint)
            picks[kind][PASS_WEIGHT] = backward;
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
            struct entrants *entrants = &contest->entrants[kind];
            struct entrant *entrant = &entrants->each[phase][picks[kind][phase]];
            const struct reading *reading = &readings[kind][phase];
            total_s += contest->graph->kinds[kind].unit_count * reading->seconds;
            if (type == ROUND_FINAL)
                series_add(&entrant->final_s, reading->seconds);
            if (is_decided(contest, type) && entrants_compete(entrants, phase) &&
                !splits(type, phase))
                continue;
            series_add(&entrant->seconds[splits(type, phase)], reading->seconds);
            series_add(&entrant->accumulate_s, reading->accumulate_s);
            series_add(&entrant->each_step_s, reading->each_step_s);
        }
    if (type == ROUND_FINAL)
        series_add(&contest->totals_s, total_s);
}

/* Where kernels compete, these times only compare them, and the final rounds set their level. */
static double summary(const struct entrants *entrants, int phase, struct series times)
{
    return entrants_compete(entrants, phase) ? entrants_typical(times) : series_median(times);
}

/* How much longer the winner took in the final rounds than in those that it won. */
static double final_ratio(const struct entrants *entrants, int phase)
{
    int backward = entrants_winner(entrants, PASS_BACKWARD, false);
    if (phase == PASS_WEIGHT && entrants->each[PASS_BACKWARD][backward].joint)
        phase = PASS_BACKWARD;
    const struct entrant *winner = &entrants->each[phase][entrants_winner(entrants, phase, false)];
    double won_s = entrants_typical(winner->seconds[0]);
    return entrants_compete(entrants, phase) && winner->final_s.count && won_s > 0
               ? series_median(winner->final_s) / won_s
               : 1;
}

static double fused_seconds(const struct entrants *entrants, int phase, int e)
{
    return summary(entrants, phase, entrants->each[phase][e].seconds[0]) *
           final_ratio(entrants, phase);
}

/* How much longer a pass takes when split, by whichever kernel was timed that way. */
static double split_ratio(const struct entrants *entrants, int phase, int own)
{
    for (int i = 0; i < MAX_ENTRANTS; i++) {
        int e = (own + i) % MAX_ENTRANTS;
        struct series split_s = entrants->each[phase][e].seconds[1];
        if (split_s.count && fused_seconds(entrants, phase, e) > 0)
            return series_median(split_s) / fused_seconds(entrants, phase, e);
    }
    return 1;
}

static struct unit_cost cost_of(const struct contest *contest, int kind, int phase, int e)
{
    const struct entrants *entrants = &contest->entrants[kind];
    const struct entrant *entrant = &entrants->each[phase][e];
    struct unit_cost cost = {.kind = kind,
                             .phase = phase,
                             .threads = contest->point.threads,
                             .samples = contest->point.samples};
    cost.seconds = fused_seconds(entrants, phase, e);
    cost.split_s = cost.seconds * split_ratio(entrants, phase, e);
    cost.accumulate_s = summary(entrants, phase, entrant->accumulate_s);
    cost.each_step_s = summary(entrants, phase, entrant->each_step_s);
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

static void finish_kind(struct contest *contest, int kind, struct profile *profile)
{
    struct entrants *entrants = &contest->entrants[kind];
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        for (int e = 0; e < MAX_ENTRANTS; e++) {
            struct entrant *entrant = &entrants->each[phase][e];
            if (!entrant->seconds[0].count)
                continue;
            struct unit_cost cost = cost_of(contest, kind, phase, e);
            *APPEND(profile->costs, profile->cost_count) = cost;
            entrant->retired = entrants_is_hopeless(
                entrants, entrant->joint ? PASS_BACKWARD : phase, e, contest->point.samples);
        }
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        forget_times(entrants->each[phase]);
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
                             series_median(contest->entrants[kind].each[phase][e].final_s);
    return medians_s > 0 ? series_median(contest->totals_s) / medians_s : 1;
}

void contest_finish(struct contest *contest, struct profile *profile)
{
    double ratio = pause_ratio(contest);
    int first = profile->cost_count;
    for (int kind = 0; kind < contest->graph->kind_count; kind++)
        finish_kind(contest, kind, profile);
    for (int i = first; i < profile->cost_count; i++) {
        profile->costs[i].seconds *= ratio;
        profile->costs[i].split_s *= ratio;
    }
}
