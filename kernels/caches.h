/* The data caches of one core, which kernels cut their work to fit. */
#pragma once

#include "base/arena.h"

enum { LINE_FLOATS = ARENA_ALIGNMENT / sizeof(float) };

size_t caches_l1_floats(void);
size_t caches_l2_floats(void);

/* At least `floats`, as an odd number of lines. Such a stride spreads over all sets of a cache. */
static inline size_t caches_odd_lines(size_t floats)
{
    return ((floats + LINE_FLOATS - 1) / LINE_FLOATS | 1) * LINE_FLOATS;
}
