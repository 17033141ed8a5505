/* The user's cache of costs. */
#include "base/numbers.h"
#include "study/tune/cache.h"
#include "tests/planner/scenario.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct scenario *scenario;

static int set_up(void **state)
{
    (void)state;
    struct error err;
    setenv("XDG_CACHE_HOME", scratch_path("cache"), 1);
    scenario = scenario_create(1, 1, 1e8);
    assert_ok(scenario_plan(scenario, &err), &err);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    cache_forget(&scenario->profile);
    scenario_free(scenario);
    return 0;
}

static double total_s(const struct profile *profile)
{
    double sum = 0;
    for (int i = 0; i < profile->cost_count; i++)
        sum += profile->costs[i].seconds;
    return sum;
}

/* Of the costs that are cached for a profile like this one. */
static double cached_s(struct profile like, struct file_path *path)
{
    struct profile found = {
        .id = 99, .machine = like.machine, .versions = like.versions, .haste = like.haste};
    struct file_path own = cache_load(&scenario->graph, &found);
    if (path)
        *path = own;
    assert_int_equal(found.id, 99);
    double sum = total_s(&found);
    profile_free(&found);
    return sum;
}

static void costs_come_back_only_for_the_same_setting(void **state)
{
    (void)state;
    struct profile spoiled = scenario->profile;
    spoiled.spoiled_at = INT32_MAX;
    cache_store(&scenario->graph, &spoiled);
    assert_near(cached_s(scenario->profile, NULL), 0, 0);

    cache_store(&scenario->graph, &scenario->profile);
    assert_near(cached_s(scenario->profile, NULL), total_s(&scenario->profile), 1e-9);
    struct stat info;
    assert_true(stat(scratch_path("cache/hpf"), &info) == 0 && (info.st_mode & 077) == 0);

    struct profile others[4];
    for (int i = 0; i < COUNT_OF(others); i++)
        others[i] = scenario->profile;
    others[0].machine.cores++;
    TEXT_SET(others[1].machine.cpu_model, "another");
    TEXT_SET(others[2].versions.onednn, "9.9");
    others[3].haste++;
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_near(cached_s(others[i], NULL), 0, 0);
    setenv("ONEDNN_MAX_CPU_ISA", "SSE41", 1);
    assert_near(cached_s(scenario->profile, NULL), 0, 0);
    unsetenv("ONEDNN_MAX_CPU_ISA");

    cache_forget(&scenario->profile);
    assert_near(cached_s(scenario->profile, NULL), 0, 0);
}

static void later_costs_join_at_the_first_reference_speed(void **state)
{
    (void)state;
    struct profile *whole = &scenario->profile;
    double expected_s = total_s(whole);
    struct profile half = *whole;
    half.cost_count /= 2;
    cache_store(&scenario->graph, &half);
    whole->id++;
    whole->probe_s *= 2;
    profile_scale_costs(whole, 0, 2);
    cache_store(&scenario->graph, whole);
    assert_near(cached_s(*whole, NULL), expected_s, 1e-9);
}

static void damage_and_excess_are_removed(void **state)
{
    (void)state;
    struct file_path path;
    cache_store(&scenario->graph, &scenario->profile);
    assert_true(cached_s(scenario->profile, &path) > 0);
    assert_int_equal(truncate(path.text, 5000), 0);
    assert_near(cached_s(scenario->profile, NULL), 0, 0);

    const char *large = scratch_write("cache/hpf/costs-0-0.db", "", 0);
    assert_int_equal(truncate(large, 100 * MIB), 0);
    assert_true(file_overwrite(path.text, "no database", 11));
    for (int i = 0; i < 3; i++) /* the first only clears the place */
        cache_store(&scenario->graph, &scenario->profile);
    assert_true(cached_s(scenario->profile, NULL) > 0);
    assert_false(file_exists(large));

    setenv("XDG_CACHE_HOME", scratch_write("file", "", 0), 1);
    cache_store(&scenario->graph, &scenario->profile);
    assert_near(cached_s(scenario->profile, NULL), 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(costs_come_back_only_for_the_same_setting, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(later_costs_join_at_the_first_reference_speed, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(damage_and_excess_are_removed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
