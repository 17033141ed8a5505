/* Random networks whose batch norms run in stages, against the same with whole norms. This holds
 * the rewrite, the buffers that programs share between gradients, and the kernels together. */
#include "base/arena.h"
#include "base/numbers.h"
#include "base/random.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/rewrites/rewrite.h"
#include "kernels/engine/engine.h"
#include "kernels/threads.h"
#include "schedule/memory.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct stage_trial {
    struct graph graph;
    int samples, threads, norm_group, segments;
    bool split, training, narrows;
    float mean; /* of the inputs */
    const char *kernel;
};

static int add_conv(struct graph *graph, struct dice *dice, int x)
{
    const struct shape *shape = graph_shape(graph, x);
    int size = dice_roll(dice, 0, 1) ? 1 : dice_roll(dice, 2, 3) | dice_roll(dice, 0, 1);
    struct conv_settings conv = {.filters = shape_channels(shape), .bias = dice_roll(dice, 0, 1)};
    conv.groups = size > 1 && dice_roll(dice, 0, 1) ? conv.filters : 0;
    for (int i = 0; i < 2; i++) {
        conv.window.axes[i] = (struct window_axis){.size = size, .stride = 1, .dilation = 1};
        window_pad_evenly(&conv.window.axes[i], shape->dims[i], shape->dims[i]);
    }
    return graph_conv(graph, x, &conv);
}

static int add_norm(struct graph *graph, int x)
{
    struct batch_norm_settings settings = {.norm = {.scale = true, .bias = true, .epsilon = 0.1}};
    return graph_batch_norm(graph, x, NO_TENSOR, &settings);
}

static void freeze_now_and_then(struct graph *graph, struct dice *dice, int x)
{
    if (dice_roll(dice, 0, 5) == 0)
        graph_freeze(graph, graph_writer(graph, x));
}

/* Adds one of the tensors from `first` on, now and then. */
static int add_skip(struct graph *graph, struct dice *dice, int x, int first)
{
    return dice_roll(dice, 0, 2) ? x : graph_merge(graph, "add", x, dice_roll(dice, first, x));
}

static int add_block(struct graph *graph, struct dice *dice, int x)
{
    static const char *const functions[] = {"relu", "relu", "relu6", "silu", "identity"};
    if (dice_roll(dice, 0, 5)) {
        x = add_conv(graph, dice, x);
        freeze_now_and_then(graph, dice, x);
    }
    x = add_norm(graph, add_skip(graph, dice, x, 0));
    freeze_now_and_then(graph, dice, x);
    x = add_skip(graph, dice, x, 0);
    const char *function = functions[dice_roll(dice, 0, COUNT_OF(functions) - 1)];
    return text_equal(function, "identity") ? x : graph_function(graph, x, function);
}

static int add_input(struct graph *graph, struct dice *dice)
{
    int channels = dice_roll(dice, 0, 2) ? 16 * dice_roll(dice, 1, 2) : dice_roll(dice, 3, 20);
    graph_begin_layer(graph, "all", "Model");
    return graph_input(graph,
                       &(struct input_settings){
                           .shape = {dice_roll(dice, 5, 9), dice_roll(dice, 7, 12), channels}});
}

static void add_loss(struct graph *graph, int x)
{
    struct error err;
    graph_loss(graph, x, NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    assert_ok(graph_check(graph, &err), &err);
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    const struct stage_trial *trial = batch->exchange.context;
    bool is_input = unit->op->is_input;
    for (size_t i = 0; i < (size_t)batch->samples * shape_elements(unit_shape(unit)); i++)
        values[i] = (float)(2 * random_uniform(is_input, i) - 1) + (is_input ? trial->mean : 0);
}

static void set_weights(struct engine *engine, const struct graph *graph, int u)
{
    for (int i = 0; i < graph->units[u].weight_count; i++) {
        int w = graph->units[u].first_weight + i;
        const struct shape *shape = &graph->weights[w].shape;
        struct parameter parameter = engine_parameter(engine, u, i);
        double scale = sqrt((double)shape_channels(shape) / (double)parameter.count);
        for (size_t j = 0; j < parameter.count; j++) {
            double value = random_uniform((uint64_t)w + 2, j);
            parameter.values[j] = (float)(shape->rank > 1 ? (2 * value - 1) * scale : 0.5 + value);
        }
    }
    engine_refresh(engine, u, PASS_FORWARD);
    engine_refresh(engine, u, PASS_BACKWARD);
}

struct stage_outcome {
    double loss;
    float **gradients; /* by weight, or NULL if it is frozen */
    int stages;
};

static void run_program(const struct stage_trial *trial, struct engine *engine,
                        const struct program *program, char *const *regions, double *loss)
{
    struct totals totals = {0};
    struct batch batch = {.samples = trial->samples,
                          .global_samples = trial->samples,
                          .training = trial->training,
                          .exchange = {.fetch = fetch, .context = (void *)trial},
                          .totals = &totals};
    for (int i = 0; i < program->begin[trial->training ? PASS_COUNT : PASS_BACKWARD]; i++) {
        const struct instruction *instruction = &program->instructions[i];
        engine_run(engine, program, instruction, regions, &batch);
        if (instruction->pass == PASS_WEIGHT) {
            engine_accumulate(engine, instruction->unit, trial->samples);
            engine_refresh(engine, instruction->unit, PASS_WEIGHT);
        }
    }
    *loss = totals.loss;
}

static struct stage_outcome run_chunk(const struct stage_trial *trial, struct engine *engine,
                                      const struct chunk_spec *spec)
{
    const struct graph *graph = spec->graph;
    struct chunk chunk = chunk_compile(spec);
    size_t bytes = 0;
    struct weight_memory weights =
        memory_reserve_weights(&bytes, graph, spec->units, spec->unit_count, spec->needs,
                               &(struct optimizer){.name = "sgd"});
    size_t offsets[REGION_COUNT];
    for (int r = 0; r < REGION_COUNT; r++)
        offsets[r] = arena_reserve(&bytes, chunk.program.region_bytes[r]);
    char *memory = NEW(char, bytes);
    memset(memory + weights.scratch, 0xff, bytes - weights.scratch);
    char *regions[REGION_COUNT];
    for (int r = 0; r < REGION_COUNT; r++)
        regions[r] = memory + offsets[r];
    engine_bind(engine, memory, &weights);
    for (int u = 0; u < graph->unit_count; u++)
        set_weights(engine, graph, u);

    struct stage_outcome outcome = {.gradients = NEW(float *, graph->weight_count)};
    run_program(trial, engine, &chunk.program, regions, &outcome.loss);
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        outcome.stages += unit_has_stage(unit);
        for (int i = 0; unit_trains(unit) && i < unit->weight_count; i++) {
            struct parameter parameter = engine_parameter(engine, u, i);
            outcome.gradients[unit->first_weight + i] = COPY(parameter.gradient, parameter.count);
        }
    }
    free(memory);
    chunk_free(&chunk);
    return outcome;
}

static struct stage_outcome run(const struct stage_trial *trial, const char *rewrites, int threads)
{
    struct graph graph = graph_copy(&trial->graph);
    graph_rewrite(&graph, rewrites);
    graph.precision = trial->narrows ? PRECISION_BF16 : PRECISION_FLOAT32;
    graph_finish(&graph, trial->norm_group);
    int *units = NEW(int, graph.unit_count);
    int *chunk_of = NEW(int, graph.unit_count);
    struct kernel_choice *choices = NEW(struct kernel_choice, graph.kind_count);
    for (int u = 0; u < graph.unit_count; u++) {
        units[u] = u;
        for (int pass = 0; pass < PASS_COUNT; pass++)
            TEXT_SET(choices[graph.units[u].kind].name[pass], trial->kernel);
    }
    struct error err;
    threads_start(threads, NULL, NULL);
    struct engine *engine = engine_create(&(struct engine_setup){.graph = &graph,
                                                                 .units = units,
                                                                 .unit_count = graph.unit_count,
                                                                 .choices = choices,
                                                                 .sizes = &trial->samples,
                                                                 .size_count = 1,
                                                                 .threads = threads,
                                                                 .simd = simd_select(0),
                                                                 .optimizer = {.name = "sgd"}},
                                          &err);
    assert_ok(engine != NULL, &err);
    struct wiring wiring = wiring_find(&graph, chunk_of, 1);
    struct stage_outcome outcome = run_chunk(trial, engine,
                                             &(struct chunk_spec){.graph = &graph,
                                                                  .wiring = &wiring,
                                                                  .units = units,
                                                                  .unit_count = graph.unit_count,
                                                                  .samples = trial->samples,
                                                                  .split = trial->split,
                                                                  .segments = trial->segments,
                                                                  .narrows = trial->narrows,
                                                                  .needs = engine_needs(engine)});
    wiring_free(&wiring);
    engine_destroy(engine);
    free(choices);
    free(chunk_of);
    free(units);
    graph_free(&graph);
    return outcome;
}

/* Compares the gradients of the weights that are called `only`, or if that is NULL everything. */
static void check(struct stage_trial *trial, const char *only, double tolerance)
{
    struct stage_outcome whole = run(trial, "epilogues norm_activations", 1);
    struct stage_outcome staged = run(trial, all_rewrites, trial->threads);
    assert_true(whole.stages == 0 && staged.stages > 0);
    if (!only)
        assert_near(staged.loss, whole.loss, tolerance * whole.loss);
    for (int w = 0; w < trial->graph.weight_count; w++) {
        const struct weight *weight = &trial->graph.weights[w];
        bool counts = whole.gradients[w] && (!only || text_equal(weight->name, only));
        size_t count = counts ? shape_elements(&weight->shape) : 0;
        double largest = 1;
        for (size_t i = 0; i < count; i++)
            largest = fmax(largest, fabsf(whole.gradients[w][i]));
        for (size_t i = 0; i < count; i++)
            assert_near(staged.gradients[w][i], whole.gradients[w][i], tolerance * largest);
        free(whole.gradients[w]);
        free(staged.gradients[w]);
    }
    free((void *)whole.gradients);
    free((void *)staged.gradients);
    graph_free(&trial->graph);
}

static struct stage_trial draw_trial(struct dice *dice)
{
    static const char *const kernels[] = {"gemm", "gemm", "winograd", "winograd-joint",
                                          "onednn-nhwc"};
    struct stage_trial trial = {.training = true};
    trial.samples = dice_roll(dice, 1, 5);
    trial.threads = dice_roll(dice, 0, 9) ? dice_roll(dice, 1, 2) : dice_roll(dice, 5, 16);
    trial.norm_group = dice_roll(dice, 0, 1) * dice_roll(dice, 1, 3);
    trial.segments = dice_roll(dice, 0, 1) * dice_roll(dice, 1, 4);
    trial.split = dice_roll(dice, 0, 1);
    trial.kernel = kernels[dice_roll(dice, 0, COUNT_OF(kernels) - 1)];
    return trial;
}

static void stages_give_what_whole_norms_do(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 150; seed++) {
        struct dice dice = {seed};
        struct stage_trial trial = draw_trial(&dice);
        trial.training = seed % 10;
        int x = add_input(&trial.graph, &dice);
        for (int block = 0; block < 4; block++)
            x = add_block(&trial.graph, &dice, x);
        add_loss(&trial.graph, x);
        check(&trial, NULL, 1e-4);
    }
}

/* Floats near 4,096 are 5e-4 apart. Their squares are 2 apart, and the variance is a third. */
static void a_large_mean_does_not_cancel_the_variance(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct dice dice = {seed};
        struct stage_trial trial = draw_trial(&dice);
        trial.mean = 4096;
        add_loss(&trial.graph, add_norm(&trial.graph, add_input(&trial.graph, &dice)));
        check(&trial, "moving_variance", 1e-5);
    }
}

/* Of all gradients, relative to the largest of the same weight. It frees both. */
static double largest_error(const struct graph *graph, struct stage_outcome own,
                            struct stage_outcome exact)
{
    double error = 0;
    for (int w = 0; w < graph->weight_count; w++) {
        size_t count = exact.gradients[w] ? shape_elements(&graph->weights[w].shape) : 0;
        double largest = 0;
        for (size_t i = 0; i < count; i++)
            largest = fmax(largest, fabsf(exact.gradients[w][i]));
        for (size_t i = 0; i < count; i++) {
            assert_true(isfinite(own.gradients[w][i]));
            error = fmax(error, fabsf(own.gradients[w][i] - exact.gradients[w][i]) / largest);
        }
        free(own.gradients[w]);
        free(exact.gradients[w]);
    }
    free((void *)own.gradients);
    free((void *)exact.gradients);
    return error;
}

/* The norm's input has means of up to some hundred times its deviation, which bfloat16 alone would
 * round away. The first convolution is frozen, since they would magnify any error in its
 * gradient. */
static void a_large_mean_survives_the_wait_in_bfloat16(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct dice dice = {seed};
        struct stage_trial trial = draw_trial(&dice);
        struct graph *graph = &trial.graph;
        trial.mean = 64;
        trial.segments = 0;
        int x = add_input(graph, &dice);
        struct conv_settings conv = {.filters = shape_channels(graph_shape(graph, x))};
        for (int i = 0; i < 2; i++)
            conv.window.axes[i] = (struct window_axis){.size = 1, .stride = 1, .dilation = 1};
        x = graph_conv(graph, x, &conv);
        graph_freeze(graph, graph_writer(graph, x));
        add_loss(graph,
                 graph_conv(graph, graph_function(graph, add_norm(graph, x), "silu"), &conv));
        const char *rewrites = seed % 2 ? all_rewrites : "epilogues norm_activations";
        struct stage_outcome exact = run(&trial, rewrites, trial.threads);
        trial.narrows = true;
        struct stage_outcome narrow = run(&trial, rewrites, trial.threads);
        assert_near(narrow.loss, exact.loss, 1e-6 * exact.loss);
        double error = largest_error(graph, narrow, exact);
        assert_true(error > 0 && error < 0x1p-8);
        graph_free(graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stages_give_what_whole_norms_do),
        cmocka_unit_test(a_large_mean_does_not_cancel_the_variance),
        cmocka_unit_test(a_large_mean_survives_the_wait_in_bfloat16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
