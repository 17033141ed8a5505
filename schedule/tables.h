/* What a plan's actions refer to by number. None of it is stored: the planner and every rank derive
 * the same tables. */
#pragma once

#include "schedule/chunk.h"

struct plan_tables {
    struct wiring wiring;
    struct collectives collectives;
    /* For each chunk, its instructions with unplaced buffers. Empty if it starts no collective,
     * and converts nothing. */
    struct program *programs;
};

struct plan_tables plan_tables_create(const struct graph *graph, const struct recipe *recipe,
                                      const struct plan *plan);

/* Without a graph: no channels, collectives or instructions until they are added. */
struct plan_tables plan_tables_empty(int chunks, int members);

void plan_tables_free(struct plan_tables *tables);
