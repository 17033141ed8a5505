/* The search against building every layout, on small random models and clusters. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/norm.h"
#include "planner/bound.h"
#include "planner/candidate.h"
#include "planner/prospects.h"
#include "schedule/generator.h"
#include "tests/planner/scenario.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_THREADS = 2, TRIALS = 15 };

/* Each layer has another width, and so costs of its own. */
static void build_model(struct graph *graph, struct dice *dice, int norm_group)
{
    graph_free(graph);
    *graph = (struct graph){.name = heap_string("uneven")};
    int x = NO_TENSOR;
    for (int l = 0, layers = dice_roll(dice, 3, 7); l <= layers; l++) {
        char *name = text_format("layer_%d", l);
        graph_begin_layer(graph, name, "Dense");
        int width = 16 * dice_roll(dice, 1, 32);
        x = l ? graph_dense(graph, x, &(struct dense_settings){.units = width})
              : graph_input(graph, &(struct input_settings){.shape = {width}});
        if (norm_group && l == 2)
            x = graph_batch_norm(graph, x, NO_TENSOR,
                                 &(struct batch_norm_settings){.norm.epsilon = 1e-3});
        graph_end_layer(graph, x);
        free(name);
    }
    graph_loss(graph, x, NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    struct error err;
    assert_ok(graph_check(graph, &err), &err);
    graph_finish(graph, norm_group);
}

static void add_costs(struct scenario *scenario, struct dice *dice, int kind)
{
    struct profile *profile = &scenario->profile;
    double sample_s = 1e-5 * dice_roll(dice, 1, 30);
    double fixed_s = 1e-5 * dice_roll(dice, 0, 30);
    double update_s = 1e-4 * dice_roll(dice, 0, 10);
    double speedups[MOST_THREADS] = {1, dice_roll(dice, 10, 20) / 10.0};
    for (int threads = 1; threads <= MOST_THREADS; threads++)
        for (int samples = 1; samples <= 16; samples *= 4)
            for (int phase = 0; phase < PHASE_COUNT; phase++) {
                struct unit_cost cost = {kind, phase, "plain", threads, samples};
                cost.seconds = phase == PHASE_UPDATE ? update_s : fixed_s + sample_s * samples;
                cost.split_s = cost.seconds /= speedups[threads - 1];
                if (phase == PHASE_UPDATE)
                    TEXT_SET(cost.kernel,
                             profile_update_name(&scenario->search.recipe.optimizer).text);
                *APPEND(profile->costs, profile->cost_count) = cost;
            }
}

static struct scenario *random_scenario(struct dice *dice, int hosts, int cores_per_host)
{
    struct scenario *scenario =
        scenario_create(hosts, cores_per_host, 1e7 * (1 << dice_roll(dice, 0, 10)));
    struct recipe *recipe = &scenario->search.recipe;
    recipe->batch = dice_roll(dice, 4, 16);
    recipe->norm_group = dice_roll(dice, 0, 2) ? 0 : dice_roll(dice, 2, 4);
    build_model(&scenario->graph, dice, recipe->norm_group);
    for (int kind = 0; kind < scenario->graph.kind_count; kind++)
        add_costs(scenario, dice, kind);
    if (dice_roll(dice, 0, 1))
        scenario->search.machine.socket_bytes_per_s = 1e9 * dice_roll(dice, 1, 10);
    return scenario;
}

static const struct plan *search(struct scenario *scenario)
{
    struct error err;
    search_result_free(&scenario->result);
    assert_ok(planner_search(&scenario->space, &scenario->profile, &scenario->result, &err), &err);
    return scenario->result.plans;
}

struct rival {
    struct candidate_builder builder;
    double chosen_s, best_s;
    struct layout best;
};

static void try_layout(struct rival *rival, const struct layout *layout)
{
    struct plan plan;
    assert_true(candidate_build(&rival->builder, layout, &plan));
    if (plan.predicted_step_s < 1.3 * rival->chosen_s)
        candidate_refine(&rival->builder, &plan);
    if (plan.predicted_step_s < rival->best_s) {
        rival->best_s = plan.predicted_step_s;
        rival->best = plan.layout;
    }
    plan_free(&plan);
}

static void try_placements(struct rival *rival, struct layout layout)
{
    const struct search *search = rival->builder.predictor->search;
    for (layout.hosts = 1; layout.hosts <= MIN(search->hosts, layout_ranks(&layout));
         layout.hosts++)
        for (int order = 0; order <= (layout.partitions > 1 && layout.replicas > 1); order++) {
            layout.replicas_together = order;
            if (layout_ranks_per_host(&layout) * layout.threads <= search->machine.cores)
                try_layout(rival, &layout);
        }
}

static void try_pipelines(struct rival *rival, struct layout layout)
{
    const struct predictor *predictor = rival->builder.predictor;
    int batch = predictor->search->recipe.batch;
    int groups = divide_up(batch, predictor->group_size);
    int deepest = MIN(batch / layout.replicas, groups / (layout.replicas / layout.norm_replicas));
    for (layout.micro_batches = 1; layout.micro_batches <= deepest; layout.micro_batches++)
        for (int g = 0; generator_at(g) && (g == 0 || layout.partitions > 1); g++) {
            TEXT_SET(layout.schedule, generator_at(g)->name);
            if (layout.partitions * generator_at(g)->chunks_per_partition <=
                predictor->graph->unit_count)
                try_placements(rival, layout);
        }
}

static void try_everything(struct rival *rival)
{
    int cores = rival->builder.predictor->search->cores;
    int most_sharers = rival->builder.predictor->group_size > 1 ? cores : 1;
    for (int t = 1; t <= MOST_THREADS; t++)
        for (int p = 1; p * t <= cores; p++)
            for (int r = 1; r * p * t <= cores; r++)
                for (int sharers = 1; sharers <= MIN(r, most_sharers); sharers++)
                    if (r % sharers == 0)
                        try_pipelines(rival, (struct layout){.partitions = p,
                                                             .replicas = r,
                                                             .threads = t,
                                                             .norm_replicas = sharers});
}

static void no_layout_beats_the_search(void **state)
{
    (void)state;
    for (int seed = 1; seed <= TRIALS; seed++) {
        struct dice dice = {(uint64_t)seed, 0};
        struct scenario *scenario = random_scenario(&dice, dice_roll(&dice, 1, 4), MOST_THREADS);
        scenario->space.pins.splits = 1;
        const struct plan *chosen = search(scenario);
        struct predictor predictor =
            predictor_create(&scenario->graph, &scenario->search, &scenario->profile);
        struct rival rival = {.builder = builder_create(&predictor, &scenario->space.pins),
                              .chosen_s = chosen->predicted_step_s,
                              .best_s = INFINITY};
        try_everything(&rival);
        assert_true(rival.best_s <= rival.chosen_s * 1.001);
        if (rival.chosen_s > 1.02 * rival.best_s)
            fail_msg("seed %d: %s on %d hosts is %.3f times as fast as %s", seed,
                     layout_text(&rival.best).text, rival.best.hosts, rival.chosen_s / rival.best_s,
                     layout_text(&chosen->layout).text);
        builder_free(&rival.builder);
        predictor_free(&predictor);
        scenario_free(scenario);
    }
}

static void the_bound_counts_the_sums_of_batch_norm(void **state)
{
    (void)state;
    struct dice dice = {.seed = 1};
    struct scenario *scenario = scenario_create(4, 1, 1e7);
    scenario->search.recipe.batch = 16;
    scenario->search.recipe.norm_group = 4;
    build_model(&scenario->graph, &dice, 4);
    for (int kind = 0; kind < scenario->graph.kind_count; kind++)
        add_costs(scenario, &dice, kind);
    struct predictor predictor =
        predictor_create(&scenario->graph, &scenario->search, &scenario->profile);
    struct bounds bounds = bounds_create(&predictor, &scenario->space.pins);
    struct candidate_builder builder = builder_create(&predictor, &scenario->space.pins);
    struct layout layout = {.partitions = 1,
                            .replicas = 4,
                            .micro_batches = 1,
                            .threads = 1,
                            .hosts = 4,
                            .schedule = "1f1b"};
    double without_s = bound_layout_s(&bounds, &layout, INFINITY);
    layout.norm_replicas = 4;
    struct plan plan;
    assert_true(candidate_build(&builder, &layout, &plan));
    assert_between(bound_layout_s(&bounds, &layout, INFINITY), without_s * 1.001,
                   plan.predicted_step_s * (1 + 1e-9));
    plan_free(&plan);
    builder_free(&builder);
    bounds_free(&bounds);
    predictor_free(&predictor);
    scenario_free(scenario);
}

static void more_hosts_are_never_slower(void **state)
{
    (void)state;
    for (int seed = 1; seed <= TRIALS / 5; seed++) {
        struct dice dice = {(uint64_t)seed, 0};
        struct scenario *scenario = random_scenario(&dice, 1, 4);
        scenario->space.most_threads = MOST_THREADS;
        double before_s = INFINITY;
        for (int hosts = 1; hosts <= 64; hosts *= 2) {
            scenario->search.hosts = hosts;
            scenario->search.cores = 4 * hosts;
            double step_s = search(scenario)->predicted_step_s;
            if (step_s > before_s)
                fail_msg("seed %d: %d hosts take %.4f times as long", seed, hosts,
                         step_s / before_s);
            before_s = step_s;
        }
        scenario_free(scenario);
    }
}

static void ranks_are_spread_only_where_that_helps(void **state)
{
    (void)state;
    struct scenario *scenario = scenario_create(8, 4, 1e11);
    scenario->space.pins = (struct pins){.partitions = 1, .replicas = 2, .threads = 1};
    struct error err;
    assert_ok(scenario_plan(scenario, &err), &err);
    assert_int_equal(scenario->result.plans->layout.hosts, 1);
    scenario->search.machine.socket_bytes_per_s = 1e7;
    assert_int_equal(search(scenario)->layout.hosts, 2);
    scenario_free(scenario);
}

/* A large model's budget lasts for a few dozen layouts, which must not all repeat one mistake. */
static void threads_that_miss_their_bounds_give_way(void **state)
{
    (void)state;
    struct dice dice = {1, 0};
    struct scenario *scenario = random_scenario(&dice, 64, MOST_THREADS);
    struct predictor predictor =
        predictor_create(&scenario->graph, &scenario->search, &scenario->profile);
    struct prospects prospects;
    prospects_open(&prospects, &predictor, &scenario->space, 100);
    int taken[MOST_THREADS + 1] = {0};
    struct layout layout;
    for (int i = 0; i < 4 * PROSPECT_STRATEGIES && prospects_take(&prospects, &layout); i++) {
        taken[layout.threads]++;
        double bound_s = bound_layout_s(&prospects.bounds, &layout, INFINITY);
        prospects_report(&prospects, layout.threads > 1 ? 100 * bound_s : bound_s);
    }
    assert_in_range(taken[2], 1, PROSPECT_STRATEGIES);
    prospects_close(&prospects);
    predictor_free(&predictor);
    scenario_free(scenario);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_layout_beats_the_search),
        cmocka_unit_test(the_bound_counts_the_sums_of_batch_norm),
        cmocka_unit_test(more_hosts_are_never_slower),
        cmocka_unit_test(threads_that_miss_their_bounds_give_way),
        cmocka_unit_test(ranks_are_spread_only_where_that_helps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
