#include "kernels/probe.h"
#include "kernels/threads.h"
#include "tests/testing.h"

static void test_runs_on_each_team(void **state)
{
    (void)state;
    for (int threads = 1; threads <= 3; threads++) {
        struct error err;
        threads_start(threads, NULL, NULL);
        struct probe *probe = probe_create(threads, &err);
        assert_ok(probe != NULL, &err);
        assert_true(probe_measure(probe, 0) > 0);
        probe_destroy(probe);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_runs_on_each_team)};
    return cmocka_run_group_tests_name("probe", tests, NULL, NULL);
}
