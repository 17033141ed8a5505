/* A machine with its links, which profiles and searches both have. */
#pragma once

#include "db/database.h"
#include "machine/machine.h"

int64_t machine_insert(struct database *db, const struct machine *machine);
void machine_select(struct database *db, int64_t id, struct machine *machine);

void machine_insert_links(struct database *db, int64_t id, const struct link_cost *costs,
                          int count);
struct link_cost *machine_select_links(struct database *db, int64_t id, int *count);
