/* Gathers the inputs in a worksheet, and runs the exhibits' queries on it. */
#include "base/file.h"
#include "db/store.h"
#include "plots/output.h"
#include "plots/private.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct grids run_source(struct database *db, const char *source)
{
    struct text script = {0};
    catalog_expand(&script, source, 0);
    struct grids grids = worksheet_run(db, script.chars);
    free(script.chars);
    return grids;
}

static void execute_source(struct database *db, const char *source)
{
    struct grids grids = run_source(db, source);
    grids_free(&grids);
}

/* Only the graph knows under which name the costs of each kind of unit are kept. */
static void add_signatures(struct database *db, struct database *file, int64_t plan_id)
{
    struct search search;
    struct graph graph = {0};
    struct error err;
    load_search(file, find_search_of(file, plan_id), &search);
    struct grid timed =
        worksheet_query(db, "SELECT timed_graph_id FROM design JOIN source USING (plan_id) "
                            "WHERE source = 1 AND source.id = 1");
    if (timed.rows && database_check(file, &err))
        load_model(file, (int64_t)timed.cells->number, &search.recipe, &graph);
    for (int kind = 0; kind < graph.kind_count; kind++)
        worksheet_insert(db, "INSERT INTO signature SELECT count(*), ? FROM signature",
                         (const char *[]){graph.kinds[kind].signature}, 1);
    grid_free(&timed);
    graph_free(&graph);
    free(search.links);
}

static void add_source(struct database *db, int index, const struct plot_input *input,
                       int64_t plan_id)
{
    char *id = text_format("%d", index + 1);
    char *plan = text_format("%" PRId64, plan_id);
    char *bare = heap_string(input->path);
    if (text_ends_with(bare, ".db"))
        bare[strlen(bare) - strlen(".db")] = '\0';

    const char *values[] = {
        id, input->path, input->name, file_name(bare), bare, plan, input->plan_id ? "1" : "0"};
    worksheet_insert(db, "INSERT INTO source VALUES (?, ?, ?, ?, ?, ?, ?)", values,
                     COUNT_OF(values));
    free(bare);
    free(plan);
    free(id);
}

static bool gather(struct plotter *plotter, int index, struct error *err)
{
    const struct plot_input *input = &plotter->request->databases[index];
    struct database *file = database_open(input->path, err);
    int64_t plan_id = 0;
    bool ok = file && find_plan(file, input->plan_id, &plan_id, err);
    if (ok) {
        add_source(plotter->db, index, input, plan_id);
        worksheet_attach(plotter->db, file);
        execute_source(plotter->db, ".read gather.sql");
        if (index == 0)
            add_signatures(plotter->db, file, plan_id);
        ok = database_check(file, err) && database_check(plotter->db, err);
    }
    database_close(file);
    return ok;
}

/* Fails with the first mistake that a query found in the request. */
static bool check_request(struct plotter *plotter, struct error *err)
{
    struct grid mistakes = worksheet_query(plotter->db, "SELECT text, code FROM mistake");
    bool ok = database_check(plotter->db, err) &&
              (mistakes.rows == 0 ||
               error_input_coded(err, grid_at(&mistakes, 0, 1)->text, "%s", mistakes.cells->text));
    grid_free(&mistakes);
    return ok;
}

bool plotter_open(struct plotter *plotter, const struct plot_request *request,
                  struct progress *progress, struct error *err)
{
    *plotter = (struct plotter){request, progress, worksheet_create()};
    execute_source(plotter->db, ".read setup.sql");
    char *width = text_format("%g", request->width_pt);
    const char *options[] = {
        request->axis,    request->baseline, request->evidence, request->strategies,
        request->version, request->title,    request->command,  width};
    worksheet_insert(plotter->db, "INSERT INTO option VALUES (?, ?, ?, ?, ?, ?, ?, ?)", options,
                     COUNT_OF(options));
    free(width);
    bool ok = true;
    for (int i = 0; ok && i < request->peer_count; i++)
        ok = peer_read(plotter->db, &request->peers[i], err);
    /* Backwards, so that the first stays attached. */
    for (int i = request->database_count - 1; ok && i >= 0; i--)
        ok = gather(plotter, i, err);
    if (ok)
        execute_source(plotter->db, ".read pool.sql");
    return ok && check_request(plotter, err);
}

void plotter_close(struct plotter *plotter)
{
    database_close(plotter->db);
    names_free(&plotter->warned);
    free(plotter->fonts.glyphs);
    output_free_all(plotter);
    free(plotter->written.chars);
    *plotter = (struct plotter){0};
}

static void give_warnings(struct plotter *plotter, const struct exhibit *exhibit)
{
    struct grid warnings = worksheet_query(plotter->db, "SELECT text, code FROM warning");
    for (int i = 0; i < warnings.rows; i++) {
        const char *text = grid_at(&warnings, i, 0)->text;
        if (names_find(&plotter->warned, text) < 0)
            progress_advise(plotter->progress, grid_at(&warnings, i, 1)->text, "Note on %s: %s",
                            exhibit->name, text);
        names_set(&plotter->warned, text, 0);
    }
    grid_free(&warnings);
}

/* Columns whose names begin with '_' only serve the queries. */
static struct grid select_shown(struct database *db)
{
    struct grid query = worksheet_query(
        db, "SELECT 'SELECT ' || group_concat(printf('\"%w\"', name)) || ' FROM shown' "
            "FROM pragma_table_info('shown') WHERE name NOT GLOB '_*' AND name NOT IN omitted");
    struct grid rows = worksheet_query(db, query.rows ? query.cells->text : "");
    grid_free(&query);
    return rows;
}

bool result_compute(struct plotter *plotter, const struct exhibit *exhibit, struct result *result,
                    struct error *err)
{
    struct database *db = plotter->db;
    worksheet_execute(db, "BEGIN");
    result->variables = run_source(db, exhibit->query);
    execute_source(db, ".read finish.sql");
    result->rows = select_shown(db);
    result->caption = worksheet_query(db, "SELECT * FROM whole_caption");
    result->legend = worksheet_query(db, "SELECT label, colour, shape, line, mark FROM legend");
    result->record = worksheet_query(db, "SELECT text FROM record");
    bool ok = check_request(plotter, err);
    if (ok && result->rows.rows)
        give_warnings(plotter, exhibit);
    worksheet_execute(db, "ROLLBACK");
    return ok;
}

void result_free(struct result *result)
{
    grid_free(&result->rows);
    grids_free(&result->variables);
    grid_free(&result->caption);
    grid_free(&result->legend);
    grid_free(&result->record);
}

bool plot_table(struct plotter *plotter, const struct exhibit *table, struct grid *rows,
                char **caption, struct error *err)
{
    struct result result;
    bool ok = result_compute(plotter, table, &result, err);
    struct text text = {0};
    text_append(&text, "%s", "");
    for (int i = 0; i < result.caption.rows; i++) {
        text_join(&text, " ", grid_at(&result.caption, i, 1)->text);
        if (text_equal(grid_at(&result.caption, i, 0)->text, "heading"))
            text_append(&text, ".");
    }
    *caption = text.chars;
    *rows = result.rows;
    result.rows = (struct grid){0};
    result_free(&result);
    return ok;
}

char *plot_needs(const struct plotter *plotter, const struct exhibit *exhibit)
{
    const struct progress *progress = plotter->progress;
    const char *advice = progress->advice ? progress->advice(exhibit->code) : NULL;
    return text_format("%s%s%s", exhibit->needs, advice ? "; " : "", advice ? advice : "");
}

bool plot_refuse(const struct plotter *plotter, const struct exhibit *exhibit, struct error *err)
{
    const struct plot_request *request = plotter->request;
    bool narrowed = request->axis || request->evidence || request->strategies || request->version;
    return error_input_coded(err, exhibit->code, "there is nothing to show for '%s'%s. It needs %s",
                             exhibit->name, narrowed ? " in what the options leave" : "",
                             exhibit->needs);
}
