#include "db/runs.h"

#include "db/private.h"
#include "db/store.h"

static const struct column run_columns[] = {
    COLUMN(struct run, plan_id),
    COLUMN(struct run, token),
    COLUMN(struct run, plan_token),
    COLUMN(struct run, created),
    COLUMN(struct run, kind),
    COLUMN(struct run, error),
    COLUMN(struct run, synchronous_sends),
    COLUMN(struct run, oversubscribed),
    VERSION_COLUMNS(struct run),
    COLUMN(struct run, cpu_model),
    COLUMN(struct run, command),
    COLUMN(struct run, data),
    COLUMN(struct run, output),
    COLUMN(struct run, checkpoint),
    COLUMN(struct run, resumed_at),
    COLUMN(struct run, seed),
    COLUMN(struct run, steps),
    COLUMN(struct run, loss),
    COLUMN(struct run, tested),
    COLUMN(struct run, test_loss),
    COLUMN(struct run, test_accuracy),
    COLUMN(struct run, step_s),
    COLUMN(struct run, step_spread),
    COLUMN(struct run, images_per_s),
    COLUMN(struct run, peak_bytes),
    COLUMN(struct run, disturbed),
    COLUMN(struct run, adjusted_step_s),
    COLUMN(struct run, first_step_s),
    COLUMN(struct run, reading_s),
};
static const struct table runs = TABLE("run", "status, id", run_columns);

static const struct column epoch_columns[] = {
    COLUMN(struct run_epoch, epoch),
    COLUMN(struct run_epoch, steps),
    COLUMN(struct run_epoch, seconds),
    COLUMN(struct run_epoch, loss),
    COLUMN(struct run_epoch, accuracy),
    COLUMN(struct run_epoch, validation_loss),
    COLUMN(struct run_epoch, validation_accuracy),
    COLUMN(struct run_epoch, test_loss),
    COLUMN(struct run_epoch, test_accuracy),
};
static const struct table epochs = TABLE("run_epoch", "run_id", epoch_columns);

static const struct column metric_columns[] = {
    COLUMN(struct run_metric, epoch),
    COLUMN(struct run_metric, split),
    COLUMN(struct run_metric, name),
    COLUMN(struct run_metric, value),
};
static const struct table metrics = TABLE("run_metric", "run_id, position", metric_columns);

static const struct column rank_columns[] = {
    COLUMN(struct run_rank, partition), COLUMN(struct run_rank, replica),
    COLUMN(struct run_rank, host),      COLUMN(struct run_rank, peak_bytes),
    COLUMN(struct run_rank, probe_s),
};
static const struct table ranks = TABLE("run_rank", "run_id, rank, cpus", rank_columns);

static const struct column action_columns[] = {COLUMN(struct action, start_s),
                                               COLUMN(struct action, end_s)};
static const struct table actions =
    TABLE("run_action", "run_id, partition, position", action_columns);

/* A run that was given up for lost may yet report that it finished. */
static int finality(enum run_status status)
{
    return status == RUN_RUNNING ? 0 : status == RUN_FAILED ? 1 : 2;
}

bool runs_supersede(struct database *db, int64_t token, enum run_status status)
{
    static const char *const removals[] = {
        "DELETE FROM run_epoch WHERE run_id = ?",  "DELETE FROM run_step WHERE run_id = ?",
        "DELETE FROM run_rank WHERE run_id = ?",   "DELETE FROM run_action WHERE run_id = ?",
        "DELETE FROM run_metric WHERE run_id = ?", "DELETE FROM run WHERE id = ?"};
    sqlite3_stmt *row = sql_start(db, "SELECT id, status FROM run WHERE token = ?", "l", token);
    if (!sql_next(db, row))
        return true;
    int64_t id = sqlite3_column_int64(row, 0);
    bool supersedes = finality(status) > finality(run_status_named(sql_text(row, 1)));
    sqlite3_reset(row);
    for (int i = 0; supersedes && i < COUNT_OF(removals); i++)
        sql_run(db, removals[i], "l", id);
    return supersedes;
}

void store_run(struct database *db, struct run *run)
{
    run->id = sql_run(db,
                      "SELECT coalesce((SELECT id FROM run WHERE token = ?), "
                      "(SELECT max(id) + 1 FROM run), 1)",
                      "l", run->token);
    if (!runs_supersede(db, run->token, run->status))
        return;
    rows_insert(db, &runs, run, "tl", run_status_names[run->status], run->id);
    for (int i = 0; i < run->epoch_count; i++)
        rows_insert(db, &epochs, &run->epochs[i], "l", run->id);
    for (int i = 0; i < run->metric_count; i++)
        rows_insert(db, &metrics, &run->metrics[i], "li", run->id, i);
    for (int i = 0; i < run->time_count; i++)
        sql_run(db, "INSERT INTO run_step VALUES (?, ?, ?)", "lir", run->id, i, run->times_s[i]);
    for (int r = 0; r < run->rank_count; r++)
        rows_insert(db, &ranks, &run->ranks[r], "lit", run->id, r,
                    run->ranks[r].cpus ? run->ranks[r].cpus : "");
    for (int p = 0; p < run->trace_count; p++)
        for (int i = 0; i < run->trace[p].count; i++)
            rows_insert(db, &actions, &run->trace[p].actions[i], "lii", run->id, p, i);
}

void load_run(struct database *db, int64_t id, struct run *run)
{
    *run = (struct run){.id = id};
    sqlite3_stmt *rows = rows_select(db, &runs, "WHERE id = ?", "l", id);
    if (!sql_expect(db, rows_next(db, &runs, rows, run), "a run is missing"))
        return;
    run->status = run_status_named(sql_text(rows, 0));
    rows = rows_select(db, &epochs, "WHERE run_id = ? ORDER BY epoch", "l", id);
    for (struct run_epoch epoch = {0}; rows_next(db, &epochs, rows, &epoch);)
        *APPEND(run->epochs, run->epoch_count) = epoch;
    rows = rows_select(db, &metrics, "WHERE run_id = ? ORDER BY position", "l", id);
    for (struct run_metric metric = {0}; rows_next(db, &metrics, rows, &metric);)
        *APPEND(run->metrics, run->metric_count) = metric;
    rows =
        sql_start(db, "SELECT seconds FROM run_step WHERE run_id = ? ORDER BY position", "l", id);
    while (sql_next(db, rows))
        *APPEND(run->times_s, run->time_count) = sqlite3_column_double(rows, 0);
    rows = rows_select(db, &ranks, "WHERE run_id = ? ORDER BY rank", "l", id);
    for (struct run_rank rank = {0}; rows_next(db, &ranks, rows, &rank);) {
        rank.cpus = heap_string(sql_text(rows, 2));
        *APPEND(run->ranks, run->rank_count) = rank;
    }
    rows = rows_select(db, &actions, "WHERE run_id = ? ORDER BY partition, position", "l", id);
    for (struct action action = {0}; rows_next(db, &actions, rows, &action);) {
        if (run->trace_count == 0 || sqlite3_column_int(rows, 2) == 0)
            APPEND(run->trace, run->trace_count)->count = 0;
        struct action_list *list = &run->trace[run->trace_count - 1];
        *APPEND(list->actions, list->count) = action;
    }
}

void store_comparison(struct database *db, int64_t run_id, enum baseline baseline,
                      int64_t baseline_run_id)
{
    sql_run(db, "INSERT OR REPLACE INTO comparison VALUES (?, ?, ?)", "ltl", run_id,
            baseline_names[baseline], baseline_run_id);
}

int64_t find_benchmark(struct database *db, int64_t plan_id, const struct run *like)
{
    return sql_run(db,
                   "SELECT max(id) FROM equal_plan JOIN timed_run ON timed_run.plan_id = other_id "
                   "WHERE equal_plan.plan_id = ? AND NOT disturbed AND cpu_model = ? AND simd = ? "
                   "AND hpf_version = ? AND onednn_version = ? AND mpi_version = ?",
                   "lttttt", plan_id, like->cpu_model, like->versions.simd, like->versions.hpf,
                   like->versions.onednn, like->versions.mpi);
}
