/* Gathers measured runs, from a series or from the database of the costs, and fits the nodes. */
#include "base/numbers.h"
#include "db/runs.h"
#include "db/store.h"
#include "planner/planner.h"
#include "study/tune/tuning.h"

#include <stdlib.h>

struct observations {
    struct observation *items;
    int count;
};

bool tune_read_series(const struct tune_request *request, struct calibrator *calibrator,
                      struct error *err)
{
    if (!request->series)
        return true;
    if (!request->machine && !request->from)
        return error_input_coded(err, "series_needs_machine",
                                 "a series calibrates another machine, and none is named");
    if (!measurements_read(request->series, &calibrator->rows, &calibrator->row_count, err))
        return false;
    const struct measured_throughput *first = calibrator->rows;
    return (first->batch > 0 && (first->nodes > 0 || first->cores > 0)) ||
           error_input(err, "%s: to calibrate, it needs the columns batch, and nodes or cores",
                       request->series);
}

/* Moves the fastest plan that uses all the search's hosts to `plan`, if there is one. */
static bool find_plan_on_all(const struct space *space, const struct profile *profile,
                             struct plan *plan, struct error *err)
{
    struct search_result result;
    if (!space_check(space, err) || !planner_search(space, profile, &result, err))
        return false;
    int i = 0;
    while (i < result.candidate_count && result.plans[i].layout.hosts != space->search->hosts)
        i++;
    bool found = i < result.candidate_count;
    if (found) {
        *plan = result.plans[i];
        result.plans[i] = (struct plan){0};
    }
    search_result_free(&result);
    return found || error_input(err, "no plan uses all its nodes");
}

/* A row stands for the plan that this command would choose for it, or failing that for one replica
 * on each host. */
static bool observe_row(const struct tuning *tuning, const struct measured_throughput *row,
                        struct observations *observations, struct error *err)
{
    struct search search = tuning->search;
    double hosts = row->nodes > 0 ? row->nodes : ceil(row->cores / search.machine.cores);
    if (hosts * search.machine.cores > 1 << 24 || row->batch > 1 << 30)
        return error_input(err, "hpf plans for at most 2^24 cores and 2^30 samples");
    if (row->cores > hosts * search.machine.cores)
        return error_input(err, "it has more cores than its nodes, with %d each",
                           search.machine.cores);
    if (hosts > 1 && text_equal(search.machine.network, "none"))
        return error_input(err, "it has several nodes, and the machine's network is unknown");
    search.hosts = (int)hosts;
    search.cores = row->cores > 0 ? (int)row->cores : search.hosts * search.machine.cores;
    search.recipe.batch = (int)row->batch;
    struct space space = tuning->space;
    space.search = &search;
    space.pins.replicas = 0;
    space.pins.splits = 1;
    if (row->micro_batches > 0)
        space.pins.micro_batches = (int)fmin(row->micro_batches, 1 << 30);
    struct observation observation = {.recipe = search.recipe,
                                      .step_s = row->batch / row->samples_per_s};
    bool ok = find_plan_on_all(&space, &tuning->profile, &observation.plan, err);
    space.pins = (struct pins){.partitions = 1,
                               .replicas = search.hosts,
                               .splits = 1,
                               .threads = search.cores / search.hosts};
    ok = ok || find_plan_on_all(&space, &tuning->profile, &observation.plan, err);
    if (ok)
        *APPEND(observations->items, observations->count) = observation;
    return ok;
}

static bool observe_series(const struct tuning *tuning, struct observations *observations,
                           struct error *err)
{
    const struct calibrator *calibrator = tuning->calibrator;
    for (int i = 0; i < calibrator->row_count; i++)
        if (!observe_row(tuning, &calibrator->rows[i], observations, err))
            return error_within(err, "%s: line %d", tuning->request->series,
                                calibrator->rows[i].line);
    return true;
}

/* A plan for a described machine may have been tried on the one that was profiled. */
static bool ran_on_target(const struct tuning *tuning, const struct search *own,
                          const struct run *run)
{
    const struct machine *target = &tuning->search.machine;
    return text_equal(run->cpu_model, target->cpu_model) ||
           (*target->name && text_equal(own->machine.name, target->name) &&
            !text_equal(run->cpu_model, tuning->profile.machine.cpu_model));
}

static void observe_run(const struct tuning *tuning, struct database *db, int64_t id,
                        struct observations *observations)
{
    const struct search *search = &tuning->search;
    struct run run;
    struct search own;
    struct observation observation = {0};
    load_run(db, id, &run);
    load_search(db, find_search_of(db, run.plan_id), &own);
    bool alike =
        run.step_s > 0 && find_model_of(db, run.plan_id) == own.model_id &&
        ran_on_target(tuning, &own, &run) && own.recipe.precision == search->recipe.precision &&
        (own.recipe.norm_group == search->recipe.norm_group || !graph_uses_groups(tuning->graph)) &&
        text_equal(profile_update_name(&own.recipe.optimizer).text,
                   profile_update_name(&search->recipe.optimizer).text);
    if (alike)
        load_plan(db, run.plan_id, tuning->graph, &observation.plan);
    const struct layout *layout = &observation.plan.layout;
    struct error ignored; /* the caller checks */
    if (alike && database_check(db, &ignored) &&
        layout_ranks_per_host(layout) * layout->threads <= search->machine.cores &&
        (layout->hosts == 1 || !text_equal(search->machine.network, "none"))) {
        observation.recipe = own.recipe;
        observation.step_s = run.step_s;
        *APPEND(observations->items, observations->count) = observation;
    } else {
        plan_free(&observation.plan);
    }
    free(own.links);
    run_free(&run);
}

static bool observe_database(const struct tuning *tuning, struct observations *observations,
                             struct error *err)
{
    const int most_runs = 64;
    struct database *db = database_open(tuning->request->from, err);
    if (!db)
        return false;
    int count = 0;
    int64_t *ids = list_timed_runs(db, tuning->graph, &count);
    for (int i = 0; i < count && observations->count < most_runs; i++)
        observe_run(tuning, db, ids[i], observations);
    free(ids);
    bool ok = database_check(db, err);
    database_close(db);
    return ok;
}

static void tell_of_fit(const struct tuning *tuning, const struct calibration_fit *fit)
{
    const struct tune_request *request = tuning->request;
    progress_note(&tuning->session->progress,
                  "Calibrated on %s in %s, on up to %s: a node has %.3g times the modelled speed, "
                  "and nodes differ by %.1f%% (%s). The fit is %.1f%% off those runs",
                  text_count(fit->calibration.runs, "measured run", "measured runs").text,
                  request->series ? request->series : request->from,
                  text_count(fit->most_hosts, "node", "nodes").text, fit->calibration.speed,
                  100 * fit->node_spread,
                  fit->has_spread ? "fitted" : "assumed, since a fit takes three counts of nodes",
                  100 * fit->calibration.residual);
}

static bool fit_nodes(const struct tuning *tuning, struct calibration_fit *fit, struct error *err)
{
    const char *series = tuning->request->series;
    struct observations observations = {0};
    bool ok = series ? observe_series(tuning, &observations, err)
                     : observe_database(tuning, &observations, err);
    if (ok)
        *fit = calibration_fit(tuning->graph, &tuning->search, &tuning->profile, observations.items,
                               observations.count);
    if (ok && series && fit->unexplained)
        ok = error_input(err,
                         "%s: no speed of the nodes explains %d of its rows; check their units, "
                         "and the machine's links",
                         series, fit->unexplained);
    if (ok && series && !fit->calibration.runs)
        ok = error_input(err,
                         "%s: the links take most of each row's step, so none shows the speed "
                         "of the nodes; add a row for one node",
                         series);
    if (ok && fit->calibration.runs)
        tell_of_fit(tuning, fit);
    for (int i = 0; i < observations.count; i++)
        plan_free(&observations.items[i].plan);
    free(observations.items);
    return ok;
}

bool tune_calibrate(struct tuning *tuning, struct error *err)
{
    struct calibrator *calibrator = tuning->calibrator;
    if (!tuning->request->series && !tuning->request->from)
        return true;
    calibrator->done = calibrator->done || fit_nodes(tuning, &calibrator->fit, err);
    if (calibrator->done) {
        tuning->search.calibration = calibrator->fit.calibration;
        tuning->search.machine.node_spread = calibrator->fit.node_spread;
    }
    return calibrator->done;
}
