/* Counter-based random numbers: a value depends on its key and index alone, never on what was
 * drawn before, so every plan sees the same numbers. */
#pragma once

#include <stdint.h>

enum random_purpose {
    RANDOM_WEIGHTS = 1,
    RANDOM_SHUFFLE,
    RANDOM_DROPOUT,
    RANDOM_SYNTHETIC,
    RANDOM_SPLIT,
    RANDOM_AUGMENT
};

/* 64 random bits. They also serve as the key of a sub-stream. (The SplitMix64 finalizer.) */
static inline uint64_t random_bits(uint64_t key, uint64_t index)
{
    uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static inline uint64_t random_key(uint64_t seed, enum random_purpose purpose, uint64_t stream)
{
    return random_bits(random_bits(random_bits(0, seed), purpose), stream);
}

/* In [0, 1). */
static inline double random_uniform(uint64_t key, uint64_t index)
{
    return (double)(random_bits(key, index) >> 11) * 0x1p-53;
}

double random_normal(uint64_t key, uint64_t index);

/* Element `index` of a random permutation of 0..count-1, in constant memory. */
int64_t random_permuted(uint64_t key, int64_t index, int64_t count);
