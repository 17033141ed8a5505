/* What files of format 1 hold must keep its meaning. If this fails, the format needs a migration,
 * as docs/database.md describes. */
#include "graph/ops/end.h"
#include "keras/places.h"
#include "tests/db/stored.h"

#include <sqlite3.h>
#include <stdlib.h>

static char *describe_schema(const char *path)
{
    return query_text(path, "SELECT own.name, part.name, part.type, \"notnull\", pk "
                            "FROM sqlite_master AS own, pragma_table_info(own.name) AS part "
                            "WHERE own.type = 'table' ORDER BY 1, cid;"
                            "SELECT name, sql FROM sqlite_master WHERE type != 'table' ORDER BY 1");
}

static void an_old_file_opens_with_the_schema_of_a_new_one(void **state)
{
    (void)state;
    const char *path = scratch_path("new.db");
    scenario_free(store_scenario(path));
    char *new = describe_schema(path);
    char *old = describe_schema(unpack_format1("old.db"));
    assert_string_equal(old, new);
    free(old);
    free(new);
}

static void assert_loads_with_its_costs(struct database *db, int64_t plan_id)
{
    struct error err;
    struct search search;
    struct graph graph;
    struct profile profile;
    struct plan plan;
    load_search(db, find_search_of(db, plan_id), &search);
    load_model(db, search.model_id, &search.recipe, &graph);
    load_profile(db, search.profile_id, &graph, &profile);
    load_plan(db, plan_id, &graph, &plan);
    assert_ok(database_check(db, &err), &err);
    bool *costed = NEW(bool, graph.kind_count);
    for (int i = 0; i < profile.cost_count; i++)
        costed[profile.costs[i].kind] = true;
    for (int kind = 0; kind < graph.kind_count; kind++)
        if (!costed[kind])
            fail_msg("no cost is stored under '%s'", graph.kinds[kind].signature);
    free(costed);
    plan_free(&plan);
    profile_free(&profile);
    graph_free(&graph);
    free(search.links);
}

static void old_models_keep_their_digests_and_signatures(void **state)
{
    (void)state;
    const char *path = unpack_format1("models.db");
    assert_int_equal(query(path, "SELECT count(*) FROM model"), 6);
    long last = query(path, "SELECT max(id) FROM plan");
    struct error err;
    struct database *db = database_open(path, &err);
    assert_ok(db, &err);
    for (int64_t id = 1; id <= last; id++)
        assert_loads_with_its_costs(db, id);
    database_close(db);
}

static void every_old_op_loads(void **state)
{
    (void)state;
    const char *path = unpack("tests/fixtures/format1_ops.db.gz", "ops.db");
    assert_int_equal(query(path, "SELECT count(DISTINCT op) FROM unit"), 63);
    long last = query(path, "SELECT max(id) FROM plan");
    struct error err;
    struct database *db = database_open(path, &err);
    assert_ok(db, &err);
    for (int64_t id = 1; id <= last; id++)
        assert_loads_with_its_costs(db, id);

    struct graph graph;
    struct keras_places places;
    load_model(db, 1, &(struct recipe){.norm_group = 2}, &graph);
    assert_string_equal(unit_input(&graph.units[graph_port_unit(&graph, false, 3)])->channels,
                        "first");
    assert_ok(keras_places_read(&graph, &places, &err), &err);
    assert_string_equal(places.layers[graph.weights->layer], "layers/conv2d");
    assert_string_equal(places.weights[1].key, "vars/1");
    for (const struct unit *unit = graph.units; unit < graph.units + graph.unit_count; unit++)
        for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++)
            assert_int_equal(places.weights[w].fixed,
                             unit->frozen || graph.weights[w].is_statistic);
    keras_places_free(&places);
    graph_free(&graph);
    database_close(db);
}

static int compared_views;

/* Takes a view of the old file, with its columns. */
static int compare_view(void *handle, int count, char **view, char **names)
{
    (void)count, (void)names;
    char *sql = text_format("SELECT (SELECT count(*) FROM old.%s) = (SELECT count(*) FROM main.%s) "
                            "AND NOT EXISTS (SELECT * FROM old.%s EXCEPT SELECT %s FROM main.%s)",
                            view[0], view[0], view[0], view[1], view[0]);
    sqlite3_stmt *row = NULL;
    sqlite3_prepare_v2(handle, sql, -1, &row, NULL);
    if (sqlite3_step(row) != SQLITE_ROW || !sqlite3_column_int(row, 0))
        fail_msg("the view %s has other rows: %s", view[0], sqlite3_errmsg(handle));
    sqlite3_finalize(row);
    free(sql);
    compared_views++;
    return 0;
}

static int refuse_view(void *unused, int count, char **view, char **names)
{
    (void)unused, (void)count, (void)names;
    fail_msg("a column of the view %s has moved", view[0]);
    return 1;
}

static void an_upgrade_keeps_every_row_of_every_view(void **state)
{
    (void)state;
    const char *path = unpack_format1("upgraded.db");
    change(path, "CREATE VIEW own AS SELECT 1");
    sqlite3 *handle = NULL;
    assert_int_equal(sqlite3_open(path, &handle), SQLITE_OK);
    char *sql =
        text_format("ATTACH '%s' AS old; SELECT view.name, group_concat('[' || part.name || ']') "
                    "FROM old.sqlite_master AS view, pragma_table_info(view.name, 'old') AS part "
                    "WHERE view.type = 'view' GROUP BY 1",
                    unpack_format1("untouched.db"));
    assert_int_equal(sqlite3_exec(handle, sql, compare_view, handle, NULL), SQLITE_OK);
    assert_int_equal(compared_views, 17);
    /* New columns come last, for programs that read SELECT * by position. */
    assert_int_equal(
        sqlite3_exec(
            handle,
            "SELECT view.name FROM old.sqlite_master AS view, pragma_table_info(view.name, "
            "'old') AS was, pragma_table_info(view.name, 'main') AS now "
            "WHERE view.type = 'view' AND was.name = now.name AND was.cid != now.cid",
            refuse_view, NULL, NULL),
        SQLITE_OK);
    sqlite3_close(handle);
    free(sql);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_file_opens_with_the_schema_of_a_new_one),
        cmocka_unit_test(old_models_keep_their_digests_and_signatures),
        cmocka_unit_test(every_old_op_loads),
        cmocka_unit_test(an_upgrade_keeps_every_row_of_every_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
