/* Comma lists to hpf-tune. */
#include "db/answers.h"
#include "tests/cli/commands.h"

#include <stdlib.h>

static int tune_once(void **state)
{
    (void)state;
    return command_run("hpf-tune \"$F/cnn.json\" -o costs.db --cores 1 --batch 8 --norm-group 4")
        .status;
}

static void each_possible_combination_gets_a_search(void **state)
{
    (void)state;
    struct outcome outcome =
        command_ok("hpf-tune \"$F/resnet.json\" -o study.db --machine stampede2 --cores 1,4,4 "
                   "--threads 1 --batch 8,32 --norm-group auto --strategy data,hybrid");
    assert_contains(outcome.err, "Skipped --cores 1 --batch 32 --strategy hybrid: 4 ranks");
    assert_contains(outcome.err, "over groups of up to 1 sample,");
    assert_contains(outcome.out, "Simulated plans");
    assert_near(query_number("study.db", "SELECT count(*) FROM search WHERE study_id = 1"), 6, 0);
    assert_near(query_number("study.db", "SELECT max(norm_group) FROM search"), 1, 0);
}

static void weak_scaling_grows_the_batch(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/cnn.json\" -o weak.db --from costs.db --machine frontera --nodes 1,3 "
               "--threads 1 "
               "--batch-per-node 56 --json | grep -c '\"batch\": *168' | grep -x 1");
    assert_near(query_number("weak.db", "SELECT sum(batch) FROM search WHERE scaling = 'per node'"),
                56 + 168, 0);
}

static void a_batch_of_one_norm_group_shares_the_studys_costs(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/cnn.json\" -o one.db --from costs.db --machine frontera --threads 1 "
               "--nodes 1,2 --batch-per-node 4 --norm-group 4");
    assert_near(query_number("one.db", "SELECT count(*) FROM search WHERE norm_group = 4"), 2, 0);
}

static void pins_for_another_machine_change_no_costs(void **state)
{
    (void)state;
    const char *tune =
        "hpf-tune \"$F/cnn.json\" -o pins.db --machine frontera --threads 1 --batch 16";
    const char *costs = "SELECT count(*) FROM unit_cost";
    command_ok("cp study.db pins.db; %s", tune); /* for its links, which take long to time */
    double before = query_number("pins.db", costs);
    command_ok("%s --replicas 8", tune);
    assert_near(query_number("pins.db", costs), before, 0);
}

static void set_steps(const char *database, const char *by_nodes)
{
    char *sql = text_format("UPDATE plan SET (hosts, predicted_step_s) = (SELECT column2, column3 "
                            "FROM search JOIN (VALUES %s) ON column1 = search.hosts "
                            "WHERE search.id = search_id)",
                            by_nodes);
    change_database(database, sql);
    free(sql);
}

static void a_study_recommends_the_most_nodes_that_stay_efficient(void **state)
{
    (void)state;
    command_ok(
        "hpf-tune \"$F/cnn.json\" -o ask.db --from costs.db --machine frontera --nodes 8,1,2,4 "
        "--threads 1 "
        "--strategy data --batch 500 --samples 1001 --epochs 6 --efficiency 60 --json > ask");
    command_ok("test $(grep -c '\"limited_by\": \"[a-z].*\"node_hours\": [0-9]' ask) = 4");
    command_ok("grep '\"recommended\": true' ask | grep -o '\"plan_id\": [0-9]*' > recommended && "
               "echo '\"plan_id\": %d' | cmp - recommended",
               (int)query_number("ask.db", "SELECT plan_id FROM answers WHERE recommended"));

    const char *recommended = "SELECT sum(allowed_hosts) FROM answers WHERE recommended";
    set_steps("ask.db", "(1, 1, 100), (2, 2, 90), (4, 4, 40), (8, 8, 25)");
    assert_near(query_number("ask.db", recommended), 4, 0);
    command_ok("hpf-run ask.db --dry-run --json | grep '\"plan_id\": %d,'",
               (int)query_number("ask.db", "SELECT plan_id FROM answers WHERE recommended"));
    assert_near(query_number("ask.db", "SELECT efficiency FROM answers WHERE hosts = 4"), 0.625,
                1e-12);
    assert_near(query_number("ask.db", "SELECT predicted_training_s FROM answers WHERE hosts = 4"),
                3 * 6 * 40, 1e-9);
    change_database("ask.db", "UPDATE goal SET least_efficiency = 0.7");
    assert_near(query_number("ask.db", recommended), 1, 0);

    /* Nodes that a plan leaves out cost nothing. */
    set_steps("ask.db", "(1, 1, 100), (2, 2, 90), (4, 4, 40), (8, 5, 25)");
    assert_near(query_number("ask.db", recommended), 8, 0);
    assert_near(query_number("ask.db", "SELECT node_hours FROM answers WHERE recommended"),
                5 * 3 * 6 * 25 / 3600.0, 1e-12);
    set_steps("ask.db", "(1, 1, 100), (2, 2, 90), (4, 4, 30), (8, 4, 30)");
    assert_near(query_number("ask.db", recommended), 4, 0);
}

static void the_largest_loss_is_the_limit(void **state)
{
    (void)state;
    struct outcome outcome = command_ok("hpf-tune \"$F/cnn.json\" -o limit.db --from costs.db "
                                        "--machine frontera --nodes 1,64 --threads 1 "
                                        "--partitions 1 --replicas 4 --batch 4 --samples 10");
    assert_contains(outcome.out, "4 of 3584");
    assert_contains(outcome.out, "Recommended at batch 4: 4 cores on ");
    static const char *const cases[][2] = {
        {"compute_s = 1", "compute"},       {"compute_s = 1.3", "kernels"},
        {"allreduce_s = 0.4", "allreduce"}, {"update_s = 0.5", "update"},
        {"bubble_s = 0.6", "bubble"},       {"transfer_s = 0.7", "transfers"}};
    change_database("limit.db",
                    "UPDATE search SET cores = 4; UPDATE plan SET predicted_step_s = 2;"
                    "UPDATE plan_partition SET compute_s = 4, transfer_s = 0, bubble_s = 0, "
                    "allreduce_s = 0, update_s = 0");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *sql = text_format("UPDATE plan_partition SET %s WHERE plan_id = 1", cases[i][0]);
        change_database("limit.db", sql);
        free(sql);
        sql = text_format("SELECT limited_by = '%s' FROM limits WHERE plan_id = 1", cases[i][1]);
        assert_near(query_number("limit.db", sql), 1, 0);
        free(sql);
    }
    const char *remedy = "SELECT remedy LIKE 'norm groups%' FROM limits WHERE plan_id = 1";
    change_database("limit.db", "UPDATE plan_partition SET bubble_s = 0.8 WHERE plan_id = 1;"
                                "UPDATE unit SET op = 'batch_norm', frozen = 1");
    assert_near(query_number("limit.db", remedy), 0, 0);
    change_database("limit.db", "UPDATE unit SET frozen = 0");
    assert_near(query_number("limit.db", remedy), 1, 0);
    change_database("limit.db", "UPDATE unit SET op = 'norm_coefficients'"); /* a norm in stages */
    assert_near(query_number("limit.db", remedy), 1, 0);
    struct error err;
    struct database *db = database_open(scratch_path("limit.db"), &err);
    assert_ok(db != NULL, &err);
    int count = 0;
    struct answer *answers = load_answers(db, 1, &count);
    assert_string_equal(answers[0].remedy, /* the longest there is */
                        "norm groups, which allow micro-batches and change what is learned");
    free(answers);
    database_close(db);
    change_database("limit.db", "UPDATE search SET cores = 8");
    assert_near(
        query_number("limit.db", "SELECT limited_by = 'batch' FROM limits WHERE plan_id = 1"), 1,
        0);
}

static void bad_lists_are_refused_before_any_work(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--cores 1,,2", "--cores takes a whole number from 1 to 2^30, not ''"},
        {"--samples 0", "--samples takes a whole number from 1"},
        {"--epochs 3", "--epochs needs --samples"},
        {"--efficiency 101", "a percentage from 1 to 100"},
        {"--strategy data,both", "auto|data|model|hybrid, not 'both'"},
        {"--partitions 1 --strategy hybrid --batch 8,16", "none of the 2 combinations"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_outcome(command_run("hpf-tune \"$F/cnn.json\" -o no.db %s", cases[i][0]), 2,
                       cases[i][1]);
    command_ok("test ! -e no.db");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_possible_combination_gets_a_search),
        cmocka_unit_test(weak_scaling_grows_the_batch),
        cmocka_unit_test(a_batch_of_one_norm_group_shares_the_studys_costs),
        cmocka_unit_test(pins_for_another_machine_change_no_costs),
        cmocka_unit_test(a_study_recommends_the_most_nodes_that_stay_efficient),
        cmocka_unit_test(the_largest_loss_is_the_limit),
        cmocka_unit_test(bad_lists_are_refused_before_any_work),
    };
    return cmocka_run_group_tests(tests, tune_once, NULL);
}
