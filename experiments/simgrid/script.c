/* script PLAN.db PLAN_ID FOLDER: writes each rank's stored actions as a script for replay.c.
 * Computation keeps its simulated length. Of messages and hops only peers and sizes are written. */
#include "base/numbers.h"
#include "db/store.h"
#include "planner/node.h"
#include "schedule/tables.h"

#include <stdio.h>
#include <stdlib.h>

struct script {
    const struct graph *graph;
    const struct plan *plan;
    const struct plan_tables *tables;
    int batch, rank, partition, replica;
    FILE *file;
};

struct script_line {
    char letter;
    int slot, tag, to, from;
    size_t out_bytes, in_bytes;
    double delay_s;
};

static void put(const struct script *script, struct script_line line)
{
    fprintf(script->file, "%c %d %d %d %zu %d %zu %.0f\n", line.letter, line.slot, line.tag,
            line.to, line.out_bytes, line.from, line.in_bytes, 1e9 * line.delay_s);
}

static void put_message(const struct script *script, const struct action *action)
{
    const struct plan *plan = script->plan;
    const struct channel *channel = &script->tables->wiring.channels[action->channel];
    bool sends = action->chunk == channel->from;
    int other = plan->schedule.partition_of[sends ? channel->to : channel->from];
    int peer = layout_rank(&plan->layout, other, script->replica);
    struct span span = layout_span(&plan->layout, script->batch, graph_group_size(script->graph),
                                   script->replica, action->micro);
    size_t bytes = channel_sample_bytes(channel) * (size_t)span.samples;
    /* Its slot is the position of its post. */
    int slot = 0;
    for (const struct action *own = plan->schedule.lists[script->partition].actions;
         !action_communicates(own) || own->channel != action->channel ||
         own->chunk != action->chunk || own->micro != action->micro;
         own++)
        slot++;
    bool posts = action->type == ACTION_SEND || action->type == ACTION_POST_RECEIVE;
    put(script, (struct script_line){.letter = posts ? 'm' : 'w',
                                     .slot = slot,
                                     .tag = 2 * action->channel,
                                     .to = peer,
                                     .from = peer,
                                     .out_bytes = sends ? bytes : 0,
                                     .in_bytes = sends ? 0 : bytes});
}

/* The ranks of this one's group, ascending. The caller frees them. */
static int *members_of(const struct script *script, int collective, int *place)
{
    const struct layout *layout = &script->plan->layout;
    const struct rank_group *group = collectives_group(&script->tables->collectives, collective);
    int *members = NEW(int, layout_ranks(layout));
    for (int rank = 0, count = 0; rank < layout_ranks(layout); rank++) {
        *place = rank == script->rank ? count : *place;
        if (rank_group_place(group, layout_partition_of(layout, rank)) >= 0 &&
            (group->all_members || layout_replica_of(layout, rank) == script->replica))
            members[count++] = rank;
    }
    return members;
}

static size_t values_in(const struct collective *collective, int ranks, int first, int shares)
{
    size_t values = 0;
    for (int share = first; share < first + shares; share++)
        values += algorithm_share(collective->count, ranks, share % ranks).count;
    return values;
}

/* In segments, as comm/hops.c. */
static void put_start(const struct script *script, int index)
{
    const struct collective *collective = &script->tables->collectives.items[index];
    int ranks = collectives_ranks(&script->tables->collectives, index);
    if (ranks == 1)
        return;
    size_t value_bytes = collective_value_bytes(collective);
    const struct algorithm *pattern = collective->algorithm;
    if (pattern->method == METHOD_NODE)
        pattern = algorithm_across_hosts(pattern->kind, ranks, collective->count * value_bytes);
    int place = 0;
    int *members = members_of(script, index, &place);
    for (int h = 0; h < pattern->hop_count(ranks); h++) {
        struct hop hop = pattern->hop(place, ranks, h);
        size_t out = values_in(collective, ranks, hop.out_first, hop.out_count);
        size_t in = values_in(collective, ranks, hop.in_first, hop.in_count);
        do {
            struct script_line line = {.letter = 'h',
                                       .tag = 2 * index + 1,
                                       .to = members[hop.to],
                                       .from = members[hop.from],
                                       .out_bytes = MIN(out, SEGMENT_VALUES) * value_bytes,
                                       .in_bytes = MIN(in, SEGMENT_VALUES) * value_bytes};
            line.delay_s = hop.adds * 2 * (double)line.in_bytes / NODE_CORE_BYTES_PER_S;
            put(script, line);
            out -= MIN(out, SEGMENT_VALUES);
            in -= MIN(in, SEGMENT_VALUES);
        } while (out || in);
    }
    put(script, (struct script_line){.letter = 'c', .slot = index});
    free(members);
}

/* They start only now, since hpf gives a described network no credit for overlap. */
static void put_all(const struct script *script, enum purpose purpose)
{
    const struct collectives *collectives = &script->tables->collectives;
    for (int waits = 0; waits < 2; waits++)
        for (int c = 0; c < collectives->count; c++) {
            if (collectives->items[c].purpose != purpose ||
                rank_group_place(collectives_group(collectives, c), script->partition) < 0)
                continue;
            if (waits)
                put(script, (struct script_line){.letter = 'f', .slot = c});
            else
                put_start(script, c);
        }
}

static void put_action(const struct script *script, const struct action *action)
{
    double update_s = script->plan->breakdowns[script->partition].update_s;
    if (action_computes(action))
        put(script,
            (struct script_line){.letter = 'd', .delay_s = action->end_s - action->start_s});
    else if (action_communicates(action))
        put_message(script, action);
    else if (action->type == ACTION_START_COLLECTIVE)
        put_start(script, action->collective);
    else if (action->type == ACTION_WAIT_COLLECTIVE)
        put(script, (struct script_line){.letter = 'f', .slot = action->collective});
    else if (action->type == ACTION_UPDATE)
        put(script, (struct script_line){.letter = 'd', .delay_s = update_s});
    else
        put_all(script, action->type == ACTION_REDUCE ? PURPOSE_BUCKET : PURPOSE_GATHER);
}

static bool check_messages_only(const struct script *script, struct error *err)
{
    const struct collectives *collectives = &script->tables->collectives;
    for (int c = 0; c < collectives->count; c++) {
        const struct collective *own = &collectives->items[c];
        bool hops = own->algorithm->method == METHOD_HOPS ||
                    (own->algorithm->method == METHOD_NODE &&
                     layout_ranks_per_host(&script->plan->layout) == 1);
        if (collectives_ranks(collectives, c) > 1 && (own->repeats || !hops))
            return error_input(err, "%s by %s cannot be replayed", purpose_names[own->purpose],
                               own->algorithm->name);
    }
    return true;
}

static bool write_scripts(struct script script, const char *folder, struct error *err)
{
    const struct layout *layout = &script.plan->layout;
    for (; script.rank < layout_ranks(layout); script.rank++) {
        script.partition = layout_partition_of(layout, script.rank);
        script.replica = layout_replica_of(layout, script.rank);
        char *path = text_format("%s/%d", folder, script.rank);
        script.file = fopen(path, "we");
        free(path);
        const struct action_list *list = &script.plan->schedule.lists[script.partition];
        for (int i = 0; script.file && i < list->count; i++)
            put_action(&script, &list->actions[i]);
        if (!script.file || fclose(script.file) != 0)
            return error_input(err, "cannot write into %s", folder);
    }
    return true;
}

static bool write_plan(struct database *db, int64_t id, const char *folder, struct error *err)
{
    struct search search = {0};
    struct graph graph = {0};
    struct plan plan = {0};
    load_search(db, find_search_of(db, id), &search);
    load_model(db, find_model_of(db, id), &search.recipe, &graph);
    load_plan(db, id, &graph, &plan);
    bool ok =
        database_check(db, err) &&
        (plan.layout.splits == 1 || error_input(err, "a plan with splits cannot be replayed"));
    if (ok) {
        struct plan_tables tables = plan_tables_create(&graph, &search.recipe, &plan);
        struct script script = {
            .graph = &graph, .plan = &plan, .tables = &tables, .batch = search.recipe.batch};
        ok = check_messages_only(&script, err) && write_scripts(script, folder, err);
        plan_tables_free(&tables);
    }
    plan_free(&plan);
    graph_free(&graph);
    free(search.links);
    return ok;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    int64_t id = 0;
    if (argc != 4 || !text_parse_integer(argv[2], &id)) {
        fputs("usage: script PLAN.db PLAN_ID FOLDER\n", stderr);
        return 2;
    }
    struct database *db = database_open(argv[1], &err);
    bool ok = db && write_plan(db, id, argv[3], &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    database_close(db);
    return !ok;
}
