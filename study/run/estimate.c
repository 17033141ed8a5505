#include "study/run/estimate.h"

#include "base/numbers.h"
#include "study/run/all.h"
#include "study/run/measure.h"
#include "study/run/train.h"

#include <math.h>
#include <stdlib.h>

static void add_plan(struct estimate *estimate, const struct plan *plan, double length_s)
{
    const struct layout *layout = &plan->layout;
    int ranks_per_host = layout_ranks_per_host(layout);
    estimate->hosts = MAX(estimate->hosts, divide_up(layout_ranks(layout), ranks_per_host));
    estimate->cores_per_host = MAX(estimate->cores_per_host, ranks_per_host * layout->threads);
    estimate->host_bytes = MAX(estimate->host_bytes, plan->predicted_host_bytes);
    estimate->notice_s = fmax(estimate->notice_s, runner_notice_s(plan));
    estimate->length_s += length_s;
}

static bool add_benchmark(struct runner *runner, struct estimate *estimate, int64_t plan_id,
                          bool is_baseline, int repeats, struct error *err)
{
    struct plan plan;
    struct error skipped;
    bool ok = runner_load(runner, plan_id, &plan, err);
    if (ok && (!is_baseline || benchmark_check_budget(runner, &plan, &skipped)))
        add_plan(estimate, &plan,
                 repeats * benchmark_length_s(&plan, runner->request->training.steps));
    plan_free(&plan);
    return ok;
}

bool estimate_benchmark(struct runner *runner, int64_t plan_id, struct estimate *estimate,
                        struct error *err)
{
    const struct run_request *request = runner->request;
    int turns = benchmark_turns(request, request->top > 1);
    bool ok = request->top || add_benchmark(runner, estimate, plan_id, false, turns, err);
    for (int place = 1; ok && place <= request->top; place++) {
        int64_t id = find_candidate(runner->db, runner->search.id, place);
        if (!id)
            break;
        ok = add_benchmark(runner, estimate, id, false, turns, err);
    }
    for (enum baseline b = 0; ok && !request->no_baselines && b < BASELINE_COUNT; b++) {
        int64_t id = find_baseline(runner->db, runner->search.id, b);
        if (id && id != plan_id)
            ok = add_benchmark(runner, estimate, id, true, benchmark_turns(request, false), err);
    }
    return ok;
}

int *estimate_all_sizes(const struct runner *runner, int *count)
{
    int plan_count = 0;
    struct listed_plan *plans = run_all_select(runner, &plan_count);
    int *sizes = NULL;
    *count = 0;
    for (int i = 0; i < plan_count; i++)
        numbers_insert(&sizes, count, plans[i].hosts);
    free(plans);
    return sizes;
}

bool estimate_all(struct runner *runner, int hosts, struct estimate *estimate, struct error *err)
{
    int count = 0;
    struct listed_plan *plans = run_all_select(runner, &count);
    bool ok = database_check(runner->db, err);
    for (const struct listed_plan *plan = plans; ok && plan < plans + count; plan++)
        if (plan->hosts == hosts)
            ok = add_benchmark(runner, estimate, plan->id, !plan->place && !plan->is_default,
                               benchmark_turns(runner->request, true), err);
    free(plans);
    return ok;
}

bool estimate_training(struct runner *runner, int64_t plan_id, struct estimate *estimate,
                       struct error *err)
{
    struct plan plan;
    struct run run = {0};
    bool ok = runner_load(runner, plan_id, &plan, err) && run_train_check(runner, &plan, &run, err);
    if (ok)
        add_plan(estimate, &plan,
                 (double)(run.total_steps - run.resumed_at) *
                     (plan.predicted_step_s + run.reading_s));
    run_free(&run);
    plan_free(&plan);
    return ok;
}
