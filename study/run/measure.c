#include "study/run/measure.h"

#include "base/numbers.h"
#include "planner/predict.h"
#include "planner/split_costs.h"
#include "schedule/run_events.h"
#include "study/results.h"

#include <math.h>
#include <stdlib.h>

/* Past this, the probe's difference from the profile's is more than its own noise. */
static const double disturbance = 0.03;

double measurement_speedup(const struct measurement *own, const struct measurement *other)
{
    if (!other || !run_is_timed(&own->run) || !run_is_timed(&other->run))
        return 0;
    return other->run.step_s / own->run.step_s;
}

int benchmark_turns(const struct run_request *request, bool compete)
{
    if (request->repeats)
        return request->repeats;
    return compete ? 3 : 1;
}

/* Simulates the plan again at the speeds that the probe saw. The plan's own times play no part. */
static void adjust(struct runner *runner, const struct plan *plan, struct run *run)
{
    if (!run_is_timed(run) || run->rank_count != layout_ranks(&plan->layout))
        return;
    struct search search = runner->search;
    /* The probe has measured what a description or a calibration assumed. */
    search.machine.speed = 1;
    search.machine.peak_flops = search.machine.node_spread = 0;
    search.calibration.runs = 0;
    double *slowdowns = NEW(double, run->rank_count);
    for (int r = 0; r < run->rank_count; r++) {
        slowdowns[r] = run->ranks[r].probe_s / runner->profile.probe_s;
        run->disturbed |= fabs(slowdowns[r] - 1) > disturbance;
    }
    struct predictor predictor = predictor_create(&runner->graph, &search, &runner->profile);
    run->adjusted_step_s = predict_adjusted(&predictor, plan, slowdowns);
    predictor_free(&predictor);
    free(slowdowns);
}

/* Those that the plan was predicted from. */
static void load_costs(struct runner *runner, const struct plan *plan)
{
    const struct search *search = &runner->search;
    if (!text_has_word(plan->extrapolations, "splits")) {
        load_profile(runner->db, search->profile_id, &runner->graph, &runner->profile);
        return;
    }
    struct graph whole;
    struct profile timed;
    load_model(runner->db, search->model_id, &search->recipe, &whole);
    load_profile(runner->db, search->profile_id, &whole, &timed);
    runner->profile = split_costs_scale(&timed, &whole, &runner->graph);
    profile_free(&timed);
    graph_free(&whole);
}

bool benchmark_measure(struct runner *runner, const struct plan *plan, int steps, struct run *run,
                       struct error *err)
{
    if (runner_select(runner, plan->id, err) && !runner->profile.id)
        load_costs(runner, plan);
    struct training training = runner->request->training;
    training.steps = steps;
    if (!database_check(runner->db, err) ||
        !runner_execute(runner, plan, TASK_BENCHMARK, &training, run, err))
        return false;
    adjust(runner, plan, run);
    struct file_path results = results_path(&runner->session->workspace, run);
    run_emit_adjustment(events_to_file(results.text), run);
    return runner_record(runner, run, err);
}

bool benchmark_succeeded(const struct run *run)
{
    return run->steps && run->status == RUN_DONE;
}

double benchmark_length_s(const struct plan *plan, int steps)
{
    const double launch_s = 1;
    const double default_length_s = 3;
    double step_s = plan->predicted_step_s;
    double timed_s =
        steps ? steps * step_s : fmax(3 * step_s, fmin(default_length_s, 2000 * step_s));
    return launch_s + step_s + 1.15 * timed_s;
}

bool benchmark_check_budget(const struct runner *runner, const struct plan *plan, struct error *err)
{
    double length_s = plan->predicted_step_s * (1 + MAX(runner->request->training.steps, 3));
    return length_s <= runner->request->baseline_budget_s ||
           error_input_coded(err, "over_budget",
                             "plan %lld would take about %s, which is over the limit of %s",
                             (long long)plan->id, text_seconds(length_s).text,
                             text_seconds(runner->request->baseline_budget_s).text);
}
