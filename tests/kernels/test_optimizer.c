#include "kernels/optimizer.h"
#include "tests/testing.h"

enum { COUNT = 21 };

/* Two updates of weights that start at 1, with the gradient i at index i. */
static void check_two_steps(double momentum, bool is_statistic, double base, double slope)
{
    float values[COUNT];
    float gradient[COUNT];
    float velocity[COUNT] = {0};
    for (int step = 0; step < 2; step++) {
        for (int i = 0; i < COUNT; i++) {
            values[i] = step ? values[i] : 1;
            gradient[i] = (float)i;
        }
        optimizer_update(&(struct optimizer){"SGD", 0.5, momentum}, simd_select(0),
                         &(struct unit){.settings.momentum = 0.75},
                         &(struct weight){.shape = {1, {COUNT}}, .is_statistic = is_statistic},
                         (struct parameter){values, gradient, velocity});
    }
    for (int i = 0; i < COUNT; i++) {
        assert_near(values[i], base + slope * i, 1e-5);
        assert_near(gradient[i], 0, 0);
    }
}

static void test_plain_descent(void **state)
{
    (void)state;
    check_two_steps(0, false, 1, -2 * 0.5);
}

static void test_momentum(void **state)
{
    (void)state;
    check_two_steps(0.9, false, 1, -2.9 * 0.5);
}

static void test_statistics_move_towards_the_batch(void **state)
{
    (void)state;
    check_two_steps(0.9, true, 0.75 * 0.75, 1 - 0.75 * 0.75);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_plain_descent),
        cmocka_unit_test(test_momentum),
        cmocka_unit_test(test_statistics_move_towards_the_batch),
    };
    return cmocka_run_group_tests_name("optimizer", tests, NULL, NULL);
}
