#include "schedule/tables.h"

#include <stdlib.h>

static struct program compile(const struct graph *graph, const struct plan *plan,
                              const struct plan_tables *tables, int c)
{
    int *units = NEW(int, plan->chunks[c].unit_count);
    for (int i = 0; i < plan->chunks[c].unit_count; i++)
        units[i] = plan->chunks[c].first_unit + i;
    struct chunk chunk =
        chunk_compile(&(struct chunk_spec){.graph = graph,
                                           .wiring = &tables->wiring,
                                           .chunk = c,
                                           .units = units,
                                           .unit_count = plan->chunks[c].unit_count,
                                           .split = plan->schedule.split,
                                           .segments = plan->chunks[c].segments,
                                           .narrows = plan->chunks[c].narrows,
                                           .collectives = &tables->collectives});
    struct program program = chunk.program;
    chunk.program = (struct program){0};
    chunk_free(&chunk);
    free(units);
    return program;
}

struct plan_tables plan_tables_create(const struct graph *graph, const struct recipe *recipe,
                                      const struct plan *plan)
{
    struct plan_tables tables = {.wiring = plan_wiring(plan, graph),
                                 .collectives = collectives_find(graph, recipe, plan),
                                 .programs = NEW(struct program, plan->schedule.chunks)};
    for (int c = 0; c < plan->schedule.chunks; c++)
        if (tables.collectives.chunks[c].count || tables.collectives.chunks[c].waves.count ||
            plan->chunks[c].narrows)
            tables.programs[c] = compile(graph, plan, &tables, c);
    return tables;
}

struct plan_tables plan_tables_empty(int chunks, int members)
{
    return (struct plan_tables){.wiring = wiring_empty(chunks),
                                .collectives = collectives_empty(chunks, members),
                                .programs = NEW(struct program, chunks)};
}

void plan_tables_free(struct plan_tables *tables)
{
    for (int c = 0; c < tables->wiring.chunk_count; c++)
        program_free(&tables->programs[c]);
    free(tables->programs);
    wiring_free(&tables->wiring);
    collectives_free(&tables->collectives);
    *tables = (struct plan_tables){0};
}
