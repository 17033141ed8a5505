/* Every kernel of every op, through the engine, against the reference. */
#include "tests/kernels/cases.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/problem.h"

extern const struct simd simd_base, simd_portable8, simd_portable16;

enum { MAX_KERNELS = 16 };

/* The first step has a large and a small micro-batch. The second, with new weights, has a small
 * one and an evaluation. */
struct trial {
    struct graph graph;
    const struct simd *simd;
    int sizes[2], threads, adds;
    struct problem *problems[4];
};

static void draw_trial(struct trial *trial, const struct op_case *op_case, struct dice *dice)
{
    trial->graph = case_draw(op_case, dice, trial->simd->lanes);
    const struct shape *out = &trial->graph.units[trial->graph.unit_count - 1].shape;
    trial->sizes[0] = dice_roll(dice, 1, 2);
    trial->sizes[1] = dice_roll(dice, 3, out->rank == 1 ? 20 : 6);
    trial->threads = dice_roll(dice, 0, 5) ? dice_roll(dice, 1, 2) : 3;
    trial->adds = dice_roll(dice, 0, (1 << MAX_OPERANDS) - 1);
    for (int i = 0; i < COUNT_OF(trial->problems); i++) {
        trial->problems[i] = problem_create(&trial->graph, dice, trial->sizes[i == 0], i / 2);
        trial->problems[i]->batch.training = i < 3;
        problem_solve(trial->problems[i], op_case->reference);
    }
}

/* Returns the passes that the kernel took, as bits. */
static int check_kernel(const struct trial *trial, const struct kernel *kernel)
{
    struct harness *harness =
        harness_create(&trial->graph, kernel, trial->simd, trial->threads, trial->sizes);
    int passes = 0;
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        passes |= harness_uses_kernel(harness, pass) << pass;
    if (passes) {
        uint64_t bits = harness_check_step(harness, trial->problems, 2, trial->adds);
        harness_check_step(harness, trial->problems + 2, 2, ~trial->adds);
        assert_int_equal(harness_check_step(harness, trial->problems, 2, trial->adds), bits);
    }
    harness_destroy(harness);
    return passes;
}

static void check_variant(const struct op_case *op_case, const struct simd *simd, int seed)
{
    int passes[MAX_KERNELS] = {0};
    for (int t = 0; t < op_case->trials; t++) {
        struct dice dice = {(uint64_t)(1000 * t + seed)};
        struct trial trial = {.simd = simd};
        draw_trial(&trial, op_case, &dice);
        for (int k = 0; kernel_at(op_case->op, k); k++) {
            assert_true(k < MAX_KERNELS);
            passes[k] |= check_kernel(&trial, kernel_at(op_case->op, k));
        }
        for (int i = 0; i < COUNT_OF(trial.problems); i++)
            problem_destroy(trial.problems[i]);
        graph_free(&trial.graph);
    }
    for (int i = 0; i < COUNT_OF(op_case->reaches) && op_case->reaches[i]; i++) {
        int k = 0;
        while (kernel_at(op_case->op, k) != kernel_find(op_case->op, op_case->reaches[i]))
            k++;
        assert_int_equal(passes[k], (1 << PASS_COUNT) - 1);
    }
}

static void test_case(void **state)
{
    const struct simd *variants[] = {&simd_base, &simd_portable8, &simd_portable16, simd_select(0)};
    for (int v = 0; v < COUNT_OF(variants); v++)
        check_variant(*state, variants[v], 100 * v);
}

int main(void)
{
    return cases_run("kernels", test_case);
}
