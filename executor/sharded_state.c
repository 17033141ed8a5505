#include "executor/sharded_state.h"

#include "base/numbers.h"
#include "kernels/layout.h"

#include <stdlib.h>
#include <string.h>

struct trained sharded_trained(const struct stage *stage, const struct shard *shard)
{
    struct trained trained = engine_trained(stage->engine, shard->unit, shard->index);
    trained.parameter = (struct parameter){
        .values = trained.parameter.values + shard->first,
        .gradient = trained.parameter.gradient + shard->first,
        .state = (float *)(stage->arena.base + stage->memory.weights.optimizer) + shard->state,
        .count = shard->count,
        .stride = stage->shards.state_floats};
    return trained;
}

static float *array_of(const struct stage *stage, const struct shard *shard, int array)
{
    struct parameter parameter = sharded_trained(stage, shard).parameter;
    return parameter.state + (size_t)(array - 1) * parameter.stride;
}

/* A weight's first shard, or the one after `previous`. NULL after its last. */
static const struct shard *next_shard(const struct stage *stage, int unit, int index,
                                      const struct shard *previous)
{
    const struct shards *shards = &stage->shards;
    int weight = stage->execution.graph->units[unit].first_weight + index;
    const struct shard *next = previous ? previous + 1 : &shards->items[shards->first_of[weight]];
    bool found = next < shards->items + shards->count && next->unit == unit && next->index == index;
    return found ? next : NULL;
}

static void copy_shard(const struct stage *stage, const struct shard *shard, bool to_keras,
                       float *own, float *keras)
{
    struct trained trained = engine_trained(stage->engine, shard->unit, shard->index);
    for (size_t at = 0, count = 0; at < shard->count; at += count) {
        struct weight_run run = layout_weight_run(trained.unit->op, &trained.weight->shape,
                                                  stage->simd->lanes, shard->first + at);
        count = MIN(run.count, shard->count - at);
        memcpy(to_keras ? keras + run.keras : own + at, to_keras ? own + at : keras + run.keras,
               count * sizeof(float));
    }
}

static void receive_shard(const struct stage *stage, const struct shard *shard, float *keras)
{
    float *received = NEW(float, shard->count);
    comm_receive(stage->members, shard->member, received, shard->count * sizeof(float));
    copy_shard(stage, shard, true, received, keras);
    free(received);
}

void sharded_state_gather(const struct stage *stage, int unit, int index, int array, float *keras)
{
    for (const struct shard *shard = NULL; (shard = next_shard(stage, unit, index, shard));) {
        if (stage->member == 0 && shard->member == 0)
            copy_shard(stage, shard, true, array_of(stage, shard, array), keras);
        else if (stage->member == 0)
            receive_shard(stage, shard, keras);
        else if (shard->member == stage->member)
            comm_send(stage->members, 0, array_of(stage, shard, array),
                      shard->count * sizeof(float));
    }
}

void sharded_state_keep(const struct stage *stage, int unit, int index, int array, float *keras)
{
    for (const struct shard *shard = NULL; (shard = next_shard(stage, unit, index, shard));)
        if (shard->member == stage->member)
            copy_shard(stage, shard, false, array_of(stage, shard, array), keras);
}
