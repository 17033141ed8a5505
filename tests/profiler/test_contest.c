/* The contest between a convolution's kernels, on made-up times. */
#include "base/random.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "kernels/threads.h"
#include "profiler/contest.h"
#include "profiler/entrants.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>

enum { KINDS = 2, CONV = 1, ROUNDS = 2 };

struct fixture {
    struct graph graph;
    struct recipe recipe;
    struct sample sample;
    struct timed_step step;
};

static const struct profile_point point = {1, 1};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture, 1);
    struct graph *graph = &fixture->graph;
    const struct window_axis axis = {
        .size = 3, .stride = 1, .dilation = 1, .before = 1, .after = 1};
    graph_conv(graph, graph_input(graph, &(struct input_settings){.shape = {4, 4, 16}}),
               &(struct conv_settings){.window.axes = {axis, axis}, .filters = 16});
    assert_null(graph->failure);
    graph_finish(graph, 1);
    graph->tensors[0]->needs_gradient = true;
    fixture->recipe = (struct recipe){.batch = 1, .optimizer = {.name = "sgd"}};
    fixture->sample = sample_choose(graph, 0, point.samples, SIZE_MAX);
    threads_start(point.threads, NULL, NULL);
    struct error err;
    assert_ok(timed_step_create(&fixture->step, graph, &fixture->sample, point,
                                &fixture->recipe.optimizer, 0, &err),
              &err);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    timed_step_destroy(&fixture->step);
    sample_free(&fixture->sample);
    graph_free(&fixture->graph);
    free(fixture);
    return 0;
}

/* Engine e takes 1 + e * gap seconds, and up to `noise` more or less. */
struct clock {
    double gap, noise;
    uint64_t draws;
};

static bool play(struct contest *contest, enum round_type type, struct clock *clock)
{
    int picks[KINDS][PHASE_COUNT];
    struct reading readings[KINDS][PHASE_COUNT] = {0};
    bool untried = contest_pick(contest, type, picks);
    readings[CONV][PASS_FORWARD].seconds =
        1 + picks[CONV][PASS_FORWARD] * clock->gap +
        clock->noise * (2 * random_uniform(1, clock->draws++) - 1);
    contest_record(contest, type, (const int(*)[PHASE_COUNT])picks,
                   (const struct reading(*)[PHASE_COUNT])readings);
    return untried;
}

struct extremes {
    double least_s, most_s;
};

static struct extremes forward_costs(struct fixture *fixture, struct clock *clock, int finals)
{
    struct contest *contest = contest_create(&fixture->graph, &fixture->recipe);
    contest_begin(contest, &fixture->step, point);
    for (int settled = 0; settled < ROUNDS;)
        settled += !play(contest, ROUND_FUSED, clock);
    for (int i = 0; i < finals; i++)
        play(contest, ROUND_FINAL, clock);
    struct profile profile = {0};
    contest_finish(contest, &profile);
    struct extremes costs = {INFINITY, 0};
    for (int i = 0; i < profile.cost_count; i++)
        if (profile.costs[i].kind == CONV && profile.costs[i].phase == PASS_FORWARD) {
            costs.least_s = fmin(costs.least_s, profile.costs[i].seconds);
            costs.most_s = fmax(costs.most_s, profile.costs[i].seconds);
        }
    profile_free(&profile);
    contest_destroy(contest);
    return costs;
}

static double mean_least_s(struct fixture *fixture, int finals)
{
    const int contests = 400;
    struct clock clock = {.noise = 0.3};
    double sum_s = 0;
    for (int i = 0; i < contests; i++)
        sum_s += forward_costs(fixture, &clock, finals).least_s;
    return sum_s / contests;
}

static void test_luck_does_not_lower_the_winner(void **state)
{
    assert_true(mean_least_s(*state, 0) < 0.95);
    assert_near(mean_least_s(*state, ROUNDS), 1, 0.02);
}

static void test_exact_times_are_kept(void **state)
{
    struct extremes before = forward_costs(*state, &(struct clock){.gap = 1}, 0);
    struct extremes after = forward_costs(*state, &(struct clock){.gap = 1}, ROUNDS);
    assert_near(after.least_s, 1, 1e-12);
    assert_true(after.most_s >= 2);
    assert_near(after.most_s, before.most_s, 1e-12);
}

/* Each pass takes a second, and in each round a pause of one more strikes another pass. */
static void test_pauses_that_every_round_has_are_counted(void **state)
{
    struct fixture *fixture = *state;
    struct contest *contest = contest_create(&fixture->graph, &fixture->recipe);
    contest_begin(contest, &fixture->step, point);
    for (int round = 0; round < 16 + PHASE_COUNT; round++) {
        enum round_type type = round < 16 ? ROUND_FUSED : ROUND_FINAL;
        int picks[KINDS][PHASE_COUNT];
        struct reading readings[KINDS][PHASE_COUNT] = {0};
        contest_pick(contest, type, picks);
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            readings[CONV][phase].seconds = 1 + (round == 16 + phase);
        contest_record(contest, type, (const int(*)[PHASE_COUNT])picks,
                       (const struct reading(*)[PHASE_COUNT])readings);
    }
    struct profile profile = {0};
    contest_finish(contest, &profile);
    for (int i = 0; i < profile.cost_count; i++)
        assert_near(profile.costs[i].seconds, profile.costs[i].kind == CONV ? 1.25 : 0, 1e-12);
    profile_free(&profile);
    contest_destroy(contest);
}

static void test_trials_choose_and_final_rounds_set_the_cost(void **state)
{
    struct fixture *fixture = *state;
    struct contest *contest = contest_create(&fixture->graph, &fixture->recipe);
    contest_begin(contest, &fixture->step, point);
    int picks[KINDS][PHASE_COUNT];
    struct reading readings[KINDS][PHASE_COUNT] = {0};
    int trials[2] = {0}; /* of the second engine, which is twice as fast, and of the others */
    for (contest_pick(contest, ROUND_TRIAL, picks); picks[CONV][PASS_FORWARD] != NO_PICK;
         contest_pick(contest, ROUND_TRIAL, picks)) {
        assert_int_equal(picks[0][PASS_FORWARD], NO_PICK);
        assert_int_equal(picks[CONV][PHASE_UPDATE], NO_PICK);
        bool is_slow = picks[CONV][PASS_FORWARD] != 1;
        assert_true(++trials[is_slow] < fixture->step.engine_count);
        for (int pass = 0; pass < PASS_COUNT; pass++)
            readings[CONV][pass].seconds = 1 + (picks[CONV][pass] != 1);
        contest_record(contest, ROUND_TRIAL, (const int(*)[PHASE_COUNT])picks,
                       (const struct reading(*)[PHASE_COUNT])readings);
    }
    assert_int_equal(trials[0], 1);
    for (int round = 0; round < 3; round++) {
        enum round_type type = round ? ROUND_FINAL : ROUND_SPLIT;
        assert_false(contest_pick(contest, type, picks));
        assert_int_equal(picks[CONV][PASS_FORWARD], 1);
        readings[0][PASS_FORWARD].seconds = 7;
        readings[CONV][PASS_FORWARD].seconds = 3;
        contest_record(contest, type, (const int(*)[PHASE_COUNT])picks,
                       (const struct reading(*)[PHASE_COUNT])readings);
    }
    struct profile profile = {0};
    contest_finish(contest, &profile);
    const char *winner = engine_kernel(fixture->step.engines[1], CONV, PASS_FORWARD)->name;
    int checked = 0;
    for (const struct unit_cost *cost = profile.costs; cost < profile.costs + profile.cost_count;
         cost++)
        if (cost->phase == PASS_FORWARD) {
            assert_near(cost->seconds,
                        cost->kind != CONV                 ? 7
                        : text_equal(cost->kernel, winner) ? 3
                                                           : 6,
                        1e-12);
            checked++;
        }
    assert_int_equal(checked, 1 + trials[0] + trials[1]);
    profile_free(&profile);
    contest_destroy(contest);
}

static int engine_of(const struct fixture *fixture, const char *name)
{
    int e = 0;
    while (kernel_at("conv", e) != kernel_find("conv", name))
        e++;
    assert_true(timed_step_offers(&fixture->step, e, CONV, PASS_BACKWARD));
    return e;
}

/* Each pass of `best` takes 1 s, and of the others 1.2 s, but for the joint one. Final rounds take
 * twice as long. */
struct script {
    int best, joint;
    double joint_s;
    int paused_trial; /* that one of the best's forward passes takes 5 s; from 1 */
    int best_trials;
};

static void play_script(struct contest *contest, enum round_type type, struct script *script,
                        int (*picks)[PHASE_COUNT])
{
    struct reading readings[KINDS][PHASE_COUNT] = {0};
    contest_pick(contest, type, picks);
    assert_int_equal(picks[CONV][PASS_BACKWARD] == script->joint,
                     picks[CONV][PASS_WEIGHT] == script->joint);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        int e = picks[CONV][pass];
        double seconds = e == script->best ? 1 : 1.2;
        if (e == script->joint)
            seconds = pass == PASS_BACKWARD ? script->joint_s : 0;
        if (type == ROUND_TRIAL && pass == PASS_FORWARD && e == script->best &&
            ++script->best_trials == script->paused_trial)
            seconds = 5;
        readings[CONV][pass].seconds = seconds * (type == ROUND_FINAL ? 2 : 1);
    }
    contest_record(contest, type, (const int(*)[PHASE_COUNT])picks,
                   (const struct reading(*)[PHASE_COUNT])readings);
}

/* With only the trials that are owed. `picks` are left as those of the final round. */
static struct profile play_contest(struct fixture *fixture, struct script script,
                                   int (*picks)[PHASE_COUNT])
{
    script.best = engine_of(fixture, "winograd");
    script.joint = engine_of(fixture, "winograd-joint");
    struct contest *contest = contest_create(&fixture->graph, &fixture->recipe);
    contest_begin(contest, &fixture->step, point);
    for (int trials = 0; contest_owes_trials(contest); trials++) {
        assert_true(trials < 2 * fixture->step.engine_count);
        play_script(contest, ROUND_TRIAL, &script, picks);
    }
    play_script(contest, ROUND_SPLIT, &script, picks);
    assert_int_equal(picks[CONV][PASS_WEIGHT], script.best);
    play_script(contest, ROUND_FINAL, &script, picks);
    struct profile profile = {0};
    contest_finish(contest, &profile);
    contest_destroy(contest);
    return profile;
}

static double cost_of(const struct profile *profile, enum pass pass, const char *kernel)
{
    for (const struct unit_cost *cost = profile->costs; cost < profile->costs + profile->cost_count;
         cost++)
        if (cost->kind == CONV && cost->phase == (int)pass && text_equal(cost->kernel, kernel))
            return cost->seconds;
    return NAN;
}

static void test_a_pause_does_not_lose_the_contest(void **state)
{
    int picks[KINDS][PHASE_COUNT];
    struct profile profile =
        play_contest(*state, (struct script){.joint_s = 3, .paused_trial = 1}, picks);
    assert_int_equal(picks[CONV][PASS_FORWARD], engine_of(*state, "winograd"));
    assert_near(cost_of(&profile, PASS_FORWARD, "winograd"), 2, 1e-12);
    assert_near(cost_of(&profile, PASS_FORWARD, "winograd-uncached"), 2.4, 1e-12);
    profile_free(&profile);
}

static void test_a_joint_kernel_competes_with_both_passes(void **state)
{
    for (int wins = 0; wins < 2; wins++) {
        int picks[KINDS][PHASE_COUNT];
        struct script script = {.joint_s = wins ? 1.9 : 2.1};
        struct profile profile = play_contest(*state, script, picks);
        assert_int_equal(picks[CONV][PASS_WEIGHT],
                         engine_of(*state, wins ? "winograd-joint" : "winograd"));
        assert_near(cost_of(&profile, PASS_BACKWARD, "winograd-joint"), 2 * script.joint_s, 1e-12);
        assert_near(cost_of(&profile, PASS_WEIGHT, "winograd-joint"), 0, 1e-12);
        assert_near(cost_of(&profile, PASS_BACKWARD, "winograd"), 2, 1e-12);
        assert_near(cost_of(&profile, PASS_WEIGHT, "winograd"), 2, 1e-12);
        profile_free(&profile);
    }
}

static void test_the_leaders_luck_retires_no_rival(void **state)
{
    (void)state;
    struct entrants *entrants = NEW(struct entrants, 1);
    struct entrant *each = entrants->each[PASS_WEIGHT];
    each[0].seconds[0] = (struct series){.values = (double[]){0.7, 1, 1, 1}, .count = 4};
    each[1].seconds[0] = (struct series){.values = (double[]){1.2}, .count = 1};
    each[2].seconds[0] = (struct series){.values = (double[]){1.6}, .count = 1};
    assert_false(entrants_is_hopeless(entrants, PASS_WEIGHT, 1, 16));
    assert_true(entrants_is_hopeless(entrants, PASS_WEIGHT, 2, 16));
    free(entrants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_luck_does_not_lower_the_winner),
        cmocka_unit_test(test_trials_choose_and_final_rounds_set_the_cost),
        cmocka_unit_test(test_a_pause_does_not_lose_the_contest),
        cmocka_unit_test(test_a_joint_kernel_competes_with_both_passes),
        cmocka_unit_test(test_the_leaders_luck_retires_no_rival),
        cmocka_unit_test(test_exact_times_are_kept),
        cmocka_unit_test(test_pauses_that_every_round_has_are_counted)};
    return cmocka_run_group_tests_name("contest", tests, set_up, tear_down);
}
