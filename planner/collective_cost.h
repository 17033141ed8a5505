/* The cost model of collectives: an algorithm's hops and copies, on the links that a group spans.
 * Where the profile has timed the algorithm, the model is scaled to meet the most similar group. */
#pragma once

#include "planner/links.h"

/* Where a group's ranks are. */
struct placement {
    int ranks, hosts;
    int job_hosts, host_stride; /* all hosts, and how far apart the group's are among them */
    int most, fewest;           /* of them on a host */
    enum tier tier;             /* between those on one host */
    int groups;                 /* that use a host's network card at the same time */
    int sharers;                /* ranks of any group that use a socket's memory */
};

struct collective_cost {
    double seconds;      /* with nothing else to do */
    double overlapped_s; /* polled between units; infinite unless that was measured */
    double cpu_s;        /* taken from those units */
    double wire_s;       /* for which it keeps the network card busy */
    double polls;        /* that it takes at least, when overlapped */
};

/* The worst over all replicas. */
struct placement placement_of(const struct machine *machine, const struct layout *layout,
                              const struct rank_group *group);

/* Of one group that has all the ranks. */
struct placement placement_even(const struct machine *machine, int hosts, int ranks_per_host);

struct collective_cost collective_price(const struct links *links,
                                        const struct algorithm *algorithm,
                                        const struct placement *placement, double bytes);

/* The algorithm that is named, or else the fastest that can run. */
const struct algorithm *collective_fastest(const struct links *links, enum collective_kind kind,
                                           const char *name, const struct placement *placement,
                                           double bytes);
