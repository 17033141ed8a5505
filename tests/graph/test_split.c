/* What the split rewrite makes of common models. tests/executor/test_splits.c checks the results.
 */
#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/pool.h"
#include "graph/ops/slab.h"
#include "graph/rewrites/rewrite.h"
#include "graph/rewrites/split.h"
#include "graph/size_limits.h"
#include "tests/testing.h"

#include <stdlib.h>

static void end_with(struct graph *graph, int x)
{
    graph_loss(graph, x, NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    graph_rewrite(graph, all_rewrites);
}

/* The ops that send messages, in order. */
static void assert_exchanges(const struct graph *whole, struct split_spec spec, const char *wanted)
{
    struct graph split = graph_split_samples(whole, spec);
    struct error err;
    assert_ok(graph_check(&split, &err) && graph_fits_rank(&split, &err), &err);
    struct text ops = {0};
    for (const struct unit *unit = split.units; unit < split.units + split.unit_count; unit++)
        if (unit_slab_traffic(&split, unit).motion)
            text_join(&ops, " ", unit->op->name);
    assert_string_equal(ops.chars ? ops.chars : "", wanted);
    free(ops.chars);
    graph_free(&split);
}

static int dense(struct graph *graph, int x, int units)
{
    return graph_dense(graph, x, &(struct dense_settings){.units = units, .bias = true});
}

static void a_transformer_block_needs_two_sums(void **state)
{
    (void)state;
    struct graph graph = {0};
    int x = graph_input(&graph, &(struct input_settings){.shape = {10, 16}});
    int projections[] = {dense(&graph, x, 16), dense(&graph, x, 16), dense(&graph, x, 16)};
    int y = graph_add(&graph, "attention", projections, 3,
                      &(struct attention_settings){.heads = 4, .key_heads = 4, .gain = 1});
    x = graph_merge(&graph, "add", x, dense(&graph, y, 16));
    y = dense(&graph, graph_function(&graph, dense(&graph, x, 64), "gelu"), 16);
    end_with(&graph, graph_merge(&graph, "add", x, y));
    assert_exchanges(&graph, (struct split_spec){.splits = 2, .least_rows = 1},
                     "slab_sum slab_sum");
    assert_exchanges(&graph, (struct split_spec){2, 1, .least_weights = 1024}, "slab_sum");
    graph_free(&graph);
}

static int halve(struct graph *graph, int x)
{
    struct conv_settings conv = {.filters = 32};
    struct pool_settings pool = {0};
    for (int i = 0; i < WINDOW_MAX_AXES; i++) {
        conv.window.axes[i] = (struct window_axis){3, 1, 1, .before = 1, .after = 1};
        pool.window.axes[i] = (struct window_axis){2, 2, 1};
    }
    return graph_pool(graph, "max_pool", graph_function(graph, graph_conv(graph, x, &conv), "relu"),
                      &pool);
}

static void a_volume_too_large_for_a_rank_fits_in_slabs(void **state)
{
    (void)state;
    struct graph graph = {0};
    int x = graph_input(&graph, &(struct input_settings){.shape = {512, 512, 512, 4}});
    end_with(&graph, halve(&graph, halve(&graph, halve(&graph, x))));
    struct error err;
    assert_refused(graph_fits_rank(&graph, &err), &err, "2^31");
    assert_exchanges(&graph, (struct split_spec){4, .least_rows = 1, .least_weights = SIZE_MAX},
                     "slab_halo slab_halo slab_halo slab_gather");
    assert_exchanges(&graph, (struct split_spec){4, .least_rows = 64, .least_weights = SIZE_MAX},
                     "slab_halo slab_halo slab_gather");
    graph_free(&graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_transformer_block_needs_two_sums),
        cmocka_unit_test(a_volume_too_large_for_a_rank_fits_in_slabs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
