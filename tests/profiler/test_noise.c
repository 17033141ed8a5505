#include "profiler/noise.h"
#include "tests/testing.h"

#include <string.h>

static const struct noise_round quiet = {.seconds = 0.05, .ratio = 1.1};
static const struct noise_round preempted = {.seconds = 0.1, .waited_s = 0.05, .ratio = 1};
static const struct noise_round paused = {.seconds = 0.1, .ratio = 2};

static void a_passing_load_costs_only_its_rounds(void **state)
{
    (void)state;
    struct noise_account account = {0};
    for (int i = 0; i < 100; i++) {
        assert_false(noise_drops(&account, quiet));
        if (i % 20 == 0)
            assert_true(noise_drops(&account, preempted) && noise_drops(&account, paused));
    }
    assert_near(account.lost_s, 0, 0);
    assert_false(noise_has_spoiled(&account));
}

static void a_lasting_load_spoils_the_profile_and_hardly_delays_it(void **state)
{
    (void)state;
    struct noise_account steady = {0};
    struct noise_account frequent = {0};
    int dropped = 0;
    for (int i = 0; i < 100; i++) {
        dropped += noise_drops(&steady, preempted);
        noise_drops(&frequent, i % 2 ? paused : quiet);
    }
    assert_int_equal(dropped, 3);
    assert_true(noise_has_spoiled(&steady) && noise_has_spoiled(&frequent));
    assert_true(frequent.dropped_s < 0.3 * frequent.kept_s);
}

enum { SIZES = 6 };
static const double true_s[SIZES] = {1e-6, 1e-6, 2e-6, 1.5e-6, 6e-6, 24e-6};

struct played_link {
    int bad_attempts, attempts;
};

static double play(void *context, int size)
{
    struct played_link *link = context;
    return link->attempts++ < link->bad_attempts ? 19.5e-3 : true_s[size];
}

static void an_outlier_of_a_link_is_timed_again_wherever_it_is(void **state)
{
    (void)state;
    for (int outlier = -1; outlier < SIZES; outlier++) {
        struct played_link link = {0};
        struct noise_sweep sweep = {.count = SIZES, .time_again = play, .context = &link};
        for (int i = 0; i < SIZES; i++)
            sweep.seconds[i] = i == outlier ? 19.5e-3 : true_s[i];
        assert_true(noise_mend(&sweep));
        assert_memory_equal(sweep.seconds, true_s, sizeof true_s);
        assert_int_equal(link.attempts, outlier >= 0);
    }
}

static void an_outlier_that_stays_is_reported_and_not_kept(void **state)
{
    (void)state;
    struct played_link link = {.bad_attempts = 100};
    struct noise_sweep sweep = {.count = SIZES, .time_again = play, .context = &link};
    memcpy(sweep.seconds, true_s, sizeof true_s);
    sweep.seconds[0] = sweep.seconds[1] = 19.5e-3;
    assert_false(noise_mend(&sweep));
    assert_near(sweep.seconds[0], true_s[3], 0);
    assert_near(sweep.seconds[1], true_s[3], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_passing_load_costs_only_its_rounds),
        cmocka_unit_test(a_lasting_load_spoils_the_profile_and_hardly_delays_it),
        cmocka_unit_test(an_outlier_of_a_link_is_timed_again_wherever_it_is),
        cmocka_unit_test(an_outlier_that_stays_is_reported_and_not_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
