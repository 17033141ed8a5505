#include "tests/db/stored.h"

#include "base/file.h"
#include "base/numbers.h"

#include <stdlib.h>

struct scenario *store_scenario(const char *path)
{
    struct error err;
    struct scenario *scenario = scenario_create(2, 2, 1e8);
    scenario->space.pins =
        (struct pins){.partitions = 2, .schedule = "interleaved", .recompute = RECOMPUTE_ALL};
    assert_ok(scenario_plan(scenario, &err), &err);
    struct database *db = database_begin(path, &err);
    assert_ok(db, &err);
    scenario->search.model_id = store_model(db, &scenario->graph);
    scenario->search.file_id = store_model_file(db, &scenario->graph, &(struct model){0}, NULL);
    scenario->search.profile_id = scenario->profile.id;
    store_profile(db, &scenario->graph, &scenario->profile);
    store_search(db, &scenario->graph, &scenario->search, &scenario->result);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
    return scenario;
}

char *query_text(const char *path, const char *script)
{
    struct error err;
    struct database *db = database_open(path, &err);
    assert_ok(db, &err);
    struct grids grids = worksheet_run(db, script);
    assert_ok(database_check(db, &err), &err);
    database_close(db);
    struct text text = {0};
    text_append(&text, "%s", "");
    for (const struct grid *grid = grids.items; grid < grids.items + grids.count; grid++)
        for (int i = 0; i < grid->rows * grid->columns; i++)
            text_append(&text, "%s%c", grid->cells[i].text, (i + 1) % grid->columns ? '|' : '\n');
    grids_free(&grids);
    return text.chars;
}

long query(const char *path, const char *sql)
{
    char *text = query_text(path, sql);
    long number = *text ? strtol(text, NULL, 10) : -1;
    free(text);
    return number;
}

void change(const char *path, const char *sql)
{
    struct error err;
    struct database *db = database_begin(path, &err);
    assert_ok(db, &err);
    worksheet_execute(db, sql);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
}

const char *unpack(const char *fixture, const char *name)
{
    struct error err;
    struct file_bytes bytes;
    assert_ok(file_read(fixture, 16 * MIB, &bytes, &err), &err);
    const char *path = scratch_write(name, bytes.data, bytes.size);
    free(bytes.data);
    return path;
}

const char *unpack_format1(const char *name)
{
    return unpack("tests/fixtures/format1.db.gz", name);
}
