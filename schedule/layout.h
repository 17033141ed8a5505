/* A plan's numbers of ranks, threads and micro-batches, and which rank gets which samples. */
#pragma once

#include "base/text.h"
#include "machine/machine.h"

struct layout {
    int partitions, replicas, micro_batches, threads, hosts;
    int splits; /* ranks that share each sample of a partition; 0 stands for 1 */
    char schedule[16];
    /* Which ranks are neighbours: the replicas of a partition, or else the stages of a pipeline. */
    bool replicas_together;
    /* So many consecutive replicas divide the same norm groups among them, and sum their
     * statistics. It is a factor of `replicas`. With 1 or 0, each replica has whole groups. */
    int norm_replicas;
    /* Each of several replicas keeps the optimizer's state of a share of the weights. */
    bool sharded;
};

int layout_ranks(const struct layout *layout);
int layout_norm_replicas(const struct layout *layout); /* at least 1 */
int layout_cores(const struct layout *layout);
int layout_ranks_per_host(const struct layout *layout);
int layout_splits(const struct layout *layout); /* at least 1 */

/* A partition's ranks are its members: the first replica's splits, then the second's, and so on. */
int layout_members(const struct layout *layout);
int layout_rank(const struct layout *layout, int partition, int member);
int layout_partition_of(const struct layout *layout, int rank);
int layout_member_of(const struct layout *layout, int rank);
int layout_replica_of(const struct layout *layout, int rank);
int layout_split_of(const struct layout *layout, int rank);
enum tier layout_tier(const struct layout *layout, const struct machine *machine, int rank_a,
                      int rank_b);

/* "sequential" (one rank), "data", "model" or "hybrid" */
const char *layout_strategy(const struct layout *layout);

/* "2 partitions x 1 replica x 1 thread, 8 micro-batches, 1f1b", with any splits after the replicas
 */
struct phrase layout_text(const struct layout *layout);

/* Consecutive samples of a batch. */
struct span {
    int first, samples;
};

/* A batch of `samples` is dealt in two rounds. Each micro-batch of each run of `norm_replicas` gets
 * a pool of whole groups of `group_size`, and each of those replicas then gets a span of the pool.
 * The first replica's first micro-batch has the largest of both.
 *
 *     groups    |-------|-------|-------|-------|---|
 *     pools     |-----------------------|-----------|    2 micro-batches
 *     spans     |-----------|-----------|-----|-----|    2 replicas, which share groups */
struct span layout_pool(const struct layout *layout, int samples, int group_size, int replica,
                        int micro);
struct span layout_span(const struct layout *layout, int samples, int group_size, int replica,
                        int micro);
