#include "executor/stage.h"

#include "base/numbers.h"
#include "executor/first_touch.h"
#include "graph/ops/end.h"
#include "graph/size_limits.h"
#include "schedule/joined_update.h"
#include "schedule/verify.h"

#include <limits.h>
#include <stdlib.h>

static void add_sizes(const struct stage *stage, int batch, int replica, int **sizes, int *count)
{
    const struct layout *layout = &stage->execution.plan->layout;
    for (int micro = 0; micro < layout->micro_batches; micro++) {
        int samples = layout_span(layout, batch, stage->group_size, replica, micro).samples;
        if (samples)
            numbers_insert(sizes, count, samples);
    }
}

static bool create_engine(struct stage *stage, const int *other_batches, int count,
                          struct error *err)
{
    const struct execution *execution = &stage->execution;
    const struct graph *graph = execution->graph;
    int *sizes = NULL;
    int size_count = 0;
    add_sizes(stage, execution->recipe->batch, stage->replica, &sizes, &size_count);
    for (int i = 0; i < count; i++)
        add_sizes(stage, other_batches[i], stage->replica, &sizes, &size_count);
    if (size_count == 0) /* a replica that never gets a sample still has weights to update */
        numbers_insert(&sizes, &size_count, 1);
    struct engine_setup setup = {
        .graph = graph,
        .units = stage->units,
        .unit_count = stage->unit_count,
        .choices = &execution->plan->kernels[stage->partition * graph->kind_count],
        .sizes = sizes,
        .size_count = size_count,
        .threads = execution->plan->layout.threads,
        .simd = stage->simd,
        .optimizer = execution->recipe->optimizer,
        .sharded = execution->plan->layout.sharded,
        .forward_only = execution->forward_only};
    stage->engine = engine_create(&setup, err);
    free(sizes);
    return stage->engine != NULL;
}

static bool create_arena(struct stage *stage, struct error *err)
{
    const struct execution *execution = &stage->execution;
    struct memory_spec spec = {.graph = execution->graph,
                               .recipe = execution->recipe,
                               .plan = execution->plan,
                               .tables = &stage->tables,
                               .partition = stage->partition,
                               .needs = engine_needs(stage->engine),
                               .forward_only = execution->forward_only};
    stage->memory = memory_place(&spec);
    if (!arena_map(&stage->arena, stage->memory.arena_bytes, err))
        return false;
    engine_bind(stage->engine, stage->arena.base, &stage->memory.weights);
    first_touch_stage(stage);
    return true;
}

static bool create_transfers(struct stage *stage, struct error *err)
{
    const struct execution *execution = &stage->execution;
    const struct plan *plan = execution->plan;
    size_t samples =
        (size_t)layout_span(&plan->layout, execution->recipe->batch, stage->group_size, 0, 0)
            .samples;
    int slots = 0;
    stage->first_slot = NEW(int, stage->tables.wiring.channel_count);
    for (int c = 0; c < stage->tables.wiring.channel_count; c++) {
        const struct channel *channel = &stage->tables.wiring.channels[c];
        if (channel->floats * samples > INT_MAX)
            return error_input_coded(err, "message_too_long",
                                     "a message after layer '%s' would exceed MPI's limit of 2^31 "
                                     "values",
                                     graph_unit_name(execution->graph, channel->tensors[0]));
        stage->first_slot[c] = slots;
        if (memory_chunk(&stage->memory, channel->from) ||
            memory_chunk(&stage->memory, channel->to))
            slots += 2 * channel->tensor_count * plan->layout.micro_batches;
    }
    stage->transfers = transfers_create(execution->world, slots, execution->synchronous_sends);
    stage->queue = collective_queue_create(
        stage->tables.collectives.count, stage->arena.base + stage->memory.collective_scratch,
        stage->memory.collective_scratch_bytes, execution->synchronous_sends);
    return true;
}

static struct comm *join_group(const struct stage *stage, const struct rank_group *group)
{
    const struct layout *layout = &stage->execution.plan->layout;
    if (rank_group_place(group, stage->partition) < 0)
        return NULL;
    int *ranks = NULL;
    int count = 0;
    struct member_run run = rank_group_members(group, layout_members(layout), stage->member);
    for (int m = 0; m < run.count; m++)
        for (int i = 0; i < group->partition_count; i++)
            *APPEND(ranks, count) =
                layout_rank(layout, group->partitions[i], run.first + m * run.stride);
    struct comm *comm = comm_subset(stage->execution.world, ranks, count);
    free(ranks);
    return comm;
}

struct collective_call stage_collective(const struct stage *stage, int index)
{
    const struct collective *collective = &stage->tables.collectives.items[index];
    return (struct collective_call){.algorithm = collective->algorithm,
                                    .group = stage->groups[collective->group],
                                    .count = collective->count,
                                    .doubles = collective->doubles,
                                    .urgent = collective->repeats};
}

/* It goes on after a failure, since the ranks of other groups do not know of that. */
static bool prepare_collectives(const struct stage *stage, struct error *err)
{
    bool ok = true;
    for (int c = 0; c < stage->tables.collectives.count; c++) {
        struct collective_call call = stage_collective(stage, c);
        ok &= !call.group || collective_prepare(call, err);
    }
    return ok;
}

static bool take_actions(struct stage *stage, struct error *err)
{
    struct schedule schedule = schedule_copy(&stage->execution.plan->schedule);
    collectives_insert(&schedule, &stage->tables.collectives);
    bool ok = schedule_verify(&schedule, &stage->tables, err);
    const struct action_list *own = &schedule.lists[stage->partition];
    stage->actions = (struct action_list){COPY(own->actions, own->count), own->count};
    schedule_free(&schedule);
    return ok;
}

/* A stored list may wait for the totals only before its update. */
static bool knows_totals_in_time(const struct stage *stage)
{
    int last = stage->execution.plan->layout.micro_batches - 1;
    for (const struct action *action = stage->actions.actions;; action++) {
        if (action->type == ACTION_WAIT_COLLECTIVE &&
            stage->tables.collectives.items[action->collective].purpose == PURPOSE_TOTALS)
            return true;
        if (action_computes(action) && action->type != ACTION_FORWARD && action->micro == last)
            return false;
    }
}

static void find_joins(struct stage *stage)
{
    const struct execution *execution = &stage->execution;
    const struct graph *graph = execution->graph;
    stage->joins = NEW(bool, graph->unit_count);
    if (!joined_update_suits_layout(&execution->plan->layout) || !knows_totals_in_time(stage))
        return;
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++)
        stage->joins[*u] =
            engine_traits(stage->engine, graph->units[*u].kind, PASS_WEIGHT)->updates &&
            joined_update_suits_unit(graph, &graph->units[*u], &execution->recipe->optimizer);
}

bool stage_create(struct stage *stage, const struct execution *execution, const int *other_batches,
                  int count, struct error *err)
{
    const struct plan *plan = execution->plan;
    const struct comm *world = execution->world;
    *stage =
        (struct stage){.execution = *execution, .group_size = graph_group_size(execution->graph)};
    stage->partition = layout_partition_of(&plan->layout, comm_rank(world));
    stage->replica = layout_replica_of(&plan->layout, comm_rank(world));
    stage->member = layout_member_of(&plan->layout, comm_rank(world));
    stage->split = layout_split_of(&plan->layout, comm_rank(world));
    stage->members = comm_split(world, stage->partition, stage->member);
    stage->counts_rows = graph_counts_rows(execution->graph);
    stage->output_count = graph_port_count(execution->graph, true);
    stage->totals = NEW(double, TOTAL_COUNT + stage->output_count);
    stage->units = plan_units(plan, stage->partition, &stage->unit_count);
    /* Tensors cross hosts in blocks of a vector's width, so all must use the narrowest. */
    stage->simd = simd_select((int)-comm_max(world, -simd_select(0)->lanes));

    stage->tables = plan_tables_create(execution->graph, execution->recipe, plan);
    const struct collectives *collectives = &stage->tables.collectives;
    stage->shards = shards_find(execution->graph, collectives, stage->partition);
    stage->norm_count = collectives_norm_count(execution->graph, execution->recipe, plan);
    stage->squares = NEW(double, MAX(stage->norm_count, 1));
    stage->groups = NEW(struct comm *, collectives->group_count);
    for (int g = 0; g < collectives->group_count; g++)
        stage->groups[g] = join_group(stage, &collectives->groups[g]);

    bool ok = prepare_collectives(stage, err) && graph_fits_rank(execution->graph, err) &&
              take_actions(stage, err) && create_engine(stage, other_batches, count, err) &&
              create_arena(stage, err) && create_transfers(stage, err);
    if (ok)
        find_joins(stage);
    return comm_agree(world, ok, err);
}

void stage_destroy(struct stage *stage)
{
    collective_queue_destroy(stage->queue);
    transfers_destroy(stage->transfers);
    comm_free(stage->members);
    for (int g = 0; g < stage->tables.collectives.group_count; g++)
        comm_free(stage->groups[g]);
    free(stage->groups);
    engine_destroy(stage->engine);
    arena_destroy(&stage->arena);
    memory_free(&stage->memory);
    plan_tables_free(&stage->tables);
    free(stage->actions.actions);
    shards_free(&stage->shards);
    free(stage->totals);
    free(stage->squares);
    free(stage->joins);
    free(stage->first_slot);
    free(stage->units);
    *stage = (struct stage){0};
}

int stage_slot(const struct stage *stage, const struct action *action)
{
    bool receives = action->type == ACTION_POST_RECEIVE || action->type == ACTION_WAIT_RECEIVE;
    int message = receives * stage->execution.plan->layout.micro_batches + action->micro;
    return stage->first_slot[action->channel] +
           message * stage->tables.wiring.channels[action->channel].tensor_count;
}

/* Times are stored by position in the plan's list, which may lack the collectives. */
static struct action_list own_trace(const struct stage *stage)
{
    bool all =
        stage->actions.count == stage->execution.plan->schedule.lists[stage->partition].count;
    struct action_list trace = {0};
    for (int i = 0; i < stage->actions.count; i++)
        if (all || !action_is_collective(&stage->actions.actions[i]))
            *APPEND(trace.actions, trace.count) = stage->actions.actions[i];
    return trace;
}

void stage_gather_trace(const struct stage *stage, struct run *run)
{
    const struct plan *plan = stage->execution.plan;
    const struct comm *world = stage->execution.world;
    struct action_list own = own_trace(stage);
    if (comm_rank(world) != 0) {
        if (stage->member == 0)
            comm_send(world, 0, own.actions, (size_t)own.count * sizeof *own.actions);
        free(own.actions);
        return;
    }
    run->trace_count = plan->layout.partitions;
    run->trace = NEW(struct action_list, run->trace_count);
    run->trace[0] = own;
    for (int p = 1; p < run->trace_count; p++) {
        int count = plan->schedule.lists[p].count;
        run->trace[p] = (struct action_list){NEW(struct action, count), count};
        comm_receive(world, layout_rank(&plan->layout, p, 0), run->trace[p].actions,
                     (size_t)count * sizeof(struct action));
    }
}
