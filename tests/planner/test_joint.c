/* The choice between a joint kernel and two that compute its passes apart. */
#include "planner/costs.h"
#include "tests/planner/scenario.h"

enum { SAMPLES = 4 };

/* Each pass apart takes a second. Returns whether the joint kernel is chosen. */
static bool takes_joint(double joint_s, bool split, const char *family)
{
    struct scenario *scenario = scenario_create(1, 1, 1e9);
    struct profile *profile = &scenario->profile;
    for (int kind = 0; kind < scenario->graph.kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            struct unit_cost cost = {kind, phase, "apart", 1, SAMPLES, .seconds = 1, .split_s = 1};
            if (phase == PHASE_UPDATE)
                TEXT_SET(cost.kernel, profile_update_name(&scenario->search.recipe.optimizer).text);
            *APPEND(profile->costs, profile->cost_count) = cost;
            TEXT_SET(cost.kernel, "own-joint");
            TEXT_SET(cost.implementation, KERNEL_FUSED);
            cost.seconds = cost.split_s = phase == PASS_BACKWARD ? joint_s : 0;
            if (phase == PASS_BACKWARD || phase == PASS_WEIGHT)
                *APPEND(profile->costs, profile->cost_count) = cost;
        }
    struct costs costs = costs_create(&scenario->graph, &scenario->search, profile);
    struct usage usage = {
        .threads = 1, .samples = SAMPLES, .micro_batches = 2, .busy_cores = 1, .split = split};
    int kind = scenario->graph.units[2].kind;
    struct kernel_choice choice =
        costs_choose(&costs, kind, &usage, (struct kernel_policy){.family = family});
    bool joint = text_equal(choice.name[PASS_BACKWARD], "own-joint");
    assert_string_equal(choice.name[PASS_WEIGHT], choice.name[PASS_BACKWARD]);
    assert_true(costs_cover(&costs, kind, 1, &choice));
    struct rates rates = costs_rates(&costs, kind, &usage, &choice);
    assert_near(rates.pass_s[PASS_BACKWARD] + rates.pass_s[PASS_WEIGHT], joint ? joint_s : 2, 1e-9);
    costs_free(&costs);
    scenario_free(scenario);
    return joint;
}

static void it_must_beat_the_sum_of_both_passes(void **state)
{
    (void)state;
    assert_true(takes_joint(1.9, false, NULL));
    assert_false(takes_joint(2.1, false, NULL));
}

static void weight_gradients_that_are_put_off_stay_apart(void **state)
{
    (void)state;
    assert_false(takes_joint(1.9, true, NULL));
}

static void pins_decide_whatever_the_times(void **state)
{
    (void)state;
    assert_true(takes_joint(2.1, true, KERNEL_FUSED));
    assert_false(takes_joint(1.9, false, "apart"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_must_beat_the_sum_of_both_passes),
        cmocka_unit_test(weight_gradients_that_are_put_off_stay_apart),
        cmocka_unit_test(pins_decide_whatever_the_times)};
    return cmocka_run_group_tests_name("joint", tests, NULL, NULL);
}
