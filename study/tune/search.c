/* One search: its recipe and pins, and storing what it finds. */
#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"
#include "db/store.h"
#include "graph/size_limits.h"
#include "launch/signals.h"
#include "planner/planner.h"
#include "schedule/generator.h"
#include "study/tune/tuning.h"

#include <stdlib.h>
#include <string.h>

bool tune_choose_batch(struct tuning *tuning, struct error *err)
{
    const struct tune_case *asked = &tuning->asked;
    struct search *search = &tuning->search;
    int64_t batch = asked->batch + (int64_t)asked->batch_per_node * search->hosts +
                    (int64_t)asked->batch_per_core * search->cores;
    if (batch > 1 << 30)
        return error_input(err, "the batch may have at most 2^30 samples");
    search->recipe = (struct recipe){.batch = batch ? (int)batch : 128,
                                     .optimizer = tuning->request->model->optimizer,
                                     .precision = tuning->graph->precision};
    search->allreduce = tuning->request->allreduce;
    TEXT_SET(search->strategy, strategy_names[asked->strategy]);
    TEXT_SET(search->scaling, asked->batch_per_node   ? "per node"
                              : asked->batch_per_core ? "per core"
                                                      : "strong");
    TEXT_SET(search->loss, tuning->request->model->loss);
    return true;
}

static int find_cut(const struct graph *graph, const char *name)
{
    for (int u = 0; u < graph->unit_count; u++)
        if (text_equal(graph_unit_name(graph, u), name))
            return u;
    for (int l = 0; l < graph->layer_count; l++)
        if (text_equal(graph->layers[l].name, name))
            return graph->layers[l].unit;
    return NO_UNIT;
}

static bool read_cuts(const struct graph *graph, const char *list, int **cuts, int *count,
                      struct error *err)
{
    char *copy = heap_string(list);
    bool ok = true;
    for (char *rest = copy; ok && rest;) {
        const char *name = strsep(&rest, ",");
        int unit = find_cut(graph, name);
        int before = *count;
        if (unit > 0)
            numbers_insert(cuts, count, unit);
        if (unit == NO_UNIT)
            ok = error_input_coded(err, "bad_cut",
                                   "cannot cut there: the model has no layer named '%s'", name);
        else if (*count == before)
            ok = error_input_coded(err, "bad_cut",
                                   "a cut before '%s' would leave an empty chunk, since it is "
                                   "fused with the input or another cut",
                                   name);
    }
    free(copy);
    return ok;
}

bool tune_choose_space(struct tuning *tuning, int norm_group, struct error *err)
{
    const struct tune_request *request = tuning->request;
    const struct tune_case *asked = &tuning->asked;
    struct recipe *recipe = &tuning->search.recipe;
    recipe->norm_group = norm_group;
    graph_finish(tuning->graph, recipe->norm_group);

    if (text_equal(request->kernels, "bf16") && recipe->precision != PRECISION_BF16)
        return error_input_coded(err, "needs_bf16", "the bf16 kernels cannot train in float32");

    struct pins *pins = &tuning->space.pins;
    *pins =
        (struct pins){.partitions = asked->partitions,
                      .replicas = asked->replicas,
                      .splits = asked->splits,
                      .micro_batches = asked->micro_batches,
                      .threads = asked->threads,
                      .schedule = asked->schedule ? generator_at(asked->schedule - 1)->name : NULL,
                      .kernels = request->kernels,
                      .strategy = (enum strategy)asked->strategy,
                      .recompute = request->recompute,
                      .shard = request->shard,
                      .oversubscribe = request->oversubscribe};
    if (request->cuts &&
        !read_cuts(tuning->graph, request->cuts, &tuning->cuts, &pins->cut_count, err))
        return false;
    pins->cuts = tuning->cuts;
    bool may_split = pins->splits ? pins->splits > 1 : tuning->search.cores > 1;
    return (may_split || graph_fits_rank(tuning->graph, err)) && space_check(&tuning->space, err);
}

static void warn_of_reference_kernels(const struct tuning *tuning, const struct plan *plan)
{
    const struct graph *graph = tuning->graph;
    for (int i = 0; plan->layout.splits == 1 && i < tuning->profile.cost_count; i++) {
        const struct unit_cost *cost = &tuning->profile.costs[i];
        if (cost->phase == PHASE_UPDATE || !text_starts_with(cost->implementation, "ref") ||
            !text_equal(cost->kernel, plan->kernels[cost->kind].name[cost->phase]))
            continue;
        progress_note(&tuning->session->progress,
                      "Warning: oneDNN has only its slow reference kernel (%s) "
                      "for the %s pass of layer '%s'",
                      cost->implementation, phase_names[cost->phase],
                      graph_unit_name(graph, graph->kinds[cost->kind].first_unit));
        return;
    }
}

static bool store(struct tuning *tuning, struct error *err)
{
    struct search *search = &tuning->search;
    TEXT_SET(search->command, tuning->session->command);
    char *hostfile = file_resolve(tuning->session->hostfile ? tuning->session->hostfile : "");
    TEXT_SET(search->hostfile, hostfile);
    free(hostfile);

    struct database *db = database_begin(tuning->session->database, err);
    if (!db)
        return false;
    search->model_id = store_model(db, tuning->graph);
    search->file_id = store_model_file(db, tuning->graph, tuning->request->model, tuning->weights);
    search->profile_id = tuning->profile.id;
    store_profile(db, tuning->graph, &tuning->profile);
    store_search(db, tuning->graph, search, &tuning->result);
    store_goal(db, search->study_id, &tuning->request->goal);
    tuning->answers = load_answers(db, search->study_id, &tuning->answer_count);
    return database_finish(db, err);
}

bool tune_find_plans(struct tuning *tuning, struct error *err)
{
    double start_s = process_now_s();
    bool deferred = signals_defer(true);
    bool ok = tune_obtain_profile(tuning, err);
    tuning->search.profile_s = process_now_s() - start_s;

    /* A search is much shorter than measuring, so a signal waits until new costs are stored. */
    signals_defer(deferred || !ok || tuning->has_new_costs);
    ok = ok && tune_calibrate(tuning, err) &&
         planner_search(&tuning->space, &tuning->profile, &tuning->result, err);
    tuning->search.search_s = process_now_s() - start_s - tuning->search.profile_s;
    ok = ok && tune_measure_split(tuning, err);
    tuning->search.profile_s = process_now_s() - start_s - tuning->search.search_s;
    if (!ok || !store(tuning, err))
        return false;
    signals_defer(deferred);
    warn_of_reference_kernels(tuning, tuning->result.plans);
    return true;
}

void tune_free(struct tuning *tuning)
{
    free(tuning->cuts);
    free(tuning->answers);
    free(tuning->search.links);
    profile_free(&tuning->profile);
    search_result_free(&tuning->result);
}
