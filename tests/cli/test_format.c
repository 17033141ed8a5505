/* Databases that earlier versions wrote. If this fails, the format needs a migration, as
 * docs/database.md describes. */
#include "tests/cli/commands.h"

#include <stdlib.h>

#define UNPACK "gzip -dc \"$F/format1.db.gz\" > "
#define ONE_EPOCH " --data \"$F/resnet.npz\" --scale --epochs 1 --json"

static void assert_trains_as_run(int run_id, const char *data)
{
    char *plan = text_format("SELECT plan_id FROM runs WHERE run_id = %d", run_id);
    char *loss = text_format("SELECT loss FROM runs WHERE run_id = %d", run_id);
    const json_t *run =
        command_json("hpf-run old.db --plan %.0f --data \"$F/%s\" --scale --epochs 2 --json",
                     query_number("old.db", plan), data);
    assert_near(number_in(run, "loss"), query_number("old.db", loss), 1e-4);
    /* The stored lists have no collectives, and the new run's times belong to their positions. */
    assert_near(
        query_number("old.db",
                     "SELECT (SELECT count(*) FROM run_action WHERE run_id = run.id) * 1.0 / "
                     "(SELECT count(*) FROM plan_action WHERE plan_id = run.plan_id) "
                     "FROM run ORDER BY id DESC LIMIT 1"),
        1, 0);
    free(loss);
    free(plan);
}

static void a_database_of_version_1_trains_as_it_did_and_merges(void **state)
{
    (void)state;
    command_ok(UNPACK "old.db");
    assert_trains_as_run(2, "mlp.npz");
    assert_trains_as_run(3, "resnet.npz");
    assert_near(number_in(command_json("hpf-run new.db --merge old.db --json"), "runs"), 5, 0);
}

static void a_database_of_version_1_is_plotted_untouched(void **state)
{
    (void)state;
    const char *written =
        command_ok(UNPACK "drawn.db && hpf-plot drawn.db --plan 1 --format svg").out;
    static const char *const files[] = {"prediction.svg", "timeline.svg", "memory.svg",
                                        "layers.svg",     "loss.svg",     "index.html"};
    for (int i = 0; i < COUNT_OF(files); i++)
        assert_contains(written, files[i]);
    command_ok("grep -q ,measured, figures/timeline.csv && " UNPACK
               "same.db && cmp drawn.db same.db");
}

static void a_profile_of_version_1_plans_for_more_nodes(void **state)
{
    (void)state;
    const json_t *plan =
        command_json(UNPACK "profiled.db && hpf-tune \"$F/mlp.json\" --from profiled.db "
                            "--machine frontera --nodes 2 --batch 16 -o planned.db --json");
    assert_true(number_in(plan, "predicted_step_s") > 0);
}

#define FROM_OLD "hpf-tune \"$F/%s.json\" --from measured.db --batch 8 -o from.db %s"

/* Today's rewrites make units of these that 0.1.0 did not have, and it timed groups of 2. */
static void a_profile_of_version_1_serves_each_of_its_models(void **state)
{
    (void)state;
    static const char *const models[] = {"cnn", "tangled", "tagger"};
    command_ok(UNPACK "measured.db");
    for (int i = 0; i < COUNT_OF(models); i++)
        command_ok(FROM_OLD, models[i], "--norm-group 2");
    /* Its compiled loss now clips probabilities, so this takes the changelog's upgrade step. */
    assert_outcome(command_run(FROM_OLD, "encoder", ""), 2, "layer 'time_distributed' (softmax");
    command_ok(FROM_OLD, "encoder", "--norm-group 2 --loss sparse_categorical_crossentropy");
    assert_outcome(command_run(FROM_OLD, "resnet", "--norm-group 2"), 0, "are fused as when");
    assert_outcome(command_run(FROM_OLD, "resnet", ""), 0, "for groups of another size");
    double old = number_in(command_json("hpf-run from.db" ONE_EPOCH), "loss");
    command_ok("hpf-tune \"$F/resnet.json\" --batch 8 --cores 1 -o today.db");
    assert_near(old, number_in(command_json("hpf-run today.db" ONE_EPOCH), "loss"), 1e-4);
}

/* 0.1.0 had slices in its place. */
static void a_copy_that_was_not_timed_is_estimated(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/split.json\" --batch 8 --cores 1 -o measured.db");
    change_database("measured.db", "DELETE FROM unit_cost WHERE signature GLOB 'split *'");
    command_ok(FROM_OLD " && hpf-run from.db --steps 1 --no-baselines", "split", "");
}

static void missing_costs_are_named(void **state)
{
    (void)state;
    command_ok(UNPACK "measured.db");
    assert_outcome(command_run(FROM_OLD, "resnet", "--precision bf16"), 2,
                   "in bf16, only in float32");
    assert_outcome(command_run(FROM_OLD, "resnet", "--optimizer adamax --clip-norm 1"), 2,
                   "which is adamax with 2 arrays of state and clipping by norm, but for ");
    assert_outcome(command_run(FROM_OLD, "resnet", "--loss mse"), 2,
                   "for 2 of this model's 12 kinds of unit; the first is that of layer 'dense'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_database_of_version_1_trains_as_it_did_and_merges),
        cmocka_unit_test(a_database_of_version_1_is_plotted_untouched),
        cmocka_unit_test(a_profile_of_version_1_plans_for_more_nodes),
        cmocka_unit_test(a_profile_of_version_1_serves_each_of_its_models),
        cmocka_unit_test(a_copy_that_was_not_timed_is_estimated),
        cmocka_unit_test(missing_costs_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
