#include "planner/collective_cost.h"

#include "base/numbers.h"
#include "planner/node.h"

#include <stdlib.h>

static const double segment_bytes = SEGMENT_VALUES * sizeof(float);

/* Up to about this size, a fast network's send is complete without a word from the receiver. */
static const double eager_bytes = 8 * KIB;

/* Within a host, the core that awaits a message must also send its own, which is half of the work
 * of one. */
static const double exchange_factor = 1.5;

/* Of `count` ranks that are `stride` apart. */
static struct placement place_ranks(const struct machine *machine, const struct layout *layout,
                                    int first, int stride, int count)
{
    int per_host = layout_ranks_per_host(layout);
    int last = first + (count - 1) * stride;
    int on_first = MIN(count, divide_up(per_host - first % per_host, stride));
    int on_last = MIN(count, last % per_host / stride + 1);
    struct placement placement = {
        .ranks = count,
        .hosts = MIN(count, last / per_host - first / per_host + 1),
        .job_hosts = layout->hosts,
        .host_stride = divide_up(stride, per_host),
        .most = MAX(on_first, on_last),
        .fewest = MIN(on_first, on_last),
        .groups = MIN(stride, per_host),
        .sharers = MIN(per_host, divide_up(machine->cores_per_socket, layout->threads))};
    if (placement.hosts > 2) {
        placement.most = divide_up(per_host, stride);
        placement.fewest = MIN(placement.fewest, MAX(per_host / stride, 1));
    }
    int start = placement.hosts == 1 ? first : 0;
    placement.tier = layout_tier(layout, machine, start, start + (placement.most - 1) * stride);
    return placement;
}

struct placement placement_of(const struct machine *machine, const struct layout *layout,
                              const struct rank_group *group)
{
    int members = layout_members(layout);
    struct member_run run = rank_group_members(group, members, 0);
    int count = group->partition_count * run.count;
    int spanned = run.count * run.stride;
    struct placement worst = {0};
    /* Placement repeats from host to host, so a host's worth of groups shows every case. */
    for (int g = 0; g <= layout_ranks_per_host(layout) && g < members / spanned; g++) {
        int first = layout_rank(layout, group->partitions[0], g * spanned);
        int last = layout_rank(layout, group->partitions[group->partition_count - 1],
                               (g + 1) * spanned - run.stride);
        int stride = count > 1 ? (last - first) / (count - 1) : 1;
        struct placement own = place_ranks(machine, layout, first, stride, count);
        if (own.hosts > worst.hosts || (own.hosts == worst.hosts && own.tier > worst.tier))
            worst = own;
        if (worst.hosts > 1)
            break;
    }
    return worst;
}

struct placement placement_even(const struct machine *machine, int hosts, int ranks_per_host)
{
    struct layout layout = {
        .partitions = 1, .replicas = hosts * ranks_per_host, .threads = 1, .hosts = hosts};
    return place_ranks(machine, &layout, 0, 1, layout.replicas);
}

struct collective_work {
    double seconds;
    double local_s;       /* of those, within the host */
    double wire_s;        /* of those, for its bytes on the network at full speed */
    double network_bytes; /* that a rank sends */
    double exchanges;     /* one after the other */
};

static void add_work(struct collective_work *total, struct collective_work work, double times)
{
    total->seconds += times * work.seconds;
    total->local_s += times * work.local_s;
    total->wire_s += times * work.wire_s;
    total->network_bytes += times * work.network_bytes;
    total->exchanges += times * work.exchanges;
}

/* For a rank to read or write so many bytes, while the others on its socket do the same. */
static double memory_s(const struct links *links, const struct placement *placement, double bytes)
{
    double socket_bytes_per_s = links->machine->socket_bytes_per_s;
    return socket_bytes_per_s > 0 ? bytes * placement->sharers / socket_bytes_per_s : 0;
}

/* What the ranks of a host do in one hop. */
struct hop_traffic {
    int shares;     /* in the longest message */
    double leaving; /* messages that cross the network */
    int farthest;   /* the distance in ranks that one goes */
    bool stays, adds;
    bool relays; /* the hops before and after it have the same peers */
};

/* A few ranks of the first host stand for all. Its first and last are the likeliest to leave it. */
static struct hop_traffic hop_traffic(const struct algorithm *algorithm,
                                      const struct placement *placement, int index)
{
    const int most_samples = 6;
    int samples = MIN(placement->most, most_samples);
    struct hop_traffic traffic = {.relays = algorithm->hops_alike};
    for (int i = 0; i < samples; i++) {
        int rank = i ? i * (placement->most - 1) / (samples - 1) : 0;
        struct hop hop = algorithm->hop(rank, placement->ranks, index);
        if (!hop.out_count && !hop.in_count)
            continue;
        int peer = hop.out_count ? hop.to : hop.from;
        int distance = abs(peer - rank);
        traffic.shares = MAX(traffic.shares, MAX(hop.out_count, hop.in_count));
        traffic.adds |= hop.adds;
        traffic.stays |= peer < placement->most;
        traffic.leaving += peer < placement->most ? 0 : (double)placement->most / samples;
        traffic.farthest = MAX(traffic.farthest, MIN(distance, placement->ranks - distance));
    }
    traffic.leaving = fmin(traffic.leaving, traffic.farthest);
    return traffic;
}

/* A message is read once and written once, and adding it reads and writes its range again. What is
 * to be added arrives in the cache. */
static struct collective_work hop_work(const struct links *links, const struct placement *placement,
                                       struct hop_traffic traffic, double bytes)
{
    double segments = ceil(bytes / segment_bytes);
    double each = bytes / segments;
    double add_s = traffic.adds ? 2 * each / NODE_CORE_BYTES_PER_S : 0;
    double copy_s =
        traffic.stays ? exchange_factor * links_transfer_s(links, placement->tier, 1, each) : 0;
    double local_s = fmax(copy_s + add_s, memory_s(links, placement, (2 + traffic.adds) * each));
    double flows = traffic.leaving * placement->groups;
    int apart = divide_up(traffic.farthest, placement->most) * placement->host_stride;
    double crowding = links_crowding(links, flows, placement->job_hosts, apart);
    double network_s =
        flows > 0 ? links_transfer_s(links, TIER_NETWORK, crowding, each) + add_s : 0;
    double wire_s = crowding * each * links_s_per_byte(links, TIER_NETWORK);
    /* Where no sender waits, a delay travels round the ring, and meets the network once a host. */
    if (traffic.relays && each <= eager_bytes)
        network_s = fmax(wire_s, local_s + (network_s - local_s) / placement->most);
    return (struct collective_work){.seconds = segments * fmax(local_s, network_s),
                                    .local_s = flows > 0 ? 0 : segments * local_s,
                                    .wire_s = segments * wire_s,
                                    .network_bytes = flows > 0 ? bytes : 0,
                                    .exchanges = segments};
}

static struct collective_work hops_work(const struct links *links,
                                        const struct algorithm *algorithm,
                                        const struct placement *placement, double bytes)
{
    struct collective_work total = {0};
    int hops = algorithm->hop_count(placement->ranks);
    int alike = algorithm->hops_alike ? placement->ranks - 1 : 1;
    for (int index = 0; index < hops; index += alike) {
        struct hop_traffic traffic = hop_traffic(algorithm, placement, index);
        double message_bytes = bytes * traffic.shares / placement->ranks;
        add_work(&total, hop_work(links, placement, traffic, message_bytes), alike);
    }
    return total;
}

/* In each hop some rank of every host has its neighbour on another. */
static struct collective_work halo_work(const struct links *links,
                                        const struct algorithm *algorithm,
                                        const struct placement *placement, double bytes)
{
    struct hop_traffic traffic = {
        .leaving = placement->hosts > 1, .farthest = 1, .stays = placement->most > 1};
    struct collective_work total = {0};
    add_work(&total, hop_work(links, placement, traffic, bytes / HALO_SHARES),
             algorithm->hop_count(placement->ranks));
    return total;
}

/* One phase at the window, in which a rank writes and reads so many bytes of it. In each round it
 * also reads a pair of cache lines from every rank. */
static struct collective_work window_work(const struct links *links,
                                          const struct placement *placement, double bytes,
                                          double written, double read)
{
    if (placement->most == 1)
        return (struct collective_work){0};
    double rounds = ceil(bytes / WINDOW_SLOT_BYTES);
    double wait_s = links_transfer_s(links, placement->tier, 1, 128.0 * (placement->most - 1));
    double core_s =
        2 * written / NODE_CORE_BYTES_PER_S + read * links_s_per_byte(links, placement->tier);
    double seconds = rounds * wait_s + fmax(core_s, memory_s(links, placement, 2 * bytes));
    return (struct collective_work){.seconds = seconds, .local_s = seconds, .exchanges = rounds};
}

/* It follows comm/node.c. */
static struct collective_work node_work(const struct links *links, enum collective_kind kind,
                                        const struct placement *placement, double bytes)
{
    if (placement->most != placement->fewest && kind == COLLECTIVE_ALLGATHER)
        return hops_work(links, algorithm_find(kind, "halving"), placement, bytes);
    if (placement->most != placement->fewest)
        kind = COLLECTIVE_ALLREDUCE;
    if (kind == COLLECTIVE_ALLREDUCE && placement->hosts == 1 &&
        algorithm_sums_at_once(placement->ranks, (size_t)bytes))
        return window_work(links, placement, bytes, bytes, bytes * (placement->ranks - 1));

    double slices = fmin(placement->fewest, ceil(bytes / (SHARE_ALIGNMENT * sizeof(float))));
    double slice = bytes / slices;
    struct collective_work total = {0};
    if (kind != COLLECTIVE_ALLGATHER)
        total = window_work(links, placement, bytes, bytes - slice, slice * (placement->most - 1));
    if (kind != COLLECTIVE_REDUCE_SCATTER)
        add_work(&total, window_work(links, placement, bytes, slice, bytes - slice), 1);
    if (placement->hosts > 1) {
        struct placement across = *placement;
        across.ranks = placement->hosts;
        across.most = across.fewest = 1;
        across.groups *= (int)slices;
        const struct algorithm *pattern = algorithm_across_hosts(kind, across.hosts, (size_t)bytes);
        add_work(&total, hops_work(links, pattern, &across, slice), 1);
    }
    return total;
}

/* A library is taken to choose well between halving and doubling, for a copy of each segment. Only
 * its allreduce is timed, and the other kinds are taken to be no faster. */
static struct collective_work library_work(const struct links *links,
                                           const struct placement *placement, double bytes)
{
    double segments = ceil(bytes / segment_bytes);
    struct collective_work halving = hops_work(
        links, algorithm_find(COLLECTIVE_ALLREDUCE, "halving"), placement, bytes / segments);
    struct collective_work doubling = hops_work(
        links, algorithm_find(COLLECTIVE_ALLREDUCE, "doubling"), placement, bytes / segments);
    double copy_s = fmax(2 * bytes / NODE_CORE_BYTES_PER_S, memory_s(links, placement, bytes));
    struct collective_work total = {.seconds = copy_s, .local_s = copy_s};
    add_work(&total, halving.seconds < doubling.seconds ? halving : doubling, segments);
    return total;
}

static struct collective_work work_of(const struct links *links, const struct algorithm *algorithm,
                                      const struct placement *placement, double bytes)
{
    if (algorithm->kind == COLLECTIVE_HALO)
        return halo_work(links, algorithm, placement, bytes);
    if (algorithm->method == METHOD_MPI)
        return library_work(links, placement, bytes);
    return algorithm->method == METHOD_NODE ? node_work(links, algorithm->kind, placement, bytes)
                                            : hops_work(links, algorithm, placement, bytes);
}

/* NULL if no group was timed that, like this one, crosses the network or does not. */
static const struct timed_group *most_similar(const struct links *links,
                                              const struct placement *placement)
{
    const struct timed_group *nearest = NULL;
    double least = INFINITY;
    for (int i = 0; i < links->timed_count; i++) {
        const struct timed_group *timed = &links->timed[i];
        double distance = fabs(log((double)timed->hosts / placement->hosts)) +
                          fabs(log((double)timed->ranks / timed->hosts / placement->most));
        if ((timed->hosts > 1) == (placement->hosts > 1) && distance < least) {
            nearest = timed;
            least = distance;
        }
    }
    return nearest;
}

/* The measured time over the model's, for messages of about the same length. A switch lets a burst
 * pass faster than its rate, which does not carry over to more hosts or more bytes. */
static double correction(const struct links *links, const struct algorithm *algorithm,
                         const struct placement *placement, double bytes)
{
    const struct timed_group *timed = most_similar(links, placement);
    const struct curve *curve = timed ? &timed->seconds[algorithm_index(algorithm)] : NULL;
    if (!curve || !curve->count || algorithm->kind == COLLECTIVE_HALO)
        return 1;
    struct placement there =
        placement_even(links->machine, timed->hosts, timed->ranks / timed->hosts);
    if (algorithm->hops_alike)
        bytes *= (double)there.ranks / placement->ranks;
    const struct algorithm *allreduce = algorithm_find(COLLECTIVE_ALLREDUCE, algorithm->name);
    struct collective_work work = work_of(links, allreduce, &there, bytes);
    bool beyond = placement->hosts > there.hosts || placement->groups > there.groups ||
                  bytes > curve_largest(curve);
    return fmax(curve_at(curve, bytes), beyond ? work.wire_s : 0) / work.seconds;
}

struct collective_cost collective_price(const struct links *links,
                                        const struct algorithm *algorithm,
                                        const struct placement *placement, double bytes)
{
    const double polls_per_exchange = 3; /* an offer, a consent and the data */
    struct collective_cost cost = {.overlapped_s = INFINITY};
    if (placement->ranks < 2 || bytes == 0)
        return cost;
    struct collective_work work = work_of(links, algorithm, placement, bytes);
    double factor = correction(links, algorithm, placement, bytes);
    cost.seconds = factor * work.seconds;
    cost.wire_s = fmin(work.wire_s, cost.seconds);

    /* Within a host the cores do all the work, so there is nothing to overlap. */
    const struct tier_curves *network = &links->tiers[TIER_NETWORK];
    if (placement->hosts == 1 || !network->seconds[LINK_OVERLAPPED].count)
        return cost;
    /* It overlaps as the measured ring does when that sends as much. */
    double ring_bytes = work.network_bytes * network->ring_ranks / (2 * (network->ring_ranks - 1));
    double delay_s = curve_at(&network->seconds[LINK_OVERLAPPED], ring_bytes) -
                     curve_at(&network->seconds[LINK_ALLREDUCE], ring_bytes);
    double buckets = bytes / sizeof(float) / (double)algorithm_bucket_values(placement->ranks);
    double together = algorithm->method == METHOD_MPI ? 1 : COLLECTIVES_IN_FLIGHT - 1;
    cost.overlapped_s = cost.seconds + fmax(delay_s, 0);
    cost.cpu_s = fmin(cost.seconds, factor * work.local_s +
                                        curve_at(&network->cpu_s[LINK_OVERLAPPED], ring_bytes));
    cost.polls = polls_per_exchange * work.exchanges / fmin(fmax(buckets, 1), together);
    return cost;
}

const struct algorithm *collective_fastest(const struct links *links, enum collective_kind kind,
                                           const char *name, const struct placement *placement,
                                           double bytes)
{
    if (name)
        return algorithm_find(kind, name);
    const struct algorithm *fastest = algorithm_at(kind, 0);
    double least_s = INFINITY;
    for (int a = 0; a < ALGORITHM_COUNT; a++) {
        const struct algorithm *algorithm = algorithm_at(kind, a);
        /* The profiler leaves out an algorithm that cannot run, as `node` without a window. */
        bool runs = algorithm_takes(algorithm, placement->ranks, (size_t)bytes / sizeof(float));
        for (int i = 0; i < links->timed_count; i++)
            runs &= links->timed[i].seconds[a].count > 0;
        double seconds =
            runs ? collective_price(links, algorithm, placement, bytes).seconds : INFINITY;
        if (seconds < least_s) {
            fastest = algorithm;
            least_s = seconds;
        }
    }
    return fastest;
}
