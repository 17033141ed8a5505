/* Databases of made-up plans, which need no measuring. */
#pragma once

#include "db/store.h"
#include "tests/planner/scenario.h"

/* Adds a search. The caller frees the result. */
struct scenario *store_scenario(const char *path);

/* The first column of the last row, or -1. */
long query(const char *path, const char *sql);
