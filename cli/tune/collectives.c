#include "cli/tune/collectives.h"

#include "cli/report.h"
#include "planner/allreduce_table.h"

#include <stdlib.h>
#include <string.h>

static void print_json(const struct allreduce_table *times)
{
    for (int a = 0; a < ALGORITHM_COUNT; a++)
        for (int s = 0; s < ALLREDUCE_SIZES; s++)
            report_json(json_pack("{s:s, s:I, s:f, s:b}", "algorithm",
                                  algorithm_at(COLLECTIVE_ALLREDUCE, a)->name, "bytes",
                                  (json_int_t)times->bytes[s], "predicted_s", times->seconds[s][a],
                                  "simulated", true));
}

static void print_table(const struct allreduce_table *times)
{
    struct text_table table = {.columns = 1 + ALGORITHM_COUNT};
    char alignment[1 + ALGORITHM_COUNT];
    memset(alignment, 'r', sizeof alignment);
    table_add(&table, "bytes");
    for (int a = 0; a < ALGORITHM_COUNT; a++)
        table_add(&table, "%s", algorithm_at(COLLECTIVE_ALLREDUCE, a)->name);
    for (int s = 0; s < ALLREDUCE_SIZES; s++) {
        table_add(&table, "%zu", times->bytes[s]);
        for (int a = 0; a < ALGORITHM_COUNT; a++)
            table_add(&table, "%.1f", 1e6 * times->seconds[s][a]);
    }
    report_table(&table, alignment);
}

static bool check_ranks(const struct machine *machine, int64_t nodes, int ranks_per_node,
                        struct error *err)
{
    const int most_ranks = 1 << 24;
    if (ranks_per_node > machine->cores)
        return error_input(err, "--ranks-per-node is %d, and a node of %s has %s", ranks_per_node,
                           machine->name, text_count(machine->cores, "core", "cores").text);
    return nodes <= most_ranks / ranks_per_node ||
           error_input(err, "hpf plans for at most 2^24 ranks");
}

bool collectives_print(const struct collectives_question *question, struct error *err)
{
    int64_t nodes = 1;
    if (!question->machine)
        return error_input(err, "--collectives needs a --machine");
    if (question->nodes && (!text_parse_integer(question->nodes, &nodes) || nodes < 1))
        return error_input(err,
                           "with --collectives, --nodes takes one positive whole number, not '%s'",
                           question->nodes);
    struct described described;
    if (!described_read(question->machine, &described, err))
        return false;
    const struct machine *machine = &described.machine;
    int ranks_per_node = question->ranks_per_node ? question->ranks_per_node : machine->cores;
    bool ok = check_ranks(machine, nodes, ranks_per_node, err);
    if (ok && !question->json)
        printf("Simulated microseconds of one allreduce on %s of %s, with %s on each\n\n",
               text_count(nodes, "node", "nodes").text, machine->name,
               text_count(ranks_per_node, "rank", "ranks").text);
    if (ok) {
        struct allreduce_table times = allreduce_table_for(&described, (int)nodes, ranks_per_node);
        (question->json ? print_json : print_table)(&times);
    }
    free(described.links);
    return ok;
}
