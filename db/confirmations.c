#include "db/confirmations.h"

#include "db/private.h"

#define CONFIRMING_RUNS                                                                            \
    "FROM equal_plan JOIN timed_run ON timed_run.plan_id = other_id "                              \
    "JOIN plan ON plan.id = other_id JOIN search ON search.id = search_id "                        \
    "WHERE equal_plan.plan_id = ? AND timed_run.command = search.command AND adjusted_step_s > 0 "

int64_t find_confirming_search(struct database *db, int64_t plan_id)
{
    return sql_run(db, "SELECT max(search_id) " CONFIRMING_RUNS, "l", plan_id);
}

int load_confirming_steps(struct database *db, int64_t search_id, int64_t plan_id,
                          struct confirming_step *steps, int most)
{
    sqlite3_stmt *rows =
        sql_start(db,
                  "SELECT step_s, step_s * predicted_step_s / adjusted_step_s " CONFIRMING_RUNS
                  "AND search_id = ? ORDER BY timed_run.id LIMIT ?",
                  "lli", plan_id, search_id, most);
    int count = 0;
    while (sql_next(db, rows))
        steps[count++] = (struct confirming_step){.measured_s = sqlite3_column_double(rows, 0),
                                                  .scaled_s = sqlite3_column_double(rows, 1)};
    return count;
}
