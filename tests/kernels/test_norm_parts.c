/* Batch norm in two parts on each of several replicas, against whole passes over all samples. */
#include "base/numbers.h"
#include "base/random.h"
#include "graph/ops/end.h"
#include "graph/ops/norm_stages.h"
#include "kernels/engine/instance.h"
#include "kernels/engine/registry.h"
#include "kernels/threads.h"
#include "tests/testing.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REPLICAS = 5, MOST_CHANNELS = 32, WEIGHTS = 4 };

/* What all replicas read. */
struct shared_batch {
    struct graph graph;
    const struct unit *unit;
    struct instance instances[2];
    int samples;
    size_t floats, rows; /* of a sample, and of its mask */
    float *x, *mask, *residual, *dy;
    float weights[WEIGHTS][MOST_CHANNELS];
};

/* What they compute between them. */
struct results {
    float *y, *dy, *dx;
    float gradients[WEIGHTS][MOST_CHANNELS];
};

static struct graph random_norm(struct dice *dice)
{
    struct graph graph = {0};
    int sort = dice_roll(dice, 0, 6);
    int height = dice_roll(dice, 2, 4);
    struct input_settings input = {.shape = {height, 3, dice_roll(dice, 0, 1) ? 32 : 5}};
    graph_begin_layer(&graph, "norm", "BatchNormalization");
    int x = graph_input(&graph, &input);
    int residual = graph_input(&graph, &input);
    int mask = graph_input(&graph, &(struct input_settings){.shape = {height, 3, 1}});
    struct batch_norm_settings settings = {
        .norm = {.axis = sort == 4 || sort == 5, .scale = true, .bias = true, .epsilon = 1e-3},
        .momentum = 0.9};
    int y = graph_batch_norm(&graph, x, sort >= 5 ? mask : NO_TENSOR, &settings);
    struct error err;
    assert_ok(graph_check(&graph, &err), &err);
    struct epilogue *epilogue = &graph_writer(&graph, y)->epilogue;
    epilogue->relu = sort == 1 || sort == 2;
    epilogue->residual = sort == 2 ? residual : NO_TENSOR;
    if (sort == 3)
        TEXT_SET(epilogue->activation.function, "swish");
    graph_finish(&graph, dice_roll(dice, 0, 2) ? dice_roll(dice, 2, 9) : 0);
    graph.tensors[x]->needs_gradient = true;
    return graph;
}

/* Its input is a sample's mean, remainder and variance. */
static struct graph random_coefficients(struct dice *dice)
{
    struct graph graph = {0};
    struct coefficient_settings settings = {
        .batch = {.norm = {.scale = true, .bias = true, .epsilon = 1e-3}, .momentum = 0.9},
        .channels = dice_roll(dice, 0, 1) ? 32 : 5,
        .pixels = 50};
    struct input_settings input = {.shape = {STAGE_ROWS, settings.channels}};
    graph_begin_layer(&graph, "norm", "BatchNormalization");
    int x = graph_input(&graph, &input);
    graph_input(&graph, &input);
    graph_add(&graph, "norm_coefficients", &x, 1, &settings);
    graph_finish(&graph, dice_roll(dice, 0, 2) ? dice_roll(dice, 2, 9) : 0);
    graph.tensors[x]->needs_gradient = true;
    return graph;
}

static float *random_floats(struct dice *dice, size_t count, float mean)
{
    uint64_t key = (uint64_t)dice_roll(dice, 0, 1 << 30);
    float *values = NEW(float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = mean + 2 * (float)random_uniform(key, i) - 1;
    return values;
}

static void pool_create(struct shared_batch *pool, struct dice *dice, float mean)
{
    bool is_stage = dice_roll(dice, 0, 4) == 0;
    *pool = (struct shared_batch){.graph = is_stage ? random_coefficients(dice) : random_norm(dice),
                                  .samples = dice_roll(dice, 1, 20)};
    pool->unit = &pool->graph.units[pool->graph.unit_count - 1];
    pool->floats = shape_elements(unit_shape(pool->unit));
    pool->rows = shape_pixels(unit_shape(pool->unit));
    size_t count = (size_t)pool->samples * pool->floats;
    pool->x = random_floats(dice, count, mean);
    for (size_t i = 0; is_stage && i < count; i++)
        if (i % pool->floats >= pool->floats / STAGE_ROWS)
            pool->x[i] = fabsf(pool->x[i] - mean);
    pool->residual = random_floats(dice, count, 0);
    pool->dy = random_floats(dice, count, 0);
    pool->mask = random_floats(dice, count, 0.5F);
    for (size_t i = 0; i < count; i++)
        pool->mask[i] = (float)(pool->mask[i] > 0 && i / pool->rows != 1); /* all of one sample */
    for (int c = 0; c < MOST_CHANNELS; c++) {
        pool->weights[0][c] = 1 + (float)c / 64;
        pool->weights[1][c] = (float)c / 100;
    }
    for (enum pass pass = 0; pass <= PASS_BACKWARD; pass++)
        assert_true(instance_create(&pool->instances[pass], kernel_at(pool->unit->op->name, 0),
                                    &(struct kernel_spec){.graph = &pool->graph,
                                                          .unit = pool->unit,
                                                          .pass = pass,
                                                          .samples = pool->samples,
                                                          .threads = 1,
                                                          .simd = simd_select(0)}));
}

static void pool_free(struct shared_batch *pool)
{
    free(pool->x);
    free(pool->mask);
    free(pool->residual);
    free(pool->dy);
    graph_free(&pool->graph);
}

struct replica {
    struct batch batch;
    void *saved;
    double *sums;
};

static void run(struct shared_batch *pool, const struct replica *replica, enum pass pass,
                enum pass_part part, struct results *results)
{
    const struct unit *unit = pool->unit;
    size_t first = (size_t)replica->batch.before;
    size_t at = first * pool->floats;
    bool backward = pass == PASS_BACKWARD;
    struct kernel_input in[] = {
        {.shape = unit_shape(unit), .x = pool->x + at},
        {.shape = graph_shape(&pool->graph, 2), .x = pool->mask + first * pool->rows}};
    in->dx = backward && part != PART_BEFORE ? results->dx + at : NULL;
    struct kernel_output out = {.shape = unit_shape(unit),
                                .y = backward || part != PART_BEFORE ? results->y + at : NULL,
                                .dy = backward ? results->dy + at : NULL};
    struct kernel_call call = {
        .graph = &pool->graph,
        .unit = unit,
        .simd = simd_select(0),
        .batch = &replica->batch,
        .samples = replica->batch.samples,
        .part = part,
        .shared = replica->sums,
        .in = in,
        .out = &out,
        .residual = unit->epilogue.residual != NO_TENSOR ? pool->residual + at : NULL,
        .saved = replica->saved,
        .scratch = NEW(char, pool->instances[pass].traits.needs.scratch_bytes)};
    for (int w = 0; w < WEIGHTS; w++) {
        call.weights[w] = pool->weights[w];
        call.gradients[w] = results->gradients[w];
    }
    if (call.samples)
        instance_run(&pool->instances[pass], &call);
    free(call.scratch);
}

static void run_in_parts(struct shared_batch *pool, struct replica *replicas, int count,
                         enum pass pass, struct results *results)
{
    size_t length = (size_t)divide_up(pool->samples, graph_unit_group(&pool->graph, pool->unit)) *
                    pool->unit->statistics.sums;
    double *total = NEW(double, length);
    for (int r = 0; r < count; r++) {
        replicas[r].sums = NEW(double, length);
        run(pool, &replicas[r], pass, PART_BEFORE, results);
        for (size_t i = 0; i < length; i++)
            total[i] += replicas[r].sums[i];
        free(replicas[r].sums);
        replicas[r].sums = total;
    }
    for (int r = 0; r < count; r++)
        run(pool, &replicas[r], pass, PART_AFTER, results);
    free(total);
}

static struct results compute(struct shared_batch *pool, int count)
{
    size_t floats = (size_t)pool->samples * pool->floats;
    struct results results = {
        .y = NEW(float, floats), .dy = COPY(pool->dy, floats), .dx = NEW(float, floats)};
    struct replica replicas[MOST_REPLICAS] = {0};
    for (int r = 0; r < count; r++) {
        int begin = (int)share_begin(pool->samples, count, r);
        int end = (int)share_begin(pool->samples, count, r + 1);
        replicas[r].batch = (struct batch){.samples = end - begin,
                                           .before = begin,
                                           .after = pool->samples - end,
                                           .global_samples = pool->samples,
                                           .training = true};
        replicas[r].saved = NEW(char, pool->instances->traits.needs.saved_bytes);
    }
    for (enum pass pass = 0; pass <= PASS_BACKWARD; pass++)
        if (count == 1)
            run(pool, replicas, pass, PART_WHOLE, &results);
        else
            run_in_parts(pool, replicas, count, pass, &results);
    for (int r = 0; r < count; r++)
        free(replicas[r].saved);
    free(results.dy);
    return results;
}

static void assert_alike(const float *actual, const float *expected, size_t count, double tolerance)
{
    double largest = 1;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++)
        assert_near(actual[i], expected[i], tolerance * largest);
}

static void check_pools(float mean,
                        void (*check)(const struct shared_batch *pool, const struct results *parts,
                                      const struct results *whole))
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct dice dice = {seed, 0};
        struct shared_batch pool;
        pool_create(&pool, &dice, mean);
        struct results whole = compute(&pool, 1);
        struct results parts = compute(&pool, dice_roll(&dice, 2, MOST_REPLICAS));
        check(&pool, &parts, &whole);
        free(whole.y);
        free(whole.dx);
        free(parts.y);
        free(parts.dx);
        pool_free(&pool);
    }
}

static void check_everything(const struct shared_batch *pool, const struct results *parts,
                             const struct results *whole)
{
    size_t floats = (size_t)pool->samples * pool->floats;
    assert_alike(parts->y, whole->y, floats, 1e-5);
    assert_alike(parts->dx, whole->dx, floats, 1e-5);
    for (int w = 0; w < WEIGHTS; w++)
        assert_alike(parts->gradients[w], whole->gradients[w], MOST_CHANNELS, 1e-5);
}

static void the_parts_give_what_a_whole_pass_does(void **state)
{
    (void)state;
    check_pools(0, check_everything);
}

/* Floats near 4,096 are 5e-4 apart. Their squares are 2 apart, and the variance is a third. */
static void check_variance(const struct shared_batch *pool, const struct results *parts,
                           const struct results *whole)
{
    (void)pool;
    assert_alike(parts->gradients[WEIGHTS - 1], whole->gradients[WEIGHTS - 1], MOST_CHANNELS, 1e-5);
}

static void a_large_mean_does_not_cancel_the_variance(void **state)
{
    (void)state;
    check_pools(4096, check_variance);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parts_give_what_a_whole_pass_does),
        cmocka_unit_test(a_large_mean_does_not_cancel_the_variance),
    };
    threads_start(1, NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
