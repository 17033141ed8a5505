/* Counter-based random numbers of 32 bits, cheap enough to draw for every value of a tensor and
 * again in the backward pass. simd/functions.h draws the same in vectors of any width. */
#pragma once

#include <stdint.h>

/* Turns `x`, an index or a vector of them, into random bits. */
#define RANDOM_SCRAMBLE(x, key)                                                                    \
    do {                                                                                           \
        (x) = (x)*0x9e3779b1U + (uint32_t)(key);                                                   \
        (x) = ((x) ^ (x) >> 16) * 0x21f0aaadU ^ (uint32_t)((key) >> 32);                           \
        (x) = ((x) ^ (x) >> 15) * 0x735a2d97U;                                                     \
        (x) ^= (x) >> 15;                                                                          \
    } while (0)

/* In [0, 1), in steps of 2^-24. */
static inline float random_fraction(uint64_t key, uint32_t index)
{
    RANDOM_SCRAMBLE(index, key);
    return (float)(index >> 8) * 0x1p-24F;
}
