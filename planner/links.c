#include "planner/links.h"

#include "base/numbers.h"
#include "planner/node.h"

#include <math.h>
#include <stdlib.h>

static double full_speed_s_per_byte(const struct tier_curves *tier)
{
    const struct curve *stream = &tier->seconds[LINK_STREAM];
    const struct curve *transfer = &tier->seconds[LINK_TRANSFER];
    if (stream->count)
        return curve_at(stream, curve_largest(stream)) / curve_largest(stream);
    if (transfer->count < 2)
        return transfer->fit.each_s;
    /* Latency and a switch's burst allowance are the same in the two largest, and cancel. */
    int last = transfer->count - 1;
    return fmax(transfer->values[last] - transfer->values[last - 1], 0) /
           (transfer->sizes[last] - transfer->sizes[last - 1]);
}

static void fit_tier(struct tier_curves *tier)
{
    for (int operation = 0; operation < LINK_OPERATION_COUNT; operation++) {
        curve_fit(&tier->seconds[operation], true);
        curve_fit(&tier->cpu_s[operation], false);
    }
    tier->wire_s_per_byte = full_speed_s_per_byte(tier);
}

/* The figures that the built-in machines assume between their sockets. */
static struct tier_curves typical_shared_memory(void)
{
    const double latency_s = 0.6e-6;
    const double bytes_per_s = 4e9;
    struct tier_curves tier = {0};
    for (size_t bytes = 4; bytes <= 4 * MIB; bytes *= MIB) {
        double seconds = latency_s + (double)bytes / bytes_per_s;
        curve_add(&tier.seconds[LINK_TRANSFER], (double)bytes, seconds);
        curve_add(&tier.cpu_s[LINK_TRANSFER], (double)bytes, seconds / 2);
    }
    fit_tier(&tier);
    return tier;
}

struct links links_create(const struct machine *machine, const struct link_cost *costs, int count)
{
    struct links links = {.machine = machine, .assumed = typical_shared_memory()};
    for (const struct link_cost *cost = costs; cost < costs + count; cost++) {
        struct tier_curves *tier = &links.tiers[cost->tier];
        curve_add(&tier->seconds[cost->operation], (double)cost->bytes, cost->seconds);
        curve_add(&tier->cpu_s[cost->operation], (double)cost->bytes, cost->cpu_s);
        if (cost->operation == LINK_ALLREDUCE)
            tier->ring_ranks = cost->ranks;
    }
    for (int tier = 0; tier < TIER_COUNT; tier++)
        fit_tier(&links.tiers[tier]);
    return links;
}

static struct timed_group *timed_group_of(struct links *links, const struct allreduce_cost *cost)
{
    for (int i = 0; i < links->timed_count; i++)
        if (links->timed[i].hosts == cost->hosts && links->timed[i].ranks == cost->ranks)
            return &links->timed[i];
    struct timed_group *timed = APPEND(links->timed, links->timed_count);
    *timed = (struct timed_group){.hosts = cost->hosts, .ranks = cost->ranks};
    return timed;
}

void links_add_allreduces(struct links *links, const struct allreduce_cost *costs, int count)
{
    for (const struct allreduce_cost *cost = costs; cost < costs + count; cost++) {
        const struct algorithm *algorithm = algorithm_find(COLLECTIVE_ALLREDUCE, cost->algorithm);
        if (algorithm)
            curve_add(&timed_group_of(links, cost)->seconds[algorithm_index(algorithm)],
                      (double)cost->bytes, cost->seconds);
    }
    for (int i = 0; i < links->timed_count; i++)
        for (int a = 0; a < ALGORITHM_COUNT; a++)
            curve_fit(&links->timed[i].seconds[a], false);
}

static void free_tier(struct tier_curves *tier)
{
    for (int operation = 0; operation < LINK_OPERATION_COUNT; operation++) {
        curve_free(&tier->seconds[operation]);
        curve_free(&tier->cpu_s[operation]);
    }
}

void links_free(struct links *links)
{
    for (int tier = 0; tier < TIER_COUNT; tier++)
        free_tier(&links->tiers[tier]);
    free_tier(&links->assumed);
    for (int i = 0; i < links->timed_count; i++)
        for (int a = 0; a < ALGORITHM_COUNT; a++)
            curve_free(&links->timed[i].seconds[a]);
    free(links->timed);
}

static const struct tier_curves *curves_of(const struct links *links, enum tier tier)
{
    for (int below = (int)tier; below >= 0; below--)
        if (links->tiers[below].seconds[LINK_TRANSFER].count)
            return &links->tiers[below];
    const struct tier_curves *socket = &links->tiers[TIER_SOCKET];
    return socket->seconds[LINK_TRANSFER].count ? socket : &links->assumed;
}

/* Placement repeats from host to host, so a host's worth of replicas shows every case. */
static int replicas_to_try(const struct layout *layout)
{
    return MIN(layout_members(layout), layout_ranks_per_host(layout) + 1);
}

/* Hosts fill one leaf after another, and only the flows that leave theirs are oversubscribed. Where
 * the leaves are unknown, all do. */
double links_crowding(const struct links *links, double flows, int hosts, int apart)
{
    int leaf = links->machine->hosts_per_leaf;
    double leaving = leaf ? (double)MIN(MIN(apart, leaf), MAX(hosts - leaf, 0)) / leaf : 1;
    return flows * fmax(leaving * links->machine->oversubscription, 1);
}

struct route links_between(const struct links *links, const struct layout *layout, int from, int to)
{
    int per_host = layout_ranks_per_host(layout);
    int flows = layout->replicas_together ? MIN(layout_members(layout), per_host) : 1;
    int apart = abs(layout_rank(layout, to, 0) - layout_rank(layout, from, 0));
    struct route route = {
        .crowding = links_crowding(links, flows, layout->hosts, divide_up(apart, per_host))};
    for (int r = 0; r < replicas_to_try(layout) && !route.uses[TIER_NETWORK]; r++)
        route.uses[layout_tier(layout, links->machine, layout_rank(layout, from, r),
                               layout_rank(layout, to, r))] = true;
    return route;
}

struct message_cost links_message(const struct links *links, struct route route, double bytes)
{
    enum tier tier = TIER_NETWORK;
    while (tier > 0 && !route.uses[tier])
        tier--;
    const struct tier_curves *curves = curves_of(links, tier);
    struct message_cost cost = {.delay_s = curve_at(&curves->seconds[LINK_TRANSFER], bytes),
                                .cpu_s = curve_at(&curves->cpu_s[LINK_TRANSFER], bytes)};
    if (tier == TIER_NETWORK) {
        double alone_s = curves->wire_s_per_byte * bytes;
        cost.delay_s += alone_s * (route.crowding - 1);
        cost.wire_s =
            fmax(alone_s * route.crowding, curve_at(&curves->seconds[LINK_STREAM], bytes));
    }
    return cost;
}

/* It waits for memory, in which it touches the values in both forms. */
static double conversion_s(const struct links *links, struct rounded_message message)
{
    const struct machine *machine = links->machine;
    double bytes_per_s = NODE_CORE_BYTES_PER_S;
    if (machine->socket_bytes_per_s > 0)
        bytes_per_s = fmin(bytes_per_s, machine->socket_bytes_per_s / machine->cores_per_socket);
    return 1.5 * message.roundable / bytes_per_s / message.threads;
}

struct message_cost links_rounded_message(const struct links *links, struct route route,
                                          struct rounded_message message)
{
    struct message_cost cost = links_message(links, route, message.bytes - message.roundable / 2);
    cost.delay_s += 2 * conversion_s(links, message);
    cost.cpu_s += conversion_s(links, message);
    return cost;
}

/* Computation may hide the time on the network, but never the conversions, so they count twice. */
bool links_rounding_pays(const struct links *links, struct route route,
                         struct rounded_message message)
{
    if (!route.uses[TIER_NETWORK] || message.roundable == 0)
        return false;
    struct message_cost whole = links_message(links, route, message.bytes);
    struct message_cost rounded =
        links_message(links, route, message.bytes - message.roundable / 2);
    return fmax(whole.delay_s - rounded.delay_s, whole.wire_s - rounded.wire_s) >
           4 * conversion_s(links, message);
}

double links_transfer_s(const struct links *links, enum tier tier, double crowding, double bytes)
{
    const struct tier_curves *curves = curves_of(links, tier);
    double alone_s = curves->wire_s_per_byte * bytes;
    return fmax(curve_at(&curves->seconds[LINK_TRANSFER], bytes), alone_s) +
           alone_s * (crowding - 1);
}

double links_s_per_byte(const struct links *links, enum tier tier)
{
    return curves_of(links, tier)->wire_s_per_byte;
}

struct link_fit *links_fits(const struct links *links, int *count)
{
    struct link_fit *fits = NULL;
    *count = 0;
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        for (enum link_operation operation = 0; operation < LINK_OPERATION_COUNT; operation++) {
            const struct curve *curve = &links->tiers[tier].seconds[operation];
            if (curve->count)
                *APPEND(fits, *count) =
                    (struct link_fit){.tier = tier, .operation = operation, .fit = curve->fit};
        }
    return fits;
}
