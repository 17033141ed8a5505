#include "executor/weights.h"

#include "base/activity.h"
#include "base/numbers.h"
#include "base/random.h"
#include "executor/sharded_state.h"
#include "executor/weight_slabs.h"
#include "graph/initializer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The ranks meet after so much, so that a failure ends the work soon. */
static const size_t meeting_floats = 64 * MIB;

struct home {
    int unit; /* or NO_UNIT */
    int arrays;
    int keeper; /* of an original: the copy that is saved, which is itself unless it is unused */
};

struct flow {
    const struct stage *stage;
    const struct weights_source *source;
    const struct weights_sink *sink; /* NULL when scattering */
    bool with_state;
    bool ok; /* after a failure rank 0 goes through the motions, so that no rank is left waiting */
};

/* One array of a weight, where it lives. */
struct placed_array {
    int original, array;
    int unit, index, partition;
    size_t floats;
};

/* For each weight. The caller frees them. */
static struct home *find_homes(const struct graph *graph, const struct optimizer *optimizer)
{
    struct home *homes = NEW(struct home, graph->weight_count);
    for (int w = 0; w < graph->weight_count; w++)
        homes[w] = (struct home){NO_UNIT, 1, w};
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++) {
            homes[w].unit = u;
            if (optimizer && weight_is_optimized(&graph->weights[w], unit))
                homes[w].arrays += optimizer_state_count(optimizer);
            struct home *original = &homes[graph->weights[w].original];
            if (homes[original->keeper].unit == NO_UNIT)
                original->keeper = w;
        }
    }
    return homes;
}

size_t weights_bytes(const struct graph *graph, const struct optimizer *optimizer)
{
    struct home *homes = find_homes(graph, optimizer);
    size_t floats = 0;
    for (int w = 0; w < graph->weight_count; w++)
        if (graph->weights[w].original == w)
            floats +=
                (size_t)homes[homes[w].keeper].arrays * weight_values(graph_source(graph), w).count;
    free(homes);
    return floats * sizeof(float);
}

bool weights_any_unused(const struct graph *graph)
{
    int used = 0;
    for (int u = 0; u < graph->unit_count; u++)
        used += graph->units[u].weight_count;
    return used < graph->weight_count;
}

static struct weight_slice slice_at(const struct flow *flow, const struct placed_array *placed,
                                    size_t at)
{
    size_t left = placed->floats - at;
    const struct weight *weight = &flow->stage->execution.graph->weights[placed->original];
    /* A weight that no unit uses may be drawn as it is saved. */
    bool whole = placed->unit == NO_UNIT && initializer_needs_whole(&weight->initializer);
    return (struct weight_slice){placed->original, placed->array, at,
                                 whole ? left : MIN(left, WEIGHT_SLICE_FLOATS)};
}

static bool read_slice(const struct flow *flow, struct weight_slice slice, float *values,
                       struct error *err)
{
    if (flow->source->read)
        return flow->source->read(flow->source->context, slice, values, err);
    weights_draw(&flow->stage->execution, slice, values);
    return true;
}

static bool write_slice(const struct flow *flow, struct weight_slice slice, const float *values,
                        struct error *err)
{
    if (weights_check_finite(flow->stage->execution.graph, slice, values, err))
        return flow->sink->write(flow->sink->context, slice, values, err);
    err->status = STATUS_FAILED;
    TEXT_SET(err->code, "diverged");
    return false;
}

static void scatter_slice(struct flow *flow, const struct placed_array *placed,
                          struct weight_slice slice, float *values, struct error *err)
{
    const struct stage *stage = flow->stage;
    const struct comm *world = stage->execution.world;
    int rank = comm_rank(world);
    int owner = layout_rank(&stage->execution.plan->layout, placed->partition, 0);
    size_t bytes = slice.count * sizeof(float);
    ACTIVITY("loading weights");
    if (rank == 0 && flow->ok)
        flow->ok = read_slice(flow, slice, values, err);
    if (owner != 0 && rank == 0)
        comm_send(world, owner, values, bytes);
    if (owner != 0 && rank == owner)
        comm_receive(world, 0, values, bytes);
    if (placed->partition == stage->partition)
        comm_broadcast(stage->members, values, bytes);
}

static void gather_slice(struct flow *flow, const struct placed_array *placed,
                         struct weight_slice slice, float *values, struct error *err)
{
    const struct execution *execution = &flow->stage->execution;
    ACTIVITY("saving weights");
    if (comm_rank(execution->world) != 0) {
        comm_send(execution->world, 0, values, slice.count * sizeof(float));
        return;
    }
    if (placed->unit == NO_UNIT)
        flow->ok = flow->ok && read_slice(flow, slice, values, err);
    else if (placed->partition != flow->stage->partition)
        comm_receive(execution->world, layout_rank(&execution->plan->layout, placed->partition, 0),
                     values, slice.count * sizeof(float));
    flow->ok = flow->ok && write_slice(flow, slice, values, err);
}

static bool is_sharded(const struct flow *flow, const struct placed_array *placed)
{
    return placed->array > 0 && flow->stage->execution.plan->layout.sharded;
}

/* As engine_lend. Sharded state is put together in the place of the weight's gradient. */
static float *lend(const struct flow *flow, const struct placed_array *placed)
{
    const struct stage *stage = flow->stage;
    if (is_sharded(flow, placed))
        return engine_parameter(stage->engine, placed->unit, placed->index).gradient;
    return engine_lend(stage->engine, placed->unit, placed->index, placed->array);
}

static void take_back(const struct flow *flow, const struct placed_array *placed, float *values)
{
    const struct stage *stage = flow->stage;
    if (!is_sharded(flow, placed)) {
        engine_take_back(stage->engine, placed->unit, placed->index, placed->array, values);
        return;
    }
    if (!flow->sink)
        sharded_state_keep(stage, placed->unit, placed->index, placed->array, values);
    memset(values, 0, placed->floats * sizeof(float));
}

/* Each split of the first replica sends its part of the slice. */
static void gather_slabs(struct flow *flow, const struct placed_array *placed,
                         struct weight_slice slice, float *own, float *values, struct error *err)
{
    const struct execution *execution = &flow->stage->execution;
    const struct weight *weight = &execution->graph->weights[placed->original];
    int rank = comm_rank(execution->world);
    ACTIVITY("saving weights");
    for (int split = 0; split < execution->graph->splits; split++) {
        int owner = layout_rank(&execution->plan->layout, placed->partition, split);
        struct share part = weight_slabs_part(weight, split, slice);
        if (rank == owner && rank != 0)
            comm_send(execution->world, 0, own + part.first, part.count * sizeof(float));
        if (rank != 0)
            continue;
        float *received = owner ? NEW(float, part.count) : NULL;
        if (owner)
            comm_receive(execution->world, owner, received, part.count * sizeof(float));
        weight_slabs_copy(weight, split, slice, owner ? received : own + part.first, values, true);
        free(received);
    }
    flow->ok = flow->ok && (rank != 0 || write_slice(flow, slice, values, err));
}

/* Of a weight that splits divide. `own` is NULL on a rank that takes part without it. */
static void move_slabs(struct flow *flow, const struct placed_array *placed, float *own,
                       struct error *err)
{
    const struct weight *weight = &flow->stage->execution.graph->weights[placed->original];
    int split = flow->stage->split;
    float *values = NEW(float, slice_at(flow, placed, 0).count);
    for (size_t at = 0; at < placed->floats;) {
        struct weight_slice slice = slice_at(flow, placed, at);
        if (flow->sink)
            gather_slabs(flow, placed, slice, own, values, err);
        else
            scatter_slice(flow, placed, slice, values, err);
        if (own && !flow->sink)
            weight_slabs_copy(weight, split, slice,
                              own + weight_slabs_part(weight, split, slice).first, values, false);
        at += slice.count;
    }
    free(values);
}

static void move_whole(struct flow *flow, const struct placed_array *placed, float *own,
                       struct error *err)
{
    float *foreign = own ? NULL : NEW(float, slice_at(flow, placed, 0).count);
    for (size_t at = 0; at < placed->floats;) {
        struct weight_slice slice = slice_at(flow, placed, at);
        (flow->sink ? gather_slice : scatter_slice)(flow, placed, slice, own ? own + at : foreign,
                                                    err);
        at += slice.count;
    }
    free(foreign);
}

static void move_array(struct flow *flow, const struct placed_array *placed, struct error *err)
{
    const struct stage *stage = flow->stage;
    bool used = placed->unit != NO_UNIT;
    bool here = used && placed->partition == stage->partition;
    if (here && flow->sink && is_sharded(flow, placed)) {
        ACTIVITY("saving weights");
        sharded_state_gather(stage, placed->unit, placed->index, placed->array, lend(flow, placed));
    }
    bool divided = stage->execution.graph->weights[placed->original].slab.length;
    bool mine = here && (!flow->sink || !(divided ? stage->replica : stage->member));
    if (!mine && (comm_rank(stage->execution.world) != 0 || (!used && !flow->sink)))
        return;
    float *own = mine ? lend(flow, placed) : NULL;
    (divided ? move_slabs : move_whole)(flow, placed, own, err);
    if (mine)
        take_back(flow, placed, own);
}

static bool move_weights(struct flow *flow, struct error *err)
{
    const struct execution *execution = &flow->stage->execution;
    const struct graph *graph = execution->graph;
    struct home *homes = find_homes(graph, flow->with_state ? &execution->recipe->optimizer : NULL);
    size_t moved = 0;
    bool going = true;
    for (int w = 0; going && w < graph->weight_count; w++) {
        int original = graph->weights[w].original;
        if (flow->sink && original != w)
            continue;
        int keeper = homes[original].keeper;
        int copy = flow->sink ? keeper : w;
        struct placed_array placed = {original, .unit = homes[copy].unit,
                                      .floats = weight_values(graph_source(graph), w).count};
        if (placed.unit != NO_UNIT) {
            placed.index = copy - graph->units[placed.unit].first_weight;
            placed.partition = plan_partition_of(execution->plan, placed.unit);
        }
        for (; placed.array < MIN(homes[copy].arrays, homes[keeper].arrays); placed.array++) {
            move_array(flow, &placed, err);
            moved += placed.floats;
        }
        if (moved >= meeting_floats) {
            going = comm_agree(execution->world, flow->ok, err);
            moved = 0;
        }
    }
    free(homes);
    return going && comm_agree(execution->world, flow->ok, err);
}

static void refresh(const struct stage *stage)
{
    for (int i = 0; i < stage->unit_count; i++) {
        engine_refresh(stage->engine, stage->units[i], PASS_FORWARD);
        engine_refresh(stage->engine, stage->units[i], PASS_BACKWARD);
    }
}

static uint64_t key_of(const struct execution *execution, int original)
{
    return random_key(execution->seed, RANDOM_WEIGHTS, (uint64_t)original);
}

void weights_initialize(const struct stage *stage)
{
    const struct graph *graph = stage->execution.graph;
    ACTIVITY("initializing weights");
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++)
        for (int i = 0; i < graph->units[*u].weight_count; i++) {
            int w = graph->units[*u].first_weight + i;
            float *values = engine_lend(stage->engine, *u, i, 0);
            if (graph->weights[w].slab.length)
                weight_slabs_draw(&graph->weights[w], &graph->source->weights[w].shape,
                                  key_of(&stage->execution, w), stage->split, values);
            else
                weights_draw(&stage->execution, weight_values(graph, w), values);
            engine_take_back(stage->engine, *u, i, 0, values);
        }
    refresh(stage);
}

bool weights_scatter(const struct stage *stage, const struct weights_source *source,
                     struct error *err)
{
    struct flow flow = {
        .stage = stage, .source = source, .with_state = source->with_state, .ok = true};
    bool ok = move_weights(&flow, err);
    refresh(stage);
    return ok;
}

bool weights_gather(const struct stage *stage, const struct weights_sink *sink, struct error *err)
{
    struct flow flow = {.stage = stage,
                        .source = &sink->unused,
                        .sink = sink,
                        .with_state = sink->with_state,
                        .ok = true};
    return move_weights(&flow, err);
}

void weights_draw(const struct execution *execution, struct weight_slice slice, float *values)
{
    int w = execution->graph->weights[slice.weight].original;
    const struct weight *original = &graph_source(execution->graph)->weights[w];
    initializer_fill_part(&original->initializer, &original->shape, key_of(execution, w),
                          slice.first, slice.count, values);
}

bool weights_check_finite(const struct graph *graph, struct weight_slice slice, const float *values,
                          struct error *err)
{
    const struct weight *weight = &graph->weights[slice.weight];
    for (size_t i = 0; i < slice.count; i++)
        if (!isfinite(values[i]))
            return error_input(err, "the %s of layer '%s' has values that are not finite",
                               weight->name, graph->layers[weight->layer].name);
    return true;
}
