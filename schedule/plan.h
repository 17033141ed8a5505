/* A plan: how a model is cut, replicated, scheduled and placed. It owns its arrays. */
#pragma once

#include "base/algorithm.h"
#include "graph/graph.h"
#include "graph/program.h"
#include "schedule/action.h"
#include "schedule/layout.h"
#include "schedule/wiring.h"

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
