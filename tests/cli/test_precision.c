/* The precision, from a model's policy or the option to the weights, the database and the figures.
 */
#include "tests/cli/commands.h"

#include <math.h>

#define TUNE "hpf-tune --cores 1 --batch 8 --json "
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
    assert_precision(command_json(TUNE "m.hpf -o both.db"), "bf16");
    command_ok("hpf-plot both.db -o figures && grep -rq 'in bf16' figures");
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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(bf16_has_its_own_costs_and_rounds_a_little),
                                       cmocka_unit_test(the_policy_is_the_default)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
