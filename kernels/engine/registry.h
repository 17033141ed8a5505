/* All kernels, and all variants of the vector loops. */
#pragma once

#include "kernels/kernel.h"

/* The kernels of an op in order of preference, or all if it is NULL. NULL past the last.
 * Those that read float32 come first. */
const struct kernel *kernel_at(const char *op, int index);
const struct kernel *kernel_find(const char *op, const char *name);

/* The widest variant with at most `lanes` lanes that this processor runs. 0 sets no limit. */
const struct simd *simd_select(int lanes);
