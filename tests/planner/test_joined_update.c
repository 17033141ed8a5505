/* The choice of a kernel whose weight pass goes on into the update, and its price. */
#include "planner/predict.h"
#include "tests/planner/scenario.h"

enum { SAMPLES = 4 };

/* A pass and an update take a second each. The wide kernel takes 1.1, and `joined_s` more with the
 * update. Returns a layer's time for its weight gradients and update, with the best kernel. */
static double best_s(struct layout layout, double joined_s, double clip_norm)
{
    struct scenario *scenario = scenario_create(1, 2, 1e9);
    struct profile *profile = &scenario->profile;
    struct recipe *recipe = &scenario->search.recipe;
    recipe->batch = SAMPLES * layout.replicas * layout.micro_batches;
    recipe->optimizer.clip_norm = clip_norm;
    for (int kind = 0; kind < scenario->graph.kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            struct unit_cost cost = {kind, phase, "gemm", 1, SAMPLES, .seconds = 1, .split_s = 1};
            if (phase == PHASE_UPDATE)
                TEXT_SET(cost.kernel, profile_update_name(&recipe->optimizer).text);
            *APPEND(profile->costs, profile->cost_count) = cost;
            cost = (struct unit_cost){
                kind,    phase,          "gemm-rows-wide", 1,
                SAMPLES, .seconds = 1.1, .split_s = 1.1,   .each_step_s = joined_s};
            if (phase == PASS_WEIGHT)
                *APPEND(profile->costs, profile->cost_count) = cost;
        }
    struct predictor predictor = predictor_create(&scenario->graph, &scenario->search, profile);
    TEXT_SET(layout.schedule, "1f1b");
    struct usage usage = predict_usage(&predictor, &layout);
    int kind = scenario->graph.units[2].kind;
    struct kernel_choice choice =
        costs_choose(&predictor.costs, kind, &usage, (struct kernel_policy){0});
    struct rates rates = costs_rates(&predictor.costs, kind, &usage, &choice);
    predictor_free(&predictor);
    scenario_free(scenario);
    return layout.micro_batches * rates.pass_s[PASS_WEIGHT] + rates.collect_s + rates.update_s;
}

static void it_must_beat_the_passes_and_the_update(void **state)
{
    (void)state;
    assert_near(best_s((struct layout){1, 1, 1, 1, 1}, 0.5, 0), 1.6, 1e-9);
    assert_near(best_s((struct layout){1, 1, 1, 1, 1}, 0.95, 0), 2, 1e-9);
    assert_near(best_s((struct layout){1, 1, 2, 1, 1}, 0.5, 0), 2.7, 1e-9);
    assert_near(best_s((struct layout){1, 1, 6, 1, 1}, 0.5, 0), 7, 1e-9);
}

static void replicas_pipelines_and_clipping_keep_the_update(void **state)
{
    (void)state;
    assert_near(best_s((struct layout){1, 2, 1, 1, 1}, 0.5, 0), 2, 1e-9);
    assert_near(best_s((struct layout){2, 1, 1, 1, 1}, 0.5, 0), 2, 1e-9);
    assert_near(best_s((struct layout){1, 1, 1, 1, 1}, 0.5, 1), 2, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_must_beat_the_passes_and_the_update),
        cmocka_unit_test(replicas_pipelines_and_clipping_keep_the_update)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
