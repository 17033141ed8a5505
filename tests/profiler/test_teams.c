/* Each thread count is timed by another team of ranks. This program runs itself under mpirun. */
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "profiler/profiler.h"
#include "tests/cli/commands.h"

static struct graph small_graph(void)
{
    struct graph graph = {0};
    int x = graph_input(&graph, &(struct input_settings){.shape = {4}});
    graph_loss(&graph, graph_dense(&graph, x, &(struct dense_settings){.units = 1}), NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    graph_finish(&graph, 0);
    return graph;
}

/* Rank 1 rests through the first point, as on many cores a rank does whose core is the first of a
 * team of six threads and of none of four. */
static int run_rank(void)
{
    static const struct profile_point points[] = {{.threads = 2, .samples = 1},
                                                  {.threads = 1, .samples = 1}};
    static const struct recipe recipe = {.batch = 1, .optimizer = {.name = "sgd"}};
    struct error err;
    struct comm *world = comm_start();
    struct mask mask = mask_of_thread();
    struct topology *topology = topology_load(&mask, &err);
    assert_ok(topology, &err);
    struct graph graph = small_graph();
    struct profile profile = {.machine = topology_describe(topology), .haste = PROFILE_MOST_HASTE};
    struct profiling profiling = {.graph = &graph,
                                  .recipe = &recipe,
                                  .world = world,
                                  .topology = topology,
                                  .progress = &(struct progress){0},
                                  .points = points,
                                  .point_count = COUNT_OF(points),
                                  .cores_per_host = 2,
                                  .memory_bytes = 64 << 20};
    assert_ok(profiler_time_units(&profiling, &profile, &err), &err);
    for (int i = comm_rank(world); i < COUNT_OF(points); i++)
        assert_true(profile_covers(&profile, &graph, &recipe.optimizer, points[i]));
    assert_near(comm_max(world, (double)profile.process_bytes), (double)profile.process_bytes, 0);
    profile_free(&profile);
    graph_free(&graph);
    topology_free(topology);
    comm_stop(world);
    return 0;
}

static void a_rank_may_join_after_resting(void **state)
{
    (void)state;
    command_run_self(2, "OMP_WAIT_POLICY=passive", "rank");
}

int main(int argc, char **argv)
{
    (void)argv;
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_rank_may_join_after_resting)};
    return argc > 1 ? run_rank() : cmocka_run_group_tests(tests, NULL, NULL);
}
