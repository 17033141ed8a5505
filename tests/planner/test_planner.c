#include "base/numbers.h"
#include "tests/planner/scenario.h"

#include <stdlib.h>
#include <string.h>

static const double one_core_s = 56 * SCENARIO_LAYERS * 3e-3;

static const struct plan *best_plan(struct scenario *scenario)
{
    struct error err;
    assert_ok(scenario_plan(scenario, &err), &err);
    for (int i = 0; i < scenario->result.plan_count; i++) {
        const struct plan *plan = &scenario->result.plans[i];
        assert_true(plan->predicted_host_bytes <= scenario->search.machine.memory_bytes);
        assert_true(plan->predicted_low_s < plan->predicted_step_s &&
                    plan->predicted_step_s < plan->predicted_high_s);
        if (i < scenario->result.candidate_count)
            assert_true(scenario->result.plans->predicted_step_s <= 1.01 * plan->predicted_step_s);
    }
    return scenario->result.plans;
}

static void a_prime_number_of_cores_is_used_in_full(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(1, 7, 1e9);
    const struct plan *plan = best_plan(scenario);
    assert_int_equal(layout_ranks(&plan->layout), 7);
    assert_near(plan->predicted_step_s, one_core_s / 7, 0.02 * one_core_s / 7);

    const struct search_result *result = &scenario->result;
    assert_near(result->plans[result->baselines[BASELINE_ONE_CORE]].predicted_step_s, one_core_s,
                1e-9);
    assert_int_equal(result->plans[result->baselines[BASELINE_ONE_PROCESS]].layout.threads, 7);
    assert_int_equal(result->plans[result->baselines[BASELINE_DATA_PARALLEL]].layout.replicas, 7);
    const char *const strategies[] = {"sequential", "data", "model", "hybrid"};
    for (int s = 0; s < COUNT_OF(strategies); s++) {
        int i = 0;
        while (i < result->candidate_count &&
               !text_equal(layout_strategy(&result->plans[i].layout), strategies[s]))
            i++;
        assert_true(i < result->candidate_count);
    }
    scenario_free(scenario);
}

static void a_slow_network_is_pipelined_and_a_useless_one_left_alone(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(2, 1, 1e7);
    const struct plan *plan = best_plan(scenario);
    assert_int_equal(plan->layout.partitions, 2);
    assert_near(plan->predicted_step_s, one_core_s / 2, 0.02 * one_core_s / 2);
    scenario_free(scenario);

    scenario = scenario_create(2, 1, 1e4);
    assert_int_equal(layout_cores(&best_plan(scenario)->layout), 1);
    scenario_free(scenario);
}

static void pins_hold(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(1, 4, 1e9);
    scenario->space.pins = (struct pins){.micro_batches = 5,
                                         .schedule = "zb-v",
                                         .kernels = "plain",
                                         .recompute = RECOMPUTE_ALL,
                                         .shard = SHARD_ON,
                                         .cuts = (int[]){3, 9, 20},
                                         .cut_count = 3};
    const struct plan *plan = best_plan(scenario);
    assert_string_equal(layout_text(&plan->layout).text,
                        "2 partitions x 2 replicas x 1 thread, 5 micro-batches, zb-v, sharded");
    assert_string_equal(plan_recompute(plan), "all");
    assert_int_equal(plan->chunks[2].first_unit, 9);
    assert_string_equal(plan->kernels[scenario->graph.units[2].kind].name[PASS_WEIGHT], "plain");
    scenario_free(scenario);
}

static struct scenario *four_replicas_with_adam(int hosts, double update_s)
{
    struct scenario *scenario = scenario_create(hosts, 4 / hosts, 1e9);
    scenario->search.recipe.optimizer = (struct optimizer){.name = "adam"};
    scenario->space.pins = (struct pins){.partitions = 1, .replicas = 4, .kernels = "plain"};
    scenario->update_s = update_s;
    return scenario;
}

static void sharding_divides_the_state_and_most_of_the_update(void **state)
{
    (void)state;
    struct scenario *scenario = four_replicas_with_adam(1, 1e-2);
    const struct plan *plan = best_plan(scenario);
    assert_true(plan->layout.sharded);
    struct breakdown sharded = plan->breakdowns[0];
    scenario->space.pins.shard = SHARD_OFF;
    plan = best_plan(scenario);
    assert_false(plan->layout.sharded);
    assert_int_equal(4 * sharded.optimizer_bytes, plan->breakdowns[0].optimizer_bytes);
    /* Clearing a gradient is one of Adam's eight reads and writes. */
    assert_near(sharded.update_s / plan->breakdowns[0].update_s, 0.25 + 0.75 / 8, 1e-9);
    assert_near(sharded.allreduce_s, plan->breakdowns[0].allreduce_s, 0.05 * sharded.allreduce_s);
    scenario_free(scenario);
}

/* The update is free, and the norms are one more collective. */
static void sharding_that_is_slower_is_chosen_only_to_fit(void **state)
{
    (void)state;
    struct scenario *scenario = four_replicas_with_adam(4, 0);
    scenario->search.recipe.optimizer.clip_norm = 1;
    scenario->space.pins.micro_batches = 1;
    scenario->space.pins.recompute = RECOMPUTE_NONE;
    const struct plan *plan = best_plan(scenario);
    assert_false(plan->layout.sharded);
    scenario->search.machine.memory_bytes = plan->predicted_host_bytes - 100 * MIB;
    assert_true(best_plan(scenario)->layout.sharded);
    scenario_free(scenario);
}

static void impossible_pins_are_explained(void **state)
{
    (void)state;
    const struct {
        struct pins pins;
        const char *words;
    } cases[] = {
        {{.partitions = 3, .replicas = 2}, "6 ranks x 1 thread do not fit on 4 cores"},
        {{.threads = 5}, "5 threads are more than the 4 cores"},
        {{.replicas = 2, .micro_batches = 29}, "the batch has only 56 samples"},
        {{.partitions = 16, .schedule = "interleaved", .oversubscribe = true},
         "too few for 32 chunks"},
        {{.partitions = 2, .strategy = STRATEGY_DATA}, "the strategy data has one partition"},
        {{.partitions = 3, .cuts = (int[]){4}, .cut_count = 1}, "the cuts name 1 layer"},
    };
    struct scenario *scenario = scenario_create(1, 4, 1e9);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        scenario->space.pins = cases[i].pins;
        assert_refused(scenario_plan(scenario, &err), &err, cases[i].words);
    }
    scenario_free(scenario);
}

static void less_memory_costs_kernels_and_then_recomputation(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(1, 1, 1e9);
    scenario->search.recipe.batch = 4096;
    scenario->space.pins.micro_batches = 1;
    const char *const kernels[] = {"cached", "plain", "plain"};
    const char *const recompute[] = {"none", "none", "all"};
    const size_t limits[] = {2 * GIB, GIB, 700 * MIB};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        scenario->search.machine.memory_bytes = limits[i];
        const struct plan *plan = best_plan(scenario);
        assert_string_equal(plan->kernels[scenario->graph.units[2].kind].name[PASS_FORWARD],
                            kernels[i]);
        assert_string_equal(plan_recompute(plan), recompute[i]);
    }
    scenario_free(scenario);
}

/* Activations take 464 MiB and the rest about 340, or 1,000 with the faster kernels. Those save 38
 * s of a step, and recomputation adds 127. A conversion of a nanosecond adds 0.2. */
static void tensors_wait_in_bf16_only_where_that_is_the_cheapest_way_to_fit(void **state)
{
    (void)state;
    static const struct {
        enum precision precision;
        size_t memory_mib;
        double conversion_s;
        const char *kernel, *recompute;
        bool narrows;
    } cases[] = {{PRECISION_BF16, 2048, 1e-9, "cached", "none", false},
                 {PRECISION_BF16, 1400, 1e-9, "cached", "none", true},
                 {PRECISION_BF16, 1400, 3e-7, "plain", "none", false},
                 {PRECISION_BF16, 700, 3e-7, "plain", "none", true},
                 {PRECISION_BF16, 700, 1e-6, "plain", "all", false},
                 {PRECISION_BF16, 600, 1e-9, "plain", "all", false},
                 {PRECISION_FLOAT32, 700, 1e-9, "plain", "all", false}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct scenario *scenario = scenario_create(1, 1, 1e9);
        scenario->search.recipe.batch = 4096;
        scenario->space.pins.micro_batches = 1;
        scenario->search.recipe.precision = scenario->graph.precision = cases[i].precision;
        graph_finish(&scenario->graph, 16);
        scenario->search.machine.memory_bytes = cases[i].memory_mib * MIB;
        scenario->profile.conversion_s = cases[i].conversion_s;
        const struct plan *plan = best_plan(scenario);
        const char *kernel = plan->kernels[scenario->graph.units[2].kind].name[PASS_FORWARD];
        assert_string_equal(kernel, cases[i].kernel);
        assert_string_equal(plan_recompute(plan), cases[i].recompute);
        assert_int_equal(plan_narrows(plan), cases[i].narrows);
        double passes = 3 + text_equal(cases[i].recompute, "all");
        double layers_s =
            passes * SCENARIO_LAYERS * 4.096 / (text_equal(kernel, "plain") ? 0.9 : 1);
        double values = cases[i].narrows * 2.0 * (SCENARIO_LAYERS - 1) * SCENARIO_WIDTH * 4096;
        assert_near(plan->predicted_step_s, layers_s + values * cases[i].conversion_s, 1e-6);
        scenario_free(scenario);
    }
}

/* Only messages that are as short as an eighth of a layer's output are quick. */
static void many_splits_are_found_where_few_gain_nothing(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(16, 1, 1e9);
    struct link_cost links[] = {{TIER_NETWORK, LINK_TRANSFER, 2, 64, 1e-6},
                                {TIER_NETWORK, LINK_TRANSFER, 2, SCENARIO_WIDTH / 2, 2e-6},
                                {TIER_NETWORK, LINK_TRANSFER, 2, SCENARIO_WIDTH, 1e-2},
                                {TIER_NETWORK, LINK_TRANSFER, 2, MIB, 2e-2}};
    scenario->search.links = links;
    scenario->search.link_count = COUNT_OF(links);
    scenario->search.recipe.batch = 1;
    const double whole_s = SCENARIO_LAYERS * 3e-3;
    for (scenario->space.pins.splits = 2; scenario->space.pins.splits < 8;
         scenario->space.pins.splits *= 2)
        assert_true(best_plan(scenario)->predicted_step_s > whole_s);
    scenario->space.pins.splits = 0;
    const struct plan *plan = best_plan(scenario);
    assert_int_equal(plan->layout.splits, 16);
    assert_true(plan->predicted_step_s < whole_s / 2);
    scenario_free(scenario);
}

static void when_nothing_fits_the_advice_works(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(1, 1, 1e9);
    scenario->search.machine.memory_bytes = 100 * MIB;
    struct error err;
    assert_refused(scenario_plan(scenario, &err), &err, "or 4 hosts of this size");
    size_t needed = strtoul(strstr(err.message, "a limit of ") + strlen("a limit of "), NULL, 10);
    assert_between(needed, 12 * SCENARIO_LAYERS, 12 * SCENARIO_LAYERS + 12);
    scenario->search.machine.memory_bytes = needed * MIB;
    best_plan(scenario);
    scenario->search.machine.memory_bytes = 12 * SCENARIO_LAYERS * MIB;
    assert_false(scenario_plan(scenario, &err));
    scenario_free(scenario);

    scenario = scenario_create(4, 1, 1e9);
    scenario->search.machine.memory_bytes = 100 * MIB;
    assert_int_equal(best_plan(scenario)->layout.partitions, 4);
    assert_int_equal(scenario->result.baselines[BASELINE_ONE_CORE], -1);
    scenario_free(scenario);
}

static void samples_are_split_once_they_run_out(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(4, 1, 1e9);
    scenario->search.recipe.batch = 1;
    const struct plan *plan = best_plan(scenario);
    const struct plan *alone =
        &scenario->result.plans[scenario->result.baselines[BASELINE_ONE_CORE]];
    assert_int_equal(plan->layout.splits, 4);
    assert_true(3 * plan->predicted_step_s < alone->predicted_step_s);
    assert_true(graph_splits_weights(&scenario->result.split.graph));
    scenario->space.pins.splits = 1;
    assert_int_equal(best_plan(scenario)->layout.splits, 1);
    scenario_free(scenario);

    scenario = scenario_create(4, 1, 1e3);
    scenario->search.recipe.batch = 1;
    assert_int_equal(best_plan(scenario)->layout.splits, 1);
    scenario_free(scenario);
}

static void the_adjusted_time_follows_the_slowest_core(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(1, 2, 1e9);
    scenario->space.pins.replicas = 2;
    const struct plan *plan = best_plan(scenario);
    struct predictor predictor =
        predictor_create(&scenario->graph, &scenario->search, &scenario->profile);
    assert_near(predict_adjusted(&predictor, plan, (double[]){1, 1}), plan->predicted_step_s,
                1e-12);
    assert_near(predict_adjusted(&predictor, plan, (double[]){1, 1.5}),
                plan->predicted_step_s + one_core_s / 4, 1e-9);
    predictor_free(&predictor);
    scenario_free(scenario);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prime_number_of_cores_is_used_in_full),
        cmocka_unit_test(a_slow_network_is_pipelined_and_a_useless_one_left_alone),
        cmocka_unit_test(pins_hold),
        cmocka_unit_test(samples_are_split_once_they_run_out),
        cmocka_unit_test(sharding_divides_the_state_and_most_of_the_update),
        cmocka_unit_test(sharding_that_is_slower_is_chosen_only_to_fit),
        cmocka_unit_test(impossible_pins_are_explained),
        cmocka_unit_test(less_memory_costs_kernels_and_then_recomputation),
        cmocka_unit_test(tensors_wait_in_bf16_only_where_that_is_the_cheapest_way_to_fit),
        cmocka_unit_test(many_splits_are_found_where_few_gain_nothing),
        cmocka_unit_test(when_nothing_fits_the_advice_works),
        cmocka_unit_test(the_adjusted_time_follows_the_slowest_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
