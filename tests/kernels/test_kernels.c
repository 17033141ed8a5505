/* Every kernel of every op, through the engine, against the reference. */
#include "graph/ops/norm_stages.h"
#include "tests/kernels/problem.h"
#include "tests/kernels/trial.h"

enum { MAX_KERNELS = 16 };

/* Returns the passes that the kernel took, as bits. */
static int check_kernel(const struct trial *trial, struct problem *const problems[],
                        const struct kernel *kernel)
{
    struct harness *harness = trial_harness(trial, kernel);
    int passes = harness_passes(harness);
    /* Attention and recurrence multiply values of their own making, which are rounded too.
     * That allows four roundings. test_bf16 holds their products to the usual tolerance. */
    if (text_equal(kernel->name, "hpf-bf16"))
        harness_rules(harness)->tolerance = 0x1p-6;
    /* So does a convolution with a stage of a batch norm. That could move a result across the
     * kink of its own ReLU, which the float32 kernels are left to show. */
    bool rounds_stage = kernel->precision == PRECISION_BF16 && unit_has_stage(problems[0]->unit);
    /* A dense unit with an activation multiplies dy by the slopes before it is rounded. */
    bool rounds_slopes =
        kernel->precision == PRECISION_BF16 && *problems[0]->unit->epilogue.activation.function;
    if (rounds_stage || rounds_slopes)
        harness_rules(harness)->tolerance = 0x1p-6;
    if (passes && !(rounds_stage && problems[0]->unit->epilogue.relu)) {
        uint64_t bits = harness_check_step(harness, problems, 2, trial->adds);
        harness_check_step(harness, problems + 2, 2, ~trial->adds);
        assert_int_equal(harness_check_step(harness, problems, 2, trial->adds), bits);
    }
    harness_destroy(harness);
    return passes;
}

/* The first step has a large and a small micro-batch. The second, with new weights, has a small
 * one and an evaluation. */
static void check_trial(const struct op_case *op_case, struct trial *trial, int *passes)
{
    struct problem *problems[4];
    for (int i = 0; i < COUNT_OF(problems); i++) {
        problems[i] = problem_create(&trial->graph, &trial->dice, trial->sizes[i == 0], i / 2);
        problems[i]->batch.training = i < 3;
        problem_solve(problems[i], op_case->reference);
    }
    enum precision solved = PRECISION_FLOAT32;
    for (int k = 0; kernel_at(op_case->op, k); k++) {
        assert_true(k < MAX_KERNELS);
        const struct kernel *kernel = kernel_at(op_case->op, k);
        /* A rounded dy would lose a small correction every time, and not just half the time. */
        bool rounds = kernel->precision != solved && !unit_has_stage(problems[0]->unit);
        for (int i = 0; rounds && i < COUNT_OF(problems); i++) {
            problem_round_to_bf16(problems[i]);
            problem_solve(problems[i], op_case->reference);
        }
        solved = kernel->precision;
        passes[k] |= check_kernel(trial, problems, kernel);
    }
    for (int i = 0; i < COUNT_OF(problems); i++)
        problem_destroy(problems[i]);
}

static void check_variant(const struct op_case *op_case, int variant)
{
    int passes[MAX_KERNELS] = {0};
    for (int t = 0; t < op_case->trials; t++) {
        struct trial trial = trial_draw(op_case, variant, t);
        check_trial(op_case, &trial, passes);
        trial_free(&trial);
    }
    for (int i = 0; i < COUNT_OF(op_case->reaches) && op_case->reaches[i]; i++) {
        int k = 0;
        while (kernel_at(op_case->op, k) != kernel_find(op_case->op, op_case->reaches[i]))
            k++;
        for (enum pass pass = 0; pass < PASS_COUNT; pass++)
            assert_int_equal(passes[k] >> pass & 1, kernel_at(op_case->op, k)->run[pass] != NULL);
    }
}

static void test_case(void **state)
{
    for (int variant = 0; variant < TRIAL_VARIANTS; variant++)
        check_variant(*state, variant);
}

int main(void)
{
    return cases_run("kernels", test_case, NULL);
}
