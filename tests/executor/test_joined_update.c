/* Dense layers whose weight pass overwrites their gradient, or goes on into the update, train as
 * those do whose gradient is cleared, added to and read again. */
#include "base/random.h"
#include "executor/step.h"
#include "executor/weights.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/mask.h"
#include "graph/rewrites/rewrite.h"
#include "kernels/threads.h"
#include "schedule/generator.h"
#include "tests/data/data_files.h"
#include "tests/executor/alone.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 6, OUTPUTS = 3 };

/* With epsilons so large that no rule magnifies the rounding of a small gradient. */
#define RULE(called, ...)                                                                          \
    {                                                                                              \
        .name = (called), .learning_rate = 0.01, .epsilon = 0.01, __VA_ARGS__                      \
    }
#define BETAS .beta_1 = 0.8, .beta_2 = 0.9
static const struct optimizer optimizers[] = {
    RULE("sgd", .weight_decay = 0.1),
    RULE("sgd", .momentum = 0.5, .nesterov = true),
    RULE("adam", BETAS),
    RULE("adam", BETAS, .amsgrad = true, .clip_value = 0.01),
    RULE("adamw", BETAS, .weight_decay = 0.1),
    RULE("nadam", BETAS, .schedule_decay = 1, .nadam_variables = 8),
    RULE("adamax", BETAS),
    RULE("rmsprop", .rho = 0.9, .momentum = 0.5, .centered = true),
    RULE("adagrad", .initial_accumulator = 0.1),
    RULE("adadelta", .rho = 0.9),
    RULE("adam", BETAS, .clip_norm = 0.01),
    RULE("sgd", .global_clip_norm = 0.01),
};

static struct comm *world;

struct joined_trial {
    struct graph graph;
    struct recipe recipe;
    int micro_batches, threads;
    const char *schedule;
    int joins; /* the units that should */
};

static int add_dense(struct graph *graph, int x, struct dense_settings settings)
{
    return graph_function(graph, graph_dense(graph, x, &settings), "tanh");
}

static struct weight *kernel_of(struct graph *graph, int dense)
{
    struct weight *weight = graph->weights;
    while (weight->shape.rank != 2 || dense-- > 0)
        weight++;
    return weight;
}

/* Five dense layers, of which the last three have their own kernels and the others may share one. A
 * mask hides some rows of the loss. */
static void build(struct joined_trial *trial, struct dice *dice, int rows, int width)
{
    struct graph *graph = &trial->graph;
    graph_begin_layer(graph, "all", "Model");
    int input = graph_input(graph, &(struct input_settings){.shape = {rows, width}});
    int x = add_dense(graph, input, (struct dense_settings){.units = width});
    x = add_dense(graph, x, (struct dense_settings){.units = width});
    x = add_dense(graph, x, (struct dense_settings){.units = width + 7, .bias = true});
    x = add_dense(graph, x, (struct dense_settings){.units = width + 1, .transposed = true});
    x = graph_dense(graph, x, &(struct dense_settings){.units = OUTPUTS, .bias = true});
    graph_loss(graph, x, dice_roll(dice, 0, 1) ? graph_mask(graph, input, 1, 0) : NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    for (int w = 0; w < graph->weight_count; w++) {
        double limit = 2 / sqrt(width);
        graph->weights[w].initializer = (struct initializer){"uniform", {-limit, limit}};
        graph->weights[w].rules.place = w < 2 ? 0 : w;
    }
    bool shares = dice_roll(dice, 0, 2) == 0;
    if (shares)
        kernel_of(graph, 1)->original = 0;
    kernel_of(graph, 2)->rules.l2 = 0.1 * dice_roll(dice, 0, 1);
    kernel_of(graph, 2)->no_decay = dice_roll(dice, 0, 1);
    kernel_of(graph, 2)->frozen = dice_roll(dice, 0, 5) == 0;
    if (dice_roll(dice, 0, 1))
        TEXT_SET(kernel_of(graph, 3)->rules.constraint, "non_neg");
    const struct optimizer *optimizer = &trial->recipe.optimizer;
    if (optimizer->clip_norm == 0 && optimizer->global_clip_norm == 0)
        trial->joins = 5 - 2 * shares - kernel_of(graph, 2)->frozen;
    struct error err;
    assert_ok(graph_check(graph, &err), &err);
    graph_rewrite(graph, all_rewrites);
    graph_finish(graph, 0);
}

/* Every third row is zero. */
static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    size_t floats = shape_elements(unit_shape(unit));
    size_t width = (size_t)shape_channels(unit_shape(unit));
    for (size_t i = 0; i < (size_t)batch->samples * floats; i++) {
        size_t at = (size_t)batch->first * floats + i;
        double value = 2 * random_uniform((uint64_t)batch->step * 2 + unit->op->is_input, at) - 1;
        values[i] = at / width % 3 == 2 ? 0 : (float)value;
    }
}

struct joined_run {
    struct plan plan;
    struct stage stage;
};

static void run_open(struct joined_run *run, const struct joined_trial *trial, const char *kernel)
{
    const struct graph *graph = &trial->graph;
    struct plan *plan = &run->plan;
    *plan = (struct plan){.layout = {1, 1, trial->micro_batches, trial->threads, 1},
                          .chunks = NEW(struct plan_chunk, 1),
                          .kernels = NEW(struct kernel_choice, graph->kind_count)};
    TEXT_SET(plan->layout.schedule, trial->schedule);
    plan->schedule = generator_run(generator_find(trial->schedule), 1, trial->micro_batches);
    plan->chunks->unit_count = graph->unit_count;
    for (int kind = 0; kind < graph->kind_count; kind++) {
        plan->kernels[kind] = (struct kernel_choice){{"gemm-rows", "gemm-rows-uncached"}};
        TEXT_SET(plan->kernels[kind].name[PASS_WEIGHT], kernel);
    }
    insert_messages(graph, &trial->recipe, plan);

    threads_start(trial->threads, NULL, NULL);
    struct execution execution = {
        .graph = graph, .recipe = &trial->recipe, .plan = plan, .world = world};
    struct error err;
    assert_ok(stage_create(&run->stage, &execution, (int[]){1}, 1, &err), &err);
    weights_initialize(&run->stage);
}

static void run_close(struct joined_run *run)
{
    stage_destroy(&run->stage);
    plan_free(&run->plan);
}

static struct step_result run_step(struct joined_run *run, int step, int samples,
                                   struct feed *checked)
{
    return step_run(&run->stage, &(struct step_spec){.exchange = {.fetch = fetch},
                                                     .samples = samples,
                                                     .training = true,
                                                     .step = step,
                                                     .checked = checked});
}

static void assert_same_weights(const struct stage *own, const struct stage *other, double within)
{
    const struct graph *graph = own->execution.graph;
    size_t states = (size_t)optimizer_state_count(&own->execution.recipe->optimizer);
    for (int u = 0; u < graph->unit_count; u++)
        for (int w = 0; w < graph->units[u].weight_count; w++) {
            struct parameter a = engine_parameter(own->engine, u, w);
            struct parameter b = engine_parameter(other->engine, u, w);
            for (size_t i = 0; i < a.count; i++)
                assert_near(a.values[i], b.values[i], within);
            for (size_t i = 0; i < states * a.stride; i++)
                assert_near(a.state[i], b.state[i], within);
        }
}

static int count_joins(const struct stage *stage)
{
    int joins = 0;
    for (int u = 0; u < stage->unit_count; u++)
        joins += stage->joins[u];
    return joins;
}

/* The batch of one sample leaves later micro-batches empty. */
static void check(struct joined_trial *trial)
{
    static const char *const kernels[] = {"onednn", "gemm-rows", "gemm-rows-wide"};
    static const int batches[] = {BATCH, 1, BATCH};
    struct joined_run runs[COUNT_OF(kernels)];
    for (int k = 0; k < COUNT_OF(kernels); k++) {
        run_open(&runs[k], trial, kernels[k]);
        assert_int_equal(count_joins(&runs[k].stage), k == 2 ? trial->joins : 0);
        for (int step = 0; step < COUNT_OF(batches); step++)
            run_step(&runs[k], step, batches[step], NULL);
        assert_same_weights(&runs[k].stage, &runs[0].stage, 1e-6);
    }
    for (int k = 0; k < COUNT_OF(kernels); k++)
        run_close(&runs[k]);
    graph_free(&trial->graph);
}

static struct joined_trial draw_trial(struct dice *dice, const struct optimizer *optimizer)
{
    struct joined_trial trial = {.recipe = {.batch = BATCH, .optimizer = *optimizer}};
    trial.micro_batches = dice_roll(dice, 1, 3);
    trial.threads = dice_roll(dice, 1, 5);
    trial.schedule = dice_roll(dice, 0, 1) ? "1f1b" : "zb-h1";
    return trial;
}

static void every_optimizer_gives_the_same_weights(void **state)
{
    (void)state;
    for (int i = 0; i < 3 * COUNT_OF(optimizers); i++) {
        struct dice dice = {(uint64_t)i};
        struct joined_trial trial = draw_trial(&dice, &optimizers[i / 3]);
        trial.threads = i % 3 ? trial.threads : 3;
        build(&trial, &dice, dice_roll(&dice, 1, 4), i % 3 ? dice_roll(&dice, 2, 70) : 131);
        check(&trial);
    }
}

/* A wide task of two slices, a sum in parts, and one in rounds. */
static void so_do_long_sums(void **state)
{
    (void)state;
    static const struct {
        int rows, width, micro_batches;
    } sizes[] = {{45, 275, 1}, {90, 275, 2}, {400, 9, 1}, {6000, 3, 2}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        struct dice dice = {(uint64_t)i};
        struct joined_trial trial = draw_trial(&dice, &optimizers[2]);
        trial.micro_batches = sizes[i].micro_batches;
        trial.threads = 3;
        build(&trial, &dice, sizes[i].rows, sizes[i].width);
        check(&trial);
    }
}

static struct joined_trial small_trial(void)
{
    struct joined_trial trial = {.recipe = {.batch = BATCH, .optimizer = optimizers[2]},
                                 .micro_batches = 1,
                                 .threads = 1,
                                 .schedule = "1f1b"};
    build(&trial, &(struct dice){1}, 1, 8);
    return trial;
}

static void a_joined_gradient_is_never_stored(void **state)
{
    (void)state;
    struct joined_trial trial = small_trial();
    struct joined_run run;
    run_open(&run, &trial, "gemm-rows-wide");
    int u = trial.graph.unit_count - 1;
    while (!run.stage.joins[u])
        u--;
    struct parameter kernel = engine_parameter(run.stage.engine, u, 0);
    float old = *kernel.values;
    *kernel.gradient = NAN;
    run_step(&run, 0, BATCH, NULL);
    assert_true(isnan(*kernel.gradient) && isfinite(*kernel.values) && *kernel.values != old);
    run_close(&run);
    graph_free(&trial.graph);
}

static void unsound_data_moves_no_weight(void **state)
{
    (void)state;
    static float x[270000][8]; /* so large that it stays in its file */
    static float y[270000][OUTPUTS];
    stored_npy("set", &(struct stored){"x_train", "<f4", "270000, 1, 8", x, sizeof x});
    stored_npy("set", &(struct stored){"y_train", "<f4", "270000, 1, 3", y, sizeof y});
    struct data_options data = {0};
    TEXT_SET(data.path, scratch_path("set"));
    struct joined_trial trial = small_trial();
    struct joined_run run;
    struct joined_run untouched;
    run_open(&run, &trial, "gemm-rows-wide");
    run_open(&untouched, &trial, "gemm-rows-wide");
    struct execution execution = run.stage.execution;
    execution.progress = &(struct progress){0};
    struct error err;
    struct feed *feed = feed_open(&execution, &data, USE_TRAIN, &err);
    assert_ok(feed, &err);
    assert_int_equal(truncate(scratch_path("set/x_train.npy"), 1), 0);
    assert_true(run_step(&run, 0, BATCH, feed).bad_samples);
    assert_same_weights(&run.stage, &untouched.stage, 0);
    feed_close(feed);
    run_close(&run);
    run_close(&untouched);
    graph_free(&trial.graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_optimizer_gives_the_same_weights),
        cmocka_unit_test(so_do_long_sums),
        cmocka_unit_test(a_joined_gradient_is_never_stored),
        cmocka_unit_test(unsound_data_moves_no_weight),
    };
    world = start_alone();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    comm_stop(world);
    return failures;
}
