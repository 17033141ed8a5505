/* One rank's arena, placed before the run. The planner reads its size from here too.
 *
 *     weights | gradients | optimizer | caches | scratch | collectives | work | slots...
 *
 * Each chunk has a slot of each region for every micro-batch in flight. Liveness over the action
 * list says how many that is, and which micro-batch gets which. */
#pragma once

#include "schedule/tables.h"

struct memory_spec {
    const struct graph *graph;
    const struct recipe *recipe;
    const struct plan *plan;
    const struct plan_tables *tables;
    int partition;
    const struct kernel_needs *needs; /* for each kind */
    bool forward_only; /* to evaluate or predict: no gradients, optimizer or backward passes */
};

struct placed_chunk {
    int index;
    struct chunk chunk;
    size_t (*offsets)[REGION_COUNT]; /* in the arena, for each micro-batch */
};

struct memory {
    struct placed_chunk *chunks;
    int chunk_count;
    struct weight_memory weights;
    size_t collective_scratch, collective_scratch_bytes;
    size_t arena_bytes;
    struct breakdown breakdown; /* memory alone; `process_bytes` counts the programs */
};

struct memory memory_place(const struct memory_spec *spec);
void memory_free(struct memory *memory);

/* NULL if the chunk is another partition's. */
const struct placed_chunk *memory_chunk(const struct memory *memory, int chunk);

/* Reserves what lasts from step to step for some units, and their scratch, unsharded. */
struct weight_memory memory_reserve_weights(size_t *arena_bytes, const struct graph *graph,
                                            const int *units, int count,
                                            const struct kernel_needs *needs,
                                            const struct optimizer *optimizer);
