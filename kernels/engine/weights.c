/* Where an engine's weights, gradients and optimizer's state lie, and their update. */
#include "kernels/engine/private.h"

#include "base/arena.h"
#include "kernels/clear.h"
#include "kernels/layout.h"

#include <stdlib.h>
#include <string.h>

struct parameter engine_parameter(const struct engine *engine, int unit, int index)
{
    const struct graph *graph = engine->setup.graph;
    const struct unit_offsets *placement = &engine->placements[unit];
    const struct weight *weights = &graph->weights[graph->units[unit].first_weight];
    size_t at = 0;
    for (int w = 0; w < index; w++)
        at += weight_stride(&weights[w]);
    struct parameter parameter = {.values = (float *)(engine->base + engine->memory.weights) +
                                            placement->weight_offset + at,
                                  .count = shape_elements(&weights[index].shape),
                                  .stride = weight_stride(&weights[index])};
    if (graph->units[unit].frozen || engine->setup.forward_only)
        return parameter;
    size_t states = (size_t)optimizer_state_count(&engine->setup.optimizer);
    at += placement->gradient_offset;
    parameter.gradient = (float *)(engine->base + engine->memory.gradients) + at;
    if (!engine->setup.sharded)
        parameter.state = (float *)(engine->base + engine->memory.optimizer) + at * states;
    return parameter;
}

void *engine_cache(const struct engine *engine, int u, enum pass pass)
{
    int kind = engine->setup.graph->units[u].kind;
    size_t cache = engine->memory.caches + engine->placements[u].cache_offset;
    for (enum pass earlier = 0; earlier < pass; earlier++)
        arena_reserve(&cache, engine_traits(engine, kind, earlier)->needs.cache_bytes);
    return engine->base + cache;
}

static bool overwrites_gradient(const struct engine *engine, const struct unit *unit, int index)
{
    return index == 0 && unit->needs_gradient &&
           engine_traits(engine, unit->kind, PASS_WEIGHT)->overwrites;
}

struct trained engine_trained(const struct engine *engine, int unit, int index)
{
    const struct graph *graph = engine->setup.graph;
    int w = graph->units[unit].first_weight + index;
    return (struct trained){.optimizer = &engine->setup.optimizer,
                            .simd = engine->setup.simd,
                            .unit = &graph->units[unit],
                            .weight = &graph->weights[w],
                            .parameter = engine_parameter(engine, unit, index),
                            .is_copy = graph->weights[w].original != w,
                            .keeps_gradient =
                                overwrites_gradient(engine, &graph->units[unit], index),
                            .used_rows = unit_is(&graph->units[unit], "embedding")
                                             ? engine_cache(engine, unit, PASS_WEIGHT)
                                             : NULL};
}

void engine_skip_first(struct engine *engine, int unit)
{
    struct trained trained = engine_trained(engine, unit, 0);
    if (trained.keeps_gradient)
        clear_floats(trained.parameter.gradient, trained.parameter.count);
}

float *engine_gradients(const struct engine *engine, int unit)
{
    return (float *)(engine->base + engine->memory.gradients) +
           engine->placements[unit].gradient_offset;
}

float *engine_trained_values(const struct engine *engine, int unit)
{
    return (float *)(engine->base + engine->memory.weights) +
           engine->placements[unit].gradient_offset;
}

static float *array_of(const struct engine *engine, int unit, int index, int array)
{
    struct parameter parameter = engine_parameter(engine, unit, index);
    return array ? parameter.state + (size_t)(array - 1) * parameter.stride : parameter.values;
}

float *engine_lend(const struct engine *engine, int u, int index, int array)
{
    const struct unit *unit = &engine->setup.graph->units[u];
    const struct shape *shape = &engine->setup.graph->weights[unit->first_weight + index].shape;
    if (!unit->op->blocks_weights || !layout_weight_is_blocked(shape, engine->setup.simd->lanes))
        return array_of(engine, u, index, array);
    float *keras = engine_parameter(engine, u, index).gradient;
    keras = keras ? keras : NEW(float, shape_elements(shape));
    layout_weight_to_keras(unit->op, shape, engine->setup.simd->lanes,
                           array_of(engine, u, index, array), keras);
    return keras;
}

void engine_take_back(const struct engine *engine, int u, int index, int array, float *keras)
{
    const struct unit *unit = &engine->setup.graph->units[u];
    const struct shape *shape = &engine->setup.graph->weights[unit->first_weight + index].shape;
    if (keras == array_of(engine, u, index, array))
        return;
    layout_weight_from_keras(unit->op, shape, engine->setup.simd->lanes, keras,
                             array_of(engine, u, index, array));
    if (!engine_parameter(engine, u, index).gradient)
        free(keras);
    else
        memset(keras, 0, shape_elements(shape) * sizeof(float));
}

int engine_trained_count(const struct engine *engine, int u)
{
    const struct unit *unit = &engine->setup.graph->units[u];
    return unit_trains(unit) ? unit->weight_count : 0;
}

double engine_penalty(const struct engine *engine, int u)
{
    double penalty = 0;
    for (int w = 0; w < engine_trained_count(engine, u); w++) {
        struct trained trained = engine_trained(engine, u, w);
        penalty += trained.is_copy ? 0 : optimizer_penalty(&trained);
    }
    return penalty;
}

double engine_complete(struct engine *engine, int u, double scale)
{
    double squares = 0;
    for (int w = 0; w < engine_trained_count(engine, u); w++) {
        struct trained trained = engine_trained(engine, u, w);
        double own = optimizer_complete(&trained, scale);
        squares += trained.is_copy ? 0 : own;
    }
    return squares;
}

void engine_update(struct engine *engine, int u, const struct update *update)
{
    for (int w = 0; w < engine_trained_count(engine, u); w++) {
        struct trained trained = engine_trained(engine, u, w);
        optimizer_update(&trained, *update);
    }
}

void engine_update_rest(struct engine *engine, int u, const struct update *update, double scale)
{
    struct trained trained = engine_trained(engine, u, 0);
    optimizer_constrain(&trained);
    for (int w = 1; w < engine_trained_count(engine, u); w++) {
        trained = engine_trained(engine, u, w);
        optimizer_complete(&trained, scale);
        optimizer_update(&trained, *update);
    }
}
