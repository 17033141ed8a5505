/* Measures units and links. It is collective over `world`, which has a rank for each core that is
 * to be kept busy, on each host. Rank 0 ends with the profile, and every rank with
 * the same error. */
#pragma once

#include "base/progress.h"
#include "comm/comm.h"
#include "machine/topology.h"
#include "schedule/profile.h"

struct profiling {
    const struct graph *graph;
    const struct recipe *recipe;
    const struct comm *world;
    const struct topology *topology;
    struct progress *progress;
    const struct profile_point *points; /* sizes ascend within a thread count */
    int point_count;
    int cores_per_host;  /* to keep busy */
    size_t memory_bytes; /* of a host */
};

/* The share of its usual time that each point is measured for. Many points divide the time of a
 * few: they come with many cores, whose readings are averaged. */
static inline double profiler_effort(int haste, int points)
{
    const double usual_points = 8;
    return profile_effort(haste) * (points > usual_points ? usual_points / points : 1);
}

/* Appends to the profile's costs. A profile that has a reference speed keeps it. After a failure or
 * a stop the profile is still sound, and has the costs that were finished. */
bool profiler_time_units(const struct profiling *profiling, struct profile *profile,
                         struct error *err);

/* Appends the tiers that the world spans and the profile lacks, and likewise the allreduces of the
 * cores of a cache, of a host, of one core on each host, and of the world. */
bool profiler_time_links(const struct profiling *profiling, struct profile *profile,
                         struct error *err);

/* Collective over a group that spans so many hosts. Appends the algorithms that can run there. */
bool profiler_time_allreduces(struct comm *group, int hosts, struct profile *profile,
                              struct error *err);

/* A quick figure for the link between ranks 0 and 1 of `pair`, which has no others. */
double profiler_bytes_per_s(const struct comm *pair);

/* Collective over a host's working ranks: starts this one's threads, and binds them. */
struct core_binding profiler_bind_threads(const struct comm *host, const struct topology *topology,
                                          int threads);
