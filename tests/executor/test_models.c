/* Whole models in one process, whose results no thread count or rewrite may change. */
#include "executor/private.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/image.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/norm.h"
#include "graph/rewrites/rewrite.h"
#include "kernels/threads.h"
#include "tests/data/data_files.h"
#include "tests/executor/alone.h"

#include <stdlib.h>

enum { BATCH = 4, WIDTH = 2 };
static const double rounding = 1e-5;
static const struct recipe recipe = {
    .batch = BATCH, .optimizer = {.name = "sgd", .learning_rate = 0.1, .momentum = 0.5}};
static const struct input_settings points = {.shape = {WIDTH}};
static const struct loss_settings squares = {.function = "mean_squared_error", .weight = 1};

static struct data_options data = {.no_shuffle = true};
static struct comm *world;

static int set_up(void **state)
{
    (void)state;
    float x[10][WIDTH];
    float y[COUNT_OF(x)];
    struct dice dice = {.seed = 1};
    for (int n = 0; n < COUNT_OF(x); n++) {
        for (int i = 0; i < WIDTH; i++)
            x[n][i] = (float)dice_real(&dice);
        y[n] = 2 * x[n][0] - x[n][1] + 3;
    }
    TEXT_SET(data.path,
             NPZ({"x_train", "<f4", "10, 2", x, sizeof x}, {"y_train", "<f4", "10, 1", y, sizeof y},
                 {"x_test", "<f4", "10, 2", x, sizeof x}, {"y_test", "<f4", "10, 1", y, sizeof y}));
    world = start_alone();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    comm_stop(world);
    return 0;
}

/* Give it a graph, which it then owns, and whatever else is to differ from the defaults. */
struct model_trial {
    struct graph graph;
    const struct data_options *data;
    int threads;
    struct execution execution;

    struct plan plan;
    struct progress progress;
    struct feed *feed;
    struct trainer *trainer;
};

static void trial_open(struct model_trial *trial)
{
    struct execution *execution = &trial->execution;
    if (!execution->recipe)
        execution->recipe = &recipe;
    trial->plan = plan_alone(&trial->graph, execution->recipe);
    if (trial->threads)
        threads_start(trial->plan.layout.threads = trial->threads, NULL, NULL);
    execution->graph = &trial->graph;
    execution->plan = &trial->plan;
    execution->world = world;
    execution->progress = &trial->progress;
    struct error err;
    trial->feed = feed_open(execution, trial->data ? trial->data : &data, USE_TRAIN, &err);
    assert_ok(trial->feed, &err);
    trial->trainer = trainer_open(execution, trial->feed, &err);
    assert_ok(trial->trainer, &err);
    trainer_initialize_weights(trial->trainer);
}

static void trial_close(struct model_trial *trial)
{
    trainer_close(trial->trainer);
    feed_close(trial->feed);
    plan_free(&trial->plan);
    graph_free(&trial->graph);
}

/* Each rewrite removes a unit before a dropout. */
static struct graph fusable_graph(void)
{
    struct graph model = {0};
    struct window_axis margins = {.size = 1, .before = 1, .after = 1};
    struct window_axis taps = {.size = 3, .stride = 1, .dilation = 1};
    int t =
        graph_dense(&model, graph_input(&model, &points), &(struct dense_settings){.units = 48});
    int skip = graph_reshape(&model, t, (struct shape){3, {4, 3, 4}});
    t = graph_resample(&model, "pad", skip,
                       &(struct resample_settings){.window = {{margins, margins}}});
    t = graph_conv(&model, t, &(struct conv_settings){.window = {{taps, taps}}, .filters = 4});
    t = graph_function(&model, graph_merge(&model, "add", t, skip), "relu");
    t = graph_batch_norm(
        &model, graph_dropout(&model, t, 0.25, 0), NO_TENSOR,
        &(struct batch_norm_settings){.norm = {.scale = true, .epsilon = 1e-3}, .momentum = 0.9});
    t = graph_dropout(&model, graph_function(&model, t, "silu"), 0.5, 0);
    t = graph_reduce(&model, t, "mean", shape_axes(0, 2), false);
    graph_loss(&model, graph_dense(&model, t, &(struct dense_settings){.units = 1}), NO_TENSOR,
               &squares);
    struct error err;
    assert_ok(graph_check(&model, &err), &err);
    return model;
}

static bool keep_weights(void *context, struct weight_slice slice, const float *values,
                         struct error *err)
{
    return keep_outputs(context, slice.array, values, (int)slice.count, err);
}

static void add_weights(const struct trainer *trainer, struct series *values)
{
    struct error err;
    struct weights_sink sink = {.write = keep_weights, .context = values};
    assert_ok(trainer_get_weights(trainer, &sink, &err), &err);
}

static struct series train_with(const char *rewrites, int units)
{
    struct model_trial trial = {.graph = fusable_graph()};
    graph_rewrite(&trial.graph, rewrites);
    graph_finish(&trial.graph, 0);
    assert_int_equal(trial.graph.unit_count, units);
    trial_open(&trial);
    take_steps(trial.trainer, 3);
    struct series weights = {0};
    add_weights(trial.trainer, &weights);
    assert_int_equal(weights.count, graph_parameters(&trial.graph));
    trial_close(&trial);
    return weights;
}

static void rewrites_change_no_weight_even_with_dropout(void **state)
{
    (void)state;
    struct series plain = train_with("", 14);
    struct series fused = train_with(all_rewrites, 10);
    for (int i = 0; i < plain.count; i++)
        assert_near(fused.values[i], plain.values[i], rounding);
    free(plain.values);
    free(fused.values);
}

/* Eight convolutions, whose weights are blocked at any vector width. */
static struct graph deep_graph(void)
{
    struct graph model = {0};
    struct window_axis taps = {.size = 3, .stride = 1, .dilation = 1, .before = 1, .after = 1};
    int t =
        graph_dense(&model, graph_input(&model, &points), &(struct dense_settings){.units = 1024});
    t = graph_reshape(&model, t, (struct shape){3, {8, 8, 16}});
    for (int i = 0; i < 8; i++)
        t = graph_conv(&model, t, &(struct conv_settings){.window = {{taps, taps}}, .filters = 16});
    t = graph_reduce(&model, t, "mean", shape_axes(0, 2), false);
    graph_loss(&model, graph_dense(&model, t, &(struct dense_settings){.units = 1}), NO_TENSOR,
               &squares);
    for (int w = 0; w < model.weight_count; w++) {
        model.weights[w].initializer = (struct initializer){"constant", {0.01}};
        model.weights[w].rules.l2 = 0.5;
    }
    graph_finish(&model, 0);
    return model;
}

static void scoring_takes_none_of_trainings_memory(void **state)
{
    (void)state;
    struct score scores[2];
    struct memory memories[2];
    for (int i = 0; i < 2; i++) {
        struct model_trial trial = {.graph = deep_graph(), .execution.forward_only = i};
        trial_open(&trial);
        struct error err;
        assert_ok(trainer_evaluate(trial.trainer, SPLIT_TEST, &scores[i], &err), &err);
        memories[i] = trial.trainer->stage.memory;
        trial_close(&trial);
    }
    assert_true(scores[0].loss == scores[1].loss);
    const struct weight_memory *full = &memories[0].weights;
    const struct weight_memory *lean = &memories[1].weights;
    assert_int_equal(lean->gradients, lean->caches);
    assert_true(lean->scratch - lean->caches <= (full->scratch - full->caches) / 2);
    assert_true(memories[1].breakdown.activation_bytes < sizeof(float[3][BATCH / 2][1024]));
    assert_true(memories[0].breakdown.activation_bytes > sizeof(float[8][BATCH / 2][1024]));
}

enum { WIDE = 20000, NARROW = 64 };

/* Many small weights between two large ones, and an output of many rows. */
static struct graph wide_graph(void)
{
    struct graph model = {0};
    int t = graph_input(&model, &(struct input_settings){.shape = {WIDE}});
    for (int i = 0; i < 12; i++)
        t = graph_dense(&model, t,
                        &(struct dense_settings){.units = i % 11 ? NARROW : 2, .bias = true});
    t = graph_dense(&model, t, &(struct dense_settings){.units = WIDE});
    graph_loss(&model, graph_reshape(&model, t, (struct shape){2, {WIDE / 4, 4}}), NO_TENSOR,
               &squares);
    for (int w = 0; w < model.weight_count; w++) {
        const struct shape *shape = &model.weights[w].shape;
        model.weights[w].initializer = (struct initializer){"constant", {1.0 / shape->dims[0]}};
        model.weights[w].rules.l2 = 1e-4;
    }
    graph_finish(&model, 0);
    return model;
}

/* The loss, the metric and then the weights, after an epoch. */
static struct series train_on_threads(const struct data_options *wide, int threads)
{
    struct recipe clipped = recipe;
    clipped.optimizer.global_clip_norm = 0.01;
    struct model_trial trial = {.graph = wide_graph(),
                                .data = wide,
                                .threads = threads,
                                .execution = {.recipe = &clipped, .metrics = "mae"}};
    trial_open(&trial);
    take_steps(trial.trainer, 2);
    struct error err;
    assert_ok(trainer_end_epoch(trial.trainer, &(struct run_epoch){0}, &err), &err);
    struct series values = {0};
    int count = 0;
    const struct run_metric *metrics = trainer_get_metrics(trial.trainer, &count);
    assert_int_equal(count, 2);
    for (int i = 0; i < count; i++)
        series_add(&values, metrics[i].value);
    add_weights(trial.trainer, &values);
    trial_close(&trial);
    return values;
}

static void threads_that_share_samples_metrics_and_updates_change_nothing(void **state)
{
    (void)state;
    static float values[BATCH + 1][WIDE];
    struct dice dice = {.seed = 2};
    for (int n = 0; n <= BATCH; n++)
        for (int i = 0; i < WIDE; i++)
            values[n][i] = (float)(dice_real(&dice) + (double)i / WIDE);
    struct data_options wide = {0};
    stored_npy("wide", &(struct stored){"x_train", "<f4", "5, 20000", values, sizeof values});
    stored_npy("wide", &(struct stored){"y_train", "<f4", "5, 5000, 4", values, sizeof values});
    TEXT_SET(wide.path, scratch_path("wide"));
    struct series shared = train_on_threads(&wide, 5);
    struct series alone = train_on_threads(&wide, 1);
    for (int i = 0; i < alone.count; i++)
        assert_near(shared.values[i], alone.values[i], rounding);
    free(shared.values);
    free(alone.values);
}

static void each_predicted_sample_draws_its_own_numbers(void **state)
{
    (void)state;
    struct graph model = {0};
    int t = graph_dense(&model, graph_input(&model, &points), &(struct dense_settings){.units = 1});
    model.weights[0].initializer = (struct initializer){"constant", {0}};
    int drawn = graph_random(&model, "random_uniform", &(struct random_settings){.shape = {1}});
    graph_loss(&model, graph_merge(&model, "add", t, drawn), NO_TENSOR, &squares);
    graph_finish(&model, 0);
    struct model_trial trial = {.graph = model};
    trial_open(&trial);
    struct error err;
    struct series outputs = {0};
    struct predictions_sink sink = {.write = keep_outputs, .context = &outputs};
    assert_ok(trainer_predict(trial.trainer, SPLIT_TEST, sink, &err), &err);
    assert_true(outputs.count > BATCH);
    for (int n = 0; n < outputs.count; n++)
        for (int earlier = 0; earlier < n; earlier++)
            assert_true(outputs.values[n] != outputs.values[earlier]);
    free(outputs.values);
    trial_close(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scoring_takes_none_of_trainings_memory),
        cmocka_unit_test(each_predicted_sample_draws_its_own_numbers),
        cmocka_unit_test(threads_that_share_samples_metrics_and_updates_change_nothing),
        cmocka_unit_test(rewrites_change_no_weight_even_with_dropout),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
