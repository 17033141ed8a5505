#include "executor/weights.h"

#include "comm/watch.h"
#include "executor/weights_flow.h"

static void refresh(struct stage *stage)
{
    for (int i = 0; i < stage->unit_count; i++) {
        engine_refresh(stage->engine, stage->units[i], PASS_FORWARD);
        engine_refresh(stage->engine, stage->units[i], PASS_BACKWARD);
    }
}

void weights_initialize(struct stage *stage)
{
    const struct graph *graph = stage->execution.graph;
    WATCH("initializing weights");
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++)
        for (int i = 0; i < graph->units[*u].weight_count; i++) {
            float *values = engine_lend(stage->engine, *u, i, 0);
            weights_draw(&stage->execution, graph->units[*u].first_weight + i, values);
            engine_take_back(stage->engine, *u, i, 0, values);
        }
    refresh(stage);
}

bool weights_start(struct stage *stage, struct weights_origin *origin, const char *path,
                   bool resumes, struct error *err)
{
    const struct execution *execution = &stage->execution;
    bool ok = resumes || comm_rank(execution->world) != 0 || weights_origin_open(origin, path, err);
    if (!comm_agree(execution->world, ok, err))
        return false;
    bool drawn = !resumes && !*path && !execution->stored->read_weight;
    if (!stage->engine)
        return drawn || weights_origin_check(origin, err);
    if (drawn) {
        weights_initialize(stage);
        return true;
    }
    if (!weights_scatter(stage, origin, resumes, err))
        return false;
    refresh(stage);
    if (!weights_any_unused(execution->graph))
        weights_origin_close(origin);
    return true;
}

static bool write_weight(void *file, struct weight_piece whole, const float *values,
                         struct error *err)
{
    return weights_file_write(file, whole.weight, values, err);
}

bool weights_save(const struct stage *stage, const struct weights_origin *origin, const char *path,
                  bool *diverged, struct error *err)
{
    const struct execution *execution = &stage->execution;
    const struct comm *world = execution->world;
    bool leads = comm_rank(world) == 0;
    struct weights_file *file =
        leads ? weights_file_create(path, execution->graph, &execution->stored->config, err) : NULL;
    *diverged = false;
    bool ok =
        comm_agree(world, !leads || file, err) &&
        weights_gather(stage, origin, &(struct weights_sink){write_weight, file}, diverged, err) &&
        comm_agree(world, !leads || weights_file_publish(file, err), err);
    weights_file_close(file);
    return ok;
}
