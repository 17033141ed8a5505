/* The choice of kernels where memory is short. */
#include "planner/predict.h"
#include "tests/planner/scenario.h"

enum { SAMPLES = 4, KERNELS = 3 };

/* Kernel k takes 3 - k seconds, with a cache of `copies[k]` times the weights. Returns the time of
 * the chosen forward pass. */
static double forward_s(const size_t copies[KERNELS], bool lean)
{
    static const char *const names[KERNELS] = {"slow", "faster", "fastest"};
    struct scenario *scenario = scenario_create(1, 2, 1e9);
    struct profile *profile = &scenario->profile;
    scenario->search.recipe.batch = SAMPLES;
    size_t weight_bytes = graph_unit_weight_floats(&scenario->graph, 2) * sizeof(float);
    for (int i = 0; i < scenario->graph.kind_count * PHASE_COUNT; i++)
        for (int k = 0; k < KERNELS; k++) {
            struct unit_cost cost = {i / PHASE_COUNT, i % PHASE_COUNT, "", 1, SAMPLES};
            cost.seconds = cost.split_s = 3 - k;
            TEXT_SET(cost.kernel, names[k]);
            if (i % PHASE_COUNT == PHASE_UPDATE)
                TEXT_SET(cost.kernel, profile_update_name(&scenario->search.recipe.optimizer).text);
            cost.needs.cache_bytes = copies[k] * weight_bytes;
            if (k == 0 || i % PHASE_COUNT != PHASE_UPDATE)
                *APPEND(profile->costs, profile->cost_count) = cost;
        }
    int kind = scenario->graph.units[2].kind;
    struct predictor predictor = predictor_create(&scenario->graph, &scenario->search, profile);
    struct layout layout = {1, 1, 1, 1, 1};
    TEXT_SET(layout.schedule, "1f1b");
    struct usage usage = predict_usage(&predictor, &layout);
    struct kernel_choice choice =
        costs_choose(&predictor.costs, kind, &usage, (struct kernel_policy){.lean = lean});
    double seconds = costs_rates(&predictor.costs, kind, &usage, &choice).pass_s[PASS_FORWARD];
    predictor_free(&predictor);
    scenario_free(scenario);
    return seconds;
}

static void a_copy_of_the_weights_is_given_up_too(void **state)
{
    (void)state;
    assert_near(forward_s((size_t[]){0, 1, 4}, false), 1, 1e-9);
    assert_near(forward_s((size_t[]){0, 1, 4}, true), 3, 1e-9);
    assert_near(forward_s((size_t[]){1, 1, 4}, true), 2, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_copy_of_the_weights_is_given_up_too)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
