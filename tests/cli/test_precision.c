/* The precision, from a model's policy or the option to the weights, the database and the figures.
 */
#include "base/numbers.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TUNE "hpf-tune" BRIEF " --cores 1 --batch 8 --json "
#define STEP " --data \"$F/cnn.npz\" --scale --steps 2 --json"

static void assert_precision(const json_t *plan, const char *name)
{
    assert_string_equal(json_text(plan, "precision", ""), name);
}

static void bf16_has_its_own_costs_and_rounds_a_little(void **state)
{
    (void)state;
    assert_precision(command_json(TUNE "\"$F/cnn.json\" -o both.db"), "float32");
    assert_near(
        query_number("both.db", "SELECT count(*) FROM unit_costs WHERE kernel GLOB '*bf16'"), 0, 0);
    double exact = number_in(command_json("hpf-run both.db --checkpoint exact" STEP), "loss");
    assert_outcome(command_run(TUNE "\"$F/cnn.json\" -o no.db --from both.db --precision bf16"), 2,
                   "has no costs");
    assert_outcome(command_run(TUNE "\"$F/cnn.json\" -o both.db --kernels bf16"), 2,
                   "pass --precision bf16");

    assert_precision(
        command_json(TUNE "\"$F/cnn.json\" -o both.db --precision bf16 --kernels bf16"), "bf16");
    assert_near(
        query_number("both.db",
                     "SELECT min(forward_kernel GLOB '*bf16') FROM plan_units JOIN plans "
                     "USING (plan_id) WHERE precision = 'bf16' AND op IN ('conv', 'dense')"),
        1, 0);
    double rounded = number_in(command_json("hpf-run both.db --save m.hpf" STEP), "loss");
    assert_true(rounded != exact && fabs(rounded - exact) < 0x1p-7 * exact);
    assert_outcome(command_run("hpf-run both.db --checkpoint exact --resume" STEP), 2,
                   "precision float32, and this run has bf16");
    command_ok("mkdir old && cp \"$F/cnn.format1.ckpt\" old/step-0000000003.ckpt");
    assert_outcome(command_run("hpf-run both.db --checkpoint old --resume --no-shuffle" STEP), 2,
                   "precision float32, and this run has bf16");
    assert_precision(command_json(TUNE "m.hpf -o both.db"), "bf16");
    command_ok("hpf-plot both.db -o figures -f time --format svg && grep -rq 'in bf16' figures");
}

static void the_policy_is_the_default(void **state)
{
    (void)state;
    command_ok("echo '{\"class_name\": \"Sequential\", \"config\": {\"layers\": [{\"class_name\": "
               "\"Dense\", \"config\": {\"name\": \"d\", \"units\": 32, \"batch_input_shape\": "
               "[null, 32], "
               "\"dtype\": {\"class_name\": \"Policy\", \"config\": {\"name\": "
               "\"mixed_bfloat16\"}}}}]}}' >mixed.json");
    assert_precision(command_json(TUNE "mixed.json -o mixed.db --loss mse"), "bf16");
    assert_near(query_number("mixed.db",
                             "SELECT count(*) FROM plan_units JOIN unit_costs ON phase = 'forward' "
                             "AND kernel = forward_kernel WHERE implementation = 'emulated'"),
                0, 0);
    assert_precision(command_json(TUNE "mixed.json -o mixed.db --loss mse --precision float32"),
                     "float32");
}

/* One host has no link on which rounding pays, so the plan is changed by hand. The model has a
 * mask, which must cross whole. */
static void rounded_messages_change_the_loss_a_little(void **state)
{
    (void)state;
    const char *run = "hpf-run deep.db --data \"$F/encoder.npz\" --steps 3 --oversubscribe --json";
    command_ok("hpf-tune \"$F/encoder.json\" -o deep.db --batch 7 --precision bf16 --partitions 2 "
               "--schedule zb-v --replicas 1 --micro-batches 3" PINNED CROWDED);
    assert_near(query_number("deep.db", "SELECT max(sends_bf16) FROM plan_units"), 0, 0);
    double exact = number_in(command_json("%s", run), "loss");
    change_database("deep.db", "UPDATE plan_chunk SET rounds = 1");
    double rounded = number_in(command_json("%s", run), "loss");
    assert_true(rounded != exact && fabs(rounded - exact) < 0x1p-7 * exact);
    assert_near(number_in(command_json("%s", run), "loss"), rounded, 0);
}

static void messages_between_hosts_are_rounded_only_in_bf16(void **state)
{
    (void)state;
    for (int bf16 = 0; bf16 < 2; bf16++) {
        const char *precision = bf16 ? "bf16" : "float32";
        command_ok(TUNE "\"$F/cnn.json\" -o near.db --precision %s", precision);
        change_database("near.db", "UPDATE profile SET conversion_s = 1e-10");
        command_ok("rm -f far.db && hpf-tune \"$F/cnn.json\" -o far.db --from near.db --machine "
                   "stampede2 --nodes 2 --batch 512 "
                   "--partitions 2 --replicas 1 --threads 48 --cuts flatten --precision %s",
                   precision);
        assert_near(query_number("far.db", "SELECT max(sends_bf16) FROM plan_units"), bf16, 0);
    }
}

static void train_kept(const char *model, const char *weights)
{
    command_ok("hpf-run kept.db --data \"$F/%s.npz\" --scale --no-shuffle --oversubscribe "
               "--weights \"$F/%s.initial.weights.h5\" --save %s",
               model, model, weights);
}

/* These models fit anywhere, so the plans are changed by hand. */
static void tensors_that_wait_in_bf16_change_the_weights_a_little(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"resnet", "--partitions 1 --replicas 2"},
        {"mlp", "--partitions 1 --replicas 1 --micro-batches 2"},
        {"encoder", "--partitions 2 --replicas 1 --micro-batches 3 --schedule zb-h1"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *model = cases[i][0];
        command_ok(
            "hpf-tune \"$F/%s.json\" -o kept.db --batch 8 --precision bf16 %s" PINNED CROWDED,
            model, cases[i][1]);
        assert_near(query_number("kept.db", "SELECT max(keeps_bf16) FROM plan_units"), 0, 0);
        train_kept(model, "whole.weights.h5");
        change_database("kept.db", "UPDATE plan_chunk SET narrows = 1");
        train_kept(model, "narrow.weights.h5");
        char *initial = text_format("tests/fixtures/%s.initial.weights.h5", model);
        double moved = largest_difference(model, scratch_path("whole.weights.h5"), initial);
        double difference = largest_difference(model, scratch_path("narrow.weights.h5"),
                                               scratch_path("whole.weights.h5"));
        assert_true(difference > 0 && difference < 0x1p-7 * moved);
        free(initial);
        command_ok("rm kept.db");
    }
}

/* Eight tensors of 16 MiB wait. With recomputation ruled out, no timing decides. */
static void under_a_limit_they_take_as_little_memory_as_predicted(void **state)
{
    (void)state;
#define LAYER "{\"class_name\": \"Dense\", \"config\": {\"units\": 16, \"activation\": \"relu\""
    static const char model[] = "[" LAYER ", \"input_shape\": [32768, 2]}}, " LAYER "}}, " LAYER
                                "}}, " LAYER "}}, " LAYER "}}, " LAYER "}}, " LAYER "}}, " LAYER
                                "}}, {\"class_name\": \"Dense\", \"config\": {\"units\": 1}}]";
    const char *tune = "hpf-tune long.json -o long.db --cores 1 --batch 8 --micro-batches 1 "
                       "--recompute none --precision bf16" PINNED;
    const char *run = "hpf-run long.db --steps 2 --no-baselines --json";
    scratch_write("long.json", model, strlen(model));
    double predicted = number_in(command_json("%s --json", tune), "predicted_peak_bytes");
    assert_true(query_number("long.db", "SELECT conversion_s FROM profile") > 0);
    double measured = number_in(command_json("%s", run), "peak_bytes");
    assert_contains(command_ok("%s --memory %.0fM", tune, predicted / MIB - 16).out,
                    "(kept in bf16)");
    const json_t *narrow = command_json("%s", run);
    double saved = predicted - number_in(narrow, "predicted_peak_bytes");
    assert_true(saved > 16 * (double)MIB);
    assert_near(measured - number_in(narrow, "peak_bytes"), saved, saved / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bf16_has_its_own_costs_and_rounds_a_little),
        cmocka_unit_test(the_policy_is_the_default),
        cmocka_unit_test(rounded_messages_change_the_loss_a_little),
        cmocka_unit_test(messages_between_hosts_are_rounded_only_in_bf16),
        cmocka_unit_test(tensors_that_wait_in_bf16_change_the_weights_a_little),
        cmocka_unit_test(under_a_limit_they_take_as_little_memory_as_predicted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
