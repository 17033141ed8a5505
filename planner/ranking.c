#include "planner/ranking.h"

#include "base/numbers.h"
#include "planner/layouts.h"
#include "planner/prospects.h"

#include <math.h>
#include <stdlib.h>

/* Of micro-batches to partitions. Longer action lists take seconds to simulate and hundreds of
 * megabytes to store, so they are a last resort. */
enum { MOST_VISITS = 8192 };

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

bool ranking_leanest(const struct predictor *predictor, const struct space *space,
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

void ranking_keep(struct plan *plans, int *count, int kept)
{
    struct ranking ranking = {.plans = plans, .plan_count = *count};
    keep_best(&ranking, kept);
    break_tie(&ranking);
    *count = ranking.plan_count;
}

struct plan *ranking_plans(const struct predictor *predictor, const struct space *space, int kept,
                           int *count)
{
    struct ranking ranking = {.builder = builder_create(predictor, &space->pins)};
    /* The finalists' cuts are refined. That is cheap for a short model, and changes more. */
    int finalists = kept * MAX(MIN(512 / predictor->graph->unit_count, 8), 2);
    build_prospects(&ranking, space, finalists);
    if (ranking.plan_count == 0) {
        struct plan plan;
        if (ranking_leanest(predictor, space, &plan))
            *APPEND(ranking.plans, ranking.plan_count) = plan;
        else
            plan_free(&plan);
    }
    for (int i = 0, pipelines = 0; i < ranking.plan_count; i++) {
        pipelines += ranking.plans[i].schedule.chunks > 1;
        ranking.builder.most_effort = ranking.builder.effort + refining_effort / MAX(pipelines, 1);
        candidate_refine(&ranking.builder, &ranking.plans[i]);
    }
    builder_free(&ranking.builder);
    *count = ranking.plan_count;
    ranking_keep(ranking.plans, count, kept);
    return ranking.plans;
}
