/* Data that several ranks read together. */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"
#include "tests/data/data_files.h"

#include <math.h>
#include <stdlib.h>

static int tune_plans(void **state)
{
    (void)state;
    const char *tune = "hpf-tune \"$F/resnet.json\"" PINNED CROWDED " --batch 12 --norm-group 2";
    command_ok("%s -o one.db", tune);
    command_ok(
        "%s -o four.db --partitions 2 --replicas 2 --threads 2 --micro-batches 2 --recompute all",
        tune);
    return 0;
}

/* Just too large for a rank to hold. */
static const char *write_large(bool compressed)
{
    enum { SAMPLES = 11000, FLOATS = SAMPLES * 8 * 8 * 3 };
    struct dice dice = {1};
    float *images = NEW(float, FLOATS);
    uint8_t labels[SAMPLES];
    for (int i = 0; i < FLOATS; i++)
        images[i] = i % 7 ? 0 : (float)dice_roll(&dice, 0, 3);
    for (int i = 0; i < SAMPLES; i++)
        labels[i] = (uint8_t)dice_roll(&dice, 0, 3);
    struct stored arrays[] = {{"x_train", "<f4", "11000, 8, 8, 3", images, FLOATS * sizeof(float)},
                              {"y_train", "|u1", "11000,", labels, SAMPLES},
                              {NULL}};
    const char *path = stored_npz(arrays, compressed);
    free(images);
    return path;
}

static double loss_of(const char *plan, const char *options)
{
    return number_in(command_json("hpf-run %s --json --save out.weights.h5 %s", plan, options),
                     "loss");
}

/* Resuming also shows that the digest depends neither on the ranks nor on the compression. */
static void no_plan_changes_what_is_read(void **state)
{
    (void)state;
#define OPTIONS "--data data.npz --validation-split 0.002 --steps "
    write_large(false);
    double plain = loss_of("one.db", OPTIONS "4");
    double moved = loss_of("one.db", OPTIONS "4 --flip --shift 2");
    assert_true(fabs(moved - plain) > 100 * rounding);
    loss_of("four.db", OPTIONS "1 --flip --shift 2 --checkpoint kept");
    write_large(true);
    assert_near(loss_of("four.db", OPTIONS "4 --flip --shift 2 --checkpoint kept --resume"), moved,
                rounding);
    struct outcome outcome =
        command_run("hpf-run one.db " OPTIONS "5 --flip --checkpoint kept --resume");
    assert_int_equal(outcome.status, STATUS_BAD_INPUT);
    assert_contains(outcome.err, "data");
#undef OPTIONS
}

static void ranks_share_the_checksum_of_an_archive(void **state)
{
    (void)state;
    struct file_bytes file = stored_bytes(write_large(false));
    file.data[file.size / 4 * 3] ^= 1;
    scratch_write("flipped.npz", file.data, file.size);
    free(file.data);
    struct outcome outcome = command_run("hpf-run four.db --data flipped.npz --steps 1");
    assert_int_equal(outcome.status, STATUS_BAD_INPUT);
    assert_contains(outcome.err, "x_train: the data is damaged");
}

static void ranks_share_a_folder_of_images(void **state)
{
    (void)state;
    const char *options = "--data \"$F/images\" --epochs 2 --flip";
    assert_near(loss_of("four.db", options), loss_of("one.db", options), 10 * rounding);

    struct outcome outcome = command_run(
        "cp -R \"$F/images\" bad && chmod -R u+w bad && for n in 1 2 3 4; do : >bad/Png/$n.png; "
        ": >bad/others/$n.gif; done; hpf-run four.db --data bad");
    assert_int_equal(outcome.status, STATUS_BAD_INPUT);
    assert_contains(outcome.err, "8 images cannot be read");
    assert_contains(outcome.err, "Png/1.png: it is empty");
    assert_contains(outcome.err, "others/4.gif: it is empty");

    assert_outcome(command_run("ln -s bad link && hpf-run one.db --data bad --checkpoint link/a/b"),
                   STATUS_BAD_INPUT, "would become a class");
    command_ok("test ! -e bad/a");
}

static void refuses_options_that_make_no_sense(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--flip", "--flip needs --data"},
        {"--data . --scale --no-scale", "contradict"},
        {"--data . --validation-split 20", "a share below 1"},
        {"--data \"$F/resnet.npz\"", "x_train: it holds bytes above 1"},
        {"--data absent.npz", "No such file"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = command_run("hpf-run one.db %s", cases[i][0]);
        assert_int_equal(outcome.status, STATUS_BAD_INPUT);
        assert_contains(outcome.err, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_plan_changes_what_is_read),
        cmocka_unit_test(ranks_share_the_checksum_of_an_archive),
        cmocka_unit_test(ranks_share_a_folder_of_images),
        cmocka_unit_test(refuses_options_that_make_no_sense),
    };
    return cmocka_run_group_tests(tests, tune_plans, NULL);
}
