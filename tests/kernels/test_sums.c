/* Long sums against the reference. The values are mostly equal and all positive, as on a plain
 * background. Their rounding errors then add up, where those of random values would cancel. */
#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/mask.h"
#include "graph/ops/movement.h"
#include "graph/ops/norm.h"
#include "graph/ops/pool.h"
#include "graph/ops/recurrent.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/element_reference.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/problem.h"
#include "tests/kernels/sequence_reference.h"
#include "tests/kernels/spatial_reference.h"

#include <stdlib.h>

extern const struct simd simd_base;

#define SHAPE(...)                                                                                 \
    {                                                                                              \
        COUNT_OF(((int[]){__VA_ARGS__})),                                                          \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

struct sum_case {
    const char *name, *op;
    reference_op *reference;
    int samples;
    struct shape in[3], out; /* those of rank 0 do not exist */
    const void *settings;
    int norm_group;                    /* 0 for all samples */
    void (*adjust)(struct problem *p); /* changes the values, if it is not NULL */
};

/* Otherwise the terms of gamma's gradient would cancel, and its size say nothing about theirs. */
static void correlate(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        p->out.gradient[i] = (float)(p->out.gradient[i] * p->in[0].values[i]);
}

/* Leaves the first sample far from all others. */
static void make_outlier(struct problem *p)
{
    correlate(p);
    for (size_t i = 0; i < shape_elements(input_shape(p, 0)); i++)
        p->in[0].values[i] = 1000;
}

static void make_two_ids(struct problem *p)
{
    for (size_t i = 0; i < p->in[0].count; i++)
        p->in[0].values[i] = i % 7 == 0;
}

/* So that a softmax's own gradient is large enough to be judged. */
static void raise_gradients(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        p->out.gradient[i] *= 1 << 20;
}

#define WINDOW(size)                                                                               \
    .window.axes = {{size, 1, 1, (size) / 2, (size) / 2}, {size, 1, 1, (size) / 2, (size) / 2}}
#define NORM .norm.scale = true, .norm.bias = true, .norm.epsilon = 1e-3
#define SETTINGS(op, ...)                                                                          \
    .settings = &(const struct op##_settings)                                                      \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define CONV(...) SETTINGS(conv, .bias = true, __VA_ARGS__)
#define POOL(...) SETTINGS(pool, .drops_axes = true, .window.axes = {__VA_ARGS__})

// clang-format off
static const struct sum_case cases[] = {
    {"conv over many images", "conv", reference_conv, 67, {SHAPE(64, 64, 1)}, SHAPE(64, 64, 2),
     CONV(WINDOW(3), .filters = 2)},
    {"conv over a large image", "conv", reference_conv, 1, {SHAPE(600, 600, 1)}, SHAPE(600, 600, 1),
     CONV(WINDOW(3), .filters = 1)},
    {"conv over blocks", "conv", reference_conv, 23, {SHAPE(50, 50, 8)}, SHAPE(50, 50, 8),
     CONV(WINDOW(1), .filters = 8)},
    {"conv over steps", "conv", reference_conv, 3, {SHAPE(11, 40, 40, 2)}, SHAPE(11, 40, 40, 8),
     CONV(WINDOW(1), .filters = 8)},
    {"conv over tiny images", "conv", reference_conv, 40000, {SHAPE(2, 2, 1)}, SHAPE(2, 2, 1),
     CONV(WINDOW(3), .filters = 1)},
    {"conv grouped", "grouped_conv", reference_conv, 1, {SHAPE(66000, 8)}, SHAPE(66000, 8),
     CONV(.window.axes = {{1, 1, 1}}, .filters = 8, .groups = 2)},
    {"conv transposed", "transposed_conv", reference_transposed, 5, {SHAPE(30000, 1)},
     SHAPE(60000, 2), CONV(.window.axes = {{2, 2, 1}}, .filters = 2, .sides = {60000})},
    {"conv depthwise", "depthwise_conv", reference_depthwise, 2, {SHAPE(150, 200, 2)},
     SHAPE(150, 200, 2), CONV(WINDOW(3))},
    {"conv depthwise 1-D", "depthwise_conv", reference_depthwise, 1, {SHAPE(30000, 8)},
     SHAPE(30000, 8), CONV(.window.axes = {{2, 1, 1, 1, 0}})},
    {"dense", "dense", reference_dense, 3, {SHAPE(30000, 2)}, SHAPE(30000, 8),
     SETTINGS(dense, .units = 8, .bias = true)},
    {"dense with one unit", "dense", reference_dense, 200000, {SHAPE(2)}, SHAPE(1),
     SETTINGS(dense, .units = 1, .bias = true)},
    {"pool 1-D", "average_pool", reference_average_pool, 1, {SHAPE(40000, 3)}, SHAPE(3),
     POOL({40000, 1, 1})},
    {"pool 2-D", "average_pool", reference_average_pool, 1, {SHAPE(120, 120, 8)}, SHAPE(8),
     POOL({120, 1, 1}, {120, 1, 1})},
    {"pool 3-D", "average_pool", reference_average_pool, 1, {SHAPE(100, 100, 2, 8)}, SHAPE(8),
     POOL({100, 1, 1}, {100, 1, 1}, {2, 1, 1})},
    {"batch norm over pixels", "batch_norm", reference_batch_norm, 1, {SHAPE(150, 150, 8)},
     SHAPE(150, 150, 8), SETTINGS(batch_norm, NORM), .adjust = correlate},
    {"batch norm over samples", "batch_norm", reference_batch_norm, 40000, {SHAPE(3)}, SHAPE(3),
     SETTINGS(batch_norm, NORM), .adjust = correlate},
    {"batch norm over groups", "batch_norm", reference_batch_norm, 40000, {SHAPE(2)}, SHAPE(2),
     SETTINGS(batch_norm, NORM), .norm_group = 2, .adjust = correlate},
    {"batch norm with an outlier", "batch_norm", reference_batch_norm, 4000, {SHAPE(3)}, SHAPE(3),
     SETTINGS(batch_norm, NORM), .adjust = make_outlier},
    {"sequence batch norm", "sequence_batch_norm", reference_batch_norm, 64, {SHAPE(500, 2)},
     SHAPE(500, 2), SETTINGS(batch_norm, NORM, .norm.axis = 1, .momentum = 0.999),
     .adjust = correlate},
    {"group norm", "group_norm", reference_group_norm, 1, {SHAPE(12000, 18)}, SHAPE(12000, 18),
     SETTINGS(group_norm, NORM, .groups = 3), .adjust = correlate},
    {"layer norm over rows", "layer_norm", reference_layer_norm, 2, {SHAPE(20000, 5)},
     SHAPE(20000, 5), SETTINGS(layer_norm, NORM, .norm.axis = 1, .function = "layer")},
    {"layer norm along a row", "layer_norm", reference_layer_norm, 1, {SHAPE(200003)},
     SHAPE(200003), SETTINGS(layer_norm, .norm.epsilon = 1e-3, .function = "layer")},
    {"layer norm along two rows", "layer_norm", reference_layer_norm, 1, {SHAPE(2, 17001)},
     SHAPE(2, 17001), SETTINGS(layer_norm, NORM, .norm.axis = 1, .function = "layer")},
    {"softmax", "softmax", reference_softmax, 1, {SHAPE(200003)}, SHAPE(200003),
     .adjust = raise_gradients},
    {"log softmax", "log_softmax", reference_softmax, 1, {SHAPE(200003)}, SHAPE(200003)},
    {"sum of rows", "sum", reference_reduction, 1, {SHAPE(12000, 19)}, SHAPE(19),
     SETTINGS(reduce, .scale = 0.25, .axes = 1)},
    {"sum of blocks", "sum", reference_reduction, 2, {SHAPE(9000, 2, 8)}, SHAPE(2),
     SETTINGS(reduce, .scale = 0.25, .axes = 5)},
    {"sum with many results", "sum", reference_reduction, 2, {SHAPE(270, 1030)}, SHAPE(1030),
     SETTINGS(reduce, .scale = 0.25, .axes = 1)},
    {"broadcast factor", "multiply", reference_merge, 1, {SHAPE(12000, 19), SHAPE(19)},
     SHAPE(12000, 19)},
    {"parameter", "parameter", reference_parameter, 12000, .out = SHAPE(19),
     SETTINGS(parameter, .shape = {19})},
    {"matmul to a row", "matmul", reference_matmul, 1, {SHAPE(1, 30000), SHAPE(30000, 3)},
     SHAPE(1, 3)},
    {"matmul to a long row", "matmul", reference_matmul, 1, {SHAPE(1, 520), SHAPE(520, 2050)},
     SHAPE(1, 2050)},
    {"matmul to a column", "matmul", reference_matmul, 1, {SHAPE(2050, 520), SHAPE(520, 1)},
     SHAPE(2050, 1)},
    {"embedding", "embedding", reference_embedding, 4, {SHAPE(8000)}, SHAPE(8000, 3),
     SETTINGS(embedding, .vocabulary = 2, .width = 3), .adjust = make_two_ids},
    {"embedding with many columns", "embedding", reference_embedding, 1, {SHAPE(500)},
     SHAPE(500, 260), SETTINGS(embedding, .vocabulary = 2, .width = 260), .adjust = make_two_ids},
    {"attention", "attention", reference_attention, 1,
     {SHAPE(1, 1), SHAPE(20000, 1), SHAPE(20000, 1)}, SHAPE(1, 1),
     SETTINGS(attention, .heads = 1, .key_heads = 1, .gain = 1)},
    {"attention that adds", "attention", reference_attention, 1,
     {SHAPE(1, 1), SHAPE(20000, 1), SHAPE(20000, 1)}, SHAPE(1, 1),
     SETTINGS(attention, .heads = 1, .key_heads = 1, .gain = 1, .additive = true)},
    {"recurrence", "simple_rnn", reference_recurrent, 1, {SHAPE(20000, 1)}, SHAPE(20000, 1),
     SETTINGS(recurrent, .bias = true, .gates = 1, .activation = "tanh",
              .gate_activation = "sigmoid", .returns_steps = true)},
};
// clang-format on

static struct graph graph_of(const struct sum_case *c, enum precision precision)
{
    struct graph graph = {.precision = precision};
    const struct draft d = {.graph = &graph, .op = c->op};
    for (int i = 0; i < COUNT_OF(c->in) && c->in[i].rank; i++)
        add_source(&d, c->in[i]);
    int inputs = add_reader(&d, c->out, c->settings)->input_count;
    graph_finish(&graph, c->norm_group ? c->norm_group : c->samples);
    for (int i = 0; i < inputs; i++)
        graph.tensors[i]->needs_gradient = true;
    return graph;
}

/* One in eight values stays random. */
static void flatten(double *values, size_t count, float level)
{
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] > 0.75 ? (float)(32 * values[i] - 24) : level;
}

static void check_kernel(struct problem *p, const struct kernel *kernel, const struct simd *simd,
                         int threads)
{
    int sizes[] = {p->batch.samples, p->batch.samples};
    struct harness *harness = harness_create(p->graph, kernel, simd, threads, sizes);
    /* oneDNN's convolutions add up to 30,000 of these pixels one by one. */
    if (text_starts_with(kernel->name, "onednn-"))
        harness_rules(harness)->tolerance = 5e-4;
    /* These round values of their own making too. */
    if (text_equal(kernel->name, "hpf-bf16"))
        harness_rules(harness)->tolerance = 0x1p-6;
    if (harness_uses_kernel(harness, PASS_FORWARD) || harness_uses_kernel(harness, PASS_WEIGHT))
        harness_check_step(harness, &p, 1, threads > 1);
    harness_destroy(harness);
}

static void check_kernels(const struct sum_case *c, enum precision precision)
{
    struct graph graph = graph_of(c, precision);
    struct problem *p = problem_create(&graph, &(struct dice){0}, c->samples, 0);
    for (int i = 0; i < p->unit->input_count; i++)
        flatten(p->in[i].values, p->in[i].count, 1.1F);
    flatten(p->out.gradient, p->out.count, 0.7F);
    if (c->adjust)
        c->adjust(p);
    if (precision == PRECISION_BF16)
        problem_round_to_bf16(p);
    problem_solve(p, c->reference);
    for (int k = 0; kernel_at(c->op, k); k++) {
        if (kernel_at(c->op, k)->precision != precision)
            continue;
        check_kernel(p, kernel_at(c->op, k), simd_select(0), 1);
        check_kernel(p, kernel_at(c->op, k), &simd_base, 2);
    }
    problem_destroy(p);
    graph_free(&graph);
}

static void test_case(void **state)
{
    const struct sum_case *c = *state;
    bool has_bf16 = false;
    for (int k = 0; kernel_at(c->op, k); k++)
        has_bf16 |= kernel_at(c->op, k)->precision == PRECISION_BF16;
    check_kernels(c, PRECISION_FLOAT32);
    if (has_bf16)
        check_kernels(c, PRECISION_BF16);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(cases)];
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[i] =
            (struct CMUnitTest){cases[i].name, test_case, .initial_state = (void *)&cases[i]};
    cmocka_set_test_filter(getenv("CASES"));
    return cmocka_run_group_tests_name("sums", tests, NULL, NULL);
}
