#include "executor/update.h"

#include "executor/sharded_state.h"
#include "executor/weight_work.h"
#include "kernels/threads.h"

bool update_is_due(const struct step_sums *sums)
{
    return sums->totals[TOTAL_BAD_SAMPLES] == 0;
}

struct update update_prepare(const struct stage *stage, const struct step_spec *spec)
{
    return optimizer_prepare(&stage->execution.recipe->optimizer, spec->step, *stage->squares);
}

/* A short batch may leave the last micro-batch empty, and without a pass. */
bool update_is_joined(const struct stage *stage, const struct step_spec *spec,
                      const struct step_sums *sums, int unit)
{
    const struct layout *layout = &stage->execution.plan->layout;
    return stage->joins[unit] && update_is_due(sums) &&
           layout_span(layout, spec->samples, stage->group_size, 0, layout->micro_batches - 1)
               .samples;
}

struct joined_update update_join(const struct stage *stage, const struct step_spec *spec,
                                 const struct step_sums *sums, int unit)
{
    struct trained trained = engine_trained(stage->engine, unit, 0);
    return optimizer_join(&trained, update_prepare(stage, spec), sums_row_scale(stage, spec, sums));
}

static void refresh(const struct stage *stage, int u)
{
    if (stage->execution.graph->units[u].frozen)
        return;
    engine_refresh(stage->engine, u, PASS_FORWARD);
    engine_refresh(stage->engine, u, PASS_BACKWARD);
}

/* The stage's shards from `first` on. */
struct shards_pass {
    const struct stage *stage;
    int first;
    double scale;
    const struct update *update;
};

static size_t shard_floats(const void *context, int item)
{
    const struct shards_pass *pass = context;
    return pass->stage->shards.items[pass->first + item].count;
}

/* Here and below, gradients are completed as late as may be, so that they are in cache to move. */
static double move_shard(const void *context, int item)
{
    const struct shards_pass *pass = context;
    const struct stage *stage = pass->stage;
    const struct shard *shard = &stage->shards.items[pass->first + item];
    struct trained trained = sharded_trained(stage, shard);
    if (shard->member != stage->member) {
        optimizer_clear(&trained);
        return 0;
    }
    if (!sums_has_squares(stage))
        optimizer_complete(&trained, pass->scale);
    optimizer_move(&trained, *pass->update, *sums_squares_of(stage, &trained));
    return 0;
}

void update_shards(const struct stage *stage, const struct step_spec *spec,
                   const struct step_sums *sums, const struct update *update, int gather, int *next)
{
    struct shards_pass pass = {.stage = stage,
                               .first = *next,
                               .scale = sums_row_scale(stage, spec, sums),
                               .update = update};
    while (*next < stage->shards.count && stage->shards.items[*next].gather == gather)
        ++*next;
    weight_work_run(&(struct weight_work){
        .count = *next - pass.first, .context = &pass, .floats = shard_floats, .run = move_shard});
}

void update_finish_shards(const struct stage *stage)
{
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++) {
        const struct unit *unit = &stage->execution.graph->units[*u];
        for (int i = 0; unit_trains(unit) && i < unit->weight_count; i++) {
            struct trained trained = engine_trained(stage->engine, *u, i);
            optimizer_constrain(&trained);
        }
        refresh(stage, *u);
    }
}

static void move_unit(const struct stage *stage, const struct step_spec *spec,
                      const struct step_sums *sums, int u, const struct update *update)
{
    double scale = sums_row_scale(stage, spec, sums);
    if (update_is_joined(stage, spec, sums, u)) {
        engine_update_rest(stage->engine, u, update, scale);
        return;
    }
    if (!sums_has_squares(stage)) {
        engine_complete(stage->engine, u, scale);
        engine_update(stage->engine, u, update);
        return;
    }
    for (int w = 0; w < engine_trained_count(stage->engine, u); w++) {
        struct trained trained = engine_trained(stage->engine, u, w);
        optimizer_move(&trained, *update, *sums_squares_of(stage, &trained));
        optimizer_constrain(&trained);
    }
}

static bool gradients_are_local(const struct stage *stage)
{
    const struct collectives *collectives = &stage->tables.collectives;
    for (int c = 0; c < collectives->count; c++) {
        int purpose = (int)collectives->items[c].purpose;
        if (purpose != PURPOSE_TOTALS && purpose != PURPOSE_NORM && purpose != PURPOSE_STATISTICS)
            return false;
    }
    return true;
}

/* Whether the unit trains, and one thread updates all its weights. */
static bool is_small(const struct stage *stage, int u)
{
    const struct unit *unit = &stage->execution.graph->units[u];
    bool small = unit_trains(unit);
    for (int i = 0; small && i < unit->weight_count; i++) {
        struct trained trained = engine_trained(stage->engine, u, i);
        small = optimizer_is_serial(&trained);
    }
    return small;
}

/* All threads share each large weight, and then each takes some of the small ones. */
void update_units(const struct stage *stage, const struct step_spec *spec,
                  const struct step_sums *sums, const struct update *update)
{
    struct update own = *update;
    own.is_local = gradients_are_local(stage);
    size_t small_floats = 0;
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++) {
        if (is_small(stage, *u)) {
            small_floats += graph_unit_weight_floats(stage->execution.graph, *u);
            continue;
        }
        move_unit(stage, spec, sums, *u, &own);
        refresh(stage, *u);
    }
#pragma omp parallel for schedule(dynamic) if (threads_pay_off(small_floats))
    for (int i = 0; i < stage->unit_count; i++)
        if (is_small(stage, stage->units[i]))
            move_unit(stage, spec, sums, stage->units[i], &own);
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++)
        if (is_small(stage, *u))
            refresh(stage, *u);
}
