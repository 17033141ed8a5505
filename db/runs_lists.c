/* Which plans there are to run, and which runs they have. */
#include "db/private.h"
#include "db/runs.h"

int64_t find_plan_token(struct database *db, int64_t plan_id)
{
    return sql_run(db, "SELECT token FROM plan WHERE id = ?", "l", plan_id);
}

int64_t find_plan_by_token(struct database *db, int64_t token)
{
    return sql_run(db, "SELECT id FROM plan WHERE token = ?", "l", token);
}

int64_t find_plan_of_run(struct database *db, int64_t run_id)
{
    return sql_run(db, "SELECT plan_id FROM run WHERE id = ?", "l", run_id);
}

struct listed_plan *list_plans(struct database *db, int *count)
{
    sqlite3_stmt *rows = sql_start(
        db,
        "SELECT plan.id, search_id, first_equal, plan.hosts, place, "
        "  plan.id = default_plan_id AS is_default, "
        "  plan.id IN (SELECT plan_id FROM baseline) AS is_baseline "
        "FROM plan JOIN search ON search.id = search_id "
        "JOIN (SELECT plan_id, min(other_id) AS first_equal FROM equal_plan GROUP BY plan_id) "
        "  ON plan_id = plan.id "
        "ORDER BY NOT (is_default OR is_baseline), plan.id",
        "");
    struct listed_plan *plans = NULL;
    for (*count = 0; sql_next(db, rows);)
        *APPEND(plans, *count) =
            (struct listed_plan){sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1),
                                 sqlite3_column_int64(rows, 2), sqlite3_column_int(rows, 3),
                                 sqlite3_column_int(rows, 4),   sqlite3_column_int(rows, 5),
                                 sqlite3_column_int(rows, 6)};
    return plans;
}

static int64_t *read_ids(struct database *db, sqlite3_stmt *rows, int *count)
{
    int64_t *ids = NULL;
    for (*count = 0; sql_next(db, rows);)
        *APPEND(ids, *count) = sqlite3_column_int64(rows, 0);
    return ids;
}

int64_t *list_timed_runs(struct database *db, const struct graph *graph, int *count)
{
    sqlite3_stmt *rows =
        sql_start(db,
                  "SELECT timed_run.id FROM timed_run JOIN plan ON plan.id = plan_id "
                  "JOIN search ON search.id = search_id JOIN model ON model.id = model_id "
                  "WHERE digest = ? ORDER BY timed_run.id DESC",
                  "l", (int64_t)graph_digest(graph));
    return read_ids(db, rows, count);
}

int64_t *list_benchmarks(struct database *db, int64_t plan_id, const struct run *like, bool timed,
                         int *count)
{
    sqlite3_stmt *rows = sql_start(
        db,
        "SELECT run_id FROM equal_plan JOIN runs ON runs.plan_id = other_id "
        "WHERE equal_plan.plan_id = ? AND kind = 'benchmark' AND status = 'done' AND timed = ? "
        "AND cpu_model = ? AND simd = ? AND hpf_version = ? AND onednn_version = ? "
        "AND mpi_version = ? ORDER BY step_s",
        "littttt", plan_id, timed, like->cpu_model, like->versions.simd, like->versions.hpf,
        like->versions.onednn, like->versions.mpi);
    return read_ids(db, rows, count);
}

void store_missing_comparisons(struct database *db)
{
    sql_run(db,
            "INSERT OR IGNORE INTO comparison "
            "SELECT own.id, baseline.name, "
            "  CASE WHEN max(own.id = other.id) THEN own.id ELSE max(other.id) END "
            "FROM timed_run AS own "
            "JOIN timed_run AS other "
            "  USING (cpu_model, simd, hpf_version, onednn_version, mpi_version) "
            "JOIN plan ON plan.id = own.plan_id "
            "JOIN baseline ON baseline.search_id = plan.search_id "
            "JOIN equal_plan ON equal_plan.plan_id = baseline.plan_id AND other_id = other.plan_id "
            "GROUP BY own.id, baseline.name",
            "");
}
