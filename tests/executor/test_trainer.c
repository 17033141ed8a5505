/* The trainer in one process, on a graph that no Keras file describes: y = w . x + b, with the mean
 * squared error and momentum. Plain loops give what it must compute. */
#include "base/numbers.h"
#include "executor/weights_files.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "tests/data/data_files.h"
#include "tests/executor/alone.h"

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
    plan = plan_alone(&graph, &recipe);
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
    struct plan own_plan = plan_alone(&graph, &clipped);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_is_what_the_formulas_give),
        cmocka_unit_test(weights_and_state_carry_on_in_another_trainer),
        cmocka_unit_test(new_weights_and_a_new_rate_keep_the_velocities),
        cmocka_unit_test(a_table_gives_each_rate_until_it_ends_or_one_is_set),
        cmocka_unit_test(single_weights_are_frozen_or_spared_from_decay),
        cmocka_unit_test(evaluating_and_predicting_change_nothing),
        cmocka_unit_test(requests_come_back_with_the_step),
        cmocka_unit_test(only_finite_weights_are_saved),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
