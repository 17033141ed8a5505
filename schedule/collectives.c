#include "schedule/collectives.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "graph/ops/end.h"
#include "graph/rewrites/split.h"
#include "schedule/buckets.h"
#include "schedule/joined_update.h"

#include <stdlib.h>
#include <string.h>

const char *const purpose_names[PURPOSE_COUNT] = {
    [PURPOSE_TOTALS] = "the sum of the losses",
    [PURPOSE_TIE] = "the sum of a shared layer's gradients",
    [PURPOSE_NORM] = "the norm of the gradients",
    [PURPOSE_GATHER] = "the replicas' new weights",
    [PURPOSE_BUCKET] = "the sum of the replicas' gradients",
    [PURPOSE_STATISTICS] = "the sum of batch norm's statistics",
    [PURPOSE_SLABS] = "the exchange of a sample's slabs"};

struct collectives collectives_empty(int chunks, int members)
{
    return (struct collectives){
        .members = members, .chunk_count = chunks, .chunks = NEW(struct chunk_collectives, chunks)};
}

int collectives_add_group(struct collectives *collectives, struct rank_group group)
{
    for (int g = 0; g < collectives->group_count; g++) {
        const struct rank_group *known = &collectives->groups[g];
        if (known->all_members == group.all_members && known->run == group.run &&
            known->stride == group.stride && known->partition_count == group.partition_count &&
            !memcmp(known->partitions, group.partitions,
                    (size_t)group.partition_count * sizeof(int)))
            return g;
    }
    group.partitions = COPY(group.partitions, group.partition_count);
    *APPEND(collectives->groups, collectives->group_count) = group;
    return collectives->group_count - 1;
}

/* The ring would take two hops for each rank to sum these few values. */
static void add_short_sum(struct collectives *collectives, enum purpose purpose, int partitions,
                          struct rank_group group, size_t count)
{
    group.partitions = NEW(int, partitions);
    group.partition_count = partitions;
    for (int p = 0; p < partitions; p++)
        group.partitions[p] = p;
    *APPEND(collectives->items, collectives->count) =
        (struct collective){.purpose = purpose,
                            .algorithm = algorithm_find(COLLECTIVE_ALLREDUCE, "mpi"),
                            .group = collectives_add_group(collectives, group),
                            .count = count,
                            .doubles = true};
    free(group.partitions);
}

static void add_tie(struct collectives *collectives, int t)
{
    const struct tie *tie = &collectives->ties.items[t];
    struct rank_group group = {.partitions = tie->partitions,
                               .partition_count = tie->partition_count};
    if (tie->copy_count)
        *APPEND(collectives->items, collectives->count) = (struct collective){
            .purpose = PURPOSE_TIE,
            .algorithm = algorithm_find(COLLECTIVE_ALLREDUCE, "ring"),
            .group = collectives_add_group(collectives, group),
            .source = t,
            .count = tie->weight->slices.arrays ? weight_stride(tie->weight)
                                                : shape_elements(&tie->weight->shape)};
}

static struct collective statistics_of(const struct wave *wave)
{
    return (struct collective){.purpose = PURPOSE_STATISTICS,
                               .algorithm = algorithm_find(COLLECTIVE_ALLREDUCE, "node"),
                               .count = wave->bytes / sizeof(double),
                               .always = wave->always,
                               .doubles = true};
}

static struct collective slabs_of(const struct wave *wave, bool backward)
{
    static const enum collective_kind kinds[][2] = {
        [SLAB_SUMMED] = {COLLECTIVE_ALLREDUCE, COLLECTIVE_ALLREDUCE},
        [SLAB_GATHERED] = {COLLECTIVE_ALLGATHER, COLLECTIVE_REDUCE_SCATTER},
        [SLAB_NEIGHBOURS] = {COLLECTIVE_HALO, COLLECTIVE_HALO}};
    return (struct collective){.purpose = PURPOSE_SLABS,
                               .algorithm = algorithm_find(kinds[wave->motion][backward], "ring"),
                               .count = wave->bytes / sizeof(float),
                               .always = true};
}

static void add_waves(struct collectives *collectives, const struct graph *graph,
                      const struct recipe *recipe, const struct plan *plan, int c)
{
    const struct layout *layout = &plan->layout;
    struct waves *waves = &collectives->chunks[c].waves;
    int group_size = graph_group_size(graph);
    int splits = layout_splits(layout);
    *waves = waves_find(&(struct waves_spec){
        .graph = graph,
        .first_unit = plan->chunks[c].first_unit,
        .unit_count = plan->chunks[c].unit_count,
        .pool_samples = layout_pool(layout, recipe->batch, group_size, 0, 0).samples,
        .samples = layout_span(layout, recipe->batch, group_size, 0, 0).samples,
        .shares_groups = layout->norm_replicas > 1});
    for (struct wave *wave = waves->items; wave < waves->items + waves->count; wave++) {
        struct rank_group group = {.partitions = &plan->schedule.partition_of[c],
                                   .partition_count = 1,
                                   .all_members = true,
                                   .run =
                                       splits * (wave->motion ? 1 : layout_norm_replicas(layout)),
                                   .stride = wave->spans_splits || splits == 1 ? 0 : splits};
        wave->collective = collectives->count;
        for (int backward = 0; backward <= wave->backward; backward++) {
            struct collective sum = wave->motion ? slabs_of(wave, backward) : statistics_of(wave);
            sum.group = collectives_add_group(collectives, group);
            sum.repeats = true;
            *APPEND(collectives->items, collectives->count) = sum;
        }
    }
}

/* The ranks that hold different gradients of one replica, or of all if they are sharded. */
static struct rank_group norm_members(const struct graph *graph, const struct layout *layout)
{
    if (layout->sharded || !graph_splits_weights(graph))
        return (struct rank_group){.all_members = layout->sharded};
    return (struct rank_group){.all_members = true, .run = layout->splits};
}

size_t collectives_norm_count(const struct graph *graph, const struct recipe *recipe,
                              const struct plan *plan)
{
    if (recipe->optimizer.clip_norm > 0 && (plan->layout.sharded || graph_splits_weights(graph)))
        return (size_t)graph->weight_count;
    return recipe->optimizer.global_clip_norm > 0;
}

struct collectives collectives_find(const struct graph *graph, const struct recipe *recipe,
                                    const struct plan *plan)
{
    const struct schedule *schedule = &plan->schedule;
    struct collectives collectives =
        collectives_empty(schedule->chunks, layout_members(&plan->layout));
    collectives.ties = ties_find(graph, plan);
    collectives.totals_at_once = joined_update_suits_layout(&plan->layout);
    add_short_sum(&collectives, PURPOSE_TOTALS, schedule->partitions,
                  (struct rank_group){.all_members = true},
                  TOTAL_COUNT + (size_t)graph_port_count(graph, true));
    for (int t = 0; t < collectives.ties.count; t++)
        add_tie(&collectives, t);
    size_t norms = collectives_norm_count(graph, recipe, plan);
    if (norms)
        add_short_sum(&collectives, PURPOSE_NORM, schedule->partitions,
                      norm_members(graph, &plan->layout), norms);
    for (int c = 0; c < schedule->chunks; c++) {
        struct chunk_collectives *own = &collectives.chunks[c];
        own->first = collectives.count;
        if (collectives.members > 1)
            buckets_add(&collectives, graph, plan, c);
        own->count = collectives.count - own->first;
        if (plan->layout.sharded)
            buckets_add_gathers(&collectives, c);
        if (plan->layout.norm_replicas > 1 || plan->layout.splits > 1)
            add_waves(&collectives, graph, recipe, plan, c);
    }
    collectives_choose(&collectives, plan);
    return collectives;
}

struct algorithm_choice collectives_choice(const struct collectives *collectives, int index)
{
    const struct collective *collective = &collectives->items[index];
    struct algorithm_choice choice = {.kind = collective->algorithm->kind,
                                      .partitions =
                                          collectives_group(collectives, index)->partition_count,
                                      .ranks = collectives_ranks(collectives, index),
                                      .urgent = collective->repeats,
                                      .most_bytes = 1,
                                      .algorithm = collective->algorithm};
    while (choice.most_bytes < collective->count * collective_value_bytes(collective))
        choice.most_bytes *= 2;
    return choice;
}

void collectives_choose(struct collectives *collectives, const struct plan *plan)
{
    for (int c = 0; c < collectives->count; c++) {
        const struct algorithm *chosen = plan_algorithm(plan, collectives_choice(collectives, c));
        if (chosen &&
            algorithm_takes(chosen, collectives_ranks(collectives, c), collectives->items[c].count))
            collectives->items[c].algorithm = chosen;
    }
}

void collectives_free(struct collectives *collectives)
{
    for (int g = 0; g < collectives->group_count; g++)
        free(collectives->groups[g].partitions);
    free(collectives->groups);
    free(collectives->items);
    for (int c = 0; c < collectives->chunk_count; c++)
        waves_free(&collectives->chunks[c].waves);
    free(collectives->chunks);
    ties_free(&collectives->ties);
    *collectives = (struct collectives){0};
}

int rank_group_place(const struct rank_group *group, int partition)
{
    for (int place = 0; place < group->partition_count; place++)
        if (group->partitions[place] == partition)
            return place;
    return -1;
}

struct member_run rank_group_members(const struct rank_group *group, int members, int member)
{
    int run = !group->all_members ? 1 : group->run ? group->run : members;
    int stride = MAX(group->stride, 1);
    return (struct member_run){member - member % run + member % stride, stride, run / stride};
}

const struct rank_group *collectives_group(const struct collectives *collectives, int index)
{
    return &collectives->groups[collectives->items[index].group];
}

int collectives_ranks(const struct collectives *collectives, int index)
{
    const struct rank_group *group = collectives_group(collectives, index);
    return group->partition_count * rank_group_members(group, collectives->members, 0).count;
}

size_t collective_value_bytes(const struct collective *collective)
{
    return collective->doubles ? sizeof(double) : sizeof(float);
}

bool collectives_includes(const struct collectives *collectives, int index, int partition)
{
    return rank_group_place(collectives_group(collectives, index), partition) >= 0;
}

bool collectives_is_gather_of(const struct collectives *collectives, int index, int partition)
{
    return collectives->items[index].purpose == PURPOSE_GATHER &&
           collectives_includes(collectives, index, partition);
}

size_t collectives_outside_bytes(const struct collectives *collectives, int partition)
{
    size_t *most = NEW(size_t, collectives->group_count * 2 * ALGORITHM_COUNT);
    size_t total = 0;
    for (int c = 0; c < collectives->count; c++) {
        const struct collective *own = &collectives->items[c];
        if (collectives_ranks(collectives, c) == 1 ||
            !collectives_includes(collectives, c, partition))
            continue;
        size_t bytes =
            algorithm_group_bytes(own->algorithm, own->count, collective_value_bytes(own));
        size_t *shared = &most[(2 * own->group + own->repeats) * ALGORITHM_COUNT +
                               algorithm_index(own->algorithm)];
        total += bytes - MIN(bytes, *shared);
        *shared = MAX(*shared, bytes);
    }
    free(most);
    return total;
}

size_t collectives_scratch_bytes(const struct collectives *collectives, int partition)
{
    size_t most = 0;
    for (int c = 0; c < collectives->count; c++) {
        const struct collective *collective = &collectives->items[c];
        int ranks = collectives_ranks(collectives, c);
        if (ranks == 1 || !collectives_includes(collectives, c, partition))
            continue;
        size_t values = collective->algorithm->scratch_values(ranks, collective->count);
        most = MAX(most, values * collective_value_bytes(collective));
    }
    return COLLECTIVES_IN_FLIGHT * round_up(most, ARENA_ALIGNMENT);
}
