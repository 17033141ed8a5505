#include "planner/calibration.h"
#include "tests/planner/scenario.h"

enum { RUNS = 4 };

/* Runs on 1 to 8 hosts that took just what a machine with this speed and spread would take. */
static struct scenario *observe(double speed, double spread, double bytes_per_s,
                                struct observation *observations)
{
    struct scenario *scenario = scenario_create(1, 2, bytes_per_s);
    struct search *search = &scenario->search;
    search->calibration = (struct calibration){.runs = 1, .speed = speed};
    search->machine.node_spread = spread;
    for (int i = 0; i < RUNS; i++) {
        search->hosts = 1 << i;
        search->cores = 2 << i;
        search->recipe.batch = 16 << i;
        scenario->space.pins = (struct pins){.partitions = 1, .replicas = search->cores};
        struct error err;
        assert_ok(scenario_plan(scenario, &err), &err);
        struct plan *plan = scenario->result.plans;
        observations[i] = (struct observation){*plan, search->recipe, plan->predicted_step_s};
        *plan = (struct plan){0};
    }
    search->calibration.runs = 0;
    search->machine.node_spread = 0.01;
    return scenario;
}

static struct calibration_fit fit_to(const struct scenario *scenario,
                                     const struct observation *observations, int count)
{
    return calibration_fit(&scenario->graph, &scenario->search, &scenario->profile, observations,
                           count);
}

static void the_fit_finds_the_speed_and_the_spread(void **state)
{
    (void)state;
    struct observation observations[RUNS];
    struct scenario *scenario = observe(0.4, 0.07, 1e9, observations);
    struct calibration_fit fit = fit_to(scenario, observations, RUNS);
    assert_true(fit.has_spread && fit.calibration.runs == RUNS && fit.most_hosts == 8);
    assert_near(fit.calibration.speed, 0.4, 1e-4);
    assert_near(fit.node_spread, 0.07, 1e-4);
    assert_near(fit.calibration.residual, 0, 1e-4);

    /* Two counts of hosts leave the spread alone, and show it as a misfit. */
    fit = fit_to(scenario, observations, 2);
    assert_false(fit.has_spread);
    assert_near(fit.node_spread, 0.01, 0);
    assert_true(fit.calibration.residual > 0.01);

    /* One run beats its own allreduce, and another has a kernel that was never timed. */
    observations[3].step_s = 1e-3;
    TEXT_SET(observations[2].plan.kernels[1].name[PASS_FORWARD], "unknown");
    assert_int_equal(fit_to(scenario, observations, RUNS).calibration.runs, 2);
    for (int i = 0; i < RUNS; i++)
        plan_free(&observations[i].plan);
    scenario_free(scenario);
}

static void slow_links_do_not_pass_for_slow_cores(void **state)
{
    (void)state;
    struct observation observations[RUNS];
    struct scenario *scenario = observe(1, 0, 1e7, observations);
    for (int i = 1; i < RUNS; i++)
        observations[i].step_s *= 1.2;
    struct calibration_fit fit = fit_to(scenario, observations, RUNS);
    assert_true(fit.calibration.runs == 1 && fit.unexplained == 0);
    assert_near(fit.calibration.speed, 1, 1e-4);
    for (int i = 0; i < RUNS; i++)
        plan_free(&observations[i].plan);
    scenario_free(scenario);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fit_finds_the_speed_and_the_spread),
        cmocka_unit_test(slow_links_do_not_pass_for_slow_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
