#include "base/numbers.h"
#include "graph/file/file.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/image.h"
#include "graph/ops/mask.h"
#include "graph/ops/pool.h"
#include "graph/rewrites/rewrite.h"
#include "graph/size_limits.h"
#include "kernels/threads.h"
#include "profiler/slice.h"
#include "profiler/timed_step.h"
#include "tests/db/stored.h"
#include "tests/testing.h"

#include <stdlib.h>

/* Returns the bytes that it took. */
/* So many that only the memory limits a slice. */
enum { ANY_THREADS = 1 << 30 };

static size_t run_every_kernel(const struct slice *slice)
{
    const struct graph *graph = &slice->graph;
    int kind = graph->units[slice->unit].kind;
    struct error err;
    threads_start(1, NULL, NULL);
    struct probe *probe = probe_create(1, &err);
    struct sample sample = sample_choose(graph, kind, slice->samples, 0);
    struct timed_step step;
    assert_ok(timed_step_create(&step, graph, &sample, (struct profile_point){1, slice->samples},
                                &(struct optimizer){.name = "sgd"}, 0, &err),
              &err);
    int(*picks)[PHASE_COUNT] = heap_zeroed((size_t)graph->kind_count, sizeof *picks);
    struct reading(*readings)[PHASE_COUNT] =
        heap_zeroed((size_t)graph->kind_count, sizeof *readings);
    for (int engine = 0; engine < step.engine_count; engine++) {
        for (enum pass pass = 0; pass < PASS_COUNT; pass++)
            picks[kind][pass] = timed_step_offers(&step, engine, kind, pass) ? engine : 0;
        timed_step_run(&step, probe, (const int(*)[PHASE_COUNT])picks, engine % 2, readings);
    }
    assert_true(sample.unit_count == 1 && sample.timed[slice->unit]);
    size_t bytes = step.arena.bytes;
    free(picks);
    free(readings);
    timed_step_destroy(&step);
    sample_free(&sample);
    probe_destroy(probe);
    return bytes;
}

/* The slice of the last layer must fit, and the real kernels must run on it. */
static struct slice slice_and_run(struct graph *graph, int samples)
{
    const size_t most_bytes = 2 * MIB;
    struct error err;
    int unit = graph->unit_count - 1;
    graph_loss(graph, graph_newest(graph), NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    assert_ok(graph_check(graph, &err), &err);
    graph_finish(graph, 0);
    struct slice slice =
        slice_create(graph, unit, (struct profile_point){ANY_THREADS, samples}, most_bytes);
    assert_between(slice.bytes, most_bytes / 4, most_bytes);

    assert_true(run_every_kernel(&slice) <= 2 * most_bytes);
    slice_free(&slice);
    graph_free(graph);
    return slice;
}

static void a_dense_layer_loses_channels(void **state)
{
    (void)state;
    struct graph graph = {0};
    graph_dense(&graph, graph_input(&graph, &(struct input_settings){.shape = {1 << 15}}),
                &(struct dense_settings){.units = 1 << 15});
    struct slice slice = slice_and_run(&graph, 4);
    assert_int_equal(slice.samples, 4);
    assert_near(slice.scale.weights, 1 << 14, 0);
    struct unit_cost cost = {.seconds = 1, .each_step_s = 2, .needs.cache_bytes = 4};
    slice_scale(&slice, &cost);
    assert_true(cost.seconds == 1 << 14 && cost.each_step_s == 1 << 15);
    assert_int_equal(cost.needs.cache_bytes, 1 << 16);
}

static void a_table_loses_rows_and_its_lookups_take_as_long(void **state)
{
    (void)state;
    struct graph graph = {0};
    graph_embedding(&graph, graph_input(&graph, &(struct input_settings){.shape = {8}}),
                    &(struct embedding_settings){.vocabulary = 1 << 22, .width = 64});
    struct slice slice = slice_and_run(&graph, 4);
    assert_near(slice.scale.pass, 1, 0);
    assert_true(slice.scale.weights >= 1 << 11);
}

static void a_large_image_loses_samples_and_then_rows(void **state)
{
    (void)state;
    struct graph graph = {0};
    struct window_axis axis = {.size = 3, .stride = 1, .dilation = 1, .before = 1, .after = 1};
    graph_conv(&graph, graph_input(&graph, &(struct input_settings){.shape = {4096, 256, 16}}),
               &(struct conv_settings){.window.axes = {axis, axis}, .filters = 16});
    struct slice slice = slice_and_run(&graph, 4);
    assert_int_equal(slice.samples, 1);
    assert_near(slice.scale.pass, 4 * 4096 / 16.0, 0);
    assert_near(slice.scale.weights, 1, 0);
}

static void units_that_fit_no_rank_are_cut_until_they_do(void **state)
{
    (void)state;
    enum { SIDE = 1024 };
    const struct window_axis pair = {.size = 2, .stride = 2, .dilation = 1};
    const struct window_axis all = {.size = SIDE, .stride = 1, .dilation = 1};
    const struct window_axis one = {.size = 1};
    struct graph graph = {0};
    int x = graph_input(&graph, &(struct input_settings){.shape = {SIDE, SIDE, SIDE, 4}});
    graph_conv(&graph, x, &(struct conv_settings){.window.axes = {pair, pair, pair}, .filters = 8});
    graph_transposed_conv(&graph, x,
                          &(struct conv_settings){.window.axes = {pair, pair, pair},
                                                  .filters = 2,
                                                  .sides = {2 * SIDE, 2 * SIDE, 2 * SIDE}});
    graph_resample(&graph, "resize", x,
                   &(struct resample_settings){.window.axes = {one, one, one},
                                               .sides = {2 * SIDE, 2 * SIDE, 2 * SIDE}});
    x = graph_pool(&graph, "average_pool", x,
                   &(struct pool_settings){.window.axes = {all, all, all}, .drops_axes = true});
    graph_dense(&graph, x, &(struct dense_settings){.units = 1 << 30});
    struct error err;
    assert_ok(graph_check(&graph, &err), &err);
    graph_finish(&graph, 0);
    for (int u = 0; u < graph.unit_count; u++) {
        assert_false(unit_fits_rank(&graph, u, &err));
        struct slice slice =
            slice_create(&graph, u, (struct profile_point){ANY_THREADS, 1}, SIZE_MAX);
        assert_ok(unit_fits_rank(&slice.graph, u, &err), &err);
        assert_near(slice.scale.pass, u == 2 ? 16 : u == 3 ? 32 : 4, 1e-3);
        slice_free(&slice);
    }
    graph_free(&graph);
}

static void a_volume_is_timed_alone_and_stays_a_volume(void **state)
{
    (void)state;
    struct graph graph = {0};
    struct window_axis axis = {.size = 3, .stride = 1, .dilation = 1, .before = 1, .after = 1};
    int x = graph_input(&graph, &(struct input_settings){.shape = {512, 512, 512, 4}});
    graph_conv(&graph, x,
               &(struct conv_settings){.window.axes = {axis, axis, axis}, .filters = 32});
    graph_finish(&graph, 0);
    struct slice slice = slice_create(&graph, 1, (struct profile_point){1, 4}, SIZE_MAX);
    assert_string_equal(shape_text(unit_shape(&slice.graph.units[1])).text, "64x64x64x32");
    assert_near(slice.scale.pass, 4 * 512, 0);
    struct sample sample = sample_choose(&graph, 1, 1, SIZE_MAX);
    assert_int_equal(sample.unit_count, 1);
    sample_free(&sample);
    slice_free(&slice);
    graph_free(&graph);
}

static void every_op_runs_on_its_smallest_slice(void **state)
{
    (void)state;
    struct error err;
    struct model model;
    const char *path = unpack("tests/fixtures/every_op.hpf.gz", "every_op.hpf");
    assert_ok(hpf_file_read_model(path, &model, &err), &err);
    graph_rewrite(&model.graph, all_rewrites);
    graph_finish(&model.graph, 0);
    int *units = sample_representatives(&model.graph);
    int cut = 0;
    for (int kind = 0; kind < model.graph.kind_count; kind++) {
        struct slice slice =
            slice_create(&model.graph, units[kind], (struct profile_point){ANY_THREADS, 2}, 0);
        run_every_kernel(&slice);
        cut += slice.scale.tensors > 2;
        slice_free(&slice);
    }
    assert_true(2 * cut > model.graph.kind_count);
    free(units);
    model_free(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dense_layer_loses_channels),
        cmocka_unit_test(a_table_loses_rows_and_its_lookups_take_as_long),
        cmocka_unit_test(a_large_image_loses_samples_and_then_rows),
        cmocka_unit_test(units_that_fit_no_rank_are_cut_until_they_do),
        cmocka_unit_test(a_volume_is_timed_alone_and_stays_a_volume),
        cmocka_unit_test(every_op_runs_on_its_smallest_slice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
