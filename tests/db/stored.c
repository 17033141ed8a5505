#include "tests/db/stored.h"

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
    scenario->search.file_id =
        store_model_file(db, &scenario->graph, &(struct file_bytes){0}, NULL);
    scenario->search.profile_id = scenario->profile.id;
    store_profile(db, &scenario->graph, &scenario->profile);
    store_search(db, &scenario->graph, &scenario->search, &scenario->result);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
    return scenario;
}

static void keep_first(void *number, int columns, const char *const *names,
                       const char *const *values)
{
    (void)columns, (void)names;
    *(long *)number = strtol(values[0], NULL, 10);
}

long query(const char *path, const char *sql)
{
    struct error err;
    struct database *db = database_open(path, true, &err);
    assert_ok(db, &err);
    long number = -1;
    database_visit(db, sql, 0, keep_first, &number);
    assert_ok(database_check(db, &err), &err);
    database_close(db);
    return number;
}
