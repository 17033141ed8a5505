#include "kernels/engine/registry.h"

/* Each table ends with a row of zeros. Among the kernels of one op, the earlier is preferred. */
// clang-format off
#define KERNEL_FILES(X)                                                                            \
    X(conv_onednn) X(gemm) X(dense) X(winograd) X(dense_rows) X(dense_matmul) X(depthwise)         \
    X(average_pool) X(pool) X(adaptive_pool) X(resample) X(augment)                                \
    X(activation) X(rows) X(batch_norm) X(pooled_norm) X(merge) X(reduce)                          \
    X(norm_stages) X(norm_coefficients)                                                            \
    X(matmul) X(movement) X(noise) X(index) X(random)                                              \
    X(embedding) X(mask) X(attention) X(gate_inputs) X(recurrent) X(loss) X(whole_batch) \
    X(slab)
// clang-format on

#define DECLARATION(file) extern const struct kernel file##_kernels[];
#define ROW(file) file##_kernels,
KERNEL_FILES(DECLARATION)
static const struct kernel *const tables[] = {KERNEL_FILES(ROW)};

const struct kernel *kernel_at(const char *op, int index)
{
    for (enum precision precision = 0; precision < PRECISION_COUNT; precision++)
        for (int t = 0; t < COUNT_OF(tables); t++)
            for (const struct kernel *kernel = tables[t]; kernel->op; kernel++)
                if (kernel->precision == precision && (!op || text_equal(kernel->op, op)) &&
                    index-- == 0)
                    return kernel;
    return NULL;
}

const struct kernel *kernel_find(const char *op, const char *name)
{
    int index = 0;
    while (kernel_at(op, index) && !text_equal(kernel_at(op, index)->name, name))
        index++;
    return kernel_at(op, index);
}

extern const struct simd simd_base;

#if defined(__x86_64__)
extern const struct simd simd_avx2, simd_avx512;

const struct simd *simd_select(int lanes)
{
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (avx512 && (lanes == 0 || lanes >= simd_avx512.lanes))
        return &simd_avx512;
    if (avx2 && (lanes == 0 || lanes >= simd_avx2.lanes))
        return &simd_avx2;
    return &simd_base;
}
#else
const struct simd *simd_select(int lanes)
{
    (void)lanes;
    return &simd_base;
}
#endif
