/* Times each allreduce algorithm by size, on a few groups of ranks. */
#include "base/activity.h"
#include "base/arena.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/stop.h"
#include "comm/collective_queue.h"
#include "profiler/noise.h"
#include "profiler/profiler.h"

enum { LEAST_ROUNDS = 3, MOST_ROUNDS = 9, MOST_CALLS = 32, LARGEST_VALUES = 32 * SEGMENT_VALUES };
static const size_t smallest_bytes = 64;
static const double calls_s = 2e-4;   /* of a round's calls to one algorithm */
static const double longest_s = 0.05; /* past this, the next size would add nothing */

struct allreduce_rival {
    struct collective_call call;
    bool runs;
    double seconds; /* at the latest size */
    double least_s; /* at this size so far */
    struct collective_queue *queue;
    struct noise_sweep sweep;
};

/* In buckets, as the executor sums gradients. */
static void sum_once(struct collective_queue *queue, struct collective_call call, size_t count)
{
    size_t most = algorithm_bucket_values(comm_size(call.group));
    float *values = call.values;
    int slots = 0;
    for (size_t first = 0; first < count; first += most) {
        call.values = values + first;
        call.count = MIN(most, count - first);
        collective_start(queue, slots++, call);
    }
    for (int slot = 0; slot < slots; slot++)
        collective_wait(queue, slot);
}

/* Ranks leave a barrier further apart than a short sum takes, so several follow each other. */
static double time_calls(struct collective_queue *queue, const struct allreduce_rival *rival,
                         size_t count)
{
    int calls = (int)fmin(ceil(calls_s / rival->seconds), MOST_CALLS);
    comm_barrier(rival->call.group);
    double start_s = process_now_s();
    for (int i = 0; i < calls; i++)
        sum_once(queue, rival->call, count);
    return comm_max(rival->call.group, (process_now_s() - start_s) / calls);
}

/* The algorithms take turns, so that a slow moment favours none. One rank's pause holds up all the
 * others, and so spoils most rounds on a busy machine: the fastest round counts. */
static void time_size(struct collective_queue *queue, struct allreduce_rival *rivals,
                      struct allreduce_cost cost)
{
    const double rounds_s = cost.hosts > 1 ? 0.15 : 0.02; /* in all, once the least are done */
    double start_s = process_now_s();
    double spent_s = 0;
    for (int rounds = 0; rounds < LEAST_ROUNDS || (rounds < MOST_ROUNDS && spent_s < rounds_s);
         rounds++) {
        for (struct allreduce_rival *rival = rivals; rival < rivals + ALGORITHM_COUNT; rival++)
            if (rival->runs)
                rival->least_s = fmin(rounds ? rival->least_s : INFINITY,
                                      time_calls(queue, rival, cost.bytes / sizeof(float)));
        spent_s = comm_max(rivals->call.group, process_now_s() - start_s);
    }
    for (struct allreduce_rival *rival = rivals; rival < rivals + ALGORITHM_COUNT; rival++)
        if (rival->runs)
            rival->sweep.seconds[rival->sweep.count++] = rival->seconds = rival->least_s;
}

static double time_size_again(void *context, int size)
{
    struct allreduce_rival *rival = context;
    size_t count = (smallest_bytes << 2 * size) / sizeof(float);
    rival->seconds = rival->sweep.seconds[size];
    for (int round = 0; round < LEAST_ROUNDS; round++)
        rival->seconds = fmin(rival->seconds, time_calls(rival->queue, rival, count));
    return rival->seconds;
}

static void add_costs(struct allreduce_rival *rival, struct allreduce_cost cost,
                      struct profile *profile)
{
    rival->sweep.time_again = time_size_again;
    rival->sweep.context = rival;
    if (!noise_mend(&rival->sweep))
        profile_mark_spoiled(profile);
    TEXT_SET(cost.algorithm, rival->call.algorithm->name);
    for (int size = 0; size < rival->sweep.count; size++) {
        cost.bytes = smallest_bytes << 2 * size;
        cost.seconds = rival->sweep.seconds[size];
        *APPEND(profile->allreduces, profile->allreduce_count) = cost;
    }
}

/* The ring takes long for its hops alone, so an algorithm goes on while its time hardly grows. */
static bool time_sizes(struct collective_queue *queue, struct allreduce_rival *rivals,
                       struct allreduce_cost cost, struct profile *profile, struct error *err)
{
    double first_s[ALGORITHM_COUNT] = {0};
    bool ok = true;
    for (cost.bytes = smallest_bytes; ok && cost.bytes <= LARGEST_VALUES * sizeof(float);
         cost.bytes *= 4) {
        time_size(queue, rivals, cost);
        for (int a = 0; a < ALGORITHM_COUNT; a++) {
            first_s[a] = first_s[a] > 0 ? first_s[a] : rivals[a].seconds;
            rivals[a].runs &= rivals[a].seconds < longest_s + 4 * first_s[a];
        }
        ok = comm_agree(rivals->call.group, stop_check(err), err);
    }
    for (int a = 0; ok && a < ALGORITHM_COUNT; a++)
        add_costs(&rivals[a], cost, profile);
    return ok;
}

bool profiler_time_allreduces(struct comm *group, int hosts, struct profile *profile,
                              struct error *err)
{
    const size_t values_bytes = LARGEST_VALUES * sizeof(float);
    size_t scratch_bytes = 0;
    for (int a = 0; a < ALGORITHM_COUNT; a++) {
        size_t values =
            algorithm_at(COLLECTIVE_ALLREDUCE, a)->scratch_values(comm_size(group), LARGEST_VALUES);
        scratch_bytes = MAX(scratch_bytes, COLLECTIVES_IN_FLIGHT * values * sizeof(float));
    }
    ACTIVITY("timing the allreduce");
    struct arena arena = {0};
    bool ok = comm_agree(group, arena_create(&arena, values_bytes + scratch_bytes, err), err);
    if (ok) {
        struct collective_queue *queue = collective_queue_create(
            LARGEST_VALUES / SEGMENT_VALUES, arena.base + values_bytes, scratch_bytes, false);
        struct allreduce_rival rivals[ALGORITHM_COUNT];
        for (int a = 0; a < ALGORITHM_COUNT; a++) {
            struct collective_call call = {.algorithm = algorithm_at(COLLECTIVE_ALLREDUCE, a),
                                           .group = group,
                                           .values = arena.base};
            struct error cannot_run;
            rivals[a] = (struct allreduce_rival){.call = call,
                                                 .runs = collective_prepare(call, &cannot_run),
                                                 .seconds = calls_s,
                                                 .queue = queue};
            if (rivals[a].runs) /* MPI connects two ranks when they first meet */
                sum_once(queue, call, SHARE_ALIGNMENT * (size_t)comm_size(group));
        }
        struct allreduce_cost cost = {.hosts = hosts, .ranks = comm_size(group)};
        ok = time_sizes(queue, rivals, cost, profile, err);
        collective_queue_destroy(queue);
    }
    arena_destroy(&arena);
    return ok;
}
