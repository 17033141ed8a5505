/* The data caches of one core, which kernels cut their work to fit. */
#pragma once

#include "base/arena.h"
#include "base/numbers.h"

enum { LINE_FLOATS = ARENA_ALIGNMENT / sizeof(float) };

size_t caches_l1_floats(void);
size_t caches_l2_floats(void);

/* The length of equal parts of `total` that are at most `most` long, and at least 1. */
static inline int equal_part_length(int total, size_t most)
{
    return divide_up(total, divide_up(total, (int)MAX(MIN(most, (size_t)total), 1)));
}

/* At least `floats`, as an odd number of lines. Such a stride spreads over all sets of a cache. */
static inline size_t caches_odd_lines(size_t floats)
{
    return ((floats + LINE_FLOATS - 1) / LINE_FLOATS | 1) * LINE_FLOATS;
}
