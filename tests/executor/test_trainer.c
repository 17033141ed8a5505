/* The trainer in one process, on a graph that no Keras file describes: y = w . x + b, with the mean
 * squared error and momentum. Plain loops give what it must compute. */
#include "base/numbers.h"
#include "executor/private.h"
#include "executor/weights_files.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/image.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/norm.h"
#include "graph/rewrites/rewrite.h"
#include "kernels/threads.h"
#include "schedule/collectives.h"
#include "schedule/generator.h"
#include "schedule/memory.h"
#include "schedule/messages.h"
#include "tests/data/data_files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 10, TESTS = 5, BATCH = 4, WIDTH = 2, FLOATS = WIDTH + 1 };
static const double rounding = 1e-5;
static const struct recipe recipe = {
    .batch = BATCH, .optimizer = {.name = "sgd", .learning_rate = 0.1, .momentum = 0.5}};

/* The test set is the first of the training set. */
static float x[SAMPLES][WIDTH], y[SAMPLES];
static struct data_options data = {.no_shuffle = true};
static struct graph graph;
static struct plan plan;
static struct progress silence;
static struct execution execution;
static struct feed *feed;
static json_t *emitted;

static const struct input_settings points = {.shape = {WIDTH}};
static const struct loss_settings squares = {.function = "mean_squared_error", .weight = 1};

static void build_graph(void)
{
    int input = graph_input(&graph, &points);
    int output = graph_dense(&graph, input, &(struct dense_settings){.units = 1, .bias = true});
    graph_loss(&graph, output, NO_TENSOR, &squares);
    for (int w = 0; w < graph.weight_count; w++)
        graph.weights[w].initializer = (struct initializer){"constant", {0.5}};
    graph_finish(&graph, 0);
}

static double no_time(const void *context, const struct action *action)
{
    (void)context, (void)action;
    return 0;
}

static struct plan plan_for(const struct graph *model, const struct recipe *own)
{
    struct plan made = {0};
    made.layout = (struct layout){.partitions = 1,
                                  .replicas = 1,
                                  .micro_batches = graph_uses_groups(model) ? 1 : 2,
                                  .threads = 1,
                                  .hosts = 1};
    made.schedule = generator_run(generator_find("1f1b"), 1, made.layout.micro_batches);
    made.chunks = NEW(struct plan_chunk, 1);
    made.chunks->unit_count = model->unit_count;
    made.kernels = NEW(struct kernel_choice, model->kind_count);
    struct plan_tables tables = plan_tables_create(model, own, &made);
    assert_true(messages_insert(&made.schedule, &tables.wiring, (struct durations){.of = no_time}));
    collectives_insert(&made.schedule, &tables.collectives);
    plan_tables_free(&tables);
    return made;
}

static void keep_event(void *context, const json_t *event)
{
    json_array_append_new(context, json_deep_copy(event));
}

static const json_t *last_event(const char *name)
{
    for (size_t i = json_array_size(emitted); i-- > 0;)
        if (event_is(json_array_get(emitted, i), name))
            return json_array_get(emitted, i);
    return NULL;
}

/* Open MPI's plug-ins leak, and are unloaded before a suppression could name them. */
const char *__asan_default_options(void); // NOLINT
const char *__asan_default_options(void)  // NOLINT
{
    return "detect_leaks=0";
}

/* Without a daemon or a network, and with files that no other test's MPI removes. */
static struct comm *start_alone(void)
{
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_orte_top_session_dir", scratch_path("mpi"), 1);
    return comm_start();
}

static int set_up(void **state)
{
    (void)state;
    struct dice dice = {.seed = 1};
    for (int n = 0; n < SAMPLES; n++) {
        for (int i = 0; i < WIDTH; i++)
            x[n][i] = (float)dice_real(&dice);
        y[n] = 2 * x[n][0] - x[n][1] + 3;
    }
    TEXT_SET(data.path,
             NPZ({"x_train", "<f4", "10, 2", x, sizeof x}, {"y_train", "<f4", "10, 1", y, sizeof y},
                 {"x_test", "<f4", "5, 2", x, TESTS * sizeof *x},
                 {"y_test", "<f4", "5, 1", y, TESTS * sizeof *y}));
    build_graph();
    plan = plan_for(&graph, &recipe);
    emitted = json_array();
    execution = (struct execution){.graph = &graph,
                                   .recipe = &recipe,
                                   .plan = &plan,
                                   .world = start_alone(),
                                   .progress = &silence,
                                   .events = {.take = keep_event, .context = emitted}};
    struct error err;
    feed = feed_open(&execution, &data, USE_TRAIN, &err);
    assert_ok(feed, &err);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    feed_close(feed);
    comm_stop((struct comm *)execution.world);
    json_decref(emitted);
    plan_free(&plan);
    graph_free(&graph);
    return 0;
}

/* Array 0 has the kernel and then the bias, and array 1 their velocities. */
struct line_model {
    float arrays[2][FLOATS];
};
static const struct line_model initial = {{{0.5F, 0.5F, 0.5F}}};

static double line_output(const struct line_model *line, int n)
{
    return line->arrays[0][0] * x[n][0] + line->arrays[0][1] * x[n][1] + line->arrays[0][2];
}

static double line_loss(const struct line_model *line, int first, int count)
{
    double sum = 0;
    for (int n = first; n < first + count; n++)
        sum += pow(line_output(line, n) - y[n], 2);
    return sum / count;
}

static void line_step(struct line_model *line, int first, int count, double rate)
{
    double gradient[FLOATS] = {0};
    for (int n = first; n < first + count; n++)
        for (int i = 0; i < FLOATS; i++)
            gradient[i] += 2 * (line_output(line, n) - y[n]) * (i < WIDTH ? x[n][i] : 1) / count;
    for (int i = 0; i < FLOATS; i++) {
        line->arrays[1][i] =
            (float)(recipe.optimizer.momentum * line->arrays[1][i] - rate * gradient[i]);
        line->arrays[0][i] += line->arrays[1][i];
    }
}

static bool write_line(void *context, struct weight_slice slice, const float *values,
                       struct error *err)
{
    (void)err;
    struct line_model *line = context;
    memcpy(&line->arrays[slice.array][slice.weight ? WIDTH : 0], values,
           slice.count * sizeof *values);
    return true;
}

static bool read_line(const void *context, struct weight_slice slice, float *values,
                      struct error *err)
{
    (void)err;
    const struct line_model *line = context;
    memcpy(values, &line->arrays[slice.array][slice.weight ? WIDTH : 0],
           slice.count * sizeof *values);
    return true;
}

static struct line_model get_line(const struct trainer *trainer)
{
    struct line_model line;
    struct error err;
    struct weights_sink sink = {.write = write_line, .context = &line, .with_state = true};
    assert_ok(trainer_get_weights(trainer, &sink, &err), &err);
    return line;
}

static void set_line(struct trainer *trainer, const struct line_model *line, bool with_state)
{
    struct error err;
    struct weights_source source = {.read = read_line, .context = line, .with_state = with_state};
    assert_ok(trainer_set_weights(trainer, &source, &err), &err);
}

static void assert_line(const struct trainer *trainer, const struct line_model *expected,
                        double within)
{
    struct line_model line = get_line(trainer);
    for (int i = 0; i < 2 * FLOATS; i++)
        assert_near(line.arrays[i / FLOATS][i % FLOATS], expected->arrays[i / FLOATS][i % FLOATS],
                    within);
}

static struct trainer *open_trainer(void)
{
    struct error err;
    json_array_clear(emitted);
    struct trainer *trainer = trainer_open(&execution, feed, &err);
    assert_ok(trainer, &err);
    trainer_initialize_weights(trainer);
    return trainer;
}

static struct step_report take_steps(struct trainer *trainer, int count)
{
    struct error err;
    struct step_report report;
    for (int i = 0; i < count; i++)
        assert_ok(trainer_step(trainer, (struct trainer_requests){0}, &report, &err), &err);
    return report;
}

static void an_epoch_is_what_the_formulas_give(void **state)
{
    (void)state;
    struct trainer *trainer = open_trainer();
    const struct trainer_state *at = trainer_get_state(trainer);
    struct line_model line = initial;
    double loss_sum = 0;
    for (int first = 0; first < SAMPLES; first += BATCH) {
        int count = MIN(BATCH, SAMPLES - first);
        assert_int_equal(take_steps(trainer, 1).samples, count);
        assert_near(at->loss, line_loss(&line, first, count), rounding);
        loss_sum += count * line_loss(&line, first, count);
        line_step(&line, first, count, 0.1);
        assert_line(trainer, &line, rounding);
    }
    struct run_epoch epoch;
    struct error err;
    assert_ok(trainer_end_epoch(trainer, &epoch, &err), &err);
    assert_near(epoch.loss, loss_sum / SAMPLES, rounding);
    assert_near(epoch.test_loss, line_loss(&line, 0, TESTS), rounding);
    assert_true(isnan(epoch.validation_loss) && isnan(epoch.accuracy));
    assert_true(at->step == 3 && at->epoch == 1 && at->position == 0);
    assert_non_null(last_event("step"));
    assert_near(json_number_value(json_object_get(last_event("epoch"), "loss")), epoch.loss, 0);

    take_steps(trainer, 300);
    assert_line(trainer, &(struct line_model){{{2, -1, 3}}}, 1e-4);
    assert_true(at->epoch == 100 && at->position == SAMPLES);
    trainer_close(trainer);
}

static void weights_and_state_carry_on_in_another_trainer(void **state)
{
    (void)state;
    struct trainer *first = open_trainer();
    struct trainer *second = open_trainer();
    take_steps(first, 2);
    struct line_model line = get_line(first);
    set_line(second, &line, true);
    trainer_set_state(second, trainer_get_state(first));
    take_steps(first, 3);
    take_steps(second, 3);
    line = get_line(first);
    assert_line(second, &line, 0);
    assert_near(trainer_get_state(second)->sums.loss, trainer_get_state(first)->sums.loss, 0);
    trainer_close(first);
    trainer_close(second);
}

static void new_weights_and_a_new_rate_keep_the_velocities(void **state)
{
    (void)state;
    struct trainer *trainer = open_trainer();
    take_steps(trainer, 1);
    struct line_model line = get_line(trainer);
    memcpy(line.arrays[0], (float[]){1, 2, 3}, sizeof line.arrays[0]);
    set_line(trainer, &(struct line_model){{{1, 2, 3}}}, false);
    assert_near(trainer_get_rate(trainer), 0.1, 0);
    trainer_set_rate(trainer, 0.02);
    assert_near(trainer_get_rate(trainer), 0.02, 0);
    take_steps(trainer, 1);
    line_step(&line, BATCH, BATCH, 0.02);
    assert_line(trainer, &line, rounding);
    trainer_close(trainer);
}

static void a_table_gives_each_rate_until_it_ends_or_one_is_set(void **state)
{
    (void)state;
    static const float rates[] = {0.25F, 0.0625F};
    struct recipe tabled = recipe;
    tabled.optimizer.schedule =
        (struct rate_schedule){.name = "table", .table_from = 7, .table_steps = 2, .table = rates};
    execution.recipe = &tabled;
    struct trainer *trainer = open_trainer();
    struct trainer *other = open_trainer();
    execution.recipe = &recipe;
    struct step_report report;
    struct error err;
    assert_false(trainer_step(trainer, (struct trainer_requests){0}, &report, &err));
    trainer_set_state(trainer, &(struct trainer_state){.earlier_steps = 7});
    take_steps(trainer, 2);
    assert_false(trainer_step(trainer, (struct trainer_requests){0}, &report, &err));
    assert_string_equal(err.code, "outside_rates");
    struct line_model line = initial;
    for (int i = 0; i < 2; i++)
        line_step(&line, i * BATCH, BATCH, rates[i]);
    assert_line(trainer, &line, rounding);

    trainer_set_rate(trainer, 0.02);
    take_steps(trainer, 2); /* into the next epoch */
    trainer_set_state(other, trainer_get_state(trainer));
    assert_near(trainer_get_rate(other), 0.02, 0);
    trainer_close(trainer);
    trainer_close(other);
}

/* The kernel is frozen, so the norm that is clipped is the bias's alone. */
static void single_weights_are_frozen_or_spared_from_decay(void **state)
{
    (void)state;
    struct recipe clipped = recipe;
    clipped.optimizer.weight_decay = 0.5;
    clipped.optimizer.global_clip_norm = 0.25;
    struct plan own_plan = plan_for(&graph, &clipped);
    execution.recipe = &clipped;
    execution.plan = &own_plan;
    graph.weights[0].frozen = graph.weights[1].no_decay = true;
    struct trainer *trainer = open_trainer();
    take_steps(trainer, 2);
    struct line_model line = {0};
    struct weights_sink sink = {.write = write_line, .context = &line, .with_state = true};
    struct error err;
    line.arrays[1][0] = 9;
    assert_ok(trainer_get_weights(trainer, &sink, &err), &err);
    graph.weights[0].frozen = graph.weights[1].no_decay = false;
    execution.recipe = &recipe;
    execution.plan = &plan;
    assert_memory_equal(line.arrays[0], initial.arrays[0], WIDTH * sizeof(float));
    assert_near(line.arrays[1][0], 9, 0);
    assert_near(line.arrays[0][WIDTH], 0.5 + 0.1 * 0.25 * (1 + 1.5), rounding);
    trainer_close(trainer);
    plan_free(&own_plan);
}

static bool keep_outputs(void *context, int port, const float *values, int samples,
                         struct error *err)
{
    (void)err;
    assert_int_equal(port, 0);
    for (int n = 0; n < samples; n++)
        series_add(context, values[n]);
    return true;
}

static void evaluating_and_predicting_change_nothing(void **state)
{
    (void)state;
    struct trainer *trainer = open_trainer();
    take_steps(trainer, 1);
    struct line_model line = get_line(trainer);
    struct score score;
    struct series outputs = {0};
    struct predictions_sink sink = {.write = keep_outputs, .context = &outputs};
    struct error err;
    assert_ok(trainer_evaluate(trainer, SPLIT_TRAIN, &score, &err), &err);
    assert_ok(trainer_predict(trainer, SPLIT_TEST, sink, &err), &err);
    assert_near(score.loss, line_loss(&line, 0, SAMPLES), rounding);
    assert_int_equal(outputs.count, TESTS);
    for (int n = 0; n < TESTS; n++)
        assert_near(outputs.values[n], line_output(&line, n), rounding);
    free(outputs.values);

    take_steps(trainer, 1);
    line_step(&line, BATCH, BATCH, 0.1);
    assert_line(trainer, &line, rounding);
    trainer_close(trainer);
}

static void requests_come_back_with_the_step(void **state)
{
    (void)state;
    struct trainer *trainer = open_trainer();
    struct step_report report;
    struct error err;
    for (int i = 0; i < 4; i++) {
        struct trainer_requests requests = {.stop = i & 1, .checkpoint = i & 2};
        assert_ok(trainer_step(trainer, requests, &report, &err), &err);
        assert_memory_equal(&report.requests, &requests, sizeof requests);
    }
    trainer_close(trainer);
}

static struct line_model draft, published;

static bool write_draft(struct weights_file *file, struct weight_slice whole, const float *values,
                        struct error *err)
{
    (void)file;
    return write_line(&draft, whole, values, err);
}

static bool publish_draft(struct weights_file *file, struct error *err)
{
    (void)file, (void)err;
    published = draft;
    return true;
}

static void close_draft(struct weights_file *file)
{
    (void)file;
    draft = (struct line_model){0};
}

static struct weights_file *create_draft(const void *model, const char *path,
                                         const struct graph *of, const char *class_names,
                                         const struct optimizer_state *state, struct error *err)
{
    static const struct weights_file_calls calls = {
        .write = write_draft, .publish = publish_draft, .close = close_draft};
    static struct weights_file file = {.calls = &calls};
    (void)model, (void)path, (void)of, (void)class_names, (void)state, (void)err;
    return &file;
}

static void only_finite_weights_are_saved(void **state)
{
    (void)state;
    static const struct weights_files files = {.create = create_draft};
    execution.files = &files;
    struct trainer *trainer = open_trainer();
    struct error err;
    assert_ok(trainer_save(trainer, "first", "", (struct weights_source){0}, &err), &err);
    set_line(trainer, &(struct line_model){{{1, 2, INFINITY}}}, false);
    assert_false(trainer_save(trainer, "second", "", (struct weights_source){0}, &err));
    assert_string_equal(err.code, "diverged");
    assert_memory_equal(&published, &initial, sizeof initial);
    assert_string_equal(json_text(last_event("output"), "output", ""), "first");
    trainer_close(trainer);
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

static struct series train_with(const char *rewrites, int units)
{
    struct graph model = fusable_graph();
    graph_rewrite(&model, rewrites);
    graph_finish(&model, 0);
    assert_int_equal(model.unit_count, units);
    struct plan own_plan = plan_for(&model, &recipe);
    struct execution own = execution;
    own.graph = &model;
    own.plan = &own_plan;
    struct error err;
    struct feed *own_feed = feed_open(&own, &data, USE_TRAIN, &err);
    assert_ok(own_feed, &err);
    struct trainer *trainer = trainer_open(&own, own_feed, &err);
    assert_ok(trainer, &err);
    trainer_initialize_weights(trainer);
    take_steps(trainer, 3);
    struct series weights = {0};
    struct weights_sink sink = {.write = keep_weights, .context = &weights};
    assert_ok(trainer_get_weights(trainer, &sink, &err), &err);
    assert_int_equal(weights.count, graph_parameters(&model));
    trainer_close(trainer);
    feed_close(own_feed);
    plan_free(&own_plan);
    graph_free(&model);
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
    struct graph model = deep_graph();
    struct plan own_plan = plan_for(&model, &recipe);
    struct execution own = execution;
    own.graph = &model;
    own.plan = &own_plan;
    struct error err;
    struct feed *own_feed = feed_open(&own, &data, USE_TRAIN, &err);
    assert_ok(own_feed, &err);
    struct score scores[2];
    struct memory memories[2];
    for (int i = 0; i < 2; i++) {
        own.forward_only = i;
        struct trainer *trainer = trainer_open(&own, own_feed, &err);
        assert_ok(trainer, &err);
        trainer_initialize_weights(trainer);
        assert_ok(trainer_evaluate(trainer, SPLIT_TEST, &scores[i], &err), &err);
        memories[i] = trainer->stage.memory;
        trainer_close(trainer);
    }
    assert_true(scores[0].loss == scores[1].loss);
    const struct weight_memory *full = &memories[0].weights;
    const struct weight_memory *lean = &memories[1].weights;
    assert_int_equal(lean->gradients, lean->caches);
    assert_true(lean->scratch - lean->caches <= (full->scratch - full->caches) / 2);
    assert_true(memories[1].breakdown.activation_bytes < sizeof(float[3][BATCH / 2][1024]));
    assert_true(memories[0].breakdown.activation_bytes > sizeof(float[8][BATCH / 2][1024]));
    feed_close(own_feed);
    plan_free(&own_plan);
    graph_free(&model);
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
    struct graph model = wide_graph();
    struct recipe clipped = recipe;
    clipped.optimizer.global_clip_norm = 0.01;
    struct plan own_plan = plan_for(&model, &clipped);
    struct execution own = execution;
    own.graph = &model;
    own.recipe = &clipped;
    own.plan = &own_plan;
    own.metrics = "mae";
    threads_start(own_plan.layout.threads = threads, NULL, NULL);
    struct error err;
    struct feed *own_feed = feed_open(&own, wide, USE_TRAIN, &err);
    assert_ok(own_feed, &err);
    struct trainer *trainer = trainer_open(&own, own_feed, &err);
    assert_ok(trainer, &err);
    trainer_initialize_weights(trainer);
    take_steps(trainer, 2);
    assert_ok(trainer_end_epoch(trainer, &(struct run_epoch){0}, &err), &err);
    struct series values = {0};
    int count = 0;
    const struct run_metric *metrics = trainer_get_metrics(trainer, &count);
    assert_int_equal(count, 2);
    for (int i = 0; i < count; i++)
        series_add(&values, metrics[i].value);
    assert_ok(trainer_get_weights(
                  trainer, &(struct weights_sink){.write = keep_weights, .context = &values}, &err),
              &err);
    trainer_close(trainer);
    feed_close(own_feed);
    plan_free(&own_plan);
    graph_free(&model);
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
    struct plan own_plan = plan_for(&model, &recipe);
    struct execution own = execution;
    own.graph = &model;
    own.plan = &own_plan;
    struct error err;
    struct feed *own_feed = feed_open(&own, &data, USE_TRAIN, &err);
    assert_ok(own_feed, &err);
    struct trainer *trainer = trainer_open(&own, own_feed, &err);
    assert_ok(trainer, &err);
    trainer_initialize_weights(trainer);
    struct series outputs = {0};
    struct predictions_sink sink = {.write = keep_outputs, .context = &outputs};
    assert_ok(trainer_predict(trainer, SPLIT_TEST, sink, &err), &err);
    assert_true(outputs.count > BATCH);
    for (int n = 0; n < outputs.count; n++)
        for (int earlier = 0; earlier < n; earlier++)
            assert_true(outputs.values[n] != outputs.values[earlier]);
    free(outputs.values);
    trainer_close(trainer);
    feed_close(own_feed);
    plan_free(&own_plan);
    graph_free(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_is_what_the_formulas_give),
        cmocka_unit_test(weights_and_state_carry_on_in_another_trainer),
        cmocka_unit_test(new_weights_and_a_new_rate_keep_the_velocities),
        cmocka_unit_test(a_table_gives_each_rate_until_it_ends_or_one_is_set),
        cmocka_unit_test(single_weights_are_frozen_or_spared_from_decay),
        cmocka_unit_test(evaluating_and_predicting_change_nothing),
        cmocka_unit_test(scoring_takes_none_of_trainings_memory),
        cmocka_unit_test(each_predicted_sample_draws_its_own_numbers),
        cmocka_unit_test(requests_come_back_with_the_step),
        cmocka_unit_test(only_finite_weights_are_saved),
        cmocka_unit_test(threads_that_share_samples_metrics_and_updates_change_nothing),
        cmocka_unit_test(rewrites_change_no_weight_even_with_dropout),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
