/* What a study answers. answers.sql works it out, for reports and figures alike. */
#pragma once

#include "db/database.h"

/* The work that a study plans for. */
struct goal {
    int64_t samples; /* in an epoch, or 0 if that is not known */
    int epochs;
    double least_efficiency; /* of the recommended plan, from 0 to 1 */
};

/* Of one search's chosen plan. A number that does not apply is NaN. */
struct answer {
    int64_t plan_id;
    double training_s, node_hours, efficiency;
    bool recommended;
    char counted_in[8]; /* "nodes" or "cores" */
    char limited_by[16], remedy[128];
};

void store_goal(struct database *db, int64_t study_id, const struct goal *goal);

/* In the order of the study's searches. The caller frees them. */
struct answer *load_answers(struct database *db, int64_t study_id, int *count);
