#include "base/file.h"
#include "db/lock.h"
#include "db/store.h"
#include "tests/planner/scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static struct scenario *store_scenario(const char *path)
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

static long query(const char *path, const char *sql)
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

static void a_plan_comes_back_whole(void **state)
{
    (void)state;
    const char *path = scratch_path("whole.db");
    struct scenario *scenario = store_scenario(path);
    const struct plan *stored = scenario->result.plans;
    struct error err;
    struct database *db = database_open(path, true, &err);
    int64_t id = 0;
    assert_ok(db && find_plan(db, 0, &id, &err), &err);
    struct search search;
    struct graph graph;
    struct profile profile;
    struct plan plan;
    load_search(db, find_search_of(db, id), &search);
    load_model(db, search.model_id, search.recipe.norm_group, &graph);
    load_profile(db, find_profile(db, &scenario->profile.machine, &scenario->profile.versions),
                 &graph, &profile);
    load_plan(db, id, &graph, &plan);
    assert_ok(database_check(db, &err), &err);
    database_close(db);

    assert_string_equal(layout_text(&plan.layout).text, layout_text(&stored->layout).text);
    assert_memory_equal(plan.chunks, stored->chunks, 4 * sizeof *plan.chunks);
    assert_memory_equal(plan.breakdowns, stored->breakdowns, 2 * sizeof *plan.breakdowns);
    assert_int_equal(profile.cost_count, scenario->profile.cost_count);
    /* Simulating what was loaded needs every action, kernel, cost and link to have survived. */
    struct predictor predictor = predictor_create(&graph, &search, &profile);
    assert_near(predict_adjusted(&predictor, &plan, (double[]){1, 1, 1, 1}),
                stored->predicted_step_s, 1e-12);
    predictor_free(&predictor);
    plan_free(&plan);
    profile_free(&profile);
    graph_free(&graph);
    scenario_free(scenario);
}

static void a_second_search_adds_plans_and_repeats_nothing(void **state)
{
    (void)state;
    const char *path = scratch_path("twice.db");
    scenario_free(store_scenario(path));
    long plans = query(path, "SELECT count(*) FROM plans WHERE evidence = 'simulated'");
    long costs = query(path, "SELECT count(*) FROM unit_costs");
    scenario_free(store_scenario(path));
    assert_int_equal(query(path, "SELECT count(*) FROM plans"), 2 * plans);
    assert_int_equal(query(path, "SELECT count(*) FROM unit_costs"), costs);
    assert_int_equal(query(path, "SELECT count(*) FROM model"), 1);
    assert_int_equal(query(path, "SELECT count(*) FROM plan_units WHERE plan_id = 1"),
                     SCENARIO_LAYERS + 2);
    assert_int_equal(query(path, "SELECT count(*) FROM pragma_foreign_key_check"), 0);
}

static void overwrite(const char *path, long offset, char byte)
{
    FILE *file = fopen(path, "r+b");
    assert_true(file && fseek(file, offset, SEEK_SET) == 0 && fputc(byte, file) != EOF &&
                fclose(file) == 0);
}

static void foreign_newer_and_damaged_files_are_refused(void **state)
{
    (void)state;
    enum { USER_VERSION_AT = 63, APPLICATION_ID_AT = 71 }; /* their last bytes in SQLite's header */
    struct error err;
    const char *text =
        scratch_write("text.db", "not a database, but long enough to have a header", 48);
    assert_refused(database_open(text, true, &err), &err, "not a plan database");
    assert_refused(database_begin(text, &err), &err, "not a plan database");
    assert_int_equal(file_size(text), 48);

    const char *path = scratch_path("changed.db");
    scenario_free(store_scenario(path));
    overwrite(path, USER_VERSION_AT, 9);
    assert_refused(database_begin(path, &err), &err, "its format is version 9");
    overwrite(path, APPLICATION_ID_AT, 0);
    assert_refused(database_open(path, true, &err), &err, "not one of hpf's databases");

    path = scratch_path("cut.db");
    scenario_free(store_scenario(path));
    assert_int_equal(truncate(path, (off_t)file_size(path) / 2), 0);
    assert_refused(database_open(path, true, &err), &err, "damaged");
}

static void a_lock_names_its_owner_and_dies_with_it(void **state)
{
    (void)state;
    const char *path = scratch_path("locked.db");
    struct error err;
    pid_t child = fork();
    if (child == 0)
        _exit(lock_acquire(path, 0, &err) == NULL);
    int status = 1;
    assert_true(waitpid(child, &status, 0) == child && status == 0);

    struct lock *lock = lock_acquire(path, 0, &err);
    assert_ok(lock, &err);
    assert_null(lock_acquire(path, 0, &err));
    char *owner = text_format("locked by process %d@", getpid());
    assert_contains(err.message, owner);
    free(owner);
    lock_release(lock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_comes_back_whole),
        cmocka_unit_test(a_second_search_adds_plans_and_repeats_nothing),
        cmocka_unit_test(foreign_newer_and_damaged_files_are_refused),
        cmocka_unit_test(a_lock_names_its_owner_and_dies_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
