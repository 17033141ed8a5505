#include "planner/space.h"

#include "base/numbers.h"
#include "schedule/generator.h"

#include <limits.h>
#include <stdlib.h>

/* Past this the search would slow down for layouts that do not win. Pins may exceed it. */
enum { MOST_PARTITIONS = 256 };

const char *const strategy_names[STRATEGY_COUNT] = {"auto", "data", "model", "hybrid"};

int space_groups(const struct space *space)
{
    return divide_up(space->search->recipe.batch, graph_group_size(space->graph));
}

int space_slots_per_host(const struct space *space, int threads)
{
    int slots = space->search->machine.cores / threads;
    return space->most_ranks_per_host ? MIN(slots, space->most_ranks_per_host) : slots;
}

int space_slots(const struct space *space, int threads)
{
    return MIN(space->search->cores / threads,
               space->search->hosts * space_slots_per_host(space, threads)) /
           space_splits(space);
}

int space_splits(const struct space *space)
{
    return MAX(space->pins.splits, 1);
}

int space_least_threads(const struct space *space)
{
    return MAX(space->pins.threads, 1);
}

/* With one core, every strategy but hybrid comes to the sequential plan. */
struct count_range space_partitions(const struct space *space)
{
    const struct pins *pins = &space->pins;
    const struct generator *generator = generator_find(pins->schedule);
    if (pins->partitions)
        return (struct count_range){pins->partitions, pins->partitions};
    if (pins->cut_count) {
        int chunks = pins->cut_count + 1;
        int most = chunks / (generator ? generator->chunks_per_partition : 1);
        bool may_pair = !generator && chunks % 2 == 0 && chunks > 2;
        return (struct count_range){may_pair ? chunks / 2 : most, most};
    }
    if (pins->strategy == STRATEGY_DATA)
        return (struct count_range){1, 1};
    bool room = pins->oversubscribe || space_slots(space, space_least_threads(space)) > 1;
    bool several = pins->strategy == STRATEGY_HYBRID || (pins->strategy == STRATEGY_MODEL && room);
    return (struct count_range){1 + several, MIN(space->graph->unit_count, MOST_PARTITIONS)};
}

struct count_range space_replicas(const struct space *space)
{
    const struct pins *pins = &space->pins;
    int most = space->search->recipe.batch / MAX(pins->micro_batches, 1);
    if (pins->replicas)
        return (struct count_range){pins->replicas, pins->replicas};
    if (pins->strategy == STRATEGY_MODEL)
        return (struct count_range){1, 1};
    bool room =
        most > 1 && (pins->oversubscribe || space_slots(space, space_least_threads(space)) > 1);
    bool several = pins->strategy == STRATEGY_HYBRID || (pins->strategy == STRATEGY_DATA && room);
    return (struct count_range){1 + several, most};
}

static bool check_strategy(const struct space *space, struct error *err)
{
    const struct pins *pins = &space->pins;
    if (pins->strategy == STRATEGY_DATA && space_partitions(space).least > 1)
        return error_input_coded(err, "strategy_data", "the strategy data has one partition");
    if (pins->strategy == STRATEGY_MODEL && pins->replicas > 1)
        return error_input_coded(err, "strategy_model", "the strategy model has one replica");
    if (pins->strategy == STRATEGY_HYBRID && (pins->partitions == 1 || pins->replicas == 1))
        return error_input(err, "the strategy hybrid has at least 2 partitions and 2 replicas");
    return true;
}

static bool check_chunks(const struct space *space, struct error *err)
{
    const struct pins *pins = &space->pins;
    const struct generator *generator = generator_find(pins->schedule);
    int partitions = MAX(space_partitions(space).least, 1);
    int64_t chunks = (int64_t)partitions * (generator ? generator->chunks_per_partition : 1);
    if (chunks > space->graph->unit_count)
        return error_input_coded(
            err, "too_many_chunks",
            "the model has only %d units after fusion, too few for %lld chunks",
            space->graph->unit_count, (long long)chunks);
    bool twice = !generator && partitions > 1 && 2 * chunks == pins->cut_count + 1;
    if (pins->cut_count && chunks != pins->cut_count + 1 && !twice)
        return error_input(err, "the cuts name %s, but %s with %s need %d",
                           text_count(pins->cut_count, "layer", "layers").text,
                           text_count(partitions, "partition", "partitions").text,
                           generator ? generator->name : "one chunk each", (int)chunks - 1);
    return true;
}

/* Replicas can share a norm group, and micro-batches cannot. */
static bool check_groups(const struct space *space, struct error *err)
{
    int replicas = space_replicas(space).least;
    int micro_batches = MAX(space->pins.micro_batches, 1);
    int batch = space->search->recipe.batch;
    if ((int64_t)replicas * micro_batches > batch) {
        error_set_coded(err, STATUS_BAD_INPUT, "batch_too_small", "the batch has only %s",
                        text_count(batch, "sample", "samples").text);
        return error_within(err, "%s x %s is too many",
                            text_count(replicas, "replica", "replicas").text,
                            text_count(micro_batches, "micro-batch", "micro-batches").text);
    }
    if (micro_batches <= space_groups(space))
        return true;
    const struct unit *always = NULL;
    for (int u = 0; u < space->graph->unit_count; u++)
        if (space->graph->units[u].statistics.always && !space->graph->units[u].op->uses_groups)
            always = &space->graph->units[u];
    if (graph_group_size(space->graph) != WHOLE_BATCH)
        error_set_coded(err, STATUS_BAD_INPUT, "few_norm_groups",
                        "a batch of %d has only %d norm groups of %d", batch, space_groups(space),
                        space->graph->norm_group);
    else if (always)
        error_set(err, STATUS_BAD_INPUT, "%s takes the whole batch at once",
                  always->op->is_loss ? "a masked or weighted mean beside other terms of the loss"
                                      : "a sum over the batch, in the model or its loss,");
    else if (space->graph->norm_group != WHOLE_BATCH)
        error_set(err, STATUS_BAD_INPUT,
                  "a batch norm with synchronized=True takes the whole batch at once, whatever "
                  "the norm group");
    else
        error_set_coded(err, STATUS_BAD_INPUT, "needs_norm_group",
                        "batch norm takes the whole batch at once");
    return error_within(err, "%d micro-batches are too many", micro_batches);
}

static bool check_cores(const struct space *space, struct error *err)
{
    const int most_oversubscribed = 4096;
    int threads = space_least_threads(space);
    int64_t ranks = (int64_t)space_partitions(space).least * space_replicas(space).least;
    ranks = MIN(ranks, INT_MAX) * space_splits(space);
    if (space->pins.oversubscribe)
        return ranks <= MAX(space->search->cores, most_oversubscribed) / threads ||
               error_input(err, "even oversubscribing allows at most %d threads in all",
                           most_oversubscribed);
    if (space->search->extrapolated && threads > space->search->machine.cores)
        return error_input(err, "%d threads are more than the %s of a node", threads,
                           text_count(space->search->machine.cores, "core", "cores").text);
    if (!space->search->extrapolated && threads > space->most_threads)
        return error_input_coded(err, "threads_exceed_cores",
                                 "%d threads are more than the %s that one process has here",
                                 threads, text_count(space->most_threads, "core", "cores").text);
    if (space->most_ranks_per_host &&
        ranks > (int64_t)space->most_ranks_per_host * space->search->hosts)
        return error_input(err,
                           "this needs %s, and fewer were launched; start hpf-tune without "
                           "mpirun or srun, and it launches its own",
                           text_count(ranks, "rank", "ranks").text);
    if (ranks / space_splits(space) > space_slots(space, threads))
        return error_input_coded(err, "pins_exceed_cores", "%s x %s do not fit on %s",
                                 text_count(ranks, "rank", "ranks").text,
                                 text_count(threads, "thread", "threads").text,
                                 text_count(space->search->cores, "core", "cores").text);
    return true;
}

bool space_check(const struct space *space, struct error *err)
{
    return check_strategy(space, err) && check_chunks(space, err) && check_groups(space, err) &&
           check_cores(space, err);
}

int space_timed_host_threads(const struct space *space)
{
    return MIN(space->most_threads, MIN(space->search->machine.cores, space->search->cores));
}

/* For another machine, the node model stands in for what cannot be timed. */
static int host_threads(const struct space *space)
{
    const struct search *search = space->search;
    return search->extrapolated ? MIN(search->machine.cores, search->cores)
                                : space_timed_host_threads(space);
}

struct pins space_baseline(const struct space *space, enum baseline baseline)
{
    struct pins pins = {.partitions = 1, .kernels = space->pins.kernels, .strategy = STRATEGY_DATA};
    if (baseline != BASELINE_DATA_PARALLEL) {
        pins.replicas = 1;
        pins.threads = baseline == BASELINE_ONE_CORE ? 1 : host_threads(space);
    }
    return pins;
}

int *space_main_threads(const struct space *space, int *count)
{
    int *threads = NULL;
    *count = 0;
    numbers_insert(&threads, count, space_least_threads(space));
    if (space->pins.threads)
        return threads;
    int ranks = space_partitions(space).least * space_replicas(space).least * space_splits(space);
    int most = MIN(host_threads(space), space->search->cores / ranks);
    /* Besides a ladder: a cache's worth, and what lets replicas share the groups evenly. */
    int replicas = MIN(space_groups(space), space->search->cores);
    while (space_groups(space) % replicas || space->search->cores % replicas)
        replicas--;
    int natural[] = {most, space->search->machine.cores_per_cache,
                     space->search->cores / space_groups(space), space->search->cores / replicas};
    for (int i = 0; i < COUNT_OF(natural); i++)
        if (natural[i] >= 1 && natural[i] <= most)
            numbers_insert(&threads, count, natural[i]);
    for (int ladder = 4; 2 * ladder <= most; ladder *= 4)
        numbers_insert(&threads, count, ladder);
    return threads;
}

/* Counts that need no timing are cheap, so all are tried that divide a host evenly along its
 * caches.
 */
int *space_threads(const struct space *space, int *count)
{
    const struct machine *machine = &space->search->machine;
    int *threads = space_main_threads(space, count);
    int most = space->search->extrapolated && !space->pins.threads ? threads[*count - 1] : 0;
    for (int t = 2; t < most; t++)
        if (machine->cores_per_cache % t == 0 ||
            (t % machine->cores_per_cache == 0 && machine->cores % t == 0))
            numbers_insert(&threads, count, t);
    return threads;
}

int space_auto_norm_group(int batch, int cores)
{
    const int groups_per_core = 4;
    int group = 16;
    while (group > 1 && batch / group / cores < groups_per_core)
        group /= 2;
    return group;
}
