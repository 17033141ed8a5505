#include "study/run/benchmark.h"

#include "base/numbers.h"
#include "db/runs.h"
#include "schedule/run_events.h"
#include "study/run/fit.h"
#include "study/run/measure.h"

#include <stdlib.h>

/* A plan with all its finished runs. `shown` borrows the median one, or owns one that failed. */
struct plan_trial {
    struct measurement shown;
    struct run *runs;
    int count;
};

struct benchmark {
    struct runner *runner;
    struct plan_trial *candidates;
    int count;
    struct plan_trial others[BASELINE_COUNT];
    const struct measurement *baselines[BASELINE_COUNT];
};

static bool has_failed(const struct plan_trial *trial)
{
    return *trial->shown.run.error;
}

static int compare_runs(const void *a, const void *b)
{
    const struct run *x = a;
    const struct run *y = b;
    if (run_is_timed(x) != run_is_timed(y))
        return run_is_timed(y) - run_is_timed(x);
    if (!x->steps != !y->steps)
        return !x->steps - !y->steps;
    return COMPARE(x->step_s, y->step_s);
}

static int compare_trials(const void *a, const void *b)
{
    return compare_runs(&((const struct plan_trial *)a)->shown.run,
                        &((const struct plan_trial *)b)->shown.run);
}

static void add_run(struct plan_trial *trial, const struct run *run)
{
    *APPEND(trial->runs, trial->count) = *run;
    qsort(trial->runs, (size_t)trial->count, sizeof *trial->runs, compare_runs);
    trial->shown.run = run_summary(&trial->runs[trial->count / 2]);
    trial->shown.repeats = trial->count;
}

/* A plan that fails is given up, and the others carry on. False if none should. */
static bool take_turn(struct benchmark *benchmark, struct plan_trial *trial, const char *role,
                      struct error *err)
{
    struct runner *runner = benchmark->runner;
    const struct plan *plan = &trial->shown.plan;
    if (has_failed(trial))
        return true;
    progress_note(&runner->session->progress, "Measuring plan %lld%s: %s", (long long)plan->id,
                  role, layout_text(&plan->layout).text);
    struct run run = {0};
    bool ok = benchmark_measure(runner, plan, runner->request->training.steps, &run, err);
    if (benchmark_succeeded(&run)) {
        add_run(trial, &run);
        return ok;
    }
    bool is_alone = trial == benchmark->candidates && benchmark->count == 1;
    bool carries_on = err->status != STATUS_STOPPED && !is_alone;
    if (carries_on) {
        progress_advise(&runner->session->progress, err->code, "Warning: plan %lld failed: %s",
                        (long long)plan->id, err->message);
        trial->shown.run = run.token ? run_summary(&run) : run_begin(plan->id, "benchmark");
        run_fail(&trial->shown.run, err->message);
    }
    run_free(&run);
    return carries_on;
}

static bool load_candidates(struct benchmark *benchmark, int64_t plan_id, struct error *err)
{
    struct runner *runner = benchmark->runner;
    int top = runner->request->top;
    for (int place = 1; place <= MAX(top, 1); place++) {
        int64_t id = top ? find_candidate(runner->db, runner->search.id, place) : plan_id;
        if (!id)
            break;
        struct plan *plan = &APPEND(benchmark->candidates, benchmark->count)->shown.plan;
        if (!runner_load(runner, id, plan, err))
            return false;
        if (fit_check(runner, plan, err))
            continue;
        if (!top)
            return false;
        progress_advise(&runner->session->progress, err->code, "Skipping a candidate: %s",
                        err->message);
        plan_free(plan);
        benchmark->count--;
    }
    return benchmark->count || error_input(err, "none of the candidates can run here");
}

static bool measure_candidates(struct benchmark *benchmark, struct error *err)
{
    int turns = benchmark_turns(benchmark->runner->request, benchmark->count > 1);
    bool ok = true;
    for (int turn = 0; ok && turn < turns; turn++)
        for (int i = 0; ok && i < benchmark->count; i++)
            ok = take_turn(benchmark, &benchmark->candidates[i], "", err);
    qsort(benchmark->candidates, (size_t)benchmark->count, sizeof *benchmark->candidates,
          compare_trials);
    return ok &&
           (!has_failed(benchmark->candidates) || error_failed(err, "every candidate failed"));
}

static const struct measurement *already_known(const struct benchmark *benchmark, int64_t plan_id)
{
    for (int i = 0; i < benchmark->count; i++)
        if (benchmark->candidates[i].shown.plan.id == plan_id)
            return &benchmark->candidates[i].shown;
    for (int b = 0; b < BASELINE_COUNT; b++)
        if (benchmark->others[b].shown.plan.id == plan_id)
            return &benchmark->others[b].shown;
    return NULL;
}

static bool measure_baseline(struct benchmark *benchmark, enum baseline baseline, struct error *err)
{
    struct runner *runner = benchmark->runner;
    struct progress *progress = &runner->session->progress;
    const char *name = baseline_names[baseline];
    int64_t id = find_baseline(runner->db, runner->search.id, baseline);
    benchmark->baselines[baseline] = id ? already_known(benchmark, id) : NULL;
    if (!id)
        progress_note(progress, "No %s baseline: none fits in memory", name);
    if (!id || benchmark->baselines[baseline])
        return true;

    struct plan_trial *own = &benchmark->others[baseline];
    if (!runner_load(runner, id, &own->shown.plan, err))
        return false;
    benchmark->baselines[baseline] = &own->shown;
    int64_t earlier = find_benchmark(runner->db, id, &benchmark->candidates->shown.run);
    if (earlier) {
        progress_note(progress, "Reusing run %lld as the %s baseline", (long long)earlier, name);
        struct run run;
        load_run(runner->db, earlier, &run);
        add_run(own, &run);
        return database_check(runner->db, err);
    }
    struct error reason;
    if (!fit_check(runner, &own->shown.plan, &reason) ||
        !benchmark_check_budget(runner, &own->shown.plan, &reason)) {
        progress_advise(progress, reason.code, "Skipping the %s baseline: %s", name,
                        reason.message);
        return true;
    }
    char role[64];
    snprintf(role, sizeof role, " (%s)", name);
    bool ok = true;
    for (int turn = 0; ok && turn < benchmark_turns(runner->request, false); turn++)
        ok = take_turn(benchmark, own, role, err);
    return ok;
}

static void store_speedups(struct database *db, const struct plan_trial *trial, enum baseline name,
                           const struct measurement *baseline)
{
    for (int i = 0; baseline && baseline->run.id && i < trial->count; i++) {
        const struct run *run = &trial->runs[i];
        if (run->id && run_is_timed(run) && run_is_timed(&baseline->run))
            store_comparison(db, run->id, name,
                             baseline == &trial->shown ? run->id : baseline->run.id);
    }
}

/* Stores the speedups and, if it `chooses`, the winner. */
static bool conclude(const struct benchmark *benchmark, bool chooses, struct error *err)
{
    struct runner *runner = benchmark->runner;
    const struct plan *winner = &benchmark->candidates->shown.plan;
    struct database *db = runner_begin(runner, err);
    if (!db)
        return false;
    for (int i = 0; i < benchmark->count; i++)
        for (enum baseline b = 0; b < BASELINE_COUNT; b++)
            store_speedups(db, &benchmark->candidates[i], b, benchmark->baselines[b]);
    if (chooses)
        store_default_plan(db, winner);
    bool ok = database_finish(db, err);
    if (ok && chooses)
        progress_note(&runner->session->progress,
                      "Plan %lld measured fastest, and is now its search's default",
                      (long long)winner->id);
    return ok;
}

static void report(const struct benchmark *benchmark)
{
    const struct runner *runner = benchmark->runner;
    struct measurement *rows = NEW(struct measurement, benchmark->count);
    for (int i = 0; i < benchmark->count; i++)
        rows[i] = benchmark->candidates[i].shown;
    struct benchmark_result result = {.candidates = rows,
                                      .count = benchmark->count,
                                      .baselines = benchmark->baselines,
                                      .batch = runner->search.recipe.batch};
    runner->observer.benchmarked(runner->observer.context, &result);
    free(rows);
}

static void trial_free(struct plan_trial *trial)
{
    plan_free(&trial->shown.plan);
    for (int i = 0; i < trial->count; i++)
        run_free(&trial->runs[i]);
    free(trial->runs);
}

bool run_benchmark(struct runner *runner, int64_t plan_id, struct error *err)
{
    struct benchmark benchmark = {.runner = runner};
    bool ok = load_candidates(&benchmark, plan_id, err) && measure_candidates(&benchmark, err);
    bool timed = ok && run_is_timed(&benchmark.candidates->shown.run);
    bool compares = timed && !runner->request->no_baselines;
    bool chooses = timed && runner->request->top;
    for (enum baseline baseline = 0; ok && compares && baseline < BASELINE_COUNT; baseline++)
        ok = measure_baseline(&benchmark, baseline, err);

    /* What was measured before a stop still counts. */
    struct error late;
    if ((compares || chooses) && (ok || err->status == STATUS_STOPPED))
        ok &= conclude(&benchmark, chooses, ok ? err : &late);
    if (benchmark.count && benchmark.candidates->count)
        report(&benchmark);
    for (int i = 0; i < benchmark.count; i++)
        trial_free(&benchmark.candidates[i]);
    for (int b = 0; b < BASELINE_COUNT; b++)
        trial_free(&benchmark.others[b]);
    free(benchmark.candidates);
    return ok;
}

static bool check_repeatable(const struct runner *runner, const struct run *run, struct error *err)
{
    long long id = run->id;
    if (!run_is_benchmark(run))
        return error_input(err, "only a benchmark can be measured again, and run %lld was %s: %s",
                           id, run->kind, run->command);
    if (run->status != RUN_DONE)
        return error_input_coded(
            err, "run_has_no_time", "run %lld of plan %lld %s, so it has no time", id,
            (long long)run->plan_id, *run->error ? "failed" : "did not finish");
    return database_check(runner->db, err);
}

bool run_rerun(struct runner *runner, int run_id, struct error *err)
{
    const struct run_request *given = runner->request;
    int64_t plan_id = find_plan_of_run(runner->db, run_id);
    if (!database_check(runner->db, err))
        return false;
    if (!plan_id)
        return error_input(err, "%s: it has no run %d; the view `runs` lists them",
                           runner->session->database, run_id);
    struct run before;
    load_run(runner->db, run_id, &before);
    struct run_request request = *given;
    request.seed = before.seed;
    request.synchronous_sends |= before.synchronous_sends;
    request.oversubscribe |= before.oversubscribed;
    request.training.steps = given->training.steps ? given->training.steps : (int)before.steps;
    runner->request = &request;

    struct plan_trial trial = {0};
    struct benchmark benchmark = {.runner = runner, .candidates = &trial, .count = 1};
    bool ok = database_check(runner->db, err) && check_repeatable(runner, &before, err) &&
              runner_load(runner, plan_id, &trial.shown.plan, err) && runner_survey(runner, err) &&
              fit_check(runner, &trial.shown.plan, err) && measure_candidates(&benchmark, err);
    if (trial.count)
        runner->observer.repeated(runner->observer.context, &trial.shown, &before);
    runner->request = given;
    trial_free(&trial);
    run_free(&before);
    return ok;
}
