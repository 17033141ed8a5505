#include "schedule/memory.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "schedule/shards.h"

#include <stdlib.h>

/* The regions of its chunk and micro-batch that an action touches, as bits. */
static unsigned regions_of(const struct action *action, const struct wiring *wiring)
{
    const unsigned forward = 1U << REGION_INBOX | 1U << REGION_STASH;
    const unsigned weight = forward | 1U << REGION_GRADIENT_IN | 1U << REGION_DEFERRED;
    if (action->type == ACTION_FORWARD)
        return forward;
    if (action->type == ACTION_WEIGHT_GRADIENT)
        return weight;
    if (action_computes(action))
        return weight | 1U << REGION_GRADIENT_OUT;
    if (!action_communicates(action))
        return 0;
    bool gradients = wiring->channels[action->channel].gradients;
    if (action->type == ACTION_SEND || action->type == ACTION_WAIT_SEND)
        return 1U << (gradients ? REGION_GRADIENT_OUT : REGION_STASH);
    return 1U << (gradients ? REGION_GRADIENT_IN : REGION_INBOX);
}

static size_t gradient_floats(const struct graph *graph, const int *units, int count)
{
    size_t floats = 0;
    for (int i = 0; i < count; i++)
        floats += graph_unit_gradient_floats(graph, units[i]);
    return floats;
}

static struct weight_memory reserve_weights(size_t *arena_bytes, const struct graph *graph,
                                            const int *units, int count,
                                            const struct kernel_needs *needs, size_t gradients,
                                            size_t state_floats)
{
    size_t weight_bytes = 0;
    struct kernel_needs total = {0};
    for (int i = 0; i < count; i++) {
        weight_bytes += graph_unit_weight_floats(graph, units[i]) * sizeof(float);
        kernel_needs_join(&total, &needs[graph->units[units[i]].kind]);
    }
    struct weight_memory memory;
    memory.weights = arena_reserve(arena_bytes, weight_bytes);
    memory.gradients = arena_reserve(arena_bytes, gradients * sizeof(float));
    memory.optimizer = arena_reserve(arena_bytes, state_floats * sizeof(float));
    memory.caches = arena_reserve(arena_bytes, total.cache_bytes);
    memory.scratch = arena_reserve(arena_bytes, total.scratch_bytes);
    return memory;
}

struct weight_memory memory_reserve_weights(size_t *arena_bytes, const struct graph *graph,
                                            const int *units, int count,
                                            const struct kernel_needs *needs,
                                            const struct optimizer *optimizer)
{
    size_t arrays = (size_t)optimizer_state_count(optimizer);
    size_t gradients = gradient_floats(graph, units, count);
    return reserve_weights(arena_bytes, graph, units, count, needs, gradients, arrays * gradients);
}

static bool touches(const struct memory_spec *spec, const struct action *action, int chunk,
                    enum region region)
{
    if (spec->forward_only && action_computes(action) && action->type != ACTION_FORWARD)
        return false;
    return action->chunk == chunk && (regions_of(action, &spec->tables->wiring) >> region & 1);
}

/* A slot is live from the first action that touches it to the last. The one freed last is taken
 * first, since it may still be in cache. Returns the bytes reserved. */
static size_t assign_slots(const struct memory_spec *spec, struct placed_chunk *placed,
                           enum region region, size_t *arena_bytes)
{
    const struct action_list *list = &spec->plan->schedule.lists[spec->partition];
    int micro_batches = spec->plan->schedule.micro_batches;
    size_t slot_bytes = placed->chunk.program.region_bytes[region];
    size_t before = *arena_bytes;
    if (slot_bytes == 0)
        return 0;
    int *last_touch = NEW(int, micro_batches);
    for (int i = 0; i < list->count; i++)
        if (touches(spec, &list->actions[i], placed->index, region))
            last_touch[list->actions[i].micro] = i;

    bool *live = NEW(bool, micro_batches);
    size_t *unused = NEW(size_t, micro_batches);
    int unused_count = 0;
    for (int i = 0; i < list->count; i++) {
        if (!touches(spec, &list->actions[i], placed->index, region))
            continue;
        int micro = list->actions[i].micro;
        size_t *offset = &placed->offsets[micro][region];
        if (!live[micro])
            *offset =
                unused_count ? unused[--unused_count] : arena_reserve(arena_bytes, slot_bytes);
        live[micro] = true;
        if (i == last_touch[micro])
            unused[unused_count++] = *offset;
    }
    free(last_touch);
    free(live);
    free(unused);
    return *arena_bytes - before;
}

static void compile_chunks(const struct memory_spec *spec, const int *units, struct memory *memory)
{
    const struct plan *plan = spec->plan;
    struct span largest =
        layout_span(&plan->layout, spec->recipe->batch, graph_group_size(spec->graph), 0, 0);
    for (int c = 0; c < plan->schedule.chunks; c++) {
        if (plan->schedule.partition_of[c] != spec->partition)
            continue;
        struct chunk_spec chunk = {.graph = spec->graph,
                                   .wiring = &spec->tables->wiring,
                                   .chunk = c,
                                   .units = units,
                                   .unit_count = plan->chunks[c].unit_count,
                                   .samples = largest.samples,
                                   .split = plan->schedule.split,
                                   .forward_only = spec->forward_only,
                                   .segments = plan->chunks[c].segments,
                                   .narrows = plan->chunks[c].narrows,
                                   .needs = spec->needs,
                                   .collectives = &spec->tables->collectives};
        struct placed_chunk *placed = APPEND(memory->chunks, memory->chunk_count);
        placed->index = c;
        placed->chunk = chunk_compile(&chunk);
        placed->offsets = heap_zeroed((size_t)plan->layout.micro_batches, sizeof *placed->offsets);
        units += chunk.unit_count;

        const struct program *program = &placed->chunk.program;
        memory->breakdown.process_bytes +=
            (size_t)program->instruction_count * sizeof(struct instruction) +
            (size_t)program->operand_count * sizeof(struct operand) +
            (size_t)program->buffer_count * sizeof(struct buffer);
    }
}

static void place_regions(const struct memory_spec *spec, struct memory *memory)
{
    struct breakdown *breakdown = &memory->breakdown;
    size_t work_bytes = 0;
    for (int c = 0; c < memory->chunk_count; c++)
        work_bytes = MAX(work_bytes, memory->chunks[c].chunk.program.region_bytes[REGION_WORK]);
    size_t work = arena_reserve(&memory->arena_bytes, work_bytes);
    breakdown->activation_bytes = work_bytes;

    for (struct placed_chunk *placed = memory->chunks;
         placed < memory->chunks + memory->chunk_count; placed++) {
        for (int micro = 0; micro < spec->plan->layout.micro_batches; micro++)
            placed->offsets[micro][REGION_WORK] = work;
        for (enum region region = REGION_WORK + 1; region < REGION_COUNT; region++) {
            bool activations = region == REGION_STASH || region == REGION_DEFERRED;
            size_t bytes = assign_slots(spec, placed, region, &memory->arena_bytes);
            *(activations ? &breakdown->activation_bytes : &breakdown->buffer_bytes) += bytes;
        }
    }
}

struct memory memory_place(const struct memory_spec *spec)
{
    struct memory memory = {0};
    int count = 0;
    int *units = plan_units(spec->plan, spec->partition, &count);
    size_t arrays =
        spec->forward_only ? 0 : (size_t)optimizer_state_count(&spec->recipe->optimizer);
    size_t gradients = spec->forward_only ? 0 : gradient_floats(spec->graph, units, count);
    size_t floats = spec->plan->layout.sharded
                        ? shards_state_floats(&spec->tables->collectives, spec->partition)
                        : gradients;
    memory.weights = reserve_weights(&memory.arena_bytes, spec->graph, units, count, spec->needs,
                                     gradients, arrays * floats);
    memory.collective_scratch_bytes =
        collectives_scratch_bytes(&spec->tables->collectives, spec->partition);
    memory.collective_scratch = arena_reserve(&memory.arena_bytes, memory.collective_scratch_bytes);

    struct breakdown *breakdown = &memory.breakdown;
    breakdown->optimizer_bytes = memory.weights.caches - memory.weights.optimizer;
    breakdown->weight_bytes = memory.weights.scratch - breakdown->optimizer_bytes;
    breakdown->buffer_bytes = memory.arena_bytes - memory.weights.scratch;
    compile_chunks(spec, units, &memory);
    place_regions(spec, &memory);
    free(units);
    return memory;
}

void memory_free(struct memory *memory)
{
    for (int c = 0; c < memory->chunk_count; c++) {
        chunk_free(&memory->chunks[c].chunk);
        free(memory->chunks[c].offsets);
    }
    free(memory->chunks);
    *memory = (struct memory){0};
}

const struct placed_chunk *memory_chunk(const struct memory *memory, int chunk)
{
    for (int c = 0; c < memory->chunk_count; c++)
        if (memory->chunks[c].index == chunk)
            return &memory->chunks[c];
    return NULL;
}
