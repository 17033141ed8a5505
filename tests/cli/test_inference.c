/* --evaluate, --predict, --dry-run, and the figures of each epoch. */
#include "base/file.h"
#include "base/numbers.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DATA " --data \"$F/cnn.npz\" --scale "
#define TRAINED "--weights \"$F/cnn.trained.weights.h5\" "

enum { SAMPLES = 22, CLASSES = 4, NPY_HEADER = 128 };
static const double as_text = 1e-8; /* the JSON has nine digits */

/* A batch of 7 leaves the last one, of one sample, with an empty replica and micro-batches. */
static int tune(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/cnn.json\"" PINNED " -o one.db --batch 8 --cores 1");
    command_ok("hpf-tune \"$F/cnn.json\"" PINNED CROWDED
               " -o four.db --from one.db --batch 7 --partitions 2 --replicas 2 "
               "--micro-batches 2");
    return 0;
}

/* The checkpoint is of the same training that Keras did. */
static void a_checkpoint_of_format_1_evaluates_as_in_keras(void **state)
{
    (void)state;

    const json_t *run =
        command_json("hpf-run four.db" DATA "--weights \"$F/cnn.format1.ckpt\" --evaluate --json");
    assert_scores_as_keras(run, "cnn");
    assert_near(query_number("four.db", "SELECT test_loss FROM runs WHERE kind = 'evaluation'"),
                number_in(run, "test_loss"), as_text);
    assert_true(json_is_null(json_object_get(run, "loss")));
    assert_true(json_is_null(json_object_get(run, "step_s")));
    assert_string_equal(command_ok("ls -d four*").out, "four.db\n");
}

static void read_predictions(const char *name, float values[SAMPLES][CLASSES])
{
    struct error err;
    struct file_bytes file;
    assert_ok(file_read(scratch_path(name), MIB, &file, &err), &err);
    assert_int_equal(file.size, NPY_HEADER + sizeof(float) * SAMPLES * CLASSES);
    assert_memory_equal(file.data, "\x93NUMPY\1\0\x76\0", 10);
    assert_contains(file.data + 10,
                    "{'descr': '<f4', 'fortran_order': False, 'shape': (22, 4,), }");
    memcpy(values, file.data + NPY_HEADER, file.size - NPY_HEADER);
    free(file.data);
}

static void predictions_keep_their_order_in_any_layout(void **state)
{
    (void)state;
    float one[SAMPLES][CLASSES];
    float four[SAMPLES][CLASSES];
    command_ok("hpf-run one.db" DATA TRAINED "--split train --predict alone.npy");
    const json_t *run =
        command_json("hpf-run four.db" DATA TRAINED "--split train --predict cut.npy --json");
    assert_contains(json_string_value(json_array_get(json_object_get(run, "predictions"), 0)),
                    "/cut.npy");
    read_predictions("alone.npy", one);
    read_predictions("cut.npy", four);
    for (int n = 0; n < SAMPLES; n++) {
        double sum = 0;
        for (int c = 0; c < CLASSES; c++) {
            assert_near(four[n][c], one[n][c], rounding);
            sum += one[n][c];
        }
        assert_near(sum, 1, rounding);
        assert_true(n == 0 || fabsf(one[n][0] - one[n - 1][0]) > 2 * rounding);
    }
}

static void images_are_listed_with_their_classes(void **state)
{
    (void)state;
    const char model[] =
        "{\"class_name\": \"Sequential\", \"config\": {\"name\": \"m\", \"layers\": ["
        "{\"class_name\": \"Flatten\", \"config\": {\"batch_input_shape\": [null, 4, 4, 3]}},"
        "{\"class_name\": \"Dense\", \"config\": {\"units\": 2, \"activation\": \"softmax\"}}]}}";
    scratch_write("pets.json", model, strlen(model));
    command_ok(
        "mkdir -p pets/cat 'pets/dog, \"big\"' && cp \"$F/images/Png/rgb.png\" pets/cat/a.png "
        "&& cp \"$F/images/jpeg/10.jpg\" pets/dog*/ && "
        "hpf-tune pets.json" PINNED " -o pets.db --cores 1 --batch 2 --lr 0.1 && "
        "hpf-run pets.db --data pets --epochs 50 --save pets.weights.h5 && "
        "hpf-run pets.db --data pets --weights pets.weights.h5 --predict pets.npy");
    assert_string_equal(command_ok("cat pets.classes.txt").out, "cat\ndog, \"big\"\n");
    assert_string_equal(command_ok("cat pets.files.csv").out,
                        "file,class\ncat/a.png,cat\n"
                        "\"dog, \"\"big\"\"/10.jpg\",\"dog, \"\"big\"\"\"\n");

    /* The names go with the weights, whatever the new folders are called. */
    command_ok(
        "mkdir -p days/=monday days/cat && cp pets/cat/* days/=monday && cp pets/dog*/* days/cat "
        "&& hpf-run pets.db --data days --weights pets.weights.h5 --predict days.npy");
    assert_contains(command_ok("cat days.files.csv").out, "\n'=monday/a.png,cat\n");
    assert_outcome(command_run("hpf-run pets.db --data days --weights pets.weights.h5 --evaluate"),
                   2, "'cat' as class 0");
}

static void each_epoch_is_reported_and_recorded(void **state)
{
    (void)state;
    const json_t *run = command_json("hpf-run one.db" DATA "--epochs 2 --validation-split 0.25 "
                                     "--save two.weights.h5 --json");
    const json_t *epochs = json_object_get(run, "epochs");
    assert_int_equal(json_array_size(epochs), 2);
    const char *const keys[] = {
        "steps",     "loss",         "accuracy", "validation_loss", "validation_accuracy",
        "test_loss", "test_accuracy"};
    for (int k = 0; k < COUNT_OF(keys); k++) {
        char *sql = text_format("SELECT %s FROM epochs WHERE epoch = 2", keys[k]);
        assert_near(query_number("one.db", sql), number_in(json_array_get(epochs, 1), keys[k]),
                    as_text);
        free(sql);
    }
    double validation_loss = number_in(json_array_get(epochs, 1), "validation_loss");
    run = command_json("hpf-run one.db" DATA "--validation-split 0.25 --split validation "
                       "--evaluate --weights two.weights.h5 --json");
    assert_near(number_in(run, "test_loss"), validation_loss, 0);
}

static void a_dry_run_needs_none_of_the_plans_hosts_and_changes_nothing(void **state)
{
    (void)state;
    command_ok(
        "hpf-tune \"$F/cnn.json\" -o far.db --from one.db --batch 8 --machine frontera --nodes 2 "
        "--partitions 1 --replicas 2 --threads 1 --micro-batches 1");
    char *before = heap_string(command_ok("ls; cksum far.db").out);
    const json_t *run = command_json("hpf-run far.db" DATA "--epochs 5 --checkpoint new/folder "
                                     "--save far.weights.h5 --dry-run --json");
    assert_near(number_in(run, "steps"), 15, 0);
    assert_true(json_is_false(json_object_get(run, "fits_here")));
    assert_true(json_is_true(json_object_get(run, "simulated")));
    assert_string_equal(command_ok("ls; cksum far.db").out, before);
    free(before);
}

static void mistakes_are_reported_before_training(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {DATA "--save none/a.weights.h5", "cannot write"},
        {DATA "--save a.txt", ".weights.h5"},
        {DATA "--checkpoint one.db/a", "is not a folder"},
        {DATA TRAINED "--predict none/a.npy", "cannot write"},
        {DATA TRAINED "--predict a.csv", "must end in .npy"},
        {DATA TRAINED "--evaluate --epochs 2", "--epochs is for training"},
        {DATA "--evaluate", "needs --weights"},
        {DATA "--split test", "goes with --evaluate"},
        {DATA "--resume", "needs --checkpoint"},
        {DATA "--dry-run --weights \"$F/mlp.trained.weights.h5\"", "another model"},
        {" --data \"$F/mlp.npz\" --dry-run", "x_train"},
        {" --checkpoint a", "needs --data"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = command_run("hpf-run one.db%s", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
        assert_int_equal(outcome.status, 2);
        assert_null(strstr(outcome.err, "epoch 1"));
    }
}

static void frozen_layers_without_weights_draw_a_warning(void **state)
{
    (void)state;
    command_ok("sed 's/\\(\"name\": \"conv2d\", \"trainable\": \\)true/\\1false/' \"$F/cnn.json\" "
               ">frozen.json && hpf-tune frozen.json" PINNED " -o frozen.db --batch 8 --cores 1");
    assert_contains(command_ok("hpf-run frozen.db" DATA).err,
                    "Warning: 1 frozen layer was given no weights");
    assert_null(strstr(command_ok("hpf-run frozen.db" DATA TRAINED).err, "frozen layer"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checkpoint_of_format_1_evaluates_as_in_keras),
        cmocka_unit_test(predictions_keep_their_order_in_any_layout),
        cmocka_unit_test(images_are_listed_with_their_classes),
        cmocka_unit_test(each_epoch_is_reported_and_recorded),
        cmocka_unit_test(a_dry_run_needs_none_of_the_plans_hosts_and_changes_nothing),
        cmocka_unit_test(mistakes_are_reported_before_training),
        cmocka_unit_test(frozen_layers_without_weights_draw_a_warning),
    };
    return cmocka_run_group_tests(tests, tune, NULL);
}
