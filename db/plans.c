/* A plan with its chunks, kernels and action lists. */
#include "base/numbers.h"
#include "db/private.h"
#include "db/store.h"
#include "schedule/generator.h"

#include <math.h>
#include <stdlib.h>

#define LAYOUT_COLUMN(member) COLUMN_AS(#member, struct plan, layout.member)

static const struct column plan_columns[] = {
    COLUMN(struct plan, search_id),
    COLUMN_AS("graph_id", struct plan, model_id),
    LAYOUT_COLUMN(partitions),
    LAYOUT_COLUMN(replicas),
    LAYOUT_COLUMN(splits),
    LAYOUT_COLUMN(micro_batches),
    LAYOUT_COLUMN(threads),
    LAYOUT_COLUMN(hosts),
    LAYOUT_COLUMN(schedule),
    LAYOUT_COLUMN(replicas_together),
    LAYOUT_COLUMN(norm_replicas),
    LAYOUT_COLUMN(sharded),
    COLUMN(struct plan, oversubscribed),
    COLUMN(struct plan, predicted_step_s),
    COLUMN(struct plan, predicted_low_s),
    COLUMN(struct plan, predicted_high_s),
    COLUMN(struct plan, extrapolations),
    COLUMN(struct plan, predicted_peak_bytes),
    COLUMN(struct plan, predicted_host_bytes),
};
static const struct table plans = TABLE("plan", "strategy, recompute", plan_columns);

static const struct column chunk_columns[] = {
    COLUMN(struct plan_chunk, first_unit), COLUMN(struct plan_chunk, unit_count),
    COLUMN(struct plan_chunk, segments),   COLUMN(struct plan_chunk, rounds),
    COLUMN(struct plan_chunk, narrows),
};
static const struct table chunks = TABLE("plan_chunk", "plan_id, chunk, partition", chunk_columns);

static const struct column breakdown_columns[] = {
    COLUMN(struct breakdown, compute_s),       COLUMN(struct breakdown, transfer_s),
    COLUMN(struct breakdown, bubble_s),        COLUMN(struct breakdown, allreduce_s),
    COLUMN(struct breakdown, update_s),        COLUMN(struct breakdown, weight_bytes),
    COLUMN(struct breakdown, optimizer_bytes), COLUMN(struct breakdown, activation_bytes),
    COLUMN(struct breakdown, buffer_bytes),    COLUMN(struct breakdown, process_bytes),
};
static const struct table breakdowns =
    TABLE("plan_partition", "plan_id, partition", breakdown_columns);

static const struct column kernel_columns[] = {
    COLUMN_AS("forward", struct kernel_choice, name[PASS_FORWARD]),
    COLUMN_AS("input_gradient", struct kernel_choice, name[PASS_BACKWARD]),
    COLUMN_AS("weight_gradient", struct kernel_choice, name[PASS_WEIGHT]),
};
static const struct table kernels =
    TABLE("plan_kernel", "plan_id, partition, kind", kernel_columns);

static const struct column algorithm_columns[] = {
    ENUM_COLUMN("kind", struct algorithm_choice, kind, collective_kind_names),
    COLUMN(struct algorithm_choice, partitions),
    COLUMN(struct algorithm_choice, ranks),
    COLUMN(struct algorithm_choice, urgent),
    COLUMN(struct algorithm_choice, most_bytes),
};
static const struct table algorithms =
    TABLE("plan_algorithm", "plan_id, algorithm", algorithm_columns);

/* A study of a cluster has millions of actions. The view named_action spells these out. */
static const char *const action_letters[ACTION_TYPE_COUNT] = {
    [ACTION_FORWARD] = "F",         [ACTION_BACKWARD] = "B",         [ACTION_INPUT_GRADIENT] = "I",
    [ACTION_WEIGHT_GRADIENT] = "W", [ACTION_POST_RECEIVE] = "R",     [ACTION_SEND] = "S",
    [ACTION_WAIT_RECEIVE] = "r",    [ACTION_WAIT_SEND] = "s",        [ACTION_REDUCE] = "A",
    [ACTION_UPDATE] = "U",          [ACTION_START_COLLECTIVE] = "C", [ACTION_WAIT_COLLECTIVE] = "c",
    [ACTION_GATHER] = "G",
};

static const struct column action_columns[] = {
    ENUM_COLUMN("letter", struct action, type, action_letters),
    COLUMN(struct action, chunk),
    COLUMN(struct action, micro),
    COLUMN(struct action, channel),
    COLUMN(struct action, start_s),
    COLUMN(struct action, end_s),
};
static const struct table actions =
    TABLE("plan_action", "plan_id, partition, position", action_columns);

static void store_partition(struct database *db, const struct graph *graph, const struct plan *plan,
                            int p)
{
    rows_insert(db, &breakdowns, &plan->breakdowns[p], "li", plan->id, p);
    int count = 0;
    int *units = plan_units(plan, p, &count);
    bool *stored = NEW(bool, graph->kind_count);
    for (int i = 0; i < count; i++) {
        int kind = graph->units[units[i]].kind;
        if (!stored[kind])
            rows_insert(db, &kernels, &plan->kernels[p * graph->kind_count + kind], "lii", plan->id,
                        p, kind);
        stored[kind] = true;
    }
    free(stored);
    free(units);
    for (int i = 0; i < plan->schedule.lists[p].count; i++) {
        struct action action = plan->schedule.lists[p].actions[i];
        if (action.end_s == action.start_s)
            action.end_s = NAN;
        rows_insert(db, &actions, &action, "lii", plan->id, p, i);
    }
}

void store_plan(struct database *db, const struct graph *graph, struct plan *plan)
{
    plan->layout.splits = layout_splits(&plan->layout);
    plan->id =
        rows_insert(db, &plans, plan, "tt", layout_strategy(&plan->layout), plan_recompute(plan));
    for (int c = 0; c < plan->schedule.chunks; c++)
        rows_insert(db, &chunks, &plan->chunks[c], "lii", plan->id, c,
                    plan->schedule.partition_of[c]);
    for (int p = 0; p < plan->layout.partitions; p++)
        store_partition(db, graph, plan, p);
    for (int i = 0; i < plan->algorithm_count; i++)
        rows_insert(db, &algorithms, &plan->algorithms[i], "lt", plan->id,
                    plan->algorithms[i].algorithm->name);
}

static void load_chunks(struct database *db, const struct graph *graph, struct plan *plan)
{
    plan->chunks = NEW(struct plan_chunk, plan->schedule.chunks);
    sqlite3_stmt *rows =
        rows_select(db, &chunks, "WHERE plan_id = ? ORDER BY chunk", "l", plan->id);
    int64_t next_unit = 0;
    for (struct plan_chunk *chunk = plan->chunks; chunk < plan->chunks + plan->schedule.chunks;
         chunk++) {
        bool found = rows_next(db, &chunks, rows, chunk);
        sql_expect(db,
                   found && chunk->first_unit == next_unit && chunk->unit_count > 0 &&
                       chunk->segments >= 0,
                   "a plan's chunks");
        next_unit += chunk->unit_count;
    }
    sql_expect(db, next_unit == graph->unit_count, "a plan's chunks");
}

static void load_partition(struct database *db, const struct graph *graph, struct plan *plan, int p)
{
    static const char own[] = "WHERE plan_id = ? AND partition = ? ORDER BY 1, 2, 3";
    rows_next(db, &breakdowns, rows_select(db, &breakdowns, own, "li", plan->id, p),
              &plan->breakdowns[p]);
    sqlite3_stmt *rows = rows_select(db, &kernels, own, "li", plan->id, p);
    for (struct kernel_choice choice = {0}; rows_next(db, &kernels, rows, &choice);) {
        int kind = sqlite3_column_int(rows, 2);
        if (sql_expect(db, kind >= 0 && kind < graph->kind_count, "a plan's kernels"))
            plan->kernels[p * graph->kind_count + kind] = choice;
    }
    struct action_list *list = &plan->schedule.lists[p];
    rows = rows_select(db, &actions, own, "li", plan->id, p);
    for (struct action action = {0}; rows_next(db, &actions, rows, &action);) {
        if (isnan(action.end_s))
            action.end_s = action.start_s;
        *APPEND(list->actions, list->count) = action;
    }
}

static void load_algorithms(struct database *db, struct plan *plan)
{
    sqlite3_stmt *rows = rows_select(db, &algorithms, "WHERE plan_id = ?", "l", plan->id);
    for (struct algorithm_choice choice = {0}; rows_next(db, &algorithms, rows, &choice);) {
        choice.algorithm = algorithm_find(choice.kind, sql_text(rows, 1));
        if (sql_expect(db, choice.algorithm != NULL, "a plan's algorithms"))
            *APPEND(plan->algorithms, plan->algorithm_count) = choice;
    }
}

void load_plan(struct database *db, int64_t id, const struct graph *graph, struct plan *plan)
{
    *plan = (struct plan){.id = id};
    const struct layout *layout = &plan->layout;
    bool found = rows_next(db, &plans, rows_select(db, &plans, "WHERE id = ?", "l", id), plan);
    const struct generator *generator = generator_find(layout->schedule);
    bool sane = found && generator && layout->partitions > 0 &&
                layout->partitions <= graph->unit_count && layout->replicas > 0 &&
                layout->micro_batches > 0 && layout->threads > 0 && layout->hosts > 0 &&
                layout->replicas % layout_norm_replicas(layout) == 0 &&
                layout->splits == MAX(graph->splits, 1);
    if (!sql_expect(db, sane, "a plan's layout"))
        return;
    plan->schedule = generator_frame(generator, layout->partitions, layout->micro_batches);
    plan->breakdowns = NEW(struct breakdown, layout->partitions);
    plan->kernels = NEW(struct kernel_choice, layout->partitions * graph->kind_count);
    load_chunks(db, graph, plan);
    load_algorithms(db, plan);
    for (int p = 0; p < layout->partitions; p++)
        load_partition(db, graph, plan, p);
}
