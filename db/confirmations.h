/* The benchmarks that a search's own command ran, to confirm its closest plans. */
#pragma once

#include "db/database.h"

/* As it was measured, and scaled by the probe to the profile's speed. */
struct confirming_step {
    double measured_s, scaled_s;
};

/* The latest search that so ran a plan which equals this one, or 0. */
int64_t find_confirming_search(struct database *db, int64_t plan_id);

/* That search's steps for the plan, in order. Returns their number. */
int load_confirming_steps(struct database *db, int64_t search_id, int64_t plan_id,
                          struct confirming_step *steps, int most);
