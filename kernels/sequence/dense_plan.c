#include "kernels/sequence/dense_plan.h"

#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/sums.h"
#include "kernels/threads.h"

/* The groups of rows in a task. Each task reads all its blocks into L2, or packs them. */
enum { LEAST_GROUPS = 2, LEAST_PACKING_GROUPS = 4, MOST_GROUPS = 16 };

/* Packing is a small part of a task with so many results. A thread should have several such, since
 * its last ones are cut up. */
enum { TASK_RESULTS = 256 * 256, THREAD_TASKS = 4, LEAST_PART_SLICES = 2 };

static int parts_for(const struct dense_product *product, int threads, int slice)
{
    if (!product->a.transposed || threads == 1)
        return 1;
    double wanted =
        (double)threads * THREAD_TASKS * TASK_RESULTS / product->rows / product->columns;
    int most = MIN(product->depth / (LEAST_PART_SLICES * slice), threads * THREAD_TASKS);
    return (int)MAX(MIN(wanted, most), 1);
}

/* Each thread reads the least of both matrices if its share of the result is square. */
static int bands_for(const struct dense_product *product, int threads)
{
    double bands = round(sqrt((double)threads * product->columns / product->rows));
    return (int)MAX(MIN(bands, threads), 1);
}

static int threads_for(const struct dense_product *product, int threads)
{
    size_t rows = (size_t)product->rows;
    size_t columns = (size_t)product->columns;
    return threads_pay_off(rows * columns + (rows + columns) * (size_t)product->depth) ? threads
                                                                                       : 1;
}

/* A tile's rows of a get up to half of L1. A block gets half of L2, or shares that with the values
 * that the next will be packed from. A step of a sum has one term, or two in bfloat16, where slices
 * begin at whole groups of terms. */
struct dense_plan dense_plan_for(const struct kernel_spec *spec, const struct bf16_loops *bf16,
                                 const struct dense_product *product, bool cached)
{
    size_t lanes = (size_t)spec->simd->lanes;
    size_t tile_rows = (size_t)spec->simd->plain_tile.rows;
    size_t width = (size_t)spec->simd->plain_tile.columns * lanes;
    size_t terms = bf16 ? 2 : 1;
    size_t group = bf16 ? 2 * lanes : 1;
    size_t most_steps = cached ? caches_l1_floats() / 2 / tile_rows : SUM_RUN;
    size_t block_floats = caches_l2_floats() / (cached ? 2 : 4);
    /* A shorter slice is better than a second band, which would read a again. */
    size_t one_band = block_floats / round_up((size_t)product->columns, width);
    if (product->a.transposed && one_band >= most_steps / 2)
        most_steps = MIN(most_steps, one_band);
    struct dense_plan plan = {
        .loops = bf16 ? &bf16->dense : spec->simd->dense,
        .cached = cached,
        .threads = threads_for(product, spec->threads),
        .slice =
            (int)round_up((size_t)equal_part_length(product->depth, most_steps * terms), group)};
    size_t steps = (size_t)plan.slice / terms;

    plan.parts = parts_for(product, plan.threads, plan.slice);
    int panels = divide_up(product->columns, (int)width);
    plan.band = divide_up(panels, bands_for(product, divide_up(plan.threads, plan.parts)));
    plan.block = equal_part_length(plan.band, block_floats / (steps * width));
    plan.band = cached ? plan.band : plan.block;
    int groups = divide_up(product->rows, GROUP_TILES * (int)tile_rows);
    plan.task_groups = cached ? (struct task_sizes){LEAST_GROUPS, MOST_GROUPS, groups}
                              : (struct task_sizes){LEAST_PACKING_GROUPS, groups, groups};

    size_t panel_steps = cached ? round_up((size_t)product->depth, group) / terms : steps;
    plan.panel_floats = caches_odd_lines(panel_steps * width);
    plan.rows_floats = GROUP_TILES * tile_rows * caches_odd_lines(steps) + LINE_FLOATS;
    plan.thread_floats = plan.rows_floats + (cached ? 0 : (size_t)plan.block * plan.panel_floats);
    plan.cache_bytes = cached ? (size_t)panels * plan.panel_floats * sizeof(float) : 0;
    plan.part_floats = caches_odd_lines(((size_t)product->rows + 1) * (size_t)product->columns);
    plan.scratch_bytes = sizeof(float) * ((size_t)plan.threads * plan.thread_floats +
                                          (size_t)(plan.parts - 1) * plan.part_floats);
    return plan;
}

/* Every task reads its band of b from L3, so a band is at most a few times L2. Threads share the
 * columns only if there are too few rows. */
struct dense_plan dense_plan_wide(const struct kernel_spec *spec, const struct bf16_loops *bf16,
                                  const struct dense_product *product)
{
    enum { BAND_CACHES = 8 };
    struct dense_plan plan = dense_plan_for(spec, bf16, product, false);
    size_t width = (size_t)spec->simd->plain_tile.columns * (size_t)spec->simd->lanes;
    int panels = divide_up(product->columns, (int)width);
    int groups = plan.task_groups.period;
    int task_groups = groups >= plan.threads * THREAD_TASKS * LEAST_GROUPS ? LEAST_GROUPS : 1;
    size_t steps =
        (size_t)divide_up(product->depth, plan.slice) * (size_t)plan.slice / (bf16 ? 2 : 1);
    size_t most = BAND_CACHES * caches_l2_floats() / (MAX(steps, SUM_RUN) * width);
    plan.cached = plan.wide = true;
    plan.parts = 1;
    plan.band = MIN(equal_part_length(panels, most),
                    divide_up(panels, divide_up(2 * plan.threads - 1, groups)));
    plan.task_groups = (struct task_sizes){task_groups, task_groups, groups};

    size_t task_rows = (size_t)task_groups * GROUP_TILES * (size_t)spec->simd->plain_tile.rows;
    plan.panel_floats = caches_odd_lines(steps * width);
    plan.joined_stride = caches_odd_lines((size_t)plan.band * width);
    plan.thread_floats = (size_t)task_groups * plan.rows_floats + task_rows * plan.joined_stride;
    plan.cache_bytes = (size_t)panels * plan.panel_floats * sizeof(float);
    plan.scratch_bytes = (size_t)plan.threads * plan.thread_floats * sizeof(float);
    return plan;
}
