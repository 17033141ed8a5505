/* The data caches of one core, which kernels cut their work to fit. */
#pragma once

#include "base/arena.h"

enum { LINE_FLOATS = ARENA_ALIGNMENT / sizeof(float) };

size_t caches_l1_floats(void);
size_t caches_l2_floats(void);
