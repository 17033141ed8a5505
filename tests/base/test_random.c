#include "base/random.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>

/* Saved runs depend on these bits. They are the start of SplitMix64's sequence for seed 0. */
static void bits_never_change(void **state)
{
    (void)state;
    assert_int_equal(random_bits(0, 0), 0xe220a8397b1dcdafU);
    assert_int_equal(random_bits(0, 1), 0x6e789e6aa1b965f4U);
    uint64_t key = random_key(1, RANDOM_SHUFFLE, 3);
    assert_int_not_equal(key, random_key(3, RANDOM_SHUFFLE, 1));
    assert_int_not_equal(key, random_key(1, RANDOM_DROPOUT, 3));
}

static void normal_values_have_the_right_tails(void **state)
{
    (void)state;
    enum { DRAWS = 100000 };
    double sum = 0, beyond_one = 0, beyond_two = 0;
    for (uint64_t i = 0; i < DRAWS; i++) {
        double value = random_normal(5, i);
        sum += value;
        beyond_one += fabs(value) > 1;
        beyond_two += fabs(value) > 2;
    }
    assert_near(sum / DRAWS, 0, 0.012);
    assert_near(beyond_one / DRAWS, 0.3173, 0.006);
    assert_near(beyond_two / DRAWS, 0.0455, 0.003);
}

static void a_permutation_takes_each_index_once(void **state)
{
    (void)state;
    static const int64_t counts[] = {1, 2, 3, 16, 17, 63, 64, 65, 1000, 60000};
    for (int c = 0; c < COUNT_OF(counts); c++) {
        bool *seen = NEW(bool, counts[c]);
        for (int64_t i = 0; i < counts[c]; i++) {
            int64_t place = random_permuted((uint64_t)c, i, counts[c]);
            assert_between(place, 0, counts[c] - 1);
            assert_false(seen[place]);
            seen[place] = true;
        }
        free(seen);
    }
    const int64_t huge = (int64_t)1 << 40;
    assert_between(random_permuted(1, huge - 1, huge), 0, huge - 1);
}

static void neighbours_land_anywhere_alike(void **state)
{
    (void)state;
    enum { COUNT = 10, EACH = 200, PAIRS = COUNT * (COUNT - 1) };
    int landings[COUNT][COUNT] = {{0}};
    for (uint64_t epoch = 0; epoch < (uint64_t)PAIRS * EACH; epoch++) {
        uint64_t key = random_key(1, RANDOM_SHUFFLE, epoch);
        landings[random_permuted(key, 0, COUNT)][random_permuted(key, 1, COUNT)]++;
    }
    for (int a = 0; a < COUNT; a++)
        for (int b = 0; b < COUNT; b++)
            assert_near(landings[a][b], a == b ? 0 : EACH, 4.5 * sqrt(EACH));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_never_change),
        cmocka_unit_test(normal_values_have_the_right_tails),
        cmocka_unit_test(a_permutation_takes_each_index_once),
        cmocka_unit_test(neighbours_land_anywhere_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
