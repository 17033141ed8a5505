#include "executor/first_touch.h"

/* As the update divides them. A sharded state is not the engine's, and is left to be spread. */
static void touch_weights(const struct stage *stage, int u)
{
    const struct graph *graph = stage->execution.graph;
    const struct unit *unit = &graph->units[u];
    int states = optimizer_state_count(&stage->execution.recipe->optimizer);
    for (int w = 0; w < unit->weight_count; w++) {
        struct parameter parameter = engine_parameter(stage->engine, u, w);
        size_t floats = weight_stride(&graph->weights[unit->first_weight + w]);
        arena_touch_buffer(parameter.values, floats * sizeof(float));
        if (!parameter.gradient)
            continue;
        arena_touch_buffer(parameter.gradient, floats * sizeof(float));
        for (int s = 0; parameter.state && s < states; s++)
            arena_touch_buffer(parameter.state + (size_t)s * floats, floats * sizeof(float));
    }
}

/* Kernels mostly divide a tensor by samples. Of buffers that take turns in one place, the first
 * decides. */
static void touch_tensors(const struct stage *stage, const struct placed_chunk *placed, int micro)
{
    const struct program *program = &placed->chunk.program;
    for (int b = 0; b < program->buffer_count; b++) {
        const struct buffer *buffer = &program->buffers[b];
        size_t offset = placed->offsets[micro][buffer->region] + buffer->offset;
        arena_touch_buffer(stage->arena.base + offset, buffer->bytes);
    }
}

void first_touch_stage(const struct stage *stage)
{
    for (int i = 0; i < stage->unit_count; i++)
        touch_weights(stage, stage->units[i]);
    for (int c = 0; c < stage->memory.chunk_count; c++)
        for (int micro = 0; micro < stage->execution.plan->layout.micro_batches; micro++)
            touch_tensors(stage, &stage->memory.chunks[c], micro);
    arena_touch_rest(&stage->arena);
}
