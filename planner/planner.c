#include "planner/planner.h"

#include "base/numbers.h"
#include "planner/layouts.h"
#include "planner/prospects.h"

#include <math.h>
#include <stdlib.h>

enum {
    KEPT = 8, /* the best few, which are stored */
    /* Of micro-batches to partitions. Longer action lists take seconds to simulate and hundreds of
     * megabytes to store, so they are a last resort. */
    MOST_VISITS = 8192
};

static const double strategy_effort = 6e6; /* what each may spend, once some plan fits */
static const double refining_effort = 1e6; /* for the fastest pipeline; the n-th gets 1/n of it */

/* A plan may be this much slower than the fastest for the sake of fewer hosts, or of less memory.
 */
static const double hosts_tie = 1.02, memory_tie = 1.01;

struct ranking {
    struct candidate_builder builder;
    double efforts[PROSPECT_STRATEGIES];
    struct plan *plans; /* fastest first */
    int plan_count;
};

static double host_seconds(const struct plan *plan)
{
    return plan->layout.hosts * plan->predicted_step_s;
}

static void sort_plans(struct ranking *ranking)
{
    struct plan *plans = ranking->plans;
    for (int i = 1; i < ranking->plan_count; i++)
        for (int j = i; j > 0 && plans[j].predicted_step_s < plans[j - 1].predicted_step_s; j--) {
            struct plan faster = plans[j];
            plans[j] = plans[j - 1];
            plans[j - 1] = faster;
        }
}

/* Keeps the fastest `count` plans and the fastest of each strategy, and with each of the latter
 * those that tie with it and take fewer node-hours. */
static void keep_best(struct ranking *ranking, int count)
{
    sort_plans(ranking);
    struct plan *plans = ranking->plans;
    double best_s[PROSPECT_STRATEGIES] = {0};
    double cheapest[PROSPECT_STRATEGIES] = {INFINITY, INFINITY, INFINITY, INFINITY};
    int kept = 0;
    for (int i = 0; i < ranking->plan_count; i++) {
        int strategy = prospect_strategy(&plans[i].layout);
        bool is_first = isinf(cheapest[strategy]);
        if (is_first)
            best_s[strategy] = plans[i].predicted_step_s;
        bool leads = is_first || (host_seconds(&plans[i]) < cheapest[strategy] &&
                                  plans[i].predicted_step_s <= hosts_tie * best_s[strategy]);
        if (leads)
            cheapest[strategy] = host_seconds(&plans[i]);
        if (i < count || leads)
            plans[kept++] = plans[i];
        else
            plan_free(&plans[i]);
    }
    ranking->plan_count = kept;
}

static bool is_vast(const struct layout *layout)
{
    return layout->partitions > 1 &&
           (int64_t)layout->partitions * layout->micro_batches > MOST_VISITS;
}

/* A plan is wanted if it would be a finalist. For a quarter of its strategy's budget, it is also
 * wanted as the best of that strategy. */
static void choose_wanted(const struct ranking *ranking, int finalists, double *wanted_s)
{
    const struct plan *plans = ranking->plans;
    double finalist_s =
        ranking->plan_count < finalists
            ? INFINITY
            : fmax(plans[finalists - 1].predicted_step_s, hosts_tie * plans->predicted_step_s);
    for (int s = 0; s < PROSPECT_STRATEGIES; s++) {
        int best = 0;
        while (best < ranking->plan_count && prospect_strategy(&plans[best].layout) != s)
            best++;
        double best_s = best < ranking->plan_count ? plans[best].predicted_step_s : INFINITY;
        double spent = ranking->efforts[s] / strategy_effort;
        if (spent >= (ranking->plan_count ? 1 : 4))
            wanted_s[s] = 0;
        else
            wanted_s[s] = fmax(finalist_s, spent < 0.25 ? hosts_tie * best_s : 0);
    }
}

static void build_prospects(struct ranking *ranking, const struct space *space, int finalists)
{
    struct prospects prospects;
    /* A pipeline takes over ten times as much effort as the model has units. */
    int most_taken = MAX((int)(strategy_effort / 10 / space->graph->unit_count), 64);
    prospects_open(&prospects, ranking->builder.predictor, space, most_taken);
    for (struct layout layout; prospects_take(&prospects, &layout);) {
        if (ranking->plan_count && is_vast(&layout))
            continue;
        int strategy = prospect_strategy(&layout);
        double before = ranking->builder.effort;
        struct plan plan;
        ranking->builder.too_slow_s = prospects.wanted_s[strategy];
        ranking->builder.most_effort =
            ranking->plan_count ? before + strategy_effort / 4 : INFINITY;
        bool fits = candidate_build(&ranking->builder, &layout, &plan);
        prospects_report(&prospects, plan.predicted_step_s);
        ranking->efforts[strategy] += ranking->builder.effort - before;
        if (fits) {
            *APPEND(ranking->plans, ranking->plan_count) = plan;
            keep_best(ranking, finalists);
        } else {
            plan_free(&plan);
        }
        choose_wanted(ranking, finalists, prospects.wanted_s);
    }
    prospects_close(&prospects);
}

/* Of the plans that tie with the fastest, the one that takes the fewest node-hours comes first,
 * unless another on the same hosts ties with that and needs less memory. */
static void break_tie(struct ranking *ranking)
{
    struct plan *plans = ranking->plans;
    int chosen = 0;
    int ties = 0;
    for (; ties < ranking->plan_count &&
           plans[ties].predicted_step_s <= hosts_tie * plans->predicted_step_s;
         ties++)
        if (host_seconds(&plans[ties]) < host_seconds(&plans[chosen]))
            chosen = ties;
    if (!ties)
        return;
    double limit_s = memory_tie * plans[chosen].predicted_step_s;
    for (int i = chosen + 1; i < ties && plans[i].predicted_step_s <= limit_s; i++)
        if (plans[i].layout.hosts == plans[chosen].layout.hosts &&
            plans[i].predicted_host_bytes < plans[chosen].predicted_host_bytes)
            chosen = i;
    struct plan first = plans[chosen];
    for (int i = chosen; i > 0; i--)
        plans[i] = plans[i - 1];
    plans[0] = first;
}

/* The layout that needs the least memory on so many hosts: a rank a host where the pins allow it,
 * with the smallest micro-batches. */
static void note_leanest(void *context, const struct layout *layout)
{
    struct layout *leanest = context;
    int order[][2] = {{leanest->replicas, layout->replicas},
                      {layout->hosts, leanest->hosts},
                      {leanest->partitions, layout->partitions},
                      {layout->micro_batches, leanest->micro_batches}};
    int i = 0;
    while (i + 1 < COUNT_OF(order) && order[i][0] == order[i][1])
        i++;
    if (leanest->partitions == 0 || order[i][0] > order[i][1])
        *leanest = *layout;
}

static bool build_leanest(const struct predictor *predictor, const struct space *space,
                          struct plan *plan)
{
    struct layout layout = {0};
    int threads = MAX(space->pins.threads, 1);
    layouts_visit(space, threads, costs_largest_size(&predictor->costs, threads), note_leanest,
                  &layout);
    *plan = (struct plan){.predicted_host_bytes = SIZE_MAX};
    struct candidate_builder builder = builder_create(predictor, &space->pins);
    bool fits = layout.partitions && candidate_build(&builder, &layout, plan);
    builder_free(&builder);
    return fits;
}

/* The plans that are kept, best first; none if nothing fits. The caller frees them. */
static struct plan *rank_plans(const struct predictor *predictor, const struct space *space,
                               int kept, int *count)
{
    struct ranking ranking = {.builder = builder_create(predictor, &space->pins)};
    /* The finalists' cuts are refined. That is cheap for a short model, and changes more. */
    int finalists = kept * MAX(MIN(512 / predictor->graph->unit_count, 8), 2);
    build_prospects(&ranking, space, finalists);
    if (ranking.plan_count == 0) {
        struct plan plan;
        if (build_leanest(predictor, space, &plan))
            *APPEND(ranking.plans, ranking.plan_count) = plan;
        else
            plan_free(&plan);
    }
    for (int i = 0, pipelines = 0; i < ranking.plan_count; i++) {
        pipelines += ranking.plans[i].schedule.chunks > 1;
        ranking.builder.most_effort = ranking.builder.effort + refining_effort / MAX(pipelines, 1);
        candidate_refine(&ranking.builder, &ranking.plans[i]);
    }
    keep_best(&ranking, kept);
    break_tie(&ranking);
    builder_free(&ranking.builder);
    *count = ranking.plan_count;
    return ranking.plans;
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
    struct plan plan;
    build_leanest(predictor, &wider, &plan);
    size_t bytes = plan.predicted_host_bytes;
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
        return error_input(err,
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
    struct plan *plans = rank_plans(predictor, &narrow, 1, &count);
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
        !graph_uses_groups(&graph))
        return INFINITY;
    struct space grouped = *space;
    grouped.graph = &graph;
    struct predictor predictor = predictor_create(&graph, space->search, profile);
    int count = 0;
    struct plan *plans = rank_plans(&predictor, &grouped, 1, &count);
    double step_s = count ? plans->predicted_step_s : INFINITY;
    for (int i = 0; i < count; i++)
        plan_free(&plans[i]);
    free(plans);
    predictor_free(&predictor);
    return step_s;
}

bool planner_search(const struct space *space, const struct profile *profile,
                    struct search_result *result, struct error *err)
{
    *result = (struct search_result){0};
    struct predictor predictor = predictor_create(space->graph, space->search, profile);
    result->plans = rank_plans(&predictor, space, KEPT, &result->plan_count);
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
