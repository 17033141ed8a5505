/* Times messages and the allreduce on each tier, by size. */
#include "base/activity.h"
#include "base/arena.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/stop.h"
#include "comm/collective_queue.h"
#include "comm/transfers.h"
#include "kernels/engine/probe.h"
#include "profiler/noise.h"
#include "profiler/profiler.h"
#include "schedule/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_REPEATS = 3, MOST_REPEATS = 25 };
static const size_t largest_bytes = 16 * MIB;
static const double repeats_s = 0.03; /* for each size, once the least are done */
static const double longest_s = 0.1;  /* past this, the next size would add nothing */

struct link {
    struct comm *group;
    enum tier tier;
    struct probe *probe;
    struct transfers *transfers;
    struct collective_queue *queue;
    float *out, *in;
};

struct timing {
    double seconds, cpu_s;
};

static bool exchange_done(const struct link *link)
{
    transfers_poll(link->transfers);
    return transfers_test(link->transfers, 0) && transfers_test(link->transfers, 1);
}

static bool reduce_done(const struct link *link)
{
    return collective_poll(link->queue);
}

/* Computes until `done`, polling between probes as the executor does between units. The CPU time
 * is whatever did not go into the probes, which includes the kernel's work on packets. */
static struct timing overlap(const struct link *link, double start_s, double probe_s,
                             bool (*done)(const struct link *link))
{
    double computed_s = 0;
    int probes = 0;
    activity_waiting(true);
    for (; !done(link); probes++) {
        double before_s = process_now_s();
        probe_measure(link->probe, 0);
        computed_s += process_now_s() - before_s;
    }
    activity_waiting(false);
    double seconds = process_now_s() - start_s;
    return (struct timing){seconds, seconds - fmin(computed_s, probes * probe_s)};
}

static double time_probe(const struct link *link)
{
    double times_s[5];
    for (int i = 0; i < COUNT_OF(times_s); i++) {
        double start_s = process_now_s();
        probe_measure(link->probe, 0);
        times_s[i] = process_now_s() - start_s;
    }
    return numbers_median(times_s, COUNT_OF(times_s));
}

static double ping_pong(const struct comm *pair, void *out, void *in, size_t bytes)
{
    int peer = 1 - comm_rank(pair);
    double start_s = process_now_s();
    if (peer == 1)
        comm_send(pair, peer, out, bytes);
    comm_receive(pair, peer, in, bytes);
    if (peer == 0)
        comm_send(pair, peer, out, bytes);
    return (process_now_s() - start_s) / 2;
}

static struct timing time_transfer(const struct link *link, size_t floats, double probe_s)
{
    int peer = 1 - comm_rank(link->group);
    double seconds = ping_pong(link->group, link->out, link->in, floats * sizeof(float));
    memset(link->out, 0, floats * sizeof(float));
    comm_barrier(link->group);
    double start_s = process_now_s();
    transfers_receive(link->transfers, 0, peer, 0, link->in, floats);
    transfers_send(link->transfers, 1, peer, 0, link->out, floats);
    /* An exchange is a send and a receive. Each is charged half. */
    return (struct timing){seconds, overlap(link, start_s, probe_s, exchange_done).cpu_s / 2};
}

static struct timing time_once(const struct link *link, enum link_operation operation,
                               size_t floats, double probe_s)
{
    /* What is sent has just been written, so it comes from this core's cache. */
    memset(link->out, 0, floats * sizeof(float));
    comm_barrier(link->group);
    if (operation == LINK_TRANSFER)
        return time_transfer(link, floats, probe_s);
    double start_s = process_now_s();
    collective_start(
        link->queue, 0,
        (struct collective_call){.algorithm = algorithm_find(COLLECTIVE_ALLREDUCE, "ring"),
                                 .group = link->group,
                                 .values = link->out,
                                 .count = floats});
    struct timing timing = {0};
    if (operation == LINK_OVERLAPPED)
        timing = overlap(link, start_s, probe_s, reduce_done);
    collective_wait(link->queue, 0);
    if (operation == LINK_ALLREDUCE)
        timing.seconds = timing.cpu_s = process_now_s() - start_s;
    return timing;
}

static struct link_cost time_size(const struct link *link, enum link_operation operation,
                                  size_t bytes)
{
    double times_s[MOST_REPEATS];
    double cpus_s[MOST_REPEATS];
    double probe_s = time_probe(link);
    double start_s = process_now_s();
    int count = 0;
    for (double spent_s = 0; count < LEAST_REPEATS || (count < MOST_REPEATS && spent_s < repeats_s);
         count++) {
        struct timing timing = time_once(link, operation, bytes / sizeof(float), probe_s);
        times_s[count] = comm_max(link->group, timing.seconds);
        cpus_s[count] = comm_max(link->group, timing.cpu_s);
        spent_s = comm_max(link->group, process_now_s() - start_s);
    }
    /* Slow links get few repeats, and whatever else takes the core counts as their CPU time. So
     * the lower values are the ones to believe. */
    return (struct link_cost){
        .tier = link->tier,
        .operation = operation,
        .ranks = comm_size(link->group),
        .bytes = bytes,
        .seconds = numbers_quantile(times_s, count, count > LEAST_REPEATS ? 0.5 : 0),
        .cpu_s = numbers_quantile(cpus_s, count, count > LEAST_REPEATS ? 0.25 : 0)};
}

struct link_sweep {
    const struct link *link;
    struct link_cost costs[NOISE_MOST_SIZES];
};

static double time_size_again(void *context, int size)
{
    struct link_sweep *sweep = context;
    struct link_cost *cost = &sweep->costs[size];
    struct link_cost again = time_size(sweep->link, cost->operation, cost->bytes);
    cost->cpu_s = fmin(cost->cpu_s, again.cpu_s);
    return again.seconds;
}

static void time_sizes(const struct link *link, enum link_operation operation,
                       struct profile *profile)
{
    struct link_sweep own = {link};
    struct noise_sweep sweep = {.time_again = time_size_again, .context = &own};
    double seconds = 0;
    size_t smallest = operation == LINK_OVERLAPPED ? MIB : 64;
    for (size_t bytes = smallest; bytes <= largest_bytes && seconds < longest_s; bytes *= 4) {
        own.costs[sweep.count] = time_size(link, operation, bytes);
        seconds = sweep.seconds[sweep.count] = own.costs[sweep.count].seconds;
        sweep.count++;
    }
    if (!noise_mend(&sweep))
        profile_mark_spoiled(profile);
    for (int i = 0; i < sweep.count; i++) {
        struct link_cost *cost = &own.costs[i];
        if (sweep.seconds[i] < cost->seconds)
            cost->cpu_s = fmin(cost->cpu_s, sweep.seconds[i]);
        cost->seconds = sweep.seconds[i];
        *APPEND(profile->links, profile->link_count) = *cost;
    }
}

/* Collective over the world. Those with `joins` do the work, and the others sleep. */
static bool time_group(const struct profiling *profiling, enum tier tier, bool joins, bool reduces,
                       struct profile *profile, struct error *err)
{
    struct comm *group = comm_split(profiling->world, joins ? 0 : -1, comm_rank(profiling->world));
    ACTIVITY("timing a link");
    bool ok = !group || comm_agree(group, stop_check(err), err);
    if (group && ok) {
        const struct algorithm *ring = algorithm_find(COLLECTIVE_ALLREDUCE, "ring");
        size_t scratch_bytes = COLLECTIVES_IN_FLIGHT * sizeof(float) *
                               ring->scratch_values(2, largest_bytes / sizeof(float));
        struct arena arena = {0};
        struct link link = {group, tier, probe_create(1, err)};
        ok = link.probe &&
             arena_create(&arena, largest_bytes + MAX(largest_bytes, scratch_bytes), err);
        ok = comm_agree(group, ok, err) && arena.base;
        if (ok) {
            link.out = (float *)arena.base;
            link.in = (float *)(arena.base + largest_bytes);
            link.transfers = transfers_create(group, 2, false);
            link.queue = collective_queue_create(1, link.in, scratch_bytes, false);
            time_sizes(&link, reduces ? LINK_ALLREDUCE : LINK_TRANSFER, profile);
        }
        if (ok && reduces && tier == TIER_NETWORK)
            time_sizes(&link, LINK_OVERLAPPED, profile);
        collective_queue_destroy(link.queue);
        transfers_destroy(link.transfers);
        probe_destroy(link.probe);
        arena_destroy(&arena);
    }
    comm_free(group);
    comm_rest(profiling->world);
    return comm_agree(profiling->world, ok, err);
}

/* The tier between rank 0 and each rank. */
static enum tier *tiers_from_first(const struct profiling *profiling, const struct machine *machine,
                                   bool *leads_host)
{
    struct comm *host = comm_split_by_host(profiling->world);
    profiler_bind_threads(host, profiling->topology, 1);
    int leader = comm_rank(profiling->world);
    comm_broadcast(host, &leader, sizeof leader);
    int core = machine_first_core(machine, 1, comm_size(host), comm_rank(host));
    enum tier tier = leader == 0 ? machine_tier(machine, 0, core) : TIER_NETWORK;
    *leads_host = comm_rank(host) == 0;
    comm_free(host);
    return comm_gather(profiling->world, &tier, sizeof tier);
}

/* Collective over the world, as time_group. Rank 0 joins. */
static bool time_algorithms(const struct profiling *profiling, bool joins, bool leads_host,
                            struct profile *profile, struct error *err)
{
    double counts[] = {joins && leads_host, joins};
    comm_sum(profiling->world, counts, COUNT_OF(counts));
    int hosts = (int)counts[0];
    int ranks = (int)counts[1];
    bool known = profile_has_allreduces(profile, hosts, ranks);
    comm_broadcast(profiling->world, &known, sizeof known);
    if (known || ranks == 1)
        return true;
    progress_update(profiling->progress, "timing the allreduces of %d ranks", ranks);
    struct comm *group = comm_split(profiling->world, joins ? 0 : -1, comm_rank(profiling->world));
    int before = profile->allreduce_count;
    bool ok = !group || profiler_time_allreduces(group, hosts, profile, err);
    if (!ok) /* a part would pass for the whole */
        profile->allreduce_count = before;
    comm_free(group);
    comm_rest(profiling->world);
    return comm_agree(profiling->world, ok, err);
}

bool profiler_time_links(const struct profiling *profiling, struct profile *profile,
                         struct error *err)
{
    int rank = comm_rank(profiling->world);
    bool leads_host = false;
    enum tier *tiers = tiers_from_first(profiling, &profile->machine, &leads_host);
    bool ok = true;
    for (enum tier tier = 0; ok && tier < TIER_COUNT; tier++) {
        int partner = 1;
        while (partner < comm_size(profiling->world) && tiers[partner] != tier)
            partner++;
        bool known = profile_has_tier(profile, tier);
        comm_broadcast(profiling->world, &known, sizeof known);
        if (known || partner == comm_size(profiling->world))
            continue;
        progress_update(profiling->progress, "timing the %s link", tier_names[tier]);
        bool in_ring = tier == TIER_NETWORK ? leads_host : tiers[rank] <= tier;
        ok = time_group(profiling, tier, rank == 0 || rank == partner, false, profile, err) &&
             time_group(profiling, tier, in_ring, true, profile, err);
    }
    const bool joins[] = {tiers[rank] == TIER_CACHE, tiers[rank] < TIER_NETWORK, leads_host, true};
    for (int i = 0; ok && i < COUNT_OF(joins); i++)
        ok = time_algorithms(profiling, joins[i], leads_host, profile, err);
    free(tiers);
    return ok;
}

double profiler_bytes_per_s(const struct comm *pair)
{
    const size_t bytes = 2 * MIB;
    char *buffer = NEW(char, bytes);
    double best_s = INFINITY;
    for (int i = 0; i < 4 && (i < 2 || best_s < longest_s); i++)
        best_s = fmin(best_s, comm_max(pair, ping_pong(pair, buffer, buffer, bytes)));
    free(buffer);
    return (double)bytes / best_s;
}
