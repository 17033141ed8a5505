#include "base/numbers.h"
#include "graph/ops/end.h"
#include "graph/ops/recurrent.h"
#include "machine/described.h"
#include "tests/planner/scenario.h"

#include <string.h>

/* Sixteen cores a host, of which one could be timed. */
static struct scenario *described_scenario(int hosts)
{
    struct scenario *scenario = scenario_create(hosts, 16, 1e12);
    scenario->search.extrapolated = true;
    scenario->search.recipe.batch = 64 * hosts;
    scenario->search.machine.socket_bytes_per_s = 1e15;
    TEXT_SET(scenario->search.machine.name, "other");
    TEXT_SET(scenario->search.machine.cpu_model, "other");
    machine_limit_cores(&scenario->profile.machine, 1);
    scenario->space.most_threads = 1;
    scenario->space.pins = (struct pins){.partitions = 1, .micro_batches = 1};
    return scenario;
}

static struct plan plan_of(struct scenario *scenario, int replicas, int threads)
{
    struct error err;
    scenario->space.pins.replicas = replicas;
    scenario->space.pins.threads = threads;
    assert_ok(scenario_plan(scenario, &err), &err);
    return scenario->result.plans[0];
}

static double compute_s(struct scenario *scenario, int replicas, int threads)
{
    return plan_of(scenario, replicas, threads).breakdowns->compute_s;
}

static double slowest_core(int cores)
{
    return 1 + 0.01 * node_expected_largest(cores);
}

static void threads_that_were_never_timed_divide_the_work(void **state)
{
    (void)state;
    struct scenario *scenario = described_scenario(1);
    struct plan one = plan_of(scenario, 1, 1);
    assert_string_equal(one.extrapolations, "speed");
    struct plan eight = plan_of(scenario, 1, 8);
    assert_int_equal(eight.layout.threads, 8);
    assert_string_equal(eight.extrapolations, "speed memory threads");
    assert_near(one.predicted_step_s / eight.predicted_step_s,
                8 / node_slowest_in_pass(8) / slowest_core(8), 0.01);
    assert_true(eight.predicted_high_s / eight.predicted_step_s >
                one.predicted_high_s / one.predicted_step_s + 0.1);
    for (int i = 0; i < scenario->profile.cost_count; i++)
        assert_int_equal(scenario->profile.costs[i].threads, 1);

    /* With two replicas pinned, the search fills the host with threads. */
    assert_int_equal(plan_of(scenario, 2, 0).layout.threads, 8);
    struct error err;
    scenario->space.pins.threads = 17;
    assert_refused(scenario_plan(scenario, &err), &err, "more than the 16 cores of a node");
    scenario_free(scenario);
}

static void a_kernel_divides_no_further_than_its_tasks(void **state)
{
    (void)state;
    struct graph graph = {0};
    int x = graph_input(&graph, &(struct input_settings){.shape = {100, 64}});
    graph_recurrent(&graph, &x, 1,
                    &(struct recurrent_settings){
                        .gates = 1, .activation = "tanh", .gate_activation = "sigmoid"});
    struct error err;
    assert_ok(graph_check(&graph, &err), &err);
    graph_finish(&graph, 0);
    struct parallelism sequences = parallelism_of(&graph, &(struct unit_cost){.kind = 1}, 8);
    assert_near(parallelism_share(&sequences, 1, 16), 1, 0);
    assert_near(parallelism_share(&sequences, 4, 16), 0.25, 0);
    assert_near(parallelism_share(&sequences, 20, 16), 0.1, 1e-15);
    graph_free(&graph);
}

static void products_follow_the_peak_rate_and_the_rest_does_not(void **state)
{
    (void)state;
    struct scenario *scenario = described_scenario(1);
    /* A pass takes 1 ms a sample, and at the probe's rate its 2 * 1024^2 operations take a ninth.
     */
    double same_s = compute_s(scenario, 1, 1);
    scenario->search.machine.peak_flops = 2 * 18874368 / scenario->profile.probe_s;
    assert_near(compute_s(scenario, 1, 1) / same_s, 1 - 0.5 / 9, 1e-6);
    assert_string_equal(scenario->result.plans->extrapolations, "peak");
    scenario_free(scenario);
}

static void ranks_share_bandwidth_unless_caches_hold_their_data(void **state)
{
    (void)state;
    struct scenario *scenario = described_scenario(1);
    struct machine *machine = &scenario->search.machine;
    double free_s = compute_s(scenario, 16, 1);
    machine->socket_bytes_per_s = 1e9;
    double bound_s = compute_s(scenario, 16, 1);
    /* Each of 16 ranks reads a layer's weights in two passes, and reads and writes its gradients.
     */
    double weight_bytes = SCENARIO_LAYERS * 4.0 * SCENARIO_WIDTH * SCENARIO_WIDTH;
    assert_near(bound_s / (16 * 4 * weight_bytes / 1e9), slowest_core(16), 0.02);
    assert_true(bound_s > 10 * free_s);
    machine->l2_bytes = GIB;
    assert_true(compute_s(scenario, 16, 1) <= free_s);
    scenario_free(scenario);
}

static void a_team_pays_for_spanning_caches_and_sockets(void **state)
{
    (void)state;
    struct scenario *scenario = described_scenario(1);
    struct machine *machine = &scenario->search.machine;
    scenario->search.recipe.batch = 1024;
    machine->socket_bytes_per_s = 1e7;
    machine->l2_bytes = 4 * MIB;
    double one_cache_s = compute_s(scenario, 1, 16);
    machine->cores_per_cache = 4;
    double four_caches_s = compute_s(scenario, 1, 16);
    assert_true(four_caches_s > 1.2 * one_cache_s);
    machine->cores_per_socket = 8;
    machine->socket_bytes_per_s /= 2;
    assert_true(compute_s(scenario, 1, 16) > 1.2 * four_caches_s);
    scenario_free(scenario);
}

static void barriers_limit_a_short_pass(void **state)
{
    (void)state;
    struct machine machine = {
        .cores = 128, .cores_per_cache = 8, .cores_per_socket = 64, .speed = 1};
    struct node node = {.target = &machine, .calibrated_speed = 1};
    double seconds[129];
    for (int threads = 8; threads <= 128; threads *= 2)
        seconds[threads] = node_seconds(&node, &(struct node_call){.team = {threads},
                                                                   .timed = {1},
                                                                   .seconds = 100e-6 / threads,
                                                                   .share = 1.0 / threads});
    assert_true(seconds[16] < seconds[8] && seconds[64] > seconds[16]);
    assert_true(seconds[128] > 2 * seconds[64]);
}

static void this_hosts_noise_is_not_another_processors(void **state)
{
    (void)state;
    struct scenario *scenario = described_scenario(1);
    double quiet_s = compute_s(scenario, 16, 1);
    scenario->profile.rank_spread = 0.2;
    assert_near(compute_s(scenario, 16, 1), quiet_s, 0);
    TEXT_SET(scenario->profile.machine.cpu_model, "other");
    assert_true(compute_s(scenario, 16, 1) > 1.3 * quiet_s);
    scenario_free(scenario);
}

static void the_slowest_node_does_not_average_out(void **state)
{
    (void)state;
    assert_near(DESCRIBED_NODE_SPREAD * node_expected_largest(2000), 0.06, 0.003);
    struct scenario *scenario = described_scenario(100);
    double even_s = compute_s(scenario, 1600, 1);
    scenario->search.machine.node_spread = 0.04;
    /* The largest of 100 normal draws is expected at 2.508. */
    assert_near(compute_s(scenario, 1600, 1) / even_s, 1 + 0.04 * 2.508, 0.001);
    assert_non_null(strstr(scenario->result.plans->extrapolations, "links nodes"));
    scenario_free(scenario);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_were_never_timed_divide_the_work),
        cmocka_unit_test(a_kernel_divides_no_further_than_its_tasks),
        cmocka_unit_test(products_follow_the_peak_rate_and_the_rest_does_not),
        cmocka_unit_test(ranks_share_bandwidth_unless_caches_hold_their_data),
        cmocka_unit_test(a_team_pays_for_spanning_caches_and_sockets),
        cmocka_unit_test(barriers_limit_a_short_pass),
        cmocka_unit_test(this_hosts_noise_is_not_another_processors),
        cmocka_unit_test(the_slowest_node_does_not_average_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
