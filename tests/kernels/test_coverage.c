/* No op and no kernel escapes test_kernels. */
#include "graph/ops/builder.h"
#include "kernels/bf16.h"
#include "tests/kernels/trial.h"

static void test_every_op_has_a_case_and_a_kernel(void **state)
{
    (void)state;
    for (int i = 0; op_at(i); i++) {
        const char *op = op_at(i)->name;
        int c = 0;
        while (case_at(c) && !text_equal(case_at(c)->op, op))
            c++;
        if (!case_at(c) || !kernel_at(op, 0))
            fail_msg("%s has no %s", op, case_at(c) ? "kernel" : "case");
    }
}

/* As bits: the passes that the kernel takes in test_kernels. It stops once it has `wanted`. */
static int passes_taken(const struct kernel *kernel, int wanted)
{
    int passes = 0;
    for (int c = 0; case_at(c); c++) {
        int trials = text_equal(case_at(c)->op, kernel->op) ? case_at(c)->trials : 0;
        for (int i = 0; i < trials * TRIAL_VARIANTS && passes != wanted; i++) {
            struct trial trial = trial_draw(case_at(c), i % TRIAL_VARIANTS, i / TRIAL_VARIANTS);
            struct harness *harness = trial_harness(&trial, kernel);
            passes |= harness_passes(harness);
            harness_destroy(harness);
            trial_free(&trial);
        }
    }
    return passes;
}

static void test_every_pass_of_every_kernel_runs(void **state)
{
    (void)state;
    for (int k = 0; kernel_at(NULL, k); k++) {
        const struct kernel *kernel = kernel_at(NULL, k);
        assert_non_null(op_find(kernel->op));
        assert_ptr_equal(kernel_find(kernel->op, kernel->name), kernel);
        int wanted = 0;
        for (enum pass pass = 0; pass < PASS_COUNT; pass++)
            wanted |= (kernel->run[pass] != NULL) << pass;
        int missed = wanted & ~passes_taken(kernel, wanted);
        /* Where oneDNN has only its slow reference for this processor, the engine avoids it. Which
         * ops it has in bfloat16, beyond plain convolution, depends on its version too. */
        bool has_instructions =
            kernel->precision == PRECISION_BF16
                ? bf16_is_native(simd_select(0)) && text_equal(kernel->op, "conv")
                : simd_select(0)->lanes >= 8;
        bool may_lack = text_starts_with(kernel->name, "onednn") && !has_instructions;
        for (enum pass pass = 0; pass < PASS_COUNT && !may_lack; pass++)
            if (missed >> pass & 1)
                fail_msg("no case runs the %s pass of %s on %s", pass_names[pass], kernel->op,
                         kernel->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_op_has_a_case_and_a_kernel),
                                       cmocka_unit_test(test_every_pass_of_every_kernel_runs)};
    return cmocka_run_group_tests_name("coverage", tests, NULL, NULL);
}
