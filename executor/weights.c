#include "executor/weights.h"

#include "base/random.h"
#include "model/weights_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t bytes_of(const struct weight *weight)
{
    return shape_elements(&weight->shape) * sizeof(float);
}

static bool read_finite(const struct stage *stage, struct weights_file *file, int w, float *values,
                        struct error *err)
{
    const struct graph *graph = stage->execution.graph;
    const struct weight *weight = &graph->weights[w];
    if (!weights_file_read(file, w, values, err))
        return false;
    for (size_t i = 0, count = shape_elements(&weight->shape); i < count; i++)
        if (!isfinite(values[i]))
            return error_input(err, "the %s of layer '%s' has values that are not finite",
                               weight->name, graph->layers[weight->layer].name);
    return true;
}

static bool start_unit(struct stage *stage, struct weights_file *file, int u, struct error *err)
{
    const struct graph *graph = stage->execution.graph;
    for (int i = 0; i < graph->units[u].weight_count; i++) {
        int w = graph->units[u].first_weight + i;
        const struct weight *weight = &graph->weights[w];
        float *values = NEW(float, shape_elements(&weight->shape));
        if (!file)
            initializer_fill(
                &weight->initializer, &weight->shape,
                random_key(stage->execution.seed, RANDOM_WEIGHTS, (uint64_t)weight->original),
                values);
        bool ok = !file || read_finite(stage, file, weight->original, values, err);
        engine_import(stage->engine, u, i, 0, values);
        free(values);
        if (!ok)
            return false;
    }
    engine_refresh(stage->engine, u, PASS_FORWARD);
    engine_refresh(stage->engine, u, PASS_BACKWARD);
    return true;
}

bool weights_start(struct stage *stage, const char *path, struct error *err)
{
    struct weights_file *file = *path ? weights_file_open(path, stage->execution.graph, err) : NULL;
    bool ok = !*path || file;
    for (int i = 0; ok && i < stage->unit_count; i++)
        ok = start_unit(stage, file, stage->units[i], err);
    weights_file_close(file);
    return comm_agree(stage->execution.world, ok, err);
}

struct saving {
    const struct stage *stage;
    struct weights_file *file;
    bool ok; /* after a failure rank 0 still receives, so that no sender is left waiting */
};

static void save_weight(struct saving *saving, int u, int index, int owner, struct error *err)
{
    const struct stage *stage = saving->stage;
    const struct comm *world = stage->execution.world;
    int w = stage->execution.graph->units[u].first_weight + index;
    const struct weight *weight = &stage->execution.graph->weights[w];
    if (weight->original != w || (comm_rank(world) != owner && comm_rank(world) != 0))
        return;
    float *values = NEW(float, shape_elements(&weight->shape));
    if (comm_rank(world) == owner)
        engine_export(stage->engine, u, index, 0, values);
    else
        comm_receive(world, owner, values, bytes_of(weight));
    if (comm_rank(world) == 0)
        saving->ok = saving->ok && weights_file_write(saving->file, w, values, err);
    else
        comm_send(world, 0, values, bytes_of(weight));
    free(values);
}

bool weights_save(const struct stage *stage, const char *path, struct error *err)
{
    const struct graph *graph = stage->execution.graph;
    const struct plan *plan = stage->execution.plan;
    struct saving saving = {stage, NULL, true};
    if (comm_rank(stage->execution.world) == 0) {
        saving.file = weights_file_create(path, graph, &stage->execution.stored->config, err);
        saving.ok = saving.file != NULL;
    }
    int *chunk_of = plan_chunk_map(plan, graph->unit_count);
    for (int u = 0; u < graph->unit_count; u++) {
        int owner = layout_rank(&plan->layout, plan->schedule.partition_of[chunk_of[u]], 0);
        for (int i = 0; i < graph->units[u].weight_count; i++)
            save_weight(&saving, u, i, owner, err);
    }
    free(chunk_of);
    if (saving.file && saving.ok)
        saving.ok = weights_file_publish(saving.file, err);
    weights_file_close(saving.file);
    return comm_agree(stage->execution.world, saving.ok, err);
}
