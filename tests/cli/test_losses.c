/* A loss that is built from ops, with sample weights, class weights and metrics, through the
 * commands. Plain loops in double precision give what they must compute. */
#include "base/numbers.h"
#include "tests/cli/commands.h"
#include "tests/data/data_files.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SAMPLES = 13, BATCH = 6, WIDTH = 2, PARAMETERS = WIDTH * WIDTH };
static const double rate = 0.5, start = 0.25, rounding = 1e-5;
static float x[SAMPLES][WIDTH], t[SAMPLES][WIDTH], w[SAMPLES];

/* With y = x . kernel, the output's loss is -sum(y t) / sum(y y) over the whole batch. Another
 * term, of no output, is half the mean of y y / (the batch's samples). */
static const char header[] =
    "{'optimizer': {'name': 'sgd', 'learning_rate': 0.5}, 'layers': [{'name': 'a'}, {'name': 'b'}],"
    "'weights': [{'name': 'kernel', 'layer': 0, 'shape': [2, 2],"
    "             'initializer': {'distribution': 'constant', 'parameters': [0.25]}}], 'units': ["
    "{'op': 'input', 'layer': 0, 'settings': {'shape': [2]}},"
    "{'op': 'dense', 'layer': 0, 'inputs': [0], 'settings': {'units': 2}, 'weights': [0]},"
    "{'op': 'loss', 'layer': 0, 'inputs': [1], 'settings': {'function': 'none', 'metrics': 'mae'}},"
    "{'op': 'target', 'layer': 1, 'settings': {'shape': [2]}},"
    "{'op': 'multiply', 'layer': 1, 'inputs': [1, 3]},"
    "{'op': 'multiply', 'layer': 1, 'inputs': [1, 1]},"
    "{'op': 'batch_sum', 'layer': 1, 'inputs': [4]},"
    "{'op': 'batch_sum', 'layer': 1, 'inputs': [5]},"
    "{'op': 'sum', 'layer': 1, 'inputs': [6], 'settings': {'axes': 1, 'keeps_axes': true, 'scale': "
    "-1}},"
    "{'op': 'sum', 'layer': 1, 'inputs': [7], 'settings': {'axes': 1, 'keeps_axes': true, 'scale': "
    "1}},"
    "{'op': 'divide', 'layer': 1, 'inputs': [8, 9]},"
    "{'op': 'loss', 'layer': 1, 'inputs': [10], 'settings': {'function': 'given', 'weight': 1}},"
    "{'op': 'batch_size', 'layer': 1, 'settings': {'shape': [1]}},"
    "{'op': 'divide', 'layer': 1, 'inputs': [5, 12]},"
    "{'op': 'loss', 'layer': 1, 'inputs': [13],"
    " 'settings': {'function': 'given', 'port': -1, 'weight': 0.5}}]}";

static int set_up(void **state)
{
    (void)state;
    FILE *file = fopen(scratch_path("model.hpf"), "w");
    assert_non_null(file);
    fputs("hpf model 1\n", file);
    for (const char *at = header; *at; at++)
        fputc(*at == '\'' ? '"' : *at, file);
    fwrite("\n\0\0\0\0", 1, 5, file);
    fclose(file);
    struct dice dice = {.seed = 1};
    for (int n = 0; n < SAMPLES; n++) {
        w[n] = (float)(1 + dice_real(&dice) / 2);
        for (int i = 0; i < WIDTH; i++) {
            x[n][i] = (float)(2 + dice_real(&dice));
            t[n][i] = (float)dice_real(&dice);
        }
    }
    command_ok("mv '%s' set.npz",
               NPZ({"x_train", "<f4", "13, 2", x, sizeof x},
                   {"y_train", "<f4", "13, 2", t, sizeof t}, {"w_train", "<f4", "13,", w, sizeof w},
                   {"x_test", "<f4", "13, 2", x, sizeof x},
                   {"y_test", "<f4", "13, 2", t, sizeof t}));
    return 0;
}

struct figures {
    double loss, mae;
};

/* In training, a sample whose second target is the larger is of class 1, which weighs 3. */
static struct figures batch_figures(const double *kernel, int first, bool training)
{
    int count = MIN(BATCH, SAMPLES - first);
    double overlap = 0;
    double squares = 0;
    double weights = 0;
    double errors = 0;
    for (int n = first; n < first + count; n++) {
        weights += training ? w[n] * (t[n][1] > t[n][0] ? 3.0 : 1.0) : 1;
        for (int i = 0; i < WIDTH; i++) {
            double y = x[n][0] * kernel[i] + x[n][1] * kernel[WIDTH + i];
            overlap += y * t[n][i];
            squares += y * y;
            errors += fabs(y - t[n][i]);
        }
    }
    return (struct figures){.loss = -overlap / squares * weights / count +
                                    0.5 * squares / (count * WIDTH) / count,
                            .mae = errors / (count * WIDTH)};
}

static void descend(double *kernel, int first)
{
    const double nudge = 1e-6;
    double slopes[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++) {
        double moved[PARAMETERS];
        memcpy(moved, kernel, sizeof moved);
        moved[i] += nudge;
        double above = batch_figures(moved, first, true).loss;
        moved[i] -= 2 * nudge;
        slopes[i] = (above - batch_figures(moved, first, true).loss) / (2 * nudge);
    }
    for (int i = 0; i < PARAMETERS; i++)
        kernel[i] -= rate * slopes[i];
}

static struct figures run_epoch(double *kernel, bool training)
{
    struct figures means = {0};
    for (int first = 0; first < SAMPLES; first += BATCH) {
        struct figures own = batch_figures(kernel, first, training);
        means.loss += own.loss * MIN(BATCH, SAMPLES - first) / SAMPLES;
        means.mae += own.mae * MIN(BATCH, SAMPLES - first) / SAMPLES;
        if (training)
            descend(kernel, first);
    }
    return means;
}

#define TUNE "hpf-tune model.hpf" PINNED CROWDED " --batch 6 "
#define TRAIN " --data set.npz --no-shuffle --class-weights 1=3 --json "

static void assert_figures(const json_t *run, const char *database)
{
    double kernel[PARAMETERS] = {start, start, start, start};
    struct figures trained = run_epoch(kernel, true);
    struct figures tested = run_epoch(kernel, false);
    const json_t *epoch = json_array_get(json_object_get(run, "epochs"), 0);
    assert_near(number_in(epoch, "loss"), trained.loss, rounding);
    assert_near(number_in(epoch, "mae"), trained.mae, rounding);
    assert_near(number_in(run, "test_loss"), tested.loss, rounding);
    assert_near(number_in(run, "test_mae"), tested.mae, rounding);
    assert_near(query_number(database, "SELECT value FROM metrics WHERE (epoch, split, name) = "
                                       "(1, 'test', 'mae') ORDER BY run_id DESC"),
                tested.mae, rounding);
}

/* The last batch has one sample, so two of the three replicas have none. */
static void every_layout_computes_the_formulas_also_across_a_checkpoint(void **state)
{
    (void)state;
    command_ok(TUNE "-o one.db");
    assert_figures(command_json("hpf-run one.db" TRAIN), "one.db");
    command_ok(TUNE "-o replicas.db --from one.db --replicas 3 --partitions 1 --recompute all");
    command_ok("hpf-run replicas.db" TRAIN "--steps 1 --checkpoint kept");
    command_ok("cp -r kept copy");
    assert_figures(command_json("hpf-run replicas.db" TRAIN "--checkpoint kept --resume"),
                   "replicas.db");
    command_ok(TUNE "-o both.db --from one.db --replicas 2 --partitions 2");
    assert_figures(command_json("hpf-run both.db" TRAIN "--checkpoint copy --resume"), "both.db");
    command_ok("hpf-run both.db --data set.npz --weights copy --predict both.npy && "
               "hpf-run one.db --data set.npz --weights copy --predict one.npy && "
               "cmp one.npy both.npy");
}

static void early_stopping_can_watch_a_metric(void **state)
{
    (void)state;
    const json_t *run =
        command_json("hpf-run one.db" TRAIN "--epochs 4 --patience 4 --monitor mae");
    double kernel[PARAMETERS] = {start, start, start, start};
    double least = INFINITY;
    double tested = 0;
    int best = 0;
    for (int epoch = 1; epoch <= 4; epoch++) {
        double mae = run_epoch(kernel, true).mae;
        if (mae < least) {
            least = mae;
            best = epoch;
            tested = run_epoch(kernel, false).mae;
        }
    }
    assert_near(number_in(run, "best_epoch"), best, 0);
    assert_near(number_in(run, "test_mae"), tested, 10 * rounding);
}

static void what_cannot_be_done_is_refused(void **state)
{
    (void)state;
    assert_outcome(command_run(TUNE "-o bad.db --micro-batches 2 --norm-group 2"), 2,
                   "a sum over the batch");
    static const char *const mistakes[][2] = {
        {"--metrics f1", "no metric 'f1'"},
        {"--metrics mae:k=2", "cannot take 'k=2'"},
        {"--metrics mae,mse:name=mae", "'mae' is taken"},
        {"--class-weights 2=1", "classes are 0 to 1"},
        {"--class-weights 1,4", "such as 0=1"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        assert_outcome(command_run("hpf-run one.db --data set.npz --dry-run %s", mistakes[i][0]), 2,
                       mistakes[i][1]);
    assert_outcome(
        command_run("hpf-run one.db --dry-run --data '%s'",
                    NPZ({"x", "<f4", "13, 2", x, sizeof x}, {"y", "<f4", "13, 2", t, sizeof t},
                        {"w", "<f4", "13, 2", t, sizeof t})),
        2, "save a weight for each sample");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_computes_the_formulas_also_across_a_checkpoint),
        cmocka_unit_test(early_stopping_can_watch_a_metric),
        cmocka_unit_test(what_cannot_be_done_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
