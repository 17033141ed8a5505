#include "kernels/bf16.h"

bool bf16_is_native(const struct simd *simd)
{
#if defined(__x86_64__)
    return simd->native_bf16 && __builtin_cpu_supports("avx512bf16");
#else
    return simd->native_bf16 != NULL;
#endif
}

const struct bf16_loops *bf16_best_loops(const struct simd *simd)
{
    return bf16_is_native(simd) ? simd->native_bf16 : simd->bf16;
}

const struct bf16_loops *bf16_loops_for(const struct kernel_spec *spec,
                                        struct kernel_traits *traits)
{
    if (spec->precision != PRECISION_BF16)
        return NULL;
    const struct bf16_loops *loops = bf16_best_loops(spec->simd);
    TEXT_SET(traits->implementation, loops->is_native ? "avx512_bf16" : KERNEL_EMULATED);
    return loops;
}
