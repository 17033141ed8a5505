/* Runs a search's close finalists in turns, and makes the fastest its plan. */
#include "study/tune/confirm.h"

#include "base/numbers.h"
#include "base/process.h"
#include "launch/signals.h"
#include "study/run/fit.h"
#include "study/run/measure.h"
#include "study/tune/tuning.h"

#include <stdlib.h>

enum { LEAST_TURNS = 2 };

/* Predictions that are this near may be in the wrong order. */
static const double near_ratio = 1.15;

double confirm_budget_s(const struct goal *goal, const struct search *search, double step_s)
{
    const double assumed_steps = 1e4;
    double steps = goal->samples ? ceil((double)goal->samples / search->recipe.batch) * goal->epochs
                                 : assumed_steps;
    /* Where the profile allows, the whole command stays under half a minute. */
    double patience_s = fmax(fmin(24 - search->profile_s, 10), search->profile_s / 5);
    return fmin(0.02 * steps * step_s, patience_s);
}

static int steps_of(const struct plan *plan)
{
    const double timed_s = 0.3;
    return (int)fmin(fmax(ceil(timed_s / plan->predicted_step_s), 2), 1000);
}

/* With starting the ranks, warming up, and the probe. */
static double length_s(const struct plan *plan)
{
    return 0.5 + fmax(plan->predicted_step_s, 0.2) + 1.3 * steps_of(plan) * plan->predicted_step_s;
}

static bool has_shape(const struct confirmation *confirmation, const struct plan *plans,
                      const struct layout *layout)
{
    bool has = false;
    for (int i = 0; i < confirmation->count; i++) {
        const struct layout *other = &plans[confirmation->finalists[i].index].layout;
        has |= other->partitions == layout->partitions && other->replicas == layout->replicas &&
               other->splits == layout->splits && other->threads == layout->threads;
    }
    return has;
}

/* Plans of one shape err alike, so only the best of each runs. */
struct confirmation confirm_choose(const struct search_result *result, double budget_s)
{
    const struct plan *plans = result->plans;
    struct confirmation confirmation = {0};
    double turn_s = 0;
    for (int i = 0; i < result->candidate_count && confirmation.count < MOST_FINALISTS; i++) {
        const struct plan *plan = &plans[i];
        if (plan->oversubscribed || plan->layout.hosts != plans->layout.hosts ||
            plan->predicted_step_s > near_ratio * plans->predicted_step_s ||
            has_shape(&confirmation, plans, &plan->layout))
            continue;
        if (LEAST_TURNS * (turn_s + length_s(plan)) > budget_s)
            break;
        turn_s += length_s(plan);
        confirmation.finalists[confirmation.count++] =
            (struct finalist){.index = i, .plan_id = plan->id};
    }
    return confirmation.count > 1 && !plans->oversubscribed ? confirmation
                                                            : (struct confirmation){0};
}

/* A core's speed may change between runs by more than the plans differ, and the probe of so short a
 * run may miss that. So both times must agree. */
static bool beats(struct confirming_step own, struct confirming_step other)
{
    return own.measured_s < other.measured_s && own.scaled_s < other.scaled_s;
}

/* One lucky turn must not overrule the simulation, so a rival has to win most of them. */
int confirm_winner(const struct confirmation *confirmation)
{
    const struct finalist *finalists = confirmation->finalists;
    int winner = 0;
    for (int i = 1; i < confirmation->count; i++) {
        int wins = 0;
        for (int turn = 0; turn < confirmation->turns; turn++)
            wins += beats(finalists[i].steps[turn], finalists->steps[turn]);
        if (2 * wins > confirmation->turns && finalists[i].step_s < finalists[winner].step_s)
            winner = i;
    }
    return winner;
}

static bool take_turn(struct runner *runner, const struct plan *plans,
                      struct confirmation *confirmation, struct error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < confirmation->count; i++) {
        struct finalist *finalist = &confirmation->finalists[i];
        const struct plan *plan = &plans[finalist->index];
        struct run run = {0};
        ok = fit_check(runner, plan, err) &&
             benchmark_measure(runner, plan, steps_of(plan), &run, err) &&
             (run_is_timed(&run) || error_failed(err, "their threads had to share cores"));
        if (ok)
            finalist->steps[confirmation->turns] = (struct confirming_step){
                .measured_s = run.step_s,
                .scaled_s = run.step_s * plan->predicted_step_s / run.adjusted_step_s};
        run_free(&run);
    }
    confirmation->turns += ok;
    return ok;
}

static bool take_turns(struct runner *runner, const struct plan *plans, double budget_s,
                       struct confirmation *confirmation, struct error *err)
{
    progress_note(&runner->session->progress, "Running the %d closest plans in turns",
                  confirmation->count);
    double start_s = process_now_s();
    double next_end_s = 0;
    while (confirmation->turns < MOST_TURNS && next_end_s <= budget_s) {
        if (!take_turn(runner, plans, confirmation, err))
            return false;
        next_end_s = (process_now_s() - start_s) * (confirmation->turns + 1) / confirmation->turns;
    }
    return true;
}

/* From the turns that an earlier search gave to equal plans. */
static bool recall_turns(struct database *db, struct confirmation *confirmation)
{
    int64_t earlier = find_confirming_search(db, confirmation->finalists->plan_id);
    struct confirmation known = {.turns = MOST_TURNS, .reused = true};
    for (int i = 0; earlier && i < confirmation->count; i++) {
        struct finalist finalist = confirmation->finalists[i];
        int turns =
            load_confirming_steps(db, earlier, finalist.plan_id, finalist.steps, MOST_TURNS);
        if (turns) {
            known.finalists[known.count++] = finalist;
            known.turns = MIN(known.turns, turns);
        }
    }
    if (known.count > 1)
        *confirmation = known;
    return known.count > 1;
}

static bool measure(struct tuning *tuning, double budget_s, struct error *err)
{
    struct runner runner = {.session = tuning->session,
                            .request =
                                &(struct run_request){.lock_patience_s = DATABASE_PATIENCE_S},
                            .db = database_open(tuning->session->database, err),
                            .here = tuning->here,
                            .has_run = true};
    const struct plan *plans = tuning->result.plans;
    struct confirmation *confirmation = &tuning->confirmation;
    bool ok = runner.db && runner_select(&runner, plans->id, err);
    if (ok && !recall_turns(runner.db, confirmation)) {
        *confirmation = confirm_choose(&tuning->result, budget_s);
        ok = !confirmation->count || take_turns(&runner, plans, budget_s, confirmation, err);
    }
    runner_free(&runner);
    return ok;
}

static void take_medians(struct confirmation *confirmation)
{
    for (int i = 0; i < confirmation->count; i++) {
        double scaled_s[MOST_TURNS];
        for (int turn = 0; turn < MOST_TURNS; turn++)
            scaled_s[turn] = confirmation->finalists[i].steps[turn].scaled_s;
        confirmation->finalists[i].step_s = numbers_median(scaled_s, confirmation->turns);
    }
}

static bool promote(struct tuning *tuning, int index, struct error *err)
{
    struct search_result *result = &tuning->result;
    struct plan winner = result->plans[index];
    struct database *db = database_begin(tuning->session->database, err);
    if (!db)
        return false;
    store_default_plan(db, &winner);
    int count = 0;
    struct answer *answers = load_answers(db, tuning->search.study_id, &count);
    bool ok = database_finish(db, err);
    free(ok ? tuning->answers : answers);
    if (!ok)
        return false;
    tuning->answers = answers;
    for (int i = index; i > 0; i--)
        result->plans[i] = result->plans[i - 1];
    result->plans[0] = winner;
    for (int *at = result->baselines; at < result->baselines + BASELINE_COUNT; at++)
        *at = *at == index ? 0 : *at + (*at >= 0 && *at < index);
    return true;
}

void tune_confirm(struct tuning *tuning)
{
    const struct tune_request *request = tuning->request;
    struct confirmation *confirmation = &tuning->confirmation;
    if (tuning->search.extrapolated || request->case_count > 1)
        return;
    *confirmation = confirm_choose(&tuning->result, INFINITY);
    if (!confirmation->count)
        return;
    double start_s = process_now_s();
    double step_s = tuning->result.plans->predicted_step_s;
    double budget_s = confirm_budget_s(&request->goal, &tuning->search, step_s);
    struct error err;
    bool deferred = signals_defer(true);
    bool ok = measure(tuning, budget_s, &err);
    take_medians(confirmation);
    int winner = ok ? confirm_winner(confirmation) : 0;
    ok = ok && (!winner || promote(tuning, confirmation->finalists[winner].index, &err));
    signals_defer(deferred);
    if (!ok) {
        progress_note(&tuning->session->progress,
                      "Warning: the closest plans were not compared, so the simulation chose: %s",
                      err.message);
        confirmation->count = 0;
    }
    confirmation->seconds = process_now_s() - start_s;
}
