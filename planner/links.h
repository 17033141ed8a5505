/* The cost model of messages. A tier that was neither measured nor described borrows the
 * curves of the nearest one below it. Failing that, a typical link within a host stands in. */
#pragma once

#include "planner/curve.h"
#include "schedule/collectives.h"

struct links {
    const struct machine *machine;
    struct tier_curves {
        struct curve seconds[LINK_OPERATION_COUNT], cpu_s[LINK_OPERATION_COUNT];
        int ring_ranks;         /* of the measured allreduce */
        double wire_s_per_byte; /* at full speed */
    } tiers[TIER_COUNT], assumed;
    struct timed_group {
        int hosts, ranks;
        struct curve seconds[ALGORITHM_COUNT]; /* of its allreduces */
    } * timed;
    int timed_count;
};

/* Which links a message uses, and what links_crowding says of it if it crosses the network. */
struct route {
    bool uses[TIER_COUNT];
    double crowding;
};

struct message_cost {
    double delay_s; /* from send to arrival, on a free link */
    double wire_s;  /* for which it keeps the sender's next message waiting */
    double cpu_s;   /* on each side */
};

struct links links_create(const struct machine *machine, const struct link_cost *costs, int count);
void links_add_allreduces(struct links *links, const struct allreduce_cost *costs,
                          int count); /* once */
void links_free(struct links *links);

/* The worst over all replicas. */
struct route links_between(const struct links *links, const struct layout *layout, int from,
                           int to);

struct message_cost links_message(const struct links *links, struct route route, double bytes);

/* A message of `bytes` in float32, of which each side's `threads` convert `roundable` to or from
 * bfloat16. */
struct rounded_message {
    double bytes, roundable;
    int threads;
};

struct message_cost links_rounded_message(const struct links *links, struct route route,
                                          struct rounded_message message);

/* Whether it is much sooner across the network so. */
bool links_rounding_pays(const struct links *links, struct route route,
                         struct rounded_message message);

/* How many times longer than alone a message is on the network, while each of `hosts` has so many
 * flows to the host that is `apart` from it. */
double links_crowding(const struct links *links, double flows, int hosts, int apart);

/* One of many messages in a row. Within a host, `crowding` is 1. */
double links_transfer_s(const struct links *links, enum tier tier, double crowding, double bytes);
double links_s_per_byte(const struct links *links, enum tier tier);

/* The fitted lines, for storing. The caller frees them. */
struct link_fit *links_fits(const struct links *links, int *count);
