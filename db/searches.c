/* A search with its fits, and which of its plans is which. */
#include "base/process.h"
#include "db/machines.h"
#include "db/private.h"
#include "db/store.h"

#include <stdlib.h>
#include <string.h>

static const struct column search_columns[] = {
    COLUMN(struct search, model_id),
    COLUMN(struct search, file_id),
    COLUMN(struct search, strategy),
    COLUMN(struct search, scaling),
    COLUMN(struct search, profile_id),
    COLUMN(struct search, hosts),
    COLUMN(struct search, cores),
    COLUMN(struct search, extrapolated),
    COLUMN_AS("calibration_runs", struct search, calibration.runs),
    COLUMN_AS("calibration_speed", struct search, calibration.speed),
    COLUMN_AS("calibration_residual", struct search, calibration.residual),
    COLUMN_AS("batch", struct search, recipe.batch),
    COLUMN_AS("norm_group", struct search, recipe.norm_group),
    ENUM_COLUMN("precision", struct search, recipe.precision, precision_names),
    COLUMN(struct search, loss),
    COLUMN(struct search, profile_s),
    COLUMN(struct search, search_s),
    COLUMN(struct search, hostfile),
    COLUMN(struct search, command),
};
static const struct table searches =
    TABLE("search", "machine_id, optimizer, hpf_version", search_columns);

#define FIT_COLUMNS(type)                                                                          \
    COLUMN_AS("fixed_s", type, fit.fixed_s), COLUMN_AS("each_s", type, fit.each_s),                \
        COLUMN_AS("residual", type, fit.residual)

static const struct column unit_fit_columns[] = {
    ENUM_COLUMN("phase", struct unit_fit, phase, phase_names),
    COLUMN(struct unit_fit, kernel),
    COLUMN(struct unit_fit, threads),
    FIT_COLUMNS(struct unit_fit),
};
static const struct table unit_fits = TABLE("unit_fit", "search_id, signature", unit_fit_columns);

static const struct column link_fit_columns[] = {
    ENUM_COLUMN("tier", struct link_fit, tier, tier_names),
    ENUM_COLUMN("operation", struct link_fit, operation, link_operation_names),
    FIT_COLUMNS(struct link_fit),
};
static const struct table link_fits = TABLE("link_fit", "search_id", link_fit_columns);

void store_search(struct database *db, const struct graph *graph, struct search *search,
                  struct search_result *result)
{
    int64_t machine_id = machine_insert(db, &search->machine);
    machine_insert_links(db, machine_id, search->links, search->link_count);
    struct text optimizer = {0};
    optimizer_write(&search->recipe.optimizer, &optimizer);
    search->id =
        rows_insert(db, &searches, search, "ltt", machine_id, optimizer.chars + 1, HPF_VERSION);
    free(optimizer.chars);
    if (!search->study_id)
        search->study_id = search->id;
    sql_run(db, "UPDATE search SET study_id = ? WHERE id = ?", "ll", search->study_id, search->id);
    for (int i = 0; i < result->unit_fit_count; i++)
        rows_insert(db, &unit_fits, &result->unit_fits[i], "lt", search->id,
                    graph->kinds[result->unit_fits[i].kind].signature);
    for (int i = 0; i < result->link_fit_count; i++)
        rows_insert(db, &link_fits, &result->link_fits[i], "l", search->id);
    for (int i = 0; i < result->plan_count; i++) {
        const struct graph *own = search_result_graph(result, &result->plans[i], graph);
        result->plans[i].search_id = search->id;
        result->plans[i].model_id = own == graph ? search->model_id : store_model(db, own);
        store_plan(db, own, &result->plans[i]);
        if (i < result->candidate_count)
            sql_run(db, "UPDATE plan SET place = ? WHERE id = ?", "il", i + 1, result->plans[i].id);
    }
    for (int b = 0; b < BASELINE_COUNT; b++)
        if (result->baselines[b] >= 0)
            sql_run(db, "INSERT INTO baseline VALUES (?, ?, ?)", "ltl", search->id,
                    baseline_names[b], result->plans[result->baselines[b]].id);
    store_default_plan(db, &result->plans[0]);
}

void store_plan_alone(struct database *to, const struct graph *graph, const struct search *search,
                      const struct plan *plan)
{
    struct search own = *search;
    struct search_result result = {
        .plans = (struct plan[]){*plan}, .plan_count = 1, .split.graph = *graph};
    for (int b = 0; b < BASELINE_COUNT; b++)
        result.baselines[b] = -1;
    own.model_id = store_model(to, graph);
    store_search(to, graph, &own, &result);
}

void store_default_plan(struct database *db, const struct plan *plan)
{
    sql_run(db, "UPDATE search SET default_plan_id = ? WHERE id = ?", "ll", plan->id,
            plan->search_id);
}

/* Without changing the format, a later release may add layers, functions and optimizers. This one
 * would not know their names, and might compute something else. Patch releases add none. */
static bool is_later_release(const char *version)
{
    const char *patch = strrchr(HPF_VERSION, '.') + 1;
    return strverscmp(version, HPF_VERSION) > 0 &&
           strncmp(version, HPF_VERSION, strlen(HPF_VERSION) - strlen(patch)) != 0;
}

void load_search(struct database *db, int64_t id, struct search *search)
{
    *search = (struct search){.id = id};
    sqlite3_stmt *row = rows_select(db, &searches, "WHERE id = ?", "l", id);
    bool found = rows_next(db, &searches, row, search);
    if (found && is_later_release(sql_text(row, 2)))
        error_set(&db->failure, STATUS_BAD_INPUT,
                  "%s: hpf %s made the plan, and this is hpf %s; use a newer hpf, or tune again",
                  db->path, sql_text(row, 2), HPF_VERSION);
    bool sane = found && optimizer_parse(sql_text(row, 1), &search->recipe.optimizer) &&
                search->recipe.batch > 0 && search->recipe.norm_group >= 0;
    if (!sql_expect(db, sane, "a search"))
        return;
    int64_t machine_id = sqlite3_column_int64(row, 0);
    machine_select(db, machine_id, &search->machine);
    search->links = machine_select_links(db, machine_id, &search->link_count);
    search->study_id = sql_run(db, "SELECT study_id FROM search WHERE id = ?", "l", id);
}

static int64_t find_default_plan(struct database *db)
{
    return sql_run(
        db,
        "SELECT iif(samples > 0, coalesce(("
        "  SELECT plan_id FROM answers WHERE recommended AND study_id = latest.study_id"
        "  AND given_batch = (SELECT given_batch FROM answers WHERE search_id = latest.id)"
        "), default_plan_id), default_plan_id) "
        "FROM (SELECT * FROM search ORDER BY id DESC LIMIT 1) AS latest "
        "LEFT JOIN goal USING (study_id)",
        "");
}

bool find_plan(struct database *db, int64_t wanted, int64_t *id, struct error *err)
{
    *id = wanted ? wanted : find_default_plan(db);
    bool found = find_search_of(db, *id) != 0;
    int64_t last = sql_run(db, "SELECT max(id) FROM plan", "");
    if (!database_check(db, err) || found)
        return found;
    if (!last)
        return error_input(err, "%s: it holds no plan; hpf-tune makes one", db->path);
    return error_input(err, "%s: it has no plan %lld; its plans are 1 to %lld", db->path,
                       (long long)*id, (long long)last);
}

int64_t find_search_of(struct database *db, int64_t plan_id)
{
    return sql_run(db, "SELECT search_id FROM plan WHERE id = ?", "l", plan_id);
}

int64_t find_model_of(struct database *db, int64_t plan_id)
{
    return sql_run(db, "SELECT graph_id FROM plan WHERE id = ?", "l", plan_id);
}

int64_t find_candidate(struct database *db, int64_t search_id, int place)
{
    return sql_run(db, "SELECT id FROM plan WHERE search_id = ? AND place = ?", "li", search_id,
                   place);
}

int64_t find_baseline(struct database *db, int64_t search_id, enum baseline baseline)
{
    return sql_run(db, "SELECT plan_id FROM baseline WHERE search_id = ? AND name = ?", "lt",
                   search_id, baseline_names[baseline]);
}
