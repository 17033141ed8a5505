/* hpf-run without data: measures candidates in turns, and then the baselines. */
#include "base/numbers.h"
#include "cli/run.h"
#include "planner/predict.h"

#include <math.h>
#include <stdlib.h>

/* The machine drifts, so each candidate runs this many times, between the others. */
enum { TURNS = 3 };

/* Past this, the probe's difference from the profile's is more than its own noise. */
static const double disturbance = 0.03;

struct benchmark {
    struct runner *runner;
    struct profile profile;
    struct measurement *candidates;
    int count;
    struct measurement others[BASELINE_COUNT];
    const struct measurement *baselines[BASELINE_COUNT];
};

/* Simulates the plan again at the speeds that the probe saw. The plan's own times play no part. */
static void adjust(const struct benchmark *benchmark, struct measurement *measurement)
{
    struct run *run = &measurement->run;
    if (run->oversubscribed)
        return;
    struct search search = benchmark->runner->search;
    search.machine.speed = 1; /* the probe has measured what a description assumed */
    double *slowdowns = NEW(double, run->rank_count);
    for (int r = 0; r < run->rank_count; r++) {
        slowdowns[r] = run->ranks[r].probe_s / benchmark->profile.probe_s;
        run->disturbed |= fabs(slowdowns[r] - 1) > disturbance;
    }
    struct predictor predictor =
        predictor_create(&benchmark->runner->graph, &search, &benchmark->profile);
    run->adjusted_step_s = predict_adjusted(&predictor, &measurement->plan, slowdowns);
    predictor_free(&predictor);
    free(slowdowns);
}

static bool take_turn(struct benchmark *benchmark, struct measurement *measurement,
                      const char *role, struct error *err)
{
    struct runner *runner = benchmark->runner;
    progress_note(&runner->session->progress, "Measuring plan %lld%s: %s",
                  (long long)measurement->plan.id, role,
                  layout_text(&measurement->plan.layout).text);
    struct run turn = {0};
    bool ok = runner_execute(runner, &measurement->plan, &runner->options->training, &turn, err);
    if (ok && measurement->run.steps == 0) {
        measurement->run = turn;
        return true;
    }
    if (ok)
        run_merge(&measurement->run, &turn, runner->search.recipe.batch);
    run_free(&turn);
    return ok;
}

static bool record(struct benchmark *benchmark, struct measurement *measurement, struct error *err)
{
    adjust(benchmark, measurement);
    return runner_record(benchmark->runner, &measurement->run, err);
}

static bool load_candidates(struct benchmark *benchmark, int64_t plan_id, struct error *err)
{
    struct runner *runner = benchmark->runner;
    int top = runner->options->top;
    for (int place = 1; place <= MAX(top, 1); place++) {
        int64_t id = top ? find_candidate(runner->db, runner->search.id, place) : plan_id;
        if (!id)
            break;
        struct plan *plan = &APPEND(benchmark->candidates, benchmark->count)->plan;
        load_plan(runner->db, id, &runner->graph, plan);
        if (!database_check(runner->db, err))
            return false;
        if (runner_check_fit(runner, plan, err))
            continue;
        if (!top)
            return false;
        progress_note(&runner->session->progress, "Skipping a candidate: %s", err->message);
        plan_free(plan);
        benchmark->count--;
    }
    load_profile(runner->db, runner->search.profile_id, &runner->graph, &benchmark->profile);
    return database_check(runner->db, err) &&
           (benchmark->count || error_input(err, "none of the candidates can run here"));
}

static int compare_speeds(const void *a, const void *b)
{
    const struct run *x = &((const struct measurement *)a)->run;
    const struct run *y = &((const struct measurement *)b)->run;
    if (x->oversubscribed != y->oversubscribed)
        return x->oversubscribed - y->oversubscribed;
    return (x->step_s > y->step_s) - (x->step_s < y->step_s);
}

static bool measure_candidates(struct benchmark *benchmark, struct error *err)
{
    bool ok = true;
    for (int turn = 0; turn < (benchmark->count > 1 ? TURNS : 1); turn++)
        for (int i = 0; ok && i < benchmark->count; i++)
            ok = take_turn(benchmark, &benchmark->candidates[i], "", err);
    for (int i = 0; ok && i < benchmark->count; i++)
        ok = record(benchmark, &benchmark->candidates[i], err);
    qsort(benchmark->candidates, (size_t)benchmark->count, sizeof *benchmark->candidates,
          compare_speeds);
    return ok;
}

static const struct measurement *already_known(const struct benchmark *benchmark, int64_t plan_id)
{
    for (int i = 0; i < benchmark->count; i++)
        if (benchmark->candidates[i].plan.id == plan_id)
            return &benchmark->candidates[i];
    for (int b = 0; b < BASELINE_COUNT; b++)
        if (benchmark->others[b].plan.id == plan_id)
            return &benchmark->others[b];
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

    struct measurement *own = &benchmark->others[baseline];
    benchmark->baselines[baseline] = own;
    load_plan(runner->db, id, &runner->graph, &own->plan);
    int64_t earlier = find_benchmark(runner->db, id, &benchmark->candidates->run);
    if (earlier) {
        progress_note(progress, "Reusing run %lld as the %s baseline", (long long)earlier, name);
        load_run(runner->db, earlier, &own->run);
    }
    if (!database_check(runner->db, err) || earlier)
        return database_check(runner->db, err);

    struct error reason;
    double length_s = own->plan.predicted_step_s * (1 + MAX(runner->options->training.steps, 3));
    bool runs = runner_check_fit(runner, &own->plan, &reason);
    if (runs && length_s > runner->options->baseline_budget_s)
        runs = error_input(&reason, "it would take about %s, which is over --baseline-budget",
                           text_seconds(length_s).text);
    if (!runs) {
        progress_note(progress, "Skipping the %s baseline: %s", name, reason.message);
        return true;
    }
    char role[64];
    snprintf(role, sizeof role, " (%s)", name);
    return take_turn(benchmark, own, role, err) && record(benchmark, own, err);
}

/* Stores the speedups and, after --top, the winner. */
static bool conclude(const struct benchmark *benchmark, struct error *err)
{
    struct runner *runner = benchmark->runner;
    struct database *db = database_begin(runner->session->database, err);
    if (!db)
        return false;
    for (int i = 0; i < benchmark->count; i++)
        for (enum baseline b = 0; b < BASELINE_COUNT; b++)
            if (measurement_speedup(&benchmark->candidates[i], benchmark->baselines[b]) > 0)
                store_comparison(db, benchmark->candidates[i].run.id, b,
                                 benchmark->baselines[b]->run.id);
    bool chooses = runner->options->top && run_is_timed(&benchmark->candidates->run);
    if (chooses)
        store_default_plan(db, &benchmark->candidates->plan);
    bool ok = database_commit(db, err);
    database_close(db);
    if (ok && chooses)
        progress_note(&runner->session->progress,
                      "Plan %lld measured fastest, and is now its search's default",
                      (long long)benchmark->candidates->plan.id);
    return ok;
}

static void measurement_free(struct measurement *measurement)
{
    plan_free(&measurement->plan);
    run_free(&measurement->run);
}

bool run_benchmark(struct runner *runner, int64_t plan_id, struct error *err)
{
    struct benchmark benchmark = {.runner = runner};
    bool ok = load_candidates(&benchmark, plan_id, err) && measure_candidates(&benchmark, err);
    bool compares =
        ok && !runner->options->no_baselines && run_is_timed(&benchmark.candidates->run);
    for (enum baseline baseline = 0; ok && compares && baseline < BASELINE_COUNT; baseline++)
        ok = measure_baseline(&benchmark, baseline, err);
    if (ok && (compares || runner->options->top))
        ok = conclude(&benchmark, err);
    if (ok)
        report_benchmark(benchmark.candidates, benchmark.count, benchmark.baselines,
                         runner->search.recipe.batch, runner->options->json);
    for (int i = 0; i < benchmark.count; i++)
        measurement_free(&benchmark.candidates[i]);
    for (int b = 0; b < BASELINE_COUNT; b++)
        measurement_free(&benchmark.others[b]);
    free(benchmark.candidates);
    profile_free(&benchmark.profile);
    return ok;
}
