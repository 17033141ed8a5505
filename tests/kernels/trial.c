#include "tests/kernels/trial.h"

extern const struct simd simd_base, simd_portable8, simd_portable16;

struct trial trial_draw(const struct op_case *op_case, int variant, int number)
{
    const struct simd *variants[TRIAL_VARIANTS] = {&simd_base, &simd_portable8, &simd_portable16,
                                                   simd_select(0)};
    struct trial trial = {.simd = variants[variant],
                          .dice = {(uint64_t)(1000 * number + 100 * variant)}};
    struct dice *dice = &trial.dice;
    trial.graph = case_draw(op_case, dice, trial.simd->lanes);
    trial.graph.precision = PRECISION_BF16; /* which allows every kernel */
    const struct shape *out = unit_shape(&trial.graph.units[trial.graph.unit_count - 1]);
    trial.sizes[0] = dice_roll(dice, 1, 2);
    trial.sizes[1] = dice_roll(dice, 3, out->rank == 1 ? 20 : 6);
    trial.threads = dice_roll(dice, 0, 5) ? dice_roll(dice, 1, 2) : 3;
    trial.adds = dice_roll(dice, 0, (1 << MAX_OPERANDS) - 1);
    return trial;
}

void trial_free(struct trial *trial)
{
    graph_free(&trial->graph);
}

struct harness *trial_harness(const struct trial *trial, const struct kernel *kernel)
{
    return harness_create(&trial->graph, kernel, trial->simd, trial->threads, trial->sizes);
}
