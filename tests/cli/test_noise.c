/* What corrects a prediction. Spoiled costs and confirming runs are put into the database. */
#include "tests/cli/commands.h"

#include <string.h>

#define TUNE "hpf-tune \"$F/cnn.json\" --batch 16 --samples 16"

static void spoiled_costs_widen_the_interval_and_expire(void **state)
{
    (void)state;
    const char *width = "SELECT predicted_high_s / predicted_step_s FROM plan ORDER BY id DESC";
    command_ok(TUNE " -o spoiled.db --cores 1");
    change_database("spoiled.db", "UPDATE profile SET spoiled_at = 0");
    assert_null(strstr(command_ok(TUNE " -o spoiled.db --cores 1").err, "other load"));
    double sound = query_number("spoiled.db", width);

    change_database("spoiled.db", "UPDATE profile SET spoiled_at = 1e11");
    struct outcome reused = command_run(TUNE " -o spoiled.db --cores 1");
    assert_outcome(reused, 0, "Warning: other load");
    assert_contains(reused.err, "Reusing the costs");
    assert_true(query_number("spoiled.db", width) > sound);

    change_database("spoiled.db", "UPDATE profile SET spoiled_at = 1");
    assert_null(
        strstr(command_ok(TUNE " -o spoiled.db --cores 1").err, "Reusing the costs in spoiled"));
    assert_near(query_number("spoiled.db", "SELECT count(*) FROM profile"), 2, 0);
}

static void a_stored_confirmation_chooses_and_rewrites_no_prediction(void **state)
{
    (void)state;
    const char *chosen = "SELECT default_plan_id FROM search ORDER BY id DESC";
    command_ok(TUNE " -o close.db");
    if (query_number("close.db", "SELECT cores FROM search") < 2)
        skip();
    /* With ideal threads and free messages, threads and replicas tie. */
    change_database(
        "close.db",
        "UPDATE unit_cost SET (seconds, split_s, accumulate_s, each_step_s) = "
        "(SELECT t, t, 0, 0 FROM (SELECT (phase != 'update') * 1e-3 * samples / threads AS t))");
    command_ok(TUNE " -o close.db");
    assert_near(query_number("close.db", "SELECT count(*) FROM run"), 0, 0);
    double simulated = query_number("close.db", chosen);
    change_database(
        "close.db",
        "INSERT INTO run (token, created, plan_id, plan_token, kind, status, error, "
        "oversubscribed, "
        "synchronous_sends, hpf_version, onednn_version, mpi_version, simd, cpu_model, command, "
        "data, output, checkpoint, seed, steps, resumed_at, tested, step_s, step_spread, "
        "images_per_s, peak_bytes, disturbed, adjusted_step_s, first_step_s) "
        "SELECT plan.id, '', plan.id, plan.token, 'benchmark', 'done', '', 0, 0, '', '', '', '', "
        "'', "
        "command, '', '', '', 0, 2, 0, 0, 1 + (plan.id = default_plan_id), 0, 1, 0, 0, "
        "predicted_step_s, 0 FROM plan JOIN search ON search.id = search_id WHERE search_id = 2");
    const json_t *plan = command_json(TUNE " -o close.db --json");
    const json_t *first = json_array_get(json_object_get(plan, "confirmed"), 0);
    assert_near(number_in(first, "step_s"), 2, 1e-9);
    assert_true(number_in(plan, "plan_id") != number_in(first, "plan_id"));
    assert_near(number_in(plan, "plan_id"), query_number("close.db", chosen), 0);
    assert_true(number_in(plan, "plan_id") > simulated && number_in(plan, "predicted_step_s") < 1);
}

static void a_training_predicts_its_reading_and_leaves_the_plan_alone(void **state)
{
    (void)state;
    double plan_s =
        number_in(command_json(TUNE " -o spoiled.db --cores 1 --json"), "predicted_step_s");
    const char *train = "hpf-run spoiled.db --data \"$F/cnn.npz\" --scale --steps 2 --json";
    const json_t *run = command_json("%s --dry-run", train);
    assert_true(number_in(run, "reading_s") > 0);
    assert_near(number_in(run, "predicted_training_s") / (plan_s + number_in(run, "reading_s")), 2,
                1e-6);
    run = command_json("%s", train);
    double step_s = plan_s + number_in(run, "reading_s");
    assert_true(step_s > plan_s);
    assert_near(number_in(run, "predicted_step_s") / step_s, 1, 1e-6);
    assert_near(query_number("spoiled.db", "SELECT predicted_step_s FROM runs") / step_s, 1, 1e-6);
    assert_near(query_number("spoiled.db",
                             "SELECT predicted_step_s FROM plan JOIN run ON plan.id = plan_id") /
                    plan_s,
                1, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spoiled_costs_widen_the_interval_and_expire),
        cmocka_unit_test(a_stored_confirmation_chooses_and_rewrites_no_prediction),
        cmocka_unit_test(a_training_predicts_its_reading_and_leaves_the_plan_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
