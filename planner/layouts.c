#include "planner/layouts.h"

#include "base/numbers.h"
#include "schedule/generator.h"

#include <stdlib.h>

/* Past this the search would slow down for layouts that do not win. Pins may exceed it. */
enum { MOST_MICRO_BATCHES = 256 };

struct visitor {
    const struct space *space;
    int largest_size;
    int group_size, groups; /* of the batch */
    void (*visit)(void *context, const struct layout *layout);
    void *context;
    struct layout layout;
};

/* The next count after `count` on a ladder with so many even rungs in each octave, which ends at
 * `most`. The rungs do not depend on `most`, so a larger machine has the counts of a smaller. */
static int next_rung(int count, int rungs, int most)
{
    int step = 1;
    while (count / step >= 2 * rungs)
        step *= 2;
    return count < most ? MIN((count / step + 1) * step, most) : most + 1;
}

/* On as few hosts as hold the ranks, on all of them, and on the powers of two in between. A rank
 * has more memory, bandwidth and network to itself on an emptier host. */
static void visit_placements(struct visitor *visitor)
{
    const struct search *search = visitor->space->search;
    struct layout *layout = &visitor->layout;
    int ranks = layout_ranks(layout);
    int packed =
        MIN(divide_up(ranks, MAX(space_slots_per_host(visitor->space, layout->threads), 1)),
            search->hosts);
    int most = MIN(ranks, search->hosts);
    bool uneven = search->hosts > 1 || search->machine.cores_per_cache < search->machine.cores;
    int orders =
        uneven && layout->partitions > 1 && layout->replicas > 1 && layout->splits == 1 ? 2 : 1;
    layout->hosts = 0;
    for (int hosts = packed; hosts <= most; hosts = next_rung(hosts, 1, most)) {
        int used = divide_up(ranks, divide_up(ranks, hosts));
        for (int order = used > layout->hosts ? 0 : orders; order < orders; order++) {
            layout->hosts = used;
            layout->replicas_together = order || layout->splits > 1;
            visitor->visit(visitor->context, layout);
        }
    }
}

static void visit_schedules(struct visitor *visitor)
{
    const struct pins *pins = &visitor->space->pins;
    struct layout *layout = &visitor->layout;
    /* With one partition, no schedule beats the first. */
    bool any = layout->partitions > 1;
    for (int g = 0; generator_at(g); g++) {
        const struct generator *generator = generator_at(g);
        int chunks = layout->partitions * generator->chunks_per_partition;
        bool wanted = pins->schedule ? text_equal(pins->schedule, generator->name) : g == 0 || any;
        if (wanted && chunks <= visitor->space->graph->unit_count &&
            (!pins->cut_count || chunks == pins->cut_count + 1)) {
            TEXT_SET(layout->schedule, generator->name);
            visit_placements(visitor);
        }
    }
}

static int size_of(const struct visitor *visitor, const struct layout *layout)
{
    return layout_span(layout, visitor->space->search->recipe.batch, visitor->group_size, 0, 0)
        .samples;
}

static int deepest_of(const struct visitor *visitor, const struct layout *layout)
{
    return MIN(visitor->groups / (layout->replicas / layout->norm_replicas),
               visitor->space->search->recipe.batch / layout->replicas);
}

/* The samples that fall to the first replica. */
static double share_of(const struct visitor *visitor, const struct layout *layout)
{
    int groups = divide_up(visitor->groups, layout->replicas / layout->norm_replicas);
    int64_t samples = (int64_t)groups * visitor->group_size;
    return (double)MIN(samples, visitor->space->search->recipe.batch) / layout->norm_replicas;
}

/* Sharing groups among more replicas costs more, so it must make the largest micro-batch or share
 * smaller. */
static bool sharing_pays(const struct visitor *visitor, const struct layout *layout)
{
    struct layout fewer = *layout;
    for (fewer.norm_replicas = 1; fewer.norm_replicas < layout->norm_replicas;
         fewer.norm_replicas++)
        if (fewer.replicas % fewer.norm_replicas == 0 &&
            fewer.micro_batches <= deepest_of(visitor, &fewer) &&
            share_of(visitor, &fewer) <= share_of(visitor, layout) &&
            size_of(visitor, &fewer) <= size_of(visitor, layout))
            return false;
    return true;
}

static void visit_depth(struct visitor *visitor, int micro_batches)
{
    visitor->layout.micro_batches = micro_batches;
    if (sharing_pays(visitor, &visitor->layout))
        visit_schedules(visitor);
}

/* The first few depths, those that divide the groups evenly, and ones about a factor of two apart.
 */
static void visit_depths(struct visitor *visitor)
{
    const struct space *space = visitor->space;
    struct layout *layout = &visitor->layout;
    int deepest = deepest_of(visitor, layout);
    if (space->pins.micro_batches) {
        if (space->pins.micro_batches <= deepest)
            visit_depth(visitor, space->pins.micro_batches);
        return;
    }
    int groups = divide_up(visitor->groups, layout->replicas / layout->norm_replicas);
    int visited = 0;
    for (int m = 1; m <= deepest && (m <= MOST_MICRO_BATCHES || !visited); m++) {
        layout->micro_batches = m;
        bool notable = m <= 8 || groups % m == 0 || m >= 2 * visited || m == deepest;
        bool timed = size_of(visitor, layout) <= MAX(visitor->largest_size, ALWAYS_TRIED_SIZE);
        if ((notable && timed) || (m == deepest && !visited))
            visit_depth(visitor, visited = m);
    }
}

static void visit_sharing(struct visitor *visitor)
{
    struct layout *layout = &visitor->layout;
    int most = visitor->group_size > 1 ? layout->replicas : 1;
    for (int sharers = 1; sharers <= most; sharers++)
        if (layout->replicas % sharers == 0) {
            layout->norm_replicas = sharers;
            visit_depths(visitor);
        }
}

void layouts_visit_shape(const struct space *space, const struct layout *shape, int largest_size,
                         void (*visit)(void *context, const struct layout *layout), void *context)
{
    int group_size = graph_group_size(space->graph);
    visit_sharing(&(struct visitor){.space = space,
                                    .group_size = group_size,
                                    .groups = divide_up(space->search->recipe.batch, group_size),
                                    .largest_size = largest_size,
                                    .visit = visit,
                                    .context = context,
                                    .layout = *shape});
}

/* A ladder of counts, each trimmed to those that shorten the largest share of so many things. */
static void add_replicas(int things, struct count_range range, int **counts, int *count)
{
    for (int most = range.least; most <= range.most; most = next_rung(most, 4, range.most))
        numbers_insert(counts, count, MAX(divide_up(things, divide_up(things, most)), range.least));
}

/* The things are whole groups, and then samples. Past the number of groups, a multiple of it also
 * lets each group have replicas of its own. Powers of two suit some allreduces. */
static int *replica_counts(const struct space *space, int most, int *count)
{
    struct count_range range = space_replicas(space);
    int batch = space->search->recipe.batch;
    int all_groups = divide_up(batch, graph_group_size(space->graph));
    int groups = MAX(all_groups / MAX(space->pins.micro_batches, 1), 1);
    int *counts = NULL;
    *count = 0;
    range.most = MIN(range.most, most);
    add_replicas(all_groups, (struct count_range){range.least, MIN(range.most, groups)}, &counts,
                 count);
    if (all_groups < batch)
        add_replicas(batch, range, &counts, count);
    int most_each = groups > 1 ? range.most / groups : 0;
    for (int each = 2; each <= most_each; each = next_rung(each, 1, most_each))
        if (each * groups >= range.least)
            numbers_insert(&counts, count, each * groups);
    for (int power = 1; power <= range.most; power *= 2)
        if (power >= range.least)
            numbers_insert(&counts, count, power);
    return counts;
}

void layouts_visit_shapes(const struct space *space, int threads,
                          void (*visit)(void *context, const struct layout *shape), void *context)
{
    struct count_range partitions = space_partitions(space);
    int slots = space_slots(space, threads);
    if (space->pins.oversubscribe && threads == space_least_threads(space))
        slots = MAX(slots, (space->pins.cut_count ? partitions.most : partitions.least) *
                               space_replicas(space).least);
    for (int p = partitions.least; p <= MIN(partitions.most, slots); p++) {
        int count = 0;
        int *replicas = replica_counts(space, slots / p, &count);
        while (count > 0)
            visit(context, &(struct layout){.partitions = p,
                                            .replicas = replicas[--count],
                                            .splits = space_splits(space),
                                            .threads = threads});
        free(replicas);
    }
}

static void visit_each(void *context, const struct layout *shape)
{
    const struct visitor *visitor = context;
    layouts_visit_shape(visitor->space, shape, visitor->largest_size, visitor->visit,
                        visitor->context);
}

void layouts_visit(const struct space *space, int threads, int largest_size,
                   void (*visit)(void *context, const struct layout *layout), void *context)
{
    layouts_visit_shapes(
        space, threads, visit_each,
        &(struct visitor){
            .space = space, .largest_size = largest_size, .visit = visit, .context = context});
}
