/* One rank's part of a plan: its kernels, arena and connections. */
#pragma once

#include "base/arena.h"
#include "comm/collective_queue.h"
#include "comm/transfers.h"
#include "executor/executor.h"
#include "kernels/engine/engine.h"
#include "schedule/memory.h"
#include "schedule/shards.h"

struct stage {
    struct execution execution;
    int partition, member, replica, split, group_size;
    int *units, unit_count;
    struct plan_tables tables;
    struct action_list actions; /* with the times of the latest step */
    const struct simd *simd;
    struct engine *engine;
    struct memory memory;
    struct arena arena;
    uint64_t inferences; /* counts batches that do not train, afresh after each that does */

    bool counts_rows;
    int output_count;
    double *totals; /* the buffer of PURPOSE_TOTALS */
    struct shards shards;
    size_t norm_count; /* as collectives_norm_count gives it */
    double *squares;   /* of the gradients: so many sums, and at least one */
    bool *joins;       /* for each unit: whether its last weight pass may make an update */

    struct comm *members; /* of this partition, for use between steps */
    struct comm **groups; /* of the collectives; NULL where this rank is no member */
    struct collective_queue *queue;
    struct transfers *transfers;
    int *first_slot; /* for each channel: its sends, and then its receives */
};

/* Collective. Steps may have the recipe's batch size, or one of `other_batches` that is not zero.
 * The weights start as zeros. Call stage_destroy whatever the result. */
bool stage_create(struct stage *stage, const struct execution *execution, const int *other_batches,
                  int count, struct error *err);
void stage_destroy(struct stage *stage);

/* The call for a collective of the plan, but for its values. */
struct collective_call stage_collective(const struct stage *stage, int index);

/* The first of the slots of a message's tensors. */
int stage_slot(const struct stage *stage, const struct action *action);

/* Collective. Gives rank 0 the first replica's `actions` for each partition, as far as the plan's
 * own lists have them. */
void stage_gather_trace(const struct stage *stage, struct run *run);
