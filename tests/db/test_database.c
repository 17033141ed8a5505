#include "base/descriptor.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"
#include "db/journal.h"
#include "db/lock.h"
#include "db/runs.h"
#include "tests/db/stored.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void a_plan_comes_back_whole(void **state)
{
    (void)state;
    const char *path = scratch_path("whole.db");
    struct scenario *scenario = store_scenario(path);
    const struct plan *stored = scenario->result.plans;
    struct error err;
    struct database *db = database_open(path, &err);
    int64_t id = 0;
    assert_ok(db && find_plan(db, 0, &id, &err), &err);
    struct search search;
    struct graph graph;
    struct profile profile;
    struct plan plan;
    load_search(db, find_search_of(db, id), &search);
    load_model(db, search.model_id, &search.recipe, &graph);
    load_profile(db, find_profile(db, &scenario->profile.machine, &scenario->profile.versions),
                 &graph, &profile);
    load_plan(db, id, &graph, &plan);
    assert_ok(database_check(db, &err), &err);
    database_close(db);

    assert_string_equal(layout_text(&plan.layout).text, layout_text(&stored->layout).text);
    assert_memory_equal(plan.chunks, stored->chunks, 4 * sizeof *plan.chunks);
    assert_memory_equal(plan.breakdowns, stored->breakdowns, 2 * sizeof *plan.breakdowns);
    for (int p = 0; p < 2; p++)
        assert_memory_equal(plan.schedule.lists[p].actions, stored->schedule.lists[p].actions,
                            (size_t)stored->schedule.lists[p].count * sizeof(struct action));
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

static void the_traces_name_every_action(void **state)
{
    (void)state;
    const char *path = scratch_path("actions.db");
    struct scenario *scenario = store_scenario(path);
    struct action_list *list = scenario->result.plans->schedule.lists;
    assert_true(list->count >= ACTION_TYPE_COUNT);
    for (enum action_type type = 0; type < ACTION_TYPE_COUNT; type++)
        list->actions[type].type = type;
    struct error err;
    struct database *db = database_begin(path, &err);
    assert_ok(db, &err);
    store_search(db, &scenario->graph, &scenario->search, &scenario->result);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
    for (int type = 0; type < ACTION_TYPE_COUNT; type++) {
        char *sql = text_format("SELECT min(position) FROM traces "
                                "WHERE plan_id = %d AND partition = 0 AND action = '%s'",
                                (int)scenario->result.plans->id, action_names[type]);
        assert_int_equal(query(path, sql), type);
        free(sql);
    }
    scenario_free(scenario);
}

/* A causal mask, such as (1 - tril) * -1e9, is full of negative zeros. */
static void constants_keep_every_value(void **state)
{
    (void)state;
    static const float values[] = {-0.0F, 0, 3, 0.1F, -INFINITY, NAN};
    struct scenario *scenario = scenario_create(1, 1, 1e8);
    struct graph *stored = &scenario->graph;
    stored->constant_count = COUNT_OF(values);
    stored->constants = COPY(values, COUNT_OF(values));
    stored->weights[0].initializer.parameters[0] = -0.0;
    struct error err;
    struct database *db = database_begin(scratch_path("constants.db"), &err);
    assert_ok(db, &err);
    struct graph graph;
    load_model(db, store_model(db, stored), &(struct recipe){.norm_group = stored->norm_group},
               &graph);
    assert_ok(database_check(db, &err), &err);
    assert_memory_equal(graph.constants, values, sizeof values);
    database_close(db);
    graph_free(&graph);
    scenario_free(scenario);
}

static bool loads_search_of(const char *path, const char *version, struct error *err)
{
    char *sql = text_format("UPDATE search SET hpf_version = '%s'", version);
    change(path, sql);
    free(sql);
    struct database *db = database_open(path, err);
    assert_ok(db, err);
    struct search search;
    load_search(db, 1, &search);
    bool ok = database_check(db, err);
    free(search.links);
    database_close(db);
    return ok;
}

static void plans_of_a_later_release_are_refused(void **state)
{
    (void)state;
    const char *path = scratch_path("later.db");
    scenario_free(store_scenario(path));
    struct error err;
    assert_ok(loads_search_of(path, "0.0.9", &err), &err);
    assert_ok(loads_search_of(path, HPF_VERSION "1", &err), &err); /* a later patch */
    assert_refused(loads_search_of(path, "100.0.0", &err), &err, "hpf 100.0.0 made the plan");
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

static void an_interrupted_profile_serves_only_its_own_machine(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(2, 2, 1e8);
    const struct profile *profile = &scenario->profile;
    struct error err;
    struct database *db = database_begin(scratch_path("interrupted.db"), &err);
    assert_ok(db, &err);
    store_profile(db, &scenario->graph, profile);
    assert_int_equal(find_profile(db, &profile->machine, &profile->versions), profile->id);
    assert_int_equal(find_profile(db, NULL, NULL), 0);
    int64_t plan_id = 0;
    assert_refused(find_plan(db, 0, &plan_id, &err), &err, "it holds no plan");
    database_close(db);
    scenario_free(scenario);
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
    assert_refused(database_open(text, &err), &err, "not a plan database");
    assert_refused(database_begin(text, &err), &err, "not a plan database");
    assert_int_equal(file_size(text), 48);

    const char *path = scratch_path("changed.db");
    scenario_free(store_scenario(path));
    overwrite(path, USER_VERSION_AT, 9);
    assert_refused(database_begin(path, &err), &err, "its format is version 9");
    overwrite(path, APPLICATION_ID_AT, 0);
    assert_refused(database_open(path, &err), &err, "not one of hpf's databases");

    path = scratch_path("cut.db");
    scenario_free(store_scenario(path));
    assert_int_equal(truncate(path, (off_t)file_size(path) / 2), 0);
    assert_refused(database_open(path, &err), &err, "damaged");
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

static void a_silent_writer_elsewhere_loses_its_lock_and_its_commit(void **state)
{
    (void)state;
    const char *path = scratch_path("fenced.db");
    const char *lock = scratch_path("fenced.db.lock");
    scenario_free(store_scenario(path));
    struct error err;
    struct database *slow = database_begin(path, &err);
    assert_ok(slow, &err);
    worksheet_execute(slow, "UPDATE model SET name = 'slow'");
    const char holder[] = "7@elsewhere,1,2";
    struct timespec long_ago[] = {{.tv_sec = 1}, {.tv_sec = 1}};
    assert_true(unlink(lock) == 0 && file_overwrite(lock, holder, strlen(holder)));
    assert_int_equal(utimensat(AT_FDCWD, lock, long_ago, 0), 0);

    struct database *next = database_begin_within(path, 0, &err);
    assert_ok(next, &err);
    worksheet_execute(next, "UPDATE model SET name = 'next'");
    assert_false(database_commit(slow, &err));
    assert_contains(err.message, "took over its lock");
    database_close(slow);
    assert_ok(database_commit(next, &err), &err);
    database_close(next);
    assert_int_equal(query(path, "SELECT name = 'next' FROM model"), 1);
}

static void add_run(const char *path)
{
    struct error err;
    struct run run = run_begin(1, "training");
    struct database *db = database_begin(path, &err);
    assert_ok(db, &err);
    store_run(db, &run);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
}

static ino_t inode_of(const char *path)
{
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    return info.st_ino;
}

static void a_commit_is_in_place_and_an_open_reader_does_not_see_it(void **state)
{
    (void)state;
    const char *path = scratch_path("place.db");
    scenario_free(store_scenario(path));
    ino_t before = inode_of(path);
    struct error err;
    struct database *reader = database_open(path, &err);
    assert_ok(reader, &err);
    add_run(path);
    scenario_free(store_scenario(path));
    assert_int_equal(inode_of(path), before);
    assert_int_equal(query(path, "SELECT count(*) FROM runs"), 1);
    assert_int_equal(query(path, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
    assert_int_equal(find_plan_of_run(reader, 1), 0);
    assert_int_equal(find_candidate(reader, 2, 1), 0);
    assert_ok(database_check(reader, &err), &err);
    database_close(reader);
}

static void a_second_name_of_the_file_keeps_what_it_had(void **state)
{
    (void)state;
    const char *path = scratch_path("linked.db");
    scenario_free(store_scenario(path));
    assert_int_equal(link(path, scratch_path("backup.db")), 0);
    add_run(path);
    assert_int_equal(query(path, "SELECT count(*) FROM runs"), 1);
    assert_int_equal(query(scratch_path("backup.db"), "SELECT count(*) FROM runs"), 0);
}

/* The file as a crash would leave it, with the journal whole or not, and half of it applied. */
static void the_file_alone_finishes_a_commit_that_was_cut_short(void **state)
{
    (void)state;
    enum { PAGE = 4096 };
    const char *path = scratch_path("committed.db");
    struct file_bytes old;
    struct file_bytes later;
    struct error err;
    scenario_free(store_scenario(path));
    assert_ok(file_read(path, GIB, &old, &err), &err);
    scenario_free(store_scenario(path));
    assert_ok(file_read(path, GIB, &later, &err), &err);
    struct text journal = {0};
    for (size_t at = 0; at < old.size; at += PAGE)
        journal_add_page(&journal, (off_t)at, old.data + at, later.data + at, PAGE);
    for (int whole = 0; whole <= 1; whole++) {
        const char *torn = scratch_write(whole ? "torn.db" : "begun.db", later.data, later.size);
        int file = open(torn, O_WRONLY);
        size_t applied = whole ? old.size / 2 : 0;
        assert_true(descriptor_write(file, old.data + applied, old.size - applied, (off_t)applied));
        assert_true(journal_write(file, (off_t)later.size, &journal));
        assert_true(whole || descriptor_write(file, "?", 1, (off_t)later.size + 20));
        close(file);
        assert_int_equal(query(torn, "SELECT count(*) FROM search"), 1 + whole);
        add_run(torn);
        assert_int_equal(query(torn, "SELECT count(*) FROM search"), 1 + whole);
        assert_int_equal(file_size(torn) % PAGE, 0);
        assert_int_equal(query(torn, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"),
                         1);
    }
    free(journal.chars);
    free(old.data);
    free(later.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_comes_back_whole),
        cmocka_unit_test(the_traces_name_every_action),
        cmocka_unit_test(constants_keep_every_value),
        cmocka_unit_test(plans_of_a_later_release_are_refused),
        cmocka_unit_test(a_second_search_adds_plans_and_repeats_nothing),
        cmocka_unit_test(an_interrupted_profile_serves_only_its_own_machine),
        cmocka_unit_test(foreign_newer_and_damaged_files_are_refused),
        cmocka_unit_test(a_lock_names_its_owner_and_dies_with_it),
        cmocka_unit_test(a_silent_writer_elsewhere_loses_its_lock_and_its_commit),
        cmocka_unit_test(a_commit_is_in_place_and_an_open_reader_does_not_see_it),
        cmocka_unit_test(a_second_name_of_the_file_keeps_what_it_had),
        cmocka_unit_test(the_file_alone_finishes_a_commit_that_was_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
