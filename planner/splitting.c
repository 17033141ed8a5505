#include "planner/splitting.h"

#include "base/numbers.h"
#include "graph/ops/slab.h"
#include "graph/size_limits.h"
#include "graph/slices.h"
#include "planner/candidate.h"
#include "planner/ranking.h"
#include "planner/split_costs.h"
#include "schedule/generator.h"

#include <stdlib.h>

/* A split graph, with all that ranks its plans. Its members point to each other. */
struct split_variant {
    struct split_graph split;
    struct profile scaled;
    struct space space;
    struct predictor predictor;
    int *cuts;
};

static struct split_spec fullest(int splits)
{
    return (struct split_spec){.splits = splits, .least_rows = 1};
}

static void variant_destroy(struct split_variant *variant)
{
    if (!variant)
        return;
    if (variant->predictor.graph)
        predictor_free(&variant->predictor);
    profile_free(&variant->scaled);
    graph_free(&variant->split.graph);
    free(variant->cuts);
    free(variant);
}

/* A pinned cut goes before the first unit that stands for the same. False if two would meet. */
static bool follow_cuts(struct split_variant *variant, const struct graph *whole)
{
    struct pins *pins = &variant->space.pins;
    const struct graph *graph = &variant->split.graph;
    int count = 0;
    for (int c = 0; c < pins->cut_count; c++) {
        int u = 1;
        while (u < graph->unit_count && graph->units[u].stream < whole->units[pins->cuts[c]].stream)
            u++;
        if (u < graph->unit_count)
            numbers_insert(&variant->cuts, &count, u);
    }
    pins->cuts = variant->cuts;
    return count == pins->cut_count;
}

/* NULL if no rank could run it. */
static struct split_variant *variant_create(const struct space *space,
                                            const struct profile *profile, struct split_spec spec)
{
    if (space->pins.shard == SHARD_ON)
        spec.least_weights = SIZE_MAX;
    struct split_variant *variant = NEW(struct split_variant, 1);
    struct graph *graph = &variant->split.graph;
    variant->split = (struct split_graph){spec, graph_split_samples(space->graph, spec)};
    variant->space = *space;
    variant->space.graph = graph;
    variant->space.pins.splits = spec.splits;
    struct error unfit;
    if (!graph_check(graph, &unfit) || !graph_fits_rank(graph, &unfit) ||
        !follow_cuts(variant, space->graph)) {
        variant_destroy(variant);
        return NULL;
    }
    slices_find(graph, &space->search->recipe.optimizer);
    graph_finish(graph, space->graph->norm_group);
    if (graph_splits_weights(graph))
        variant->space.pins.shard = SHARD_OFF;
    if (!space->split_profile)
        variant->scaled = split_costs_scale(profile, space->graph, graph);
    variant->predictor = predictor_create(
        graph, space->search, space->split_profile ? space->split_profile : &variant->scaled);
    return variant;
}

static bool splits_anything(const struct graph *graph)
{
    for (int u = 0; u < graph->unit_count; u++)
        if (unit_is_split(&graph->units[u]))
            return true;
    return false;
}

/* How good the plan of some layout is. */
struct merit {
    struct layout layout;
    double step_s; /* infinite unless it fits */
    size_t host_bytes;
};

static struct merit merit_of(struct plan *plan, bool fits)
{
    struct merit merit = {plan->layout, fits ? plan->predicted_step_s : INFINITY,
                          plan->predicted_host_bytes};
    plan_free(plan);
    return merit;
}

static bool is_better(struct merit merit, struct merit other)
{
    return isinf(other.step_s) && isinf(merit.step_s) ? merit.host_bytes < other.host_bytes
                                                      : merit.step_s < other.step_s;
}

/* Pipelines take long to rank, so unless they are needed they wait for the final search. */
static struct merit search_quickly(const struct split_variant *variant)
{
    struct space space = variant->space;
    struct plan leanest;
    if (!ranking_leanest(&variant->predictor, &space, &leanest))
        return merit_of(&leanest, false);
    if (space_partitions(&space).least == 1)
        space.pins.partitions = 1;
    int count = 0;
    struct plan *plans = ranking_plans(&variant->predictor, &space, 1, &count);
    struct merit best = merit_of(&leanest, true);
    for (int i = 0; i < count; i++) {
        struct merit merit = merit_of(&plans[i], true);
        best = is_better(merit, best) ? merit : best;
    }
    free(plans);
    return best;
}

struct choice {
    const struct space *space;
    const struct profile *profile;
    struct split_variant *variant;
    struct merit merit;
};

/* In the layout that is best so far. */
static void try_spec(struct choice *choice, struct split_spec spec)
{
    struct split_variant *variant = variant_create(choice->space, choice->profile, spec);
    struct merit merit = {.step_s = INFINITY, .host_bytes = SIZE_MAX};
    if (variant && splits_anything(&variant->split.graph) &&
        choice->merit.layout.partitions * MAX_CHUNKS_PER_PARTITION <=
            variant->split.graph.unit_count) {
        struct candidate_builder builder =
            builder_create(&variant->predictor, &variant->space.pins);
        struct plan plan;
        bool fits = candidate_build(&builder, &choice->merit.layout, &plan);
        merit = merit_of(&plan, fits);
        builder_free(&builder);
    }
    bool wins = is_better(merit, choice->merit);
    variant_destroy(wins ? choice->variant : variant);
    if (wins) {
        choice->variant = variant;
        choice->merit = merit;
    }
}

/* Raises each limit past one size of layer after another. Weights go by factors of 4. */
static void choose_limits(struct choice *choice)
{
    const struct graph *source = graph_source(choice->space->graph);
    struct split_spec spec = choice->variant->split.spec;
    int *rows = NULL;
    int *octaves = NULL;
    int row_count = 0;
    int octave_count = 0;
    for (const struct unit *unit = source->units; unit < source->units + source->unit_count;
         unit++) {
        if (split_rows_of(source, unit, spec.splits))
            numbers_insert(&rows, &row_count, split_rows_of(source, unit, spec.splits));
        if (split_weights_of(source, unit))
            numbers_insert(&octaves, &octave_count,
                           ilogb((double)split_weights_of(source, unit)) / 2 * 2);
    }
    for (int i = 0; i < row_count; i++)
        try_spec(choice, (struct split_spec){spec.splits, rows[i] + 1, spec.least_weights});
    spec = choice->variant->split.spec;
    for (int i = 0; i < octave_count; i++)
        try_spec(choice,
                 (struct split_spec){spec.splits, spec.least_rows, (size_t)4 << octaves[i]});
    free(rows);
    free(octaves);
}

/* Times say nothing about ranks that share cores, so there all is split that can be. */
static struct choice choose_for(const struct space *space, const struct profile *profile,
                                int splits)
{
    struct choice choice = {.space = space,
                            .profile = profile,
                            .variant = variant_create(space, profile, fullest(splits)),
                            .merit = {.step_s = INFINITY, .host_bytes = SIZE_MAX}};
    if (choice.variant)
        choice.merit = search_quickly(choice.variant);
    if (!choice.merit.layout.partitions ||
        layout_cores(&choice.merit.layout) > space->search->cores)
        return choice;
    choose_limits(&choice);
    struct merit merit = search_quickly(choice.variant);
    choice.merit = is_better(merit, choice.merit) ? merit : choice.merit;
    return choice;
}

/* Within one cache, threads share a sample better than ranks do. */
static bool may_gain(const struct space *space, const struct plan *whole)
{
    const double noticeable = 0.25;
    const struct search *search = space->search;
    if (space->pins.splits)
        return space->pins.splits > 1;
    if (!whole)
        return true;
    if (space->pins.strategy != STRATEGY_AUTO || space->pins.partitions || space->pins.replicas)
        return false;
    bool has_spare = space_slots(space, space_least_threads(space)) > search->recipe.batch;
    if (search->hosts == 1 && search->cores <= search->machine.cores_per_cache)
        return space->pins.threads && has_spare;
    return has_spare || whole->breakdowns->compute_s < (1 - noticeable) * whole->predicted_step_s;
}

/* Powers of two, the hosts, and those that share out all hosts or ranks among the samples. */
static int *list_splits(const struct space *space, int *count)
{
    const struct search *search = space->search;
    int *splits = NULL;
    *count = 0;
    if (space->pins.splits) {
        numbers_insert(&splits, count, space->pins.splits);
        return splits;
    }
    int most = space_slots(space, space_least_threads(space)) / space_partitions(space).least /
               space_replicas(space).least;
    for (int power = 2; power <= most; power *= 2)
        numbers_insert(&splits, count, power);
    int natural[] = {search->hosts, search->hosts / search->recipe.batch,
                     most / search->recipe.batch};
    for (int i = 0; i < COUNT_OF(natural); i++)
        if (natural[i] > 1 && natural[i] <= most)
            numbers_insert(&splits, count, natural[i]);
    return splits;
}

/* Up to four times the number that leads among splits, even if it has yet to beat `whole_s`. */
static struct split_variant *best_variant(const struct space *space, const struct profile *profile,
                                          double whole_s)
{
    const double gain = 0.98;
    struct split_variant *best = NULL;
    double best_s = whole_s;
    double leader_s = INFINITY;
    int leader = 1;
    int count = 0;
    int *splits = list_splits(space, &count);
    for (int i = 0; i < count && (isinf(leader_s) || splits[i] / 4 <= leader); i++) {
        struct choice choice = choose_for(space, profile, splits[i]);
        bool wins = choice.merit.step_s < gain * best_s;
        if (wins || choice.merit.step_s < gain * leader_s) {
            leader = splits[i];
            leader_s = choice.merit.step_s;
        }
        variant_destroy(wins ? best : choice.variant);
        if (wins) {
            best = choice.variant;
            best_s = choice.merit.step_s;
        }
    }
    free(splits);
    return best;
}

struct plan *splitting_plans(const struct space *space, const struct profile *profile,
                             const struct plan *whole, int kept, struct split_graph *split,
                             int *count)
{
    struct split_variant *variant = NULL;
    *count = 0;
    if (space->split_profile)
        variant = variant_create(space, profile, space->split_spec);
    else if (may_gain(space, whole))
        variant = best_variant(space, profile, whole ? whole->predicted_step_s : INFINITY);
    if (!variant)
        return NULL;
    struct plan *plans = ranking_plans(&variant->predictor, &variant->space, kept, count);
    predictor_free(&variant->predictor);
    variant->predictor.graph = NULL;
    *split = variant->split;
    variant->split.graph = (struct graph){0};
    variant_destroy(variant);
    return plans;
}

size_t splitting_least_bytes(const struct space *space, const struct profile *profile)
{
    struct space scaled = *space;
    scaled.split_profile = NULL;
    int splits = space->pins.splits ? space->pins.splits
                                    : space->search->hosts / space_partitions(space).least /
                                          space_replicas(space).least;
    struct split_variant *variant =
        splits > 1 ? variant_create(&scaled, profile, fullest(splits)) : NULL;
    struct plan plan = {.predicted_host_bytes = SIZE_MAX};
    if (variant)
        ranking_leanest(&variant->predictor, &variant->space, &plan);
    variant_destroy(variant);
    return merit_of(&plan, false).host_bytes;
}
