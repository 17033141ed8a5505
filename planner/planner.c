#include "planner/planner.h"

#include "base/numbers.h"
#include "graph/size_limits.h"
#include "planner/ranking.h"
#include "planner/splitting.h"

#include <math.h>
#include <stdlib.h>

enum { KEPT = 8 }; /* the best few, which are stored */

static bool runs_whole(const struct space *space)
{
    struct error too_large;
    return graph_fits_rank(space->graph, &too_large);
}

/* The least memory on a host that any plan found for `hosts` needs. */
static size_t least_bytes_on(const struct predictor *predictor, const struct space *space,
                             int hosts)
{
    struct search search = *space->search;
    search.cores = hosts == search.hosts ? search.cores : hosts * search.machine.cores;
    search.hosts = hosts;
    struct space wider = *space;
    wider.search = &search;
    struct plan plan = {.predicted_host_bytes = SIZE_MAX};
    if (space_splits(space) == 1 && runs_whole(space))
        ranking_leanest(predictor, &wider, &plan);
    size_t bytes =
        MIN(plan.predicted_host_bytes, splitting_least_bytes(&wider, predictor->profile));
    plan_free(&plan);
    return bytes;
}

/* The fewest hosts on which some plan fits, or 0 if that takes hundreds. */
static int hosts_enough(const struct predictor *predictor, const struct space *space)
{
    const int most_hosts = 256;
    size_t limit = space->search->machine.memory_bytes;
    int too_few = space->search->hosts;
    while (too_few < most_hosts && least_bytes_on(predictor, space, 2 * too_few) > limit)
        too_few *= 2;
    if (too_few >= most_hosts)
        return 0;
    int enough = 2 * too_few;
    while (enough - too_few > 1) {
        int middle = (too_few + enough) / 2;
        if (least_bytes_on(predictor, space, middle) > limit)
            too_few = middle;
        else
            enough = middle;
    }
    return enough;
}

static bool explain_no_fit(const struct predictor *predictor, const struct space *space,
                           struct error *err)
{
    const struct search *search = space->search;
    size_t limit = search->machine.memory_bytes;
    size_t least = least_bytes_on(predictor, space, search->hosts);
    if (least == SIZE_MAX)
        return graph_fits_rank(space->graph, err) &&
               error_input(err,
                           "no layout meets the pins with the thread counts that were measured");
    int enough = hosts_enough(predictor, space);
    size_t advised = least + least / 50 + 2 * MIB; /* a new profile may find a little more */
    char *hosts = enough ? text_format(", or %d hosts of this size", enough) : heap_string("");
    error_set_coded(err, STATUS_BAD_INPUT, "needs_memory",
                    "no plan fits in %s of memory on %s; it takes %s a host (a limit of %zuM)%s",
                    text_bytes((double)limit).text, text_count(search->hosts, "host", "hosts").text,
                    text_bytes((double)least).text, round_up(advised, MIB) / MIB, hosts);
    free(hosts);
    return false;
}

static bool same_plan(const struct plan *a, const struct plan *b)
{
    return text_equal(layout_text(&a->layout).text, layout_text(&b->layout).text) &&
           a->layout.hosts == b->layout.hosts && a->predicted_step_s == b->predicted_step_s;
}

/* The index of the baseline among the result's plans, or -1 if it does not fit or exist. */
static int add_baseline(const struct predictor *predictor, const struct space *space,
                        enum baseline baseline, struct search_result *result)
{
    struct space narrow = *space;
    narrow.pins = space_baseline(space, baseline);
    int count = 0;
    struct plan *plans = runs_whole(space) ? ranking_plans(predictor, &narrow, 1, &count) : NULL;
    int index = count ? 0 : -1;
    while (count && index < result->plan_count && !same_plan(&result->plans[index], plans))
        index++;
    bool is_new = index == result->plan_count;
    if (is_new) {
        result->plans = heap_resize(result->plans, (size_t)++result->plan_count, sizeof *plans);
        result->plans[index] = plans[0];
    }
    for (int i = is_new; i < count; i++)
        plan_free(&plans[i]);
    free(plans);
    return index;
}

double planner_step_with_groups(const struct space *space, const struct profile *profile, int group)
{
    /* The kinds stay, so that the costs of the larger group stand in. */
    struct graph graph = *space->graph;
    graph.norm_group = group;
    if (graph_group_size(&graph) >=
            MIN(graph_group_size(space->graph), space->search->recipe.batch) ||
        !graph_uses_groups(&graph) || space_splits(space) > 1 || !runs_whole(space))
        return INFINITY;
    struct space grouped = *space;
    grouped.graph = &graph;
    struct predictor predictor = predictor_create(&graph, space->search, profile);
    int count = 0;
    struct plan *plans = ranking_plans(&predictor, &grouped, 1, &count);
    double step_s = count ? plans->predicted_step_s : INFINITY;
    for (int i = 0; i < count; i++)
        plan_free(&plans[i]);
    free(plans);
    predictor_free(&predictor);
    return step_s;
}

static void add_split_plans(const struct space *space, const struct profile *profile,
                            struct search_result *result)
{
    int count = 0;
    struct plan *plans = splitting_plans(space, profile, result->plan_count ? result->plans : NULL,
                                         KEPT, &result->split, &count);
    for (int i = 0; i < count; i++) {
        result->plans = heap_resize(result->plans, (size_t)++result->plan_count, sizeof *plans);
        result->plans[result->plan_count - 1] = plans[i];
    }
    if (count)
        ranking_keep(result->plans, &result->plan_count, KEPT);
    free(plans);
}

bool planner_search(const struct space *space, const struct profile *profile,
                    struct search_result *result, struct error *err)
{
    *result = (struct search_result){0};
    struct predictor predictor = predictor_create(space->graph, space->search, profile);
    if (space_splits(space) == 1 && runs_whole(space))
        result->plans = ranking_plans(&predictor, space, KEPT, &result->plan_count);
    add_split_plans(space, profile, result);
    result->candidate_count = result->plan_count;
    bool ok = result->plan_count > 0 || explain_no_fit(&predictor, space, err);
    for (enum baseline baseline = 0; ok && baseline < BASELINE_COUNT; baseline++)
        result->baselines[baseline] = add_baseline(&predictor, space, baseline, result);
    if (ok) {
        result->unit_fits = costs_fits(&predictor.costs, &result->unit_fit_count);
        result->link_fits = links_fits(&predictor.links, &result->link_fit_count);
    } else {
        search_result_free(result);
    }
    predictor_free(&predictor);
    return ok;
}
