/* Files that 0.2.0 wrote. If this fails, the format needs a migration, as docs/database.md
 * describes. */
#include "db/store.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <stdlib.h>

#define UNPACK "gzip -dc \"$F/format2.db.gz\" > "

static int unpack_database(void **state)
{
    (void)state;
    return command_run(UNPACK "old.db").status;
}

static void every_view_keeps_its_rows_in_a_merge(void **state)
{
    (void)state;
    static const char *const views[] = {"plans",           "answers",    "limits",     "baselines",
                                        "partitions",      "plan_units", "runs",       "epochs",
                                        "plan_algorithms", "metrics",    "speedups",   "steps",
                                        "ranks",           "traces",     "unit_costs", "link_costs",
                                        "allreduce_costs", "unit_fits",  "link_fits"};
    command_ok("hpf-run merged.db --merge old.db");
    for (int i = 0; i < COUNT_OF(views); i++) {
        char *sql = text_format("SELECT count(*) FROM %s", views[i]);
        assert_true(query_number("old.db", sql) > 0);
        assert_near(query_number("merged.db", sql), query_number("old.db", sql), 0);
        free(sql);
    }
}

static void assert_has_all_costs(struct database *db, int64_t id, const struct graph *graph)
{
    struct profile profile;
    load_profile(db, id, graph, &profile);
    bool *costed = NEW(bool, graph->kind_count);
    for (int i = 0; i < profile.cost_count; i++)
        costed[profile.costs[i].kind] = true;
    for (int kind = 0; kind < graph->kind_count; kind++)
        if (!costed[kind])
            fail_msg("no cost is stored under '%s'", graph->kinds[kind].signature);
    free(costed);
    profile_free(&profile);
}

/* One of the models has nearly every op. */
static void every_plan_loads_with_its_costs(void **state)
{
    (void)state;
    struct error err;
    int last = (int)query_number("old.db", "SELECT max(plan_id) FROM plans");
    struct database *db = database_open(scratch_path("old.db"), &err);
    assert_ok(db, &err);
    for (int id = 1; id <= last; id++) {
        struct search search;
        struct graph graph;
        struct plan plan;
        load_search(db, find_search_of(db, id), &search);
        load_model(db, find_model_of(db, id), &search.recipe, &graph);
        load_plan(db, id, &graph, &plan);
        assert_ok(database_check(db, &err), &err);
        if (!graph.splits)
            assert_has_all_costs(db, search.profile_id, &graph);
        plan_free(&plan);
        graph_free(&graph);
        free(search.links);
    }
    database_close(db);
}

static void assert_trains_as_it_did(const char *condition, const char *data)
{
    char *rows = text_format("FROM runs JOIN plans USING (plan_id) WHERE kind = 'training' AND %s",
                             condition);
    char *plan = text_format("SELECT plan_id %s", rows);
    char *loss = text_format("SELECT loss %s", rows);
    const json_t *run = command_json("cp old.db trained.db && hpf-run trained.db --plan %.0f "
                                     "--data \"$F/%s\" --scale --epochs 2 --oversubscribe --json",
                                     query_number("old.db", plan), data);
    assert_near(number_in(run, "loss"), query_number("old.db", loss), 1e-4);
    free(loss);
    free(plan);
    free(rows);
}

/* The first goes on from the weights and the optimizer's state in the database. */
static void a_sharded_and_a_split_plan_train_as_they_did(void **state)
{
    (void)state;
    assert_trains_as_it_did("sharded", "resnet.npz");
    assert_trains_as_it_did("splits = 2", "cnn.npz");
}

static void its_study_and_its_runs_are_plotted_untouched(void **state)
{
    (void)state;
    command_ok("hpf-plot old.db --format svg --figure cost,speedup");
    command_ok("hpf-plot old.db --format svg --figure loss,memory,prediction --plan 1");
    command_ok("grep -q ,simulated, figures/speedup.csv && " UNPACK
               "same.db && cmp old.db same.db");
}

/* 0.1.0 kept a run that it could not record in a database of its own. */
static void a_run_that_0_1_left_is_recorded(void **state)
{
    (void)state;
    command_ok("gzip -dc \"$F/format1.db.gz\" | tee left.db > left.db.run-0123456789abcdef");
    change_database("left.db", "UPDATE run SET status = 'running' WHERE id = 1");
    assert_outcome(command_run("hpf-run left.db --plan 1 --steps 1 --no-baselines"), 0,
                   "Recorded run 1 (done)");
}

static double in_epoch(const json_t *run, size_t epoch, const char *key)
{
    return number_in(json_array_get(json_object_get(run, "epochs"), epoch - 1), key);
}

/* It is one step into its third epoch, and the first was the best. */
static void a_checkpoint_resumes_with_its_metrics_and_its_best_weights(void **state)
{
    (void)state;
    const char *run = "hpf-run cnn.db --data \"$F/cnn.npz\" --scale --validation-split 0.25 "
                      "--weights \"$F/cnn.initial.weights.h5\" --metrics top_k_accuracy:k=2 "
                      "--patience 9 --epochs 3 --json";
    command_ok("hpf-tune \"$F/cnn.json\"" PINNED " -o cnn.db --batch 8 --cores 1 && mkdir kept && "
               "cp \"$F/cnn.best.ckpt\" kept/step-0000000007.ckpt");
    const json_t *whole = command_json("%s --save whole.weights.h5", run);
    double first = in_epoch(whole, 1, "top_2_accuracy");
    double third = in_epoch(whole, 3, "top_2_accuracy");
    double loss = in_epoch(whole, 3, "validation_loss");
    const json_t *rest = command_json("%s --checkpoint kept --resume --save rest.weights.h5", run);
    assert_near(number_in(rest, "resumed_at"), 7, 0);
    assert_near(number_in(rest, "best_epoch"), 1, 0);
    assert_near(in_epoch(rest, 1, "top_2_accuracy"), first, 1e-6);
    assert_near(in_epoch(rest, 3, "top_2_accuracy"), third, 1e-6);
    assert_near(in_epoch(rest, 3, "validation_loss"), loss, 1e-4);
    assert_near(largest_difference("cnn", scratch_path("rest.weights.h5"),
                                   scratch_path("whole.weights.h5")),
                0, rounding);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_view_keeps_its_rows_in_a_merge),
        cmocka_unit_test(every_plan_loads_with_its_costs),
        cmocka_unit_test(a_sharded_and_a_split_plan_train_as_they_did),
        cmocka_unit_test(its_study_and_its_runs_are_plotted_untouched),
        cmocka_unit_test(a_run_that_0_1_left_is_recorded),
        cmocka_unit_test(a_checkpoint_resumes_with_its_metrics_and_its_best_weights),
    };
    return cmocka_run_group_tests(tests, unpack_database, NULL);
}
