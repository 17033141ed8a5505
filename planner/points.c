#include "planner/points.h"

#include "base/numbers.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

static int *timed_threads(const struct space *space, int *count)
{
    int main_count = 0;
    int *wanted = space_main_threads(space, &main_count);
    int most = space->search->extrapolated ? space_timed_host_threads(space) : INT_MAX;
    int *threads = NULL;
    *count = 0;
    for (int t = 0; t < main_count; t++)
        numbers_insert(&threads, count, MIN(wanted[t], most));
    free(wanted);
    return threads;
}

static int size_of(const struct space *space, const struct layout *layout)
{
    return layout_span(layout, space->search->recipe.batch, graph_group_size(space->graph), 0, 0)
        .samples;
}

/* With whole groups if there are enough. */
static int usual_size(const struct space *space, int replicas, int micro_batches)
{
    bool shares = (int64_t)replicas * micro_batches > space_groups(space);
    return size_of(space, &(struct layout){.replicas = replicas,
                                           .micro_batches = micro_batches,
                                           .norm_replicas = shares ? replicas : 1});
}

/* The largest micro-batch worth timing: past it a round takes seconds, or overflows every cache by
 * so much that time is proportional to size. */
static int affordable_size(const struct graph *graph, int threads)
{
    const double most_flops = 1e11;
    const double most_bytes = 256.0 * MIB;
    double flops = 0;
    double bytes = 0;
    for (int kind = 0; kind < graph->kind_count; kind++) {
        int u = graph->kinds[kind].first_unit;
        const struct shape *shape = unit_shape(&graph->units[u]);
        flops += 6 * (double)graph_unit_weight_floats(graph, u) * (double)shape_pixels(shape);
        bytes += (double)(shape_elements(shape) * sizeof(float));
    }
    return (int)MIN(sqrt(threads) * MIN(most_flops / MAX(flops, 1), most_bytes / bytes),
                    INT_MAX / 4);
}

/* On many cores, a micro-batch far above a rank's share of the batch leaves most of them idle. It
 * is timed only if that is cheap. */
static int worthwhile_size(const struct space *space, int threads)
{
    int affordable = affordable_size(space->graph, threads);
    if (space->search->extrapolated)
        return affordable;
    int slots = MIN(space_slots(space, threads), space_slots_per_host(space, threads));
    int share = divide_up(space->search->recipe.batch, MAX(slots, 1));
    return MAX(affordable / 4, (int)MIN(4 * (int64_t)share, affordable));
}

static void add_sizes(const struct space *space, int threads, int **sizes, int *count)
{
    struct count_range replicas = space_replicas(space);
    int slots = space_slots(space, threads) / space_partitions(space).least;
    int most_replicas = MAX(MIN(replicas.most, slots), replicas.least);
    int pinned = space->pins.micro_batches;
    int smallest = pinned ? usual_size(space, most_replicas, pinned)
                          : usual_size(space, divide_up(most_replicas, space_groups(space)),
                                       space_groups(space));
    int largest = usual_size(space, replicas.least, MAX(pinned, 1));
    /* A whole batch may be too large to time, and a part of it shows the same costs. */
    if (graph_group_size(space->graph) == WHOLE_BATCH)
        smallest = MIN(smallest, ALWAYS_TRIED_SIZE);
    int limit = MIN(largest, worthwhile_size(space, threads));
    /* Small micro-batches serve only to fill pipelines and to share a batch among many replicas.
     * Below the least that is timed, the fitted line stands in. */
    int ranks = MAX(space_slots(space, threads), 1);
    int useful = MIN(16, space->search->recipe.batch / ranks / (ranks > 1 ? 16 : 1));
    for (int kind = 0; kind < space->graph->kind_count; kind++)
        if (space->graph->units[space->graph->kinds[kind].first_unit].op->has_floor)
            useful = 0;
    int size = smallest;
    while (!pinned && size < useful && 4 * size <= limit)
        size *= 4;
    /* One size cannot tell a fixed cost from a cost for each sample, so there are two if any. */
    if (size > limit / 4 && (largest > limit || largest == size)) {
        int larger = (int)MIN(4 * (int64_t)size, MIN(largest, MAX(size, 4)));
        numbers_insert(sizes, count, size > smallest ? size / 4 : larger);
    }
    numbers_insert(sizes, count, size);
    while (size <= limit / 4) {
        size *= 4;
        numbers_insert(sizes, count, size);
    }
    if (largest <= limit)
        numbers_insert(sizes, count, largest);
}

struct profile_point *points_needed(const struct space *space, int *count)
{
    struct profile_point *points = NULL;
    *count = 0;
    int thread_count = 0;
    int *threads = timed_threads(space, &thread_count);
    int *all = NULL; /* with the baselines' */
    int all_count = 0;
    for (int t = 0; t < thread_count; t++)
        numbers_insert(&all, &all_count, threads[t]);
    bool has_baselines = !space->graph->splits;
    if (has_baselines) {
        numbers_insert(&all, &all_count, 1);
        numbers_insert(&all, &all_count, space_timed_host_threads(space));
    }

    struct space baseline = *space;
    baseline.pins = space_baseline(space, BASELINE_ONE_CORE);
    for (int t = 0, searched = 0; t < all_count; t++) {
        int *sizes = NULL;
        int size_count = 0;
        if (searched < thread_count && threads[searched] == all[t])
            add_sizes(space, threads[searched++], &sizes, &size_count);
        /* Beside many cores, a fitted line tells well enough what one alone would take. */
        bool fitted = size_count > 1 && !space->search->extrapolated &&
                      space_timed_host_threads(space) > 4 * all[t];
        if (has_baselines &&
            ((all[t] == 1 && !fitted) || all[t] == space_timed_host_threads(space)))
            add_sizes(&baseline, all[t], &sizes, &size_count);
        for (int i = 0; i < size_count; i++)
            *APPEND(points, *count) = (struct profile_point){all[t], sizes[i]};
        free(sizes);
    }
    free(threads);
    free(all);
    return points;
}
