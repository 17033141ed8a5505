/* The layouts that a search may choose from. */
#pragma once

#include "schedule/plan.h"
#include "schedule/search.h"

enum strategy { STRATEGY_AUTO, STRATEGY_DATA, STRATEGY_MODEL, STRATEGY_HYBRID, STRATEGY_COUNT };
enum recompute { RECOMPUTE_AUTO, RECOMPUTE_NONE, RECOMPUTE_ALL };
enum sharding { SHARD_AUTO, SHARD_ON, SHARD_OFF };

/* Fixed costs weigh so much on fewer samples that this size is tried even if it was not timed. */
enum { ALWAYS_TRIED_SIZE = 16 };

extern const char *const strategy_names[STRATEGY_COUNT];

/* The user's choices. Zero or NULL leaves one to the search. */
struct pins {
    int partitions, replicas, splits, micro_batches, threads;
    const char *schedule;
    const char *kernels; /* a family, such as "winograd" */
    enum strategy strategy;
    enum recompute recompute;
    enum sharding shard; /* of layouts with several replicas */
    const int *cuts;     /* the units that begin each chunk but the first, ascending */
    int cut_count;
    bool oversubscribe;
};

struct space {
    const struct graph *graph;
    const struct search *search;
    struct pins pins;
    int most_threads;        /* that can be timed; it limits plans unless they are extrapolated */
    int most_ranks_per_host; /* when mpirun has fixed the world; otherwise 0 */
    /* Unless NULL, the measured costs of the only split graph that is to be tried. */
    const struct profile *split_profile;
    struct split_spec split_spec;
};

/* Fails, naming the reason, if no layout meets the pins. */
bool space_check(const struct space *space, struct error *err);

/* The pins of a baseline. Their kernels are those of `pins`. */
struct pins space_baseline(const struct space *space, enum baseline baseline);

/* Thread counts that the search tries, ascending. The caller frees them. */
int *space_threads(const struct space *space, int *count);

/* Likewise those of them that are worth timing, if they can be. */
int *space_main_threads(const struct space *space, int *count);

/* The most threads of one rank that can be timed. */
int space_timed_host_threads(const struct space *space);

/* The norm groups in a batch. */
int space_groups(const struct space *space);

struct count_range {
    int least, most;
};

/* What the pins and the strategy allow, however many cores there are. */
struct count_range space_partitions(const struct space *space);
struct count_range space_replicas(const struct space *space);
int space_least_threads(const struct space *space);
int space_splits(const struct space *space); /* the pin, or 1 */

/* How many ranks of so many threads the cores hold for each split, and how many one host holds. */
int space_slots(const struct space *space, int threads);
int space_slots_per_host(const struct space *space, int threads);

/* A norm group that leaves every core several groups. */
int space_auto_norm_group(int batch, int cores);
