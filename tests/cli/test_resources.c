/* What a run asks of the heap, of memory and of the disk. tests/instrumented/ does the counting. */
#include "base/file.h"
#include "base/numbers.h"
#include "tests/cli/commands.h"
#include "tests/data/data_files.h"

#include <stdlib.h>
#include <string.h>

#define INSTRUMENTED "\"$HPF_BIN/../tests/instrumented/hpf-run\""

static void reset_count(void)
{
    scratch_write("count", &(int64_t){0}, sizeof(int64_t));
}

static int64_t read_count(void)
{
    int64_t count = 0;
    assert_true(file_read_start(scratch_path("count"), &count, sizeof count));
    return count;
}

static int64_t allocations_in(const char *options, int steps)
{
    reset_count();
    command_ok("COUNTED_ALLOCATIONS=$PWD/count " INSTRUMENTED " steps.db %s --steps %d", options,
               steps);
    return read_count();
}

/* Lists of step times grow now and then, and progress is reported, so the counts are not equal. */
static void assert_steps_allocate_nothing(const char *tuning, const char *options)
{
    const int more_steps = 400;
    command_ok("rm -f steps.db; hpf-tune" PINNED CROWDED " -o steps.db --batch 4 --norm-group 1 %s",
               tuning);
    if (strstr(tuning, "bf16"))
        change_database("steps.db", "UPDATE plan_chunk SET narrows = 1");
    command_ok("cp steps.db fresh.db");
    int64_t few = allocations_in(options, 20);
    command_ok("cp fresh.db steps.db");
    int64_t many = allocations_in(options, 20 + more_steps);
    assert_true(few > 100);
    assert_between(many - few, -more_steps / 2, more_steps / 2);
}

static void a_step_allocates_nothing(void **state)
{
    (void)state;
    static const char *const tunings[] = {
        "\"$F/resnet.json\" --partitions 2 --replicas 1 "
        "--micro-batches 2 --threads 1 --recompute all",
        "\"$F/tagger.json\" --partitions 1 --replicas 2 "
        "--threads 1 --optimizer adam --global-clip-norm 1 --shard on",
        "\"$F/encoder.json\" --precision bf16", "\"$F/tangled.json\""};
    for (int i = 0; i < COUNT_OF(tunings); i++)
        assert_steps_allocate_nothing(tunings[i], "--no-baselines");

    static const char model[] = "[{\"class_name\": \"Conv2D\", \"config\": {\"filters\": 1, "
                                "\"kernel_size\": 1, \"input_shape\": [2, 2, 1]}}]";
    static float images[2000][4];
    scratch_write("dot.json", model, strlen(model));
    char *options =
        text_format("--flip --data '%s'",
                    NPZ((struct stored){"x_train", "<f4", "2000, 2, 2, 1", images, sizeof images},
                        (struct stored){"y_train", "<f4", "2000, 2, 2, 1", images, sizeof images}));
    assert_steps_allocate_nothing("dot.json", options);
    free(options);
}

/* One model's memory is mostly activations, and the other's weights and their state. The bound is
 * the one in docs/cost-model.md. */
static void predicted_memory_is_what_a_rank_uses(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    static const char *const models[][2] = {
        {"long.json", "[{\"class_name\": \"Dense\", \"config\": {\"units\": 16, \"activation\": "
                      "\"tanh\", \"input_shape\": [65536, 4]}},"
                      "{\"class_name\": \"Dense\", \"config\": {\"units\": 16, \"activation\": "
                      "\"tanh\"}}, {\"class_name\": \"Dense\", \"config\": {\"units\": 1}}]"},
        {"wide.json", "[{\"class_name\": \"Dense\", \"config\": {\"units\": 4096, \"input_shape\": "
                      "[2048]}}, {\"class_name\": \"Dense\", \"config\": {\"units\": 2}}]"}};
    static const char *const tunings[] = {
        "long.json --partitions 1 --replicas 1 --micro-batches 1",
        "long.json --partitions 2 --replicas 1 --micro-batches 4 --schedule gpipe",
        "wide.json --partitions 1 --replicas 2 --micro-batches 1 --optimizer adam --shard off",
        "wide.json --partitions 1 --replicas 2 --micro-batches 1 --optimizer adam --shard on"};
    for (int i = 0; i < COUNT_OF(models); i++)
        scratch_write(models[i][0], models[i][1], strlen(models[i][1]));
    for (int i = 0; i < COUNT_OF(tunings); i++) {
        command_ok("hpf-tune" PINNED CROWDED " -o memory.db --batch 8 %s", tunings[i]);
        const json_t *run = command_json("hpf-run memory.db --steps 2 --no-baselines --json");
        double measured = number_in(run, "peak_bytes");
        assert_true(measured > 100 * (double)MIB);
        assert_near(number_in(run, "predicted_peak_bytes"), measured,
                    MAX(0.05 * measured, 16 * (double)MIB));
    }
}

#define RESUME "plan.db --data \"$F/mlp.npz\" --checkpoint kept --resume --save model.keras --json"

static bool saved_as_in(const char *folder)
{
    return command_run("cmp trial/model.keras %s/model.keras", folder).status == 0;
}

/* Goes on from the folder `first` to what `second` holds. Returns whether the command failed. */
static bool assert_nothing_lost(int64_t failing, double first_steps)
{
    reset_count();
    struct outcome outcome = command_run(
        "rm -rf trial && cp -r first trial && export COUNTED_WRITES=$PWD/count && cd trial && "
        "FAILING_FOLDER=$(pwd -P) FAILING_WRITE=%d " INSTRUMENTED " " RESUME " --epochs 2",
        (int)failing);
    if (outcome.status && (outcome.status > 2 || !strstr(outcome.err, "space")))
        fail_msg("write %d: exit status %d: %s", (int)failing, outcome.status, outcome.err);
    bool failed = outcome.status != 0;
    bool only_saving_failed = outcome.status == 1 && strstr(outcome.err, "model.keras");
    bool has_checkpoint = failed ? only_saving_failed : !strstr(outcome.err, "has no checkpoint");
    bool has_record = !failed || strstr(outcome.err, "will record it");

    assert_true(saved_as_in("second") || (failed && saved_as_in("first")));
    assert_near(
        query_number("trial/plan.db", "SELECT integrity_check = 'ok' FROM pragma_integrity_check"),
        1, 0);

    const json_t *again =
        command_json("cd trial && rm model.keras && hpf-run " RESUME " --epochs 2");
    assert_between(number_in(again, "resumed_at"), (1 + has_checkpoint) * first_steps,
                   2 * first_steps);
    assert_true(saved_as_in("second"));
    assert_between(query_number("trial/plan.db", "SELECT count(*) FROM runs WHERE status = 'done'"),
                   2 + has_record, 3);
    return failed;
}

/* Fails the first write, then the second, and so on until a run has no write of that number. */
static void a_failed_write_loses_nothing(void **state)
{
    (void)state;
    const json_t *first =
        command_json("mkdir first && cd first && hpf-tune \"$F/mlp.json\" --batch 8 --cores 1 "
                     "--optimizer adam >&2 && hpf-run " RESUME " --epochs 1");
    double first_steps = number_in(first, "steps");
    command_ok("cp -r first second && cd second && hpf-run " RESUME " --epochs 2");
    int failures = 0;
    for (int64_t failing = 1; failing == 1 || read_count() >= failing - 1; failing++)
        failures += assert_nothing_lost(failing, first_steps);
    assert_true(failures >= 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_allocates_nothing),
        cmocka_unit_test(predicted_memory_is_what_a_rank_uses),
        cmocka_unit_test(a_failed_write_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
