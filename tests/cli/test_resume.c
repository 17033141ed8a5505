/* Stopping, checkpoints and resuming, through the commands. */
#include "base/file.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <stdlib.h>

/* Dropout, batch norm, shuffling and Adam. 22 samples make epochs of three steps. */
#define TUNE                                                                                       \
    "hpf-tune \"$F/dropout.json\"" PINNED CROWDED " -o %s.db --batch 8 --norm-group 2 "            \
    "--optimizer adam "
#define DATA " --data \"$F/resnet.npz\" --scale --seed 3 "

static int tune(void **state)
{
    (void)state;
    command_ok(TUNE "--partitions 1 --replicas 2 --micro-batches 1", "data");
    command_ok(TUNE "--from data.db --partitions 2 --replicas 1 --micro-batches 2", "pipe");
    return 0;
}

static double difference(const char *a, const char *b)
{
    return largest_difference("dropout", scratch_path(a), scratch_path(b));
}

/* Without their times. The caller releases them. */
static json_t *epochs_of(const json_t *run)
{
    json_t *epochs = json_deep_copy(json_object_get(run, "epochs"));
    for (size_t e = 0; e < json_array_size(epochs); e++)
        json_object_del(json_array_get(epochs, e), "seconds");
    return epochs;
}

static void a_signal_stops_a_run_that_then_resumes_exactly(void **state)
{
    (void)state;
    struct outcome outcome = command_run(
        ": >log; hpf-run data.db" DATA "--epochs 1000000 --json 2>log & "
        "until grep -q 'epoch 2:' log || ! kill -0 $!; do sleep 0.01; done; kill $!; wait $!; "
        "status=$?; tail -n 3 log >&2; exit $status");
    assert_outcome(outcome, 75, "data-1.checkpoints' --resume");
    const json_t *stopped = command_parse(outcome.out);
    int step = (int)number_in(stopped, "steps");
    assert_contains(json_text(stopped, "checkpoint", ""), "/data-1.checkpoints");
    assert_null(json_object_get(stopped, "weights"));

    json_t *straight = epochs_of(command_json(
        "hpf-run data.db" DATA "--steps %d --save straight.weights.h5 --json", step + 3));
    const json_t *run =
        command_json("hpf-run data.db" DATA "--steps %d --save resumed.weights.h5 --json "
                     "--checkpoint data-1.checkpoints --resume",
                     step + 3);
    assert_near(number_in(run, "resumed_at"), step, 0);
    assert_near(difference("resumed.weights.h5", "straight.weights.h5"), 0, 0);
    json_t *resumed = epochs_of(run);
    assert_int_equal(json_array_size(resumed), (step + 5) / 3);
    assert_true(json_equal(resumed, straight));
    json_decref(resumed);
    json_decref(straight);
}

static void another_layout_resumes_and_damage_falls_back(void **state)
{
    (void)state;
    command_ok("hpf-run data.db" DATA "--steps 8 --save eight.weights.h5");
    assert_outcome(command_run("hpf-run data.db" DATA
                               "--steps 5 --checkpoint a/b --checkpoint-every 0 "
                               "--resume --save five.weights.h5"),
                   0, "starts fresh");
    assert_string_equal(command_ok("ls a/b").out, "step-0000000004.ckpt\nstep-0000000005.ckpt\n");
    command_ok("cp -r a/b moved && hpf-run pipe.db" DATA
               "--steps 8 --checkpoint moved --resume --save moved.weights.h5");
    assert_near(difference("moved.weights.h5", "eight.weights.h5"), 0, rounding);
    assert_true(difference("five.weights.h5", "eight.weights.h5") > 100 * rounding);

    assert_outcome(command_run("truncate -s 9000 a/b/step-0000000005.ckpt && hpf-run data.db" DATA
                               "--steps 8 --checkpoint a/b --resume --save mended.weights.h5"),
                   0, "step-0000000005.ckpt: it is cut off; trying the checkpoint before it");
    assert_near(difference("mended.weights.h5", "eight.weights.h5"), 0, 0);
}

/* Both partitions have a weight of several slices, and the state of all must come back. */
static void large_weights_travel_in_slices(void **state)
{
    (void)state;
    command_ok("sed 's/\"units\": *1[1-7]/\"units\": 601/g' \"$F/mlp.json\" >wide.json && "
               "hpf-tune wide.json" PINNED CROWDED
               " -o wide.db --batch 8 --optimizer adam --lr 1e-4 --partitions 2 "
               "--replicas 1 --micro-batches 1 --cuts dense_3");
    const char *run = "hpf-run wide.db --data \"$F/mlp.npz\" --json --checkpoint wide --steps";
    double straight = number_in(command_json("%s 4 --checkpoint-every 0", run), "test_loss");
    const json_t *resumed = command_json("rm wide/*4.ckpt && %s 4 --resume", run);
    assert_near(number_in(resumed, "resumed_at"), 3, 0);
    assert_near(number_in(resumed, "test_loss"), straight, 0);

    /* The best epoch's copy goes into a checkpoint and back. */
    run = "hpf-run wide.db --data \"$F/mlp.npz\" --json --validation-split 0.3 --epochs";
    const char *patient = "--patience 2 --checkpoint wide-best";
    int best =
        (int)number_in(command_json("%s 200 %s --checkpoint-every 0", run, patient), "best_epoch");
    straight = number_in(command_json("%s %d", run, best), "test_loss");
    resumed = command_json("rm \"$(ls wide-best/*.ckpt | tail -n 1)\" && %s 200 %s --resume", run,
                           patient);
    assert_true(number_in(resumed, "resumed_at") > 0);
    assert_int_equal(json_array_size(json_object_get(resumed, "epochs")), best + 2);
    assert_near(number_in(resumed, "test_loss"), straight, 0);
}

static void another_run_cannot_use_the_folder(void **state)
{
    (void)state;
    command_ok("hpf-run data.db" DATA "--steps 4 --checkpoint own --save own.weights.h5");
    char *before = heap_string(command_ok("cksum own/*").out);
    const struct {
        const char *tuning, *running, *words;
    } others[] = {
        {NULL, "--steps 9", "pass --resume"},
        {NULL, "--steps 3 --resume", "are totals"},
        {NULL, "--steps 9 --resume --seed 4", "seed 3, and this run has 4"},
        {NULL, "--steps 9 --resume --no-shuffle", "another data set"},
        {"--batch 6", "--steps 9 --resume --dry-run", "batch 8, and this run has 6"},
        {"--norm-group 4", "--steps 9 --resume --dry-run", "norm group 2, and this run has 4"},
        {"--lr 0.5", "--steps 9 --resume --dry-run", "learning_rate=0.5"},
    };
    for (int i = 0; i < COUNT_OF(others); i++) {
        if (others[i].tuning)
            command_ok(TUNE "--from data.db --micro-batches 1 %s", "other", others[i].tuning);
        assert_outcome(command_run("hpf-run %s.db" DATA "--checkpoint own %s",
                                   others[i].tuning ? "other" : "data", others[i].running),
                       2, others[i].words);
    }
    assert_outcome(command_run("hpf-tune \"$F/resnet.json\"" PINNED
                               " -o model.db --cores 1 --batch 8 && "
                               "hpf-run model.db" DATA "--checkpoint own --resume --steps 9"),
                   2, "another model");
    assert_string_equal(command_ok("cksum own/*").out, before);
    free(before);
}

/* Users have such files. "Another data set" here means that dataset_digest has changed, which it
 * must not. "Another model" means that cnn.json now gives other units, so raise HPF_VERSION. */
static void a_checkpoint_of_format_1_resumes(void **state)
{
    (void)state;
    const char *run = "hpf-run cnn.db --data \"$F/cnn.npz\" --scale --no-shuffle --epochs 2 --json";
    command_ok("hpf-tune \"$F/cnn.json\"" PINNED
               " -o cnn.db --batch 8 --cores 1 && mkdir stored && "
               "cp \"$F/cnn.format1.ckpt\" stored/step-0000000003.ckpt");
    command_ok("%s --weights \"$F/cnn.initial.weights.h5\" --save whole.weights.h5", run);
    const json_t *resumed =
        command_json("%s --checkpoint stored --resume --save rest.weights.h5", run);
    assert_near(number_in(resumed, "resumed_at"), 3, 0);
    assert_int_equal(json_array_size(json_object_get(resumed, "epochs")), 2);
    assert_near(largest_difference("cnn", scratch_path("rest.weights.h5"),
                                   scratch_path("whole.weights.h5")),
                0, rounding);
}

static void divergence_spares_the_last_good_checkpoint(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/mlp.json\"" PINNED " -o wild.db --cores 1 --batch 8 --lr 1e4");
    struct outcome outcome = command_run("hpf-run wild.db --data \"$F/mlp.npz\" --epochs 100 "
                                         "--checkpoint wild --checkpoint-every 0");
    assert_outcome(outcome, 1, "not finite");
    assert_contains(outcome.err, "is kept");
    assert_false(file_exists(scratch_path("wild-1.weights.h5")));
    command_ok("hpf-run wild.db --data \"$F/mlp.npz\" --weights wild --evaluate --save "
               "spared.weights.h5");
    const char *spared = scratch_path("spared.weights.h5");
    assert_true(largest_difference("mlp", spared, "tests/fixtures/mlp.initial.weights.h5") > 1);
}

static void checkpoints_that_nobody_asked_for_go_when_the_run_is_done(void **state)
{
    (void)state;
    struct outcome outcome = command_ok("hpf-run pipe.db" DATA "--checkpoint-every 0");
    assert_contains(outcome.err, "pipe-1.checkpoints/step-0000000002.ckpt");
    assert_string_equal(command_ok("ls -d pipe-*").out, "pipe-1.weights.h5\n");
}

/* The epoch that Keras's EarlyStopping would restore, if it would end with the last. */
static int expected_best(const json_t *epochs, int patience)
{
    int best = 0;
    for (int e = 1; e < (int)json_array_size(epochs); e++) {
        assert_true(e - best <= patience);
        if (number_in(json_array_get(epochs, (size_t)e), "validation_loss") <
            number_in(json_array_get(epochs, (size_t)best), "validation_loss"))
            best = e;
    }
    assert_int_equal(json_array_size(epochs), best + 1 + patience);
    return best + 1;
}

#define HELD DATA "--validation-split 0.3 "

static void early_stopping_saves_the_best_epoch_also_after_resuming(void **state)
{
    (void)state;
    const json_t *run =
        command_json("hpf-run data.db" HELD "--epochs 5000 --patience 3 --save early.hpf --json");
    int best = expected_best(json_object_get(run, "epochs"), 3);
    assert_int_equal(number_in(run, "best_epoch"), best);
    command_ok("hpf-run data.db" HELD "--epochs %d --save plain.hpf", best);
    assert_near(difference("early.hpf", "plain.hpf"), 0, 0);

    command_ok("hpf-run data.db" HELD "--epochs %d --patience 3 --checkpoint patient", best + 1);
    assert_outcome(
        command_run("hpf-run pipe.db" HELD "--epochs 5000 --checkpoint patient --resume"), 2,
        "early stopping on val_loss");
    run = command_json("hpf-run pipe.db" HELD "--epochs 5000 --patience 3 --checkpoint patient "
                       "--resume --save again.hpf --json");
    assert_int_equal(json_array_size(json_object_get(run, "epochs")), best + 3);
    assert_near(difference("again.hpf", "plain.hpf"), 0, 0);
    assert_outcome(command_run("hpf-run data.db" DATA "--patience 1 --dry-run"), 2,
                   "needs a validation set");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_stops_a_run_that_then_resumes_exactly),
        cmocka_unit_test(another_layout_resumes_and_damage_falls_back),
        cmocka_unit_test(large_weights_travel_in_slices),
        cmocka_unit_test(another_run_cannot_use_the_folder),
        cmocka_unit_test(a_checkpoint_of_format_1_resumes),
        cmocka_unit_test(divergence_spares_the_last_good_checkpoint),
        cmocka_unit_test(checkpoints_that_nobody_asked_for_go_when_the_run_is_done),
        cmocka_unit_test(early_stopping_saves_the_best_epoch_also_after_resuming),
    };
    return cmocka_run_group_tests(tests, tune, NULL);
}
