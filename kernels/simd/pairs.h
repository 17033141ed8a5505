/* Pairs of bfloat16, one pair in each lane of a vec. Such a vec may be moved and shuffled, but is
 * no operand of float arithmetic. These are the only functions that know the instructions. */
#pragma once

#include "kernels/simd/vector.h"

typedef uint32_t vec_pair_bits __attribute__((vector_size(LANES * sizeof(float))));

#if LANES == 16 && defined(__AVX512BF16__) && defined(__AVX512BW__)
#include <immintrin.h>

enum { PAIRS_ARE_NATIVE = true };

/* Lane i is low[i] and high[i], each rounded to nearest even. Subnormal numbers become zero. */
INLINE vec pairs_of(vec low, vec high)
{
    __m512bh low_then_high = _mm512_cvtne2ps_pbh(high, low);
    vec_bits halves = vec_lanes() | (vec_lanes() + LANES) << 16;
    return (vec)_mm512_permutexvar_epi16((__m512i)halves, (__m512i)low_then_high);
}

/* sum + a.high * b.high + a.low * b.low, in float32 and in that order. */
INLINE vec pairs_multiply_add(vec sum, vec a, vec b)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#else
enum { PAIRS_ARE_NATIVE = false };

/* In the upper half of each lane. A NaN stays one, whatever its lower half holds. */
INLINE vec_pair_bits pairs_rounded(vec value)
{
    vec_pair_bits bits = (vec_pair_bits)value;
    vec_bits magnitude = (vec_bits)value & INT32_MAX;
    vec_pair_bits is_nan = (vec_pair_bits)(magnitude > 0x7f800000);
    vec_pair_bits is_subnormal = (vec_pair_bits)(magnitude < 0x00800000);
    bits += (0x7fff + (bits >> 16 & 1)) & ~is_nan;
    return (bits | (is_nan & 0x00400000)) & ~(is_subnormal >> 1) & 0xffff0000;
}

INLINE vec pairs_of(vec low, vec high)
{
    return (vec)(pairs_rounded(high) | pairs_rounded(low) >> 16);
}

INLINE vec pairs_multiply_add(vec sum, vec a, vec b)
{
    sum += (vec)((vec_pair_bits)a & 0xffff0000) * (vec)((vec_pair_bits)b & 0xffff0000);
    return sum + (vec)((vec_pair_bits)a << 16) * (vec)((vec_pair_bits)b << 16);
}
#endif

INLINE vec pairs_low(vec pairs)
{
    return (vec)((vec_pair_bits)pairs << 16);
}

INLINE vec pairs_high(vec pairs)
{
    return (vec)((vec_pair_bits)pairs & 0xffff0000);
}

INLINE vec pairs_all(const float *word)
{
    uint32_t bits = 0;
    memcpy(&bits, word, sizeof bits);
    return (vec)((vec_pair_bits){0} + bits);
}

/* Of two whole vectors that are `gap` floats apart, or of one and zeros. */
INLINE vec pairs_load(const float *from, size_t gap, bool has_second)
{
    return pairs_of(vec_load(from, LANES), has_second ? vec_load(from + gap, LANES) : (vec){0});
}
