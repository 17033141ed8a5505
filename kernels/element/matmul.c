/* Products of two tensors' last two axes, for each place of their equal leading axes. */
#include "base/numbers.h"
#include "kernels/sequence/dense_plan.h"
#include "kernels/sgemm.h"

#include <stdlib.h>

/* y = a b, da = dy b', and db = a' dy */
enum { PRODUCT_Y, PRODUCT_DA, PRODUCT_DB, PRODUCT_COUNT };

struct tensor_product {
    struct dense_product products[PRODUCT_COUNT]; /* without their addresses */
    bool has_plans;                               /* or else oneDNN multiplies */
    struct dense_plan plans[PRODUCT_COUNT];
    int count;  /* of each product in a call */
    int shares; /* the threads that each take whole products, or 1 if all share each */
    size_t thread_floats;
};

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct shape *a = kernel_input_shape(spec, 0);
    int m = a->dims[a->rank - 2];
    int k = shape_channels(a);
    int n = shape_channels(kernel_input_shape(spec, 1));
    size_t wide = (size_t)n;
    size_t deep = (size_t)k;
    struct tensor_product matmul = {
        .products =
            {{m, k, n, {.stride = deep}, {.stride = wide}, .c_stride = wide},
             {m, n, k, {.stride = wide}, {.stride = wide, .transposed = true}, .c_stride = deep},
             {k, m, n, {.stride = deep, .transposed = true}, {.stride = wide}, .c_stride = wide}},
        .count = spec->samples * (int)(shape_pixels(a) / (size_t)m)};
    matmul.shares = matmul.count >= spec->threads ? spec->threads : 1;
    traits->plain = traits->accumulates = true;
    *state = COPY(&matmul, 1);
    return true;
}

static bool create_planned(const struct kernel_spec *spec, struct kernel_traits *traits,
                           void **state)
{
    create(spec, traits, state);
    struct tensor_product *matmul = *state;
    struct kernel_spec each = *spec;
    each.threads /= matmul->shares;
    for (int p = 0; p < PRODUCT_COUNT; p++) {
        if ((p == PRODUCT_Y) != (spec->pass == PASS_FORWARD))
            continue;
        if (matmul->products[p].depth > DENSE_MOST_DEPTH)
            return false;
        matmul->plans[p] = dense_plan_for(&each, NULL, &matmul->products[p], false);
        matmul->thread_floats =
            MAX(matmul->thread_floats, matmul->plans[p].scratch_bytes / sizeof(float));
    }
    matmul->has_plans = true;
    traits->needs.scratch_bytes = (size_t)matmul->shares * matmul->thread_floats * sizeof(float);
    return true;
}

/* Product number `i` of its kind, from and to whole tensors. */
static void multiply(const struct tensor_product *matmul, int kind, size_t i, const float *a,
                     const float *b, float *c, bool adds, float *scratch)
{
    struct dense_product product = matmul->products[kind];
    product.a.values = a + i * (size_t)product.rows * (size_t)product.depth;
    product.b.values = b + i * (size_t)product.depth * (size_t)product.columns;
    product.c = c + i * (size_t)product.rows * (size_t)product.columns;
    product.finish.addend = adds ? product.c : NULL;
    product.scratch = scratch;
    sgemm_or_plan_run(matmul->has_plans ? &matmul->plans[kind] : NULL, &product);
}

static void run_share(const struct tensor_product *matmul, const struct kernel_call *call,
                      int share)
{
    const struct kernel_input *a = &call->in[0];
    const struct kernel_input *b = &call->in[1];
    float *scratch = (float *)call->scratch + (size_t)share * matmul->thread_floats;
    size_t end = (size_t)share_begin(matmul->count, matmul->shares, share + 1);
    for (size_t i = (size_t)share_begin(matmul->count, matmul->shares, share); i < end; i++) {
        if (!call->dy)
            multiply(matmul, PRODUCT_Y, i, a->x, b->x, call->y, false, scratch);
        if (call->dy && a->dx)
            multiply(matmul, PRODUCT_DA, i, call->dy, b->x, a->dx, a->adds, scratch);
        if (call->dy && b->dx)
            multiply(matmul, PRODUCT_DB, i, a->x, call->dy, b->dx, b->adds, scratch);
    }
}

/* Serves both passes. */
static void run(void *state, const struct kernel_call *call)
{
    const struct tensor_product *matmul = state;
    if (matmul->shares == 1) {
        run_share(matmul, call, 0);
        return;
    }
#pragma omp parallel for
    for (int share = 0; share < matmul->shares; share++)
        run_share(matmul, call, share);
}

const struct kernel matmul_kernels[] = {
    {.op = "matmul", .name = "onednn", .create = create, .run = {run, run}, .destroy = free},
    {.op = "matmul", .name = "gemm", .create = create_planned, .run = {run, run}, .destroy = free},
    {0},
};
