#include "planner/cuts.h"
#include "tests/testing.h"

#include <math.h>

enum { MOST_UNITS = 12 };

/* A set bit j cuts before unit j. */
static double slowest_stage(const struct cut_problem *problem, unsigned cuts)
{
    double slowest = 0;
    for (int i = 0, j = 1, stage = 0; j <= problem->units; j++) {
        if (j < problem->units && !(cuts >> j & 1))
            continue;
        double bytes = problem->lasting[j] - problem->lasting[i] +
                       problem->in_flight[stage++] * (problem->kept[j] - problem->kept[i]);
        double seconds =
            problem->work[j] - problem->work[i] + problem->boundary[i] + problem->boundary[j];
        slowest =
            fmax(slowest, bytes > problem->capacity ? INFINITY : fmax(seconds, problem->wire[j]));
        i = j;
    }
    return slowest;
}

static double brute_force(const struct cut_problem *problem)
{
    double best = INFINITY;
    for (unsigned cuts = 0; cuts < 1U << problem->units; cuts += 2)
        if (__builtin_popcount(cuts) == problem->stages - 1)
            best = fmin(best, slowest_stage(problem, cuts));
    return best;
}

static void cuts_equal_brute_force(void **state)
{
    (void)state;
    int infeasible = 0;
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct dice dice = {seed, 0};
        double work[MOST_UNITS + 1] = {0};
        double boundary[MOST_UNITS + 1] = {0};
        double wire[MOST_UNITS + 1] = {0};
        double lasting[MOST_UNITS + 1] = {0};
        double kept[MOST_UNITS + 1] = {0};
        double in_flight[MOST_UNITS] = {0};
        int units = dice_roll(&dice, 1, MOST_UNITS);
        for (int j = 1; j <= units; j++) {
            work[j] = work[j - 1] + dice_roll(&dice, 0, 3) * fabs(dice_real(&dice));
            boundary[j] = j < units ? pow(dice_real(&dice), 2) * (double)(seed % 3) : 0;
            wire[j] = j < units && seed % 5 == 0 ? 6 * fabs(dice_real(&dice)) : 0;
            lasting[j] = lasting[j - 1] + dice_roll(&dice, 0, 4);
            kept[j] = kept[j - 1] + dice_roll(&dice, 0, 2);
            in_flight[j - 1] = dice_roll(&dice, 1, 3);
        }
        struct cut_problem problem = {
            units,   dice_roll(&dice, 1, units), work, boundary, wire, lasting, kept, in_flight,
            INFINITY};
        if (seed % 2)
            problem.capacity = dice_roll(&dice, 5, 25);

        int positions[MOST_UNITS + 1];
        double found = cuts_balance(&problem, positions);
        double best = brute_force(&problem);
        assert_int_equal(isfinite(found), isfinite(best));
        infeasible += !isfinite(best);
        unsigned cuts = 0;
        for (int stage = 1; isfinite(best) && stage < problem.stages; stage++)
            cuts |= 1U << positions[stage];
        if (isfinite(best)) {
            assert_int_equal(__builtin_popcount(cuts), problem.stages - 1);
            assert_near(slowest_stage(&problem, cuts), best, 1e-8 * best);
        }
    }
    assert_between(infeasible, 100, 1400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cuts_equal_brute_force)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
