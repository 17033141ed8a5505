/* Which replica of a sharded plan updates which values. Each bucket of gradients is divided into a
 * share for each replica, without regard to where weights end. A *shard* is the part of one weight
 * that lies in one share:
 *
 *     weights    | kernel                 | bias | kernel                       |
 *     shares     | replica 0 | replica 1 | replica 0        | replica 1        |
 *     shards     |     0     |     1     |2|  3  |     4    |        5         |
 *
 * A replica keeps the optimizer's state of its own shares alone, one after another. */
#pragma once

#include "schedule/collectives.h"

struct shard {
    int unit, index;     /* the weight */
    int member;          /* of the partition: without splits, a replica */
    int gather;          /* the collective that hands its new values to the other replicas */
    size_t first, count; /* in the weight, as that lies in memory */
    size_t state;        /* where it begins in each of its replica's arrays of state */
};

struct shards {
    struct shard *items; /* in the order of the weights in memory */
    int count;
    int *first_of;       /* for each of the graph's weights that has any, its first */
    size_t state_floats; /* in each array */
};

/* Those of all the replicas of a partition. None unless the plan is sharded. */
struct shards shards_find(const struct graph *graph, const struct collectives *collectives,
                          int partition);
void shards_free(struct shards *shards);

/* Their `state_floats` alone. */
size_t shards_state_floats(const struct collectives *collectives, int partition);
