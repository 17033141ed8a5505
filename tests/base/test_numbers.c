#include "base/numbers.h"
#include "tests/testing.h"

#include <stdlib.h>

static void shares_differ_by_at_most_one(void **state)
{
    (void)state;
    static const int begins[] = {0, 3, 6, 8, 10};
    for (int i = 0; i < COUNT_OF(begins); i++) {
        assert_int_equal(share_begin(10, 4, i), begins[i]);
        assert_int_equal(share_begin(2, 4, i), MIN(i, 2));
    }
}

static void statistics_ignore_an_outlier(void **state)
{
    (void)state;
    static const double values[] = {11, 1e9, 9, 10, 8};
    assert_near(numbers_median(values, 5), 10, 0);
    assert_near(numbers_quantile(values, 5, 0.125), 8.5, 0);
    assert_near(numbers_quantile(values, 5, 1), 1e9, 0);
    assert_near(numbers_spread(values, 5), 0.2 / 1.349, 1e-12);
    assert_near(numbers_median(NULL, 0), 0, 0);
}

static void a_set_stays_sorted_and_distinct(void **state)
{
    (void)state;
    struct dice dice = {1};
    int *set = NULL;
    int count = 0;
    for (int i = 0; i < 1000; i++)
        numbers_insert(&set, &count, dice_roll(&dice, 0, 39));
    assert_int_equal(count, 40);
    for (int i = 0; i < count; i++)
        assert_int_equal(set[i], i);
    free(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_differ_by_at_most_one),
        cmocka_unit_test(statistics_ignore_an_outlier),
        cmocka_unit_test(a_set_stays_sorted_and_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
