/* What was measured on one machine with one set of library versions. It owns its arrays. */
#pragma once

#include "graph/graph.h"
#include "graph/program.h"
#include "graph/recipe.h"
#include "machine/machine.h"

/* The passes, and then the optimizer's update. */
enum { PHASE_UPDATE = PASS_COUNT, PHASE_COUNT };

extern const char *const phase_names[PHASE_COUNT];

/* Times are those of one unit, on a core at the profile's reference speed. */
struct unit_cost {
    int kind, phase;
    char kernel[24]; /* "none" for a pass that calls no kernel; for an update, the optimizer */
    int threads, samples;
    double seconds;
    double split_s;      /* the same when weight gradients are put off, and find operands cold */
    double accumulate_s; /* after each weight pass */
    double each_step_s;  /* preparing weights or collecting gradients */
    double spread;       /* of `seconds` between rounds, relative */
    struct kernel_needs needs;
    char implementation[64];
};

/* One allreduce of floats, with nothing else to do, on equally many ranks of each host. */
struct allreduce_cost {
    char algorithm[16];
    int hosts, ranks;
    size_t bytes;
    double seconds;
};

/* One thread count and micro-batch size at which units are timed. */
struct profile_point {
    int threads, samples;
    int first_kind; /* those before it have their costs already */
};

enum { PROFILE_MOST_HASTE = 2 };

struct versions {
    char hpf[16], onednn[16], mpi[64];
    char simd[16]; /* the instruction set of hpf's own kernels */
};

struct profile {
    int64_t id; /* random, so that it stays the same from one database to another */
    struct machine machine;
    struct versions versions;
    double probe_s;      /* the reference speed: the probe's time when costs were first taken */
    double round_spread; /* of whole rounds on one rank, relative */
    double rank_spread;  /* between ranks doing the same round, relative */
    double conversion_s; /* a core's time for one value to or from bfloat16; 0 until it is needed */
    /* When other load first spoiled some of its costs, in seconds since 1970, or 0. No cache may
     * keep such a profile. */
    int64_t spoiled_at;

    bool is_scaled; /* its costs are derived from those of another graph, and are never stored */

    int haste; /* each level measures for a quarter as long, to suit a short training */

    size_t process_bytes; /* a rank's resident set without its arena and graph */

    struct unit_cost *costs; /* for the kinds of one graph */
    struct link_cost *links;
    struct allreduce_cost *allreduces;
    int cost_count, link_count, allreduce_count;
};

/* The name under which an optimizer's update time is kept. */
struct phrase profile_update_name(const struct optimizer *optimizer);

/* Whether every kind of the graph has been timed at this point, with this optimizer. */
bool profile_covers(const struct profile *profile, const struct graph *graph,
                    const struct optimizer *optimizer, struct profile_point point);

/* The first kind that has not, or the number of kinds. */
int profile_first_untimed(const struct profile *profile, const struct graph *graph,
                          const struct optimizer *optimizer, struct profile_point point);

/* What a haste leaves of the time for measuring. */
static inline double profile_effort(int haste)
{
    return haste < 1 ? 1 : haste < PROFILE_MOST_HASTE ? 0.25 : 0.0625;
}

/* Of another unit to one that was timed: its passes' work, and the size of its tensors and weights.
 */
struct cost_scale {
    double pass, tensors, weights;
};

/* Makes it the other unit's cost. The timed one had so many weights. */
void profile_scale_cost(struct unit_cost *cost, struct cost_scale scale, size_t weight_floats);

/* Multiplies the times of the costs from `first` on. */
void profile_scale_costs(struct profile *profile, int first, double factor);

/* About how much heap a graph takes in each rank. */
size_t profile_graph_bytes(const struct graph *graph);

void profile_mark_spoiled(struct profile *profile);

/* A spoiled profile is reused only for an hour, in which the load may well have lasted. */
bool profile_has_expired(const struct profile *profile);

bool profile_has_tier(const struct profile *profile, enum tier tier);
bool profile_has_allreduces(const struct profile *profile, int hosts, int ranks);
void profile_free(struct profile *profile);
