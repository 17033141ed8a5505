#include "db/private.h"
#include "db/store.h"

static const struct column run_columns[] = {
    COLUMN(struct run, plan_id),
    COLUMN(struct run, benchmark),
    COLUMN(struct run, oversubscribed),
    VERSION_COLUMNS(struct run),
    COLUMN(struct run, cpu_model),
    COLUMN(struct run, command),
    COLUMN(struct run, data),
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
};
static const struct table runs = TABLE("run", "", run_columns);

static const struct column rank_columns[] = {
    COLUMN(struct run_rank, partition),  COLUMN(struct run_rank, replica),
    COLUMN(struct run_rank, host),       COLUMN(struct run_rank, cpus),
    COLUMN(struct run_rank, peak_bytes), COLUMN(struct run_rank, probe_s),
};
static const struct table ranks = TABLE("run_rank", "run_id, rank", rank_columns);

static const struct column action_columns[] = {COLUMN(struct action, start_s),
                                               COLUMN(struct action, end_s)};
static const struct table actions =
    TABLE("run_action", "run_id, partition, position", action_columns);

void store_run(struct database *db, struct run *run)
{
    run->id = rows_insert(db, &runs, run, "");
    for (int i = 0; i < run->time_count; i++)
        sql_run(db, "INSERT INTO run_step VALUES (?, ?, ?)", "lir", run->id, i, run->times_s[i]);
    for (int r = 0; r < run->rank_count; r++)
        rows_insert(db, &ranks, &run->ranks[r], "li", run->id, r);
    for (int p = 0; p < run->trace_count; p++)
        for (int i = 0; i < run->trace[p].count; i++)
            rows_insert(db, &actions, &run->trace[p].actions[i], "lii", run->id, p, i);
}

void load_run(struct database *db, int64_t id, struct run *run)
{
    *run = (struct run){.id = id};
    sql_expect(db, rows_next(db, &runs, rows_select(db, &runs, "WHERE id = ?", "l", id), run),
               "a run is missing");
    sqlite3_stmt *rows =
        sql_start(db, "SELECT seconds FROM run_step WHERE run_id = ? ORDER BY position", "l", id);
    while (sql_next(db, rows))
        *APPEND(run->times_s, run->time_count) = sqlite3_column_double(rows, 0);
    rows = rows_select(db, &ranks, "WHERE run_id = ? ORDER BY rank", "l", id);
    for (struct run_rank rank = {0}; rows_next(db, &ranks, rows, &rank);)
        *APPEND(run->ranks, run->rank_count) = rank;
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
    sql_run(db, "INSERT INTO comparison VALUES (?, ?, ?)", "ltl", run_id, baseline_names[baseline],
            baseline_run_id);
}

int64_t find_benchmark(struct database *db, int64_t plan_id, const struct run *like)
{
    /* One profile predicts the same time only for the same work, done the same way. */
    return sql_run(
        db,
        "WITH known AS (SELECT plan.id, model_id, profile_id, batch, norm_group, partitions, "
        "replicas, "
        "  micro_batches, threads, plan.hosts, predicted_step_s FROM plan JOIN search ON search.id "
        "= search_id) "
        "SELECT max(run.id) FROM known AS wanted "
        "JOIN known AS same USING (model_id, profile_id, batch, norm_group, partitions, replicas, "
        "  micro_batches, threads, hosts, predicted_step_s) "
        "JOIN run ON run.plan_id = same.id "
        "WHERE wanted.id = ? AND benchmark AND NOT oversubscribed AND NOT disturbed AND cpu_model "
        "= ? AND simd = ? "
        "  AND hpf_version = ? AND onednn_version = ? AND mpi_version = ?",
        "lttttt", plan_id, like->cpu_model, like->versions.simd, like->versions.hpf,
        like->versions.onednn, like->versions.mpi);
}
