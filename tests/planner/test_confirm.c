/* The decisions of a confirmation, on made-up times. */
#include "study/tune/confirm.h"
#include "tests/testing.h"

static void the_budget_follows_the_work_and_the_time_already_spent(void **state)
{
    (void)state;
    struct search search = {.recipe.batch = 100};
    assert_near(confirm_budget_s(&(struct goal){1000, 2}, &search, 0.5), 0.2, 1e-12);
    assert_near(confirm_budget_s(&(struct goal){0}, &search, 1e-3), 0.2, 1e-12);
    assert_near(confirm_budget_s(&(struct goal){0}, &search, 0.5), 10, 0);
    search.profile_s = 24;
    assert_true(search.profile_s + confirm_budget_s(&(struct goal){0}, &search, 0.5) < 30);
}

static void only_close_plans_of_other_shapes_run_and_only_within_the_budget(void **state)
{
    (void)state;
    struct plan plans[] = {
        {.layout = {.partitions = 1, .replicas = 2, .threads = 1}, .predicted_step_s = 0.100},
        {.layout = {.partitions = 1, .replicas = 2, .threads = 1}, .predicted_step_s = 0.101},
        {.layout = {.partitions = 1, .replicas = 1, .threads = 2}, .predicted_step_s = 0.105},
        {.layout = {.partitions = 2, .replicas = 1, .threads = 1}, .predicted_step_s = 0.110},
        {.layout = {.partitions = 1, .replicas = 1, .threads = 1}, .predicted_step_s = 0.200}};
    struct search_result result = {.plans = plans, .candidate_count = COUNT_OF(plans)};
    struct confirmation all = confirm_choose(&result, 100);
    assert_int_equal(all.count, 3);
    assert_int_equal(all.finalists[1].index, 2);
    assert_int_equal(all.finalists[2].index, 3);
    assert_int_equal(confirm_choose(&result, 5).count, 2);
    assert_int_equal(confirm_choose(&result, 3).count, 0);
    plans->oversubscribed = true;
    assert_int_equal(confirm_choose(&result, 100).count, 0);
}

static void a_rival_must_win_most_turns(void **state)
{
    (void)state;
    struct confirmation confirmation = {
        .finalists = {{.steps = {{1, 1}, {1, 1}}, .step_s = 1},
                      {.steps = {{0.5, 0.5}, {1.1, 0.9}}, .step_s = 0.7},
                      {.steps = {{0.9, 0.9}, {0.9, 0.9}}, .step_s = 0.9}},
        .count = 2,
        .turns = 2};
    assert_int_equal(confirm_winner(&confirmation), 0);
    confirmation.count = 3;
    assert_int_equal(confirm_winner(&confirmation), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_budget_follows_the_work_and_the_time_already_spent),
        cmocka_unit_test(only_close_plans_of_other_shapes_run_and_only_within_the_budget),
        cmocka_unit_test(a_rival_must_win_most_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
