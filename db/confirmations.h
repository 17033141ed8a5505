/* The benchmarks that a search's own command ran, to confirm its closest plans. */
#pragma once

#include "db/database.h"

/* The latest search that so ran a plan which equals this one, or 0. */
int64_t find_confirming_search(struct database *db, int64_t plan_id);

/* That search's steps for the plan, in order and at the profile's speed. Returns their number. */
int load_confirming_steps(struct database *db, int64_t search_id, int64_t plan_id, double *steps_s,
                          int most);
