/* One sample on many threads, against the reference. The cases' own samples are mostly too small
 * for a kernel to divide. */
#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/image.h"
#include "graph/ops/index.h"
#include "graph/ops/mask.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/pool.h"
#include "kernels/constraint.h"
#include "kernels/threads.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/problem.h"

#include <stdlib.h>

extern const struct simd simd_portable16;

struct large_case {
    const char *name, *op;
    struct shape in[2], out; /* an input of rank 0 does not exist */
    const void *settings;
    int vocabulary; /* of the last input */
};

// clang-format off
#define SHAPE(...) {COUNT_OF(((int[]){__VA_ARGS__})), {__VA_ARGS__}}
#define SETTINGS(op, ...) .settings = &(const struct op##_settings){__VA_ARGS__}
#define IMAGE SHAPE(19, 18, 48)
#define POINTS .window.axes = {{1, 1, 1}, {1, 1, 1}}
#define DRAWS .draws = {{-0.4, -0.1}, {-0.3, -0.2}}
#define WARP SETTINGS(augment, DRAWS, .fill_mode = "reflect", .interpolation = "bilinear")
#define TONE SETTINGS(augment, DRAWS, .clip = {-0.7, 0.9})

static const struct large_case cases[] = {
    {"sum to one value", "sum", {SHAPE(20011, 1)}, SHAPE(1),
     SETTINGS(reduce, .scale = 0.25, .axes = 1)},
    {"sum of rows", "sum", {SHAPE(500, 37)}, SHAPE(37), SETTINGS(reduce, .scale = 1, .axes = 1)},
    {"sum of blocks", "sum", {IMAGE}, SHAPE(48), SETTINGS(reduce, .scale = 1, .axes = 3)},
    {"sum of short loops", "sum", {SHAPE(3, 5, 2, 600)}, SHAPE(3, 2),
     SETTINGS(reduce, .scale = 1, .axes = 10)},
    {"largest of blocks", "extreme", {IMAGE}, SHAPE(48),
     SETTINGS(reduce, .axes = 3, .function = "max")},
    {"least of a row", "extreme", {SHAPE(2, 9001)}, SHAPE(2),
     SETTINGS(reduce, .axes = 2, .function = "min")},
    {"broadcast factor", "multiply", {IMAGE, SHAPE(1, 1, 48)}, IMAGE},
    {"slice", "slice", {IMAGE}, SHAPE(19, 18, 15),
     SETTINGS(slice, .axis = 2, .first = 1, .count = 15, .stride = 3)},
    {"cumulative sum", "cumsum", {SHAPE(200, 90)}, SHAPE(200, 90), SETTINGS(scan, .axis = 0)},
    {"batch sum", "batch_sum", {IMAGE}, IMAGE},
    {"dropout", "dropout", {SHAPE(30, 35, 32)}, SHAPE(30, 35, 32), SETTINGS(noise, .rate = 0.3)},
    {"mask", "mask", {SHAPE(9000, 2)}, SHAPE(9000), SETTINGS(mask, .rank = 1), .vocabulary = 2},
    {"masked average", "masked_average", {SHAPE(190, 90), SHAPE(190)}, SHAPE(90),
     SETTINGS(average, .axis = 0), .vocabulary = 2},
    {"adaptive max", "adaptive_max_pool", {IMAGE}, SHAPE(4, 5, 48),
     SETTINGS(adaptive_pool, POINTS, .sides = {4, 5})},
    {"adaptive average", "adaptive_average_pool", {IMAGE}, SHAPE(4, 5, 48),
     SETTINGS(adaptive_pool, POINTS, .sides = {4, 5})},
    {"crop", "random_crop", {SHAPE(21, 19, 48)}, IMAGE,
     SETTINGS(resample, POINTS, .sides = {19, 18}, .interpolation = "bilinear")},
    {"flip", "random_flip", {IMAGE}, IMAGE, SETTINGS(augment, DRAWS)},
    {"rotation", "random_rotation", {IMAGE}, IMAGE, WARP},
    {"contrast", "random_contrast", {IMAGE}, IMAGE, TONE},
    {"brightness", "random_brightness", {IMAGE}, IMAGE, TONE},
};
// clang-format on

static const int thread_counts[] = {5, 16};

static struct graph graph_of(const struct large_case *c)
{
    struct graph graph = {0};
    const struct draft d = {.graph = &graph, .op = c->op};
    int inputs = c->in[1].rank ? 2 : 1;
    for (int i = 0; i < inputs; i++)
        add_ids(&d, c->in[i], i == inputs - 1 ? c->vocabulary : 0);
    add_reader(&d, c->out, c->settings);
    graph_finish(&graph, 0);
    for (int i = 0; i < inputs - (c->vocabulary > 0); i++)
        graph.tensors[i]->needs_gradient = true;
    return graph;
}

static reference_op *reference_of(const char *op)
{
    int index = 0;
    while (!text_equal(case_at(index)->op, op))
        index++;
    return case_at(index)->reference;
}

static void test_case(void **state)
{
    const struct large_case *c = *state;
    struct graph graph = graph_of(c);
    struct problem *p = problem_create(&graph, &(struct dice){0}, 1, 0);
    problem_solve(p, reference_of(c->op));
    for (int t = 0; t < COUNT_OF(thread_counts); t++) {
        struct harness *harness =
            harness_create(&graph, kernel_at(c->op, 0), t ? simd_select(0) : &simd_portable16,
                           thread_counts[t], (int[]){1, 1});
        uint64_t bits = harness_check_step(harness, &p, 1, t);
        assert_int_equal(harness_check_step(harness, &p, 1, t), bits);
        harness_destroy(harness);
    }
    problem_destroy(p);
    graph_free(&graph);
}

/* Over each set of a weight's three axes. */
static void test_constraints_give_unit_norms(void **state)
{
    (void)state;
    enum { FIRST = 2, SECOND = 130, THIRD = 70, COUNT = FIRST * SECOND * THIRD };
    const struct weight_axes axes = {
        .count = 3, .sizes = {FIRST, SECOND, THIRD}, .keras_axes = {0, 1, 2}};
    struct dice dice = {0};
    float *values = NEW(float, COUNT);
    threads_start(thread_counts[0], NULL, NULL);
    for (int within = 1; within < 8; within++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = 1 + (float)dice_roll(&dice, 0, 9);
        constraint_apply(&(struct weight_rules){.constraint = "unit_norm", .axes = within}, axes,
                         values);
        double *squares = NEW(double, COUNT);
        for (int i = 0; i < COUNT; i++) {
            int norm = (within & 1 ? 0 : i / THIRD / SECOND * SECOND * THIRD) +
                       (within & 2 ? 0 : i / THIRD % SECOND * THIRD) + (within & 4 ? 0 : i % THIRD);
            squares[norm] += values[i] * values[i];
        }
        assert_near(squares[0], 1, 1e-5);
        for (int i = 0; i < COUNT; i++)
            assert_near(squares[i], squares[i] > 0, 1e-5);
        free(squares);
    }
    free(values);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(cases) + 1] = {
        cmocka_unit_test(test_constraints_give_unit_norms)};
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[1 + i] = (struct CMUnitTest){
            .name = cases[i].name, .test_func = test_case, .initial_state = (void *)&cases[i]};
    cmocka_set_test_filter(getenv("CASES"));
    return cmocka_run_group_tests_name("threads", tests, NULL, NULL);
}
