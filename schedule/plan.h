/* A plan: how a model is cut, replicated, scheduled and placed. It owns its arrays. */
#pragma once

#include "base/algorithm.h"
#include "graph/graph.h"
#include "graph/program.h"
#include "machine/machine.h"
#include "schedule/action.h"
#include "schedule/wiring.h"

struct layout {
    int partitions, replicas, micro_batches, threads, hosts;
    int splits; /* ranks that share each sample of a partition; 0 stands for 1 */
    char schedule[16];
    /* Which ranks are neighbours: the replicas of a partition, or else the stages of a pipeline. */
    bool replicas_together;
    /* So many consecutive replicas divide the same norm groups among them, and sum their
     * statistics. It is a factor of `replicas`. With 1 or 0, each replica has whole groups. */
    int norm_replicas;
    bool sharded; /* each of several replicas keeps the optimizer's state of a share of the weights
                   */
};

struct plan_chunk {
    int first_unit, unit_count;
    int segments; /* of recomputation, or 0 */
    bool rounds;  /* its tensors leave it as bfloat16 if they may, and their gradients return so */
    bool narrows; /* those that may wait for its backward pass in bfloat16 do; see narrowing.h */
};

/* Where one partition's time and memory go. The times add up to the step. */
struct breakdown {
    double compute_s, transfer_s, bubble_s, allreduce_s, update_s;
    size_t weight_bytes; /* with their gradients and reordered copies */
    size_t optimizer_bytes, activation_bytes;
    size_t buffer_bytes;  /* messages and scratch */
    size_t process_bytes; /* outside the arena: code, MPI and bookkeeping */
};

/* The algorithm for a plan's collectives of one kind, sort of group, urgency and size. */
struct algorithm_choice {
    enum collective_kind kind;
    int partitions, ranks; /* of the group */
    bool urgent;
    size_t most_bytes; /* a power of two; they are longer than half of it */
    const struct algorithm *algorithm;
};

struct plan {
    int64_t id, search_id;
    int64_t model_id; /* of its graph, once it is stored */
    struct layout layout;
    bool oversubscribed;
    double predicted_step_s, predicted_low_s, predicted_high_s;
    char extrapolations[80];     /* the names of those behind the times, with spaces between */
    size_t predicted_peak_bytes; /* of the largest rank */
    size_t predicted_host_bytes; /* of the fullest host */

    struct plan_chunk *chunks;
    struct schedule schedule;      /* with its simulated times */
    struct breakdown *breakdowns;  /* for each partition */
    struct kernel_choice *kernels; /* for each partition and kind; empty where it has none */
    struct algorithm_choice *algorithms;
    int algorithm_count;
};

void plan_free(struct plan *plan);

/* "none", "all" or "some" */
const char *plan_recompute(const struct plan *plan);

/* Whether any chunk keeps tensors in bfloat16. */
bool plan_narrows(const struct plan *plan);

/* That of the plan's choice which is like `wanted` in all else, or NULL. */
const struct algorithm *plan_algorithm(const struct plan *plan, struct algorithm_choice wanted);

/* The name of the algorithm for its longest collective. NULL if it has only one rank. */
const char *plan_allreduce(const struct plan *plan);

/* The partition that runs a unit. */
int plan_partition_of(const struct plan *plan, int unit);

/* What crosses between its chunks. The caller frees it. */
struct wiring plan_wiring(const struct plan *plan, const struct graph *graph);

/* A partition's units, ascending. The caller frees them. */
int *plan_units(const struct plan *plan, int partition, int *count);

size_t breakdown_bytes(const struct breakdown *breakdown);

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
