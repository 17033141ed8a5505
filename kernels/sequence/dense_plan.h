/* A matrix product on plain matrices of any size, which simd/dense_rows.h computes.
 *
 * The right matrix is packed in panels, each as wide as a register tile. A *block* of them, for one
 * *slice* of the sum, stays in L2 while the rows of the left matrix go past it. A task is some rows
 * of the result in one *band* of its columns, so threads share nothing that they write. A long
 * sum with a small result, as in a weight gradient, is first cut into *parts*. */
#pragma once

#include "kernels/bf16.h"
#include "kernels/tasks.h"

struct dense_operand {
    const float *values;
    size_t stride;
    bool transposed;
};

/* c = finish(a b) */
struct dense_product {
    int rows, depth, columns;
    struct dense_operand a, b;
    float *c;
    size_t c_stride;
    struct finish finish;
    float *column_sums; /* or NULL. Those of b are added here, if b is not cached or transposed */
    float *cache, *scratch;
};

/* Tasks take the rows in groups of so many tiles. */
enum { GROUP_TILES = 2 };

struct dense_plan {
    const struct dense_loops *loops;
    bool cached; /* all of b is packed beforehand. Else each task packs its blocks as it goes */
    int threads;
    int parts;       /* of the sum. Each but the first has a result of its own in the scratch */
    int slice;       /* in terms */
    int block, band; /* in panels */
    struct task_sizes task_groups;
    size_t panel_floats, part_floats;
    size_t rows_floats, thread_floats; /* a thread's scratch has rows of a, and then any block */
    size_t cache_bytes, scratch_bytes;
};

/* For the product's sizes, and whether a is transposed. Only then may the sum have parts, so such
 * a product takes no ReLU. `bf16` may be NULL. The layout of the cache does not depend on the rows,
 * and the plan also serves a shorter sum. */
struct dense_plan dense_plan_for(const struct kernel_spec *spec, const struct bf16_loops *bf16,
                                 const struct dense_product *product, bool cached);
