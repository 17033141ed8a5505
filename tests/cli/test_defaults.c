/* What the commands do when they are given no options. */
#include "base/tools.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"
#include "tests/data/data_files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int tune_once(void **state)
{
    (void)state;
    const json_t *plan = command_json("hpf-tune \"$F/resnet.json\" --batch 18 --json");
    assert_near(number_in(plan, "norm_group"), 18, 0);
    return 0;
}

static void batch_norm_takes_the_whole_batch(void **state)
{
    (void)state;
    command_ok("cp plan.db whole.db");
    assert_near(query_number("whole.db", "SELECT max(micro_batches) FROM plans"), 1, 0);
    assert_near(query_number("whole.db", "SELECT min(norm_group) FROM plans"), 18, 0);

    const char *run = "--data \"$F/resnet.npz\" --scale --steps 1 --json";
    double whole = number_in(command_json("hpf-run whole.db %s", run), "loss");
    command_ok("hpf-tune \"$F/resnet.json\" --batch 18 --norm-group 16 --cores 1 -o groups.db");
    double grouped = number_in(command_json("hpf-run groups.db %s", run), "loss");
    assert_true(fabs(grouped - whole) > 10 * rounding);
}

static void pins_that_need_groups_are_refused_with_the_option(void **state)
{
    (void)state;
    assert_outcome(command_run("hpf-tune \"$F/resnet.json\" -o no.db --micro-batches 2"), 2,
                   "--norm-group N");
    assert_outcome(command_run("hpf-tune \"$F/resnet.json\" -o no.db --batch 4 --replicas 5"), 2,
                   "the batch has only 4 samples");
}

static void the_tuner_says_what_groups_would_gain(void **state)
{
    (void)state;
    command_ok("cp plan.db even.db");
    change_database("even.db",
                    "UPDATE unit_cost SET seconds = iif(phase = 'update', 1e-6, 1e-4 * samples);"
                    "UPDATE unit_cost SET split_s = seconds, accumulate_s = 0, each_step_s = 0");
    const char *tune =
        "hpf-tune \"$F/resnet.json\" -o many.db --from even.db --machine frontera --batch 4096 "
        "--partitions 4 --replicas 1 --threads 1";
    assert_outcome(command_run("%s", tune), 0,
                   "as fast (simulated), but change what is learned; --norm-group 16 asks");
}

static void a_float32_rate_is_shown_short_and_kept_exact(void **state)
{
    (void)state;
    assert_outcome(command_run("hpf-tune \"$F/mlp.json\" -o rate.db --batch 4 --cores 1 "
                               "--lr 0.0010000000474974513 --momentum 0.1234567891"),
                   0, "learning_rate=0.001 momentum=0.1234567891");
    assert_near(
        query_number("rate.db", "SELECT optimizer GLOB '*=0.0010000000474974513 *' FROM search"), 1,
        0);
}

static void an_unknown_initializer_needs_weights(void **state)
{
    (void)state;
    command_ok("sed s/GlorotUniform/Mine/g \"$F/mlp.json\" > mine.json");
    const char *tune = "hpf-tune mine.json -o mine.db --batch 4 --cores 1";
    const char *train = "hpf-run mine.db --data \"$F/mlp.npz\" --scale --steps 1";
    assert_outcome(command_run("%s", tune), 0, "Mine, so training must be given weights");
    assert_outcome(command_run("%s", train), 2, "cannot run the initializer of the kernel");
    command_ok("hpf-run mine.db --steps 1 --no-baselines");
    command_ok("%s --weights \"$F/mlp.initial.weights.h5\"", train);
    command_ok("%s --replace 'Dense=Dense(kernel_initializer=he_normal)' && %s", tune, train);
}

static void threads_still_have_a_core_each_after_the_run(void **state)
{
    (void)state;
    if (query_number("plan.db", "SELECT cores FROM search") < 2)
        skip();
    command_ok("cp plan.db all.db && hpf-tune \"$F/cnn.json\"" PINNED
               " -o all.db --batch 8 --threads 2 --replicas 1 "
               "--partitions 1 && OMP_PROC_BIND=master hpf-run all.db --steps 3 --no-baselines");
    assert_near(query_number("all.db", "SELECT timed FROM runs ORDER BY run_id DESC"), 1, 0);
    assert_near(query_number("all.db", "SELECT cpus GLOB '*[,-]*' FROM ranks ORDER BY run_id DESC"),
                1, 0);
}

static void a_host_file_from_windows_works(void **state)
{
    (void)state;
    const char hosts[] = "\xef\xbb\xbf# ours\r\nlocalhost slots=1\r\n";
    scratch_write("hosts", hosts, strlen(hosts));
    const json_t *plan =
        command_json("hpf-tune \"$F/mlp.json\" --batch 8 --hostfile hosts -o hosts.db --json");
    assert_near(number_in(plan, "search_cores"), 1, 0);

    const json_t *run = command_json("hpf-run hosts.db --steps 1000 --dry-run --json");
    assert_near(number_in(run, "steps"), 1000, 0);
    assert_near(number_in(run, "predicted_training_s") / number_in(run, "predicted_step_s"), 1000,
                1e-3);
}

/* Of a Dense layer that passes its inputs on. Row r has its largest input at r % 4, and all are
 * positive. */
static double accuracy_of(int units, const char *activation, const char *labels)
{
    struct text text = {0};
    text_append(&text,
                "[{\"class_name\": \"Dense\", \"config\": {\"units\": %d, \"activation\": \"%s\", "
                "\"kernel_initializer\": \"Identity\", \"input_shape\": [10]}}]",
                units, activation);
    scratch_write("judged.json", text.chars, strlen(text.chars));
    free(text.chars);
    float x[8][10];
    uint8_t y[8];
    for (int r = 0; r < 8; r++) {
        for (int i = 0; i < 10; i++)
            x[r][i] = i == r % 4 ? 2.5F : 0.5F;
        y[r] = (uint8_t)(labels[r] - '0');
    }
    const char *data = NPZ((struct stored){"x_train", "<f4", "8, 10", x, sizeof x},
                           (struct stored){"y_train", "|u1", "8,", y, sizeof y});
    command_ok("hpf-tune judged.json" PINNED
               " --loss binary_crossentropy --batch 8 --cores 1 -o judged.db");
    const json_t *run = command_json("hpf-run judged.db --data '%s' --epochs 1 --json", data);
    return number_in(json_array_get(json_member(run, "epochs"), 0), "accuracy");
}

static void accuracy_goes_by_the_output_as_in_keras(void **state)
{
    (void)state;
    assert_near(accuracy_of(1, "softmax", "01010101"), 0.5, 0);
    assert_near(accuracy_of(10, "sigmoid", "01999999"), 0.25, 0);
}

static void a_missing_mpirun_is_named(void **state)
{
    (void)state;
    char *mpirun = tools_find("mpirun");
    bool built_in = *mpirun == '/';
    free(mpirun);
    if (built_in)
        skip();
    assert_outcome(command_run("PATH=$HPF_BIN hpf-tune \"$F/mlp.json\" -o none.db"), 1,
                   "cannot run mpirun");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batch_norm_takes_the_whole_batch),
        cmocka_unit_test(pins_that_need_groups_are_refused_with_the_option),
        cmocka_unit_test(the_tuner_says_what_groups_would_gain),
        cmocka_unit_test(a_float32_rate_is_shown_short_and_kept_exact),
        cmocka_unit_test(an_unknown_initializer_needs_weights),
        cmocka_unit_test(threads_still_have_a_core_each_after_the_run),
        cmocka_unit_test(accuracy_goes_by_the_output_as_in_keras),
        cmocka_unit_test(a_missing_mpirun_is_named),
        cmocka_unit_test(a_host_file_from_windows_works),
    };
    return cmocka_run_group_tests(tests, tune_once, NULL);
}
