/* A matrix product on plain matrices of any size, which simd/dense_rows.h computes.
 *
 * The right matrix is packed in panels, each as wide as a register tile. A *block* of them, for one
 * *slice* of the sum, stays in L2 while the rows of the left matrix go past it. A task is some rows
 * of the result in one *band* of its columns, so threads share nothing that they write. A long
 * sum with a small result, as in a weight gradient, is first cut into *parts*.
 *
 * A short sum with a large result may be *wide*: a task is then a few rows from end to end. Memory
 * serves such a run faster than it does the same lines in a block's width. */
#pragma once

#include "kernels/bf16.h"
#include "kernels/sums.h"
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
    float *column_sums; /* or NULL. Those of b are added here, if a is transposed and b is not */
    float *cache, *scratch;
    /* NULL, unless the plan is wide. Then c is the gradient of this update's weight, and each
     * task's part of it goes from the scratch to the update, and is not stored. */
    const struct joined_update *joined;
};

/* The longest sum that stays accurate, as a run of slices that are runs. */
enum { DENSE_MOST_DEPTH = SUM_RUN * SUM_RUN };

/* Tasks take the rows in groups of so many tiles. */
enum { GROUP_TILES = 2 };

struct dense_plan {
    const struct dense_loops *loops;
    bool cached; /* all of b is packed beforehand. Else each task packs its blocks as it goes */
    bool wide;   /* only if it is cached, and a is transposed */
    int threads;
    int parts;       /* of the sum. Each but the first has a result of its own in the scratch */
    int slice;       /* in terms */
    int block, band; /* in panels */
    struct task_sizes task_groups;
    size_t panel_floats, part_floats;
    /* A thread's scratch has rows of a, and then any block, or the result of a wide task. */
    size_t rows_floats, joined_stride, thread_floats;
    size_t cache_bytes, scratch_bytes;
};

/* For the product's sizes, and whether a is transposed. Only then may the sum have parts, so such
 * a product takes no ReLU. `bf16` may be NULL. The layout of the cache does not depend on the rows,
 * and the plan also serves a shorter sum. */
struct dense_plan dense_plan_for(const struct kernel_spec *spec, const struct bf16_loops *bf16,
                                 const struct dense_product *product, bool cached);

/* For a transposed a. Each product packs its own b into the cache, and has no bias or ReLU. */
struct dense_plan dense_plan_wide(const struct kernel_spec *spec, const struct bf16_loops *bf16,
                                  const struct dense_product *product);
