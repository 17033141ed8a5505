/* The product of sequence/dense_plan.h: its tasks, their blocks, and what each prefetches. */
#pragma once

#include "kernels/simd/dense_tiles.h"
#include "kernels/simd/sums.h"
#include "kernels/update.h"

/* The rows of a transposed a that are prefetched together: whole groups, and whole lines. */
enum { STRIP_ROWS = 3 * LINE_FLOATS };

struct dense_task {
    struct dense_product product; /* of one part of the sum */
    struct range rows, band;
};

struct dense_worker {
    const struct dense_plan *plan;
    float *packed_rows, *block;
    struct dense_task task, likely_next;
};

/* How often the tiles of so many rows prefetch, and at least 1. */
static int rounds_in(const struct dense_worker *worker, const struct tile_row *r, int rows)
{
    int each = worker->task.product.a.transposed ? (r->steps - 1) / SUM_ROUND : 1;
    return MAX(rows / PLAIN_ROWS * (r->columns / PANEL) * each, 1);
}

/* Moves `slice` on to the next one, and returns its task. */
static const struct dense_task *next_slice(const struct dense_worker *worker, struct range *slice)
{
    bool is_last = slice->end == worker->task.product.depth;
    const struct dense_task *task = is_last ? &worker->likely_next : &worker->task;
    *slice = subrange((struct range){0, task->product.depth}, is_last ? 0 : slice->end,
                      worker->plan->slice);
    return task;
}

/* So many rows of a: those after `rows`, or else those that the next slice starts with. */
static struct dense_part left_after(const struct dense_worker *worker, struct range rows,
                                    struct range slice, int length)
{
    if (rows.end < worker->task.rows.end)
        return dense_part_of(worker->task.product.a, subrange(worker->task.rows, rows.end, length),
                             slice);
    const struct dense_task *task = next_slice(worker, &slice);
    return dense_part_of(task->product.a, subrange(task->rows, task->rows.first, length), slice);
}

/* Of a tile's rows, or of a group's if a is transposed. */
static void multiply_part(const struct dense_worker *worker, struct tile_row *r, struct range rows,
                          struct range slice)
{
    struct dense_part a = dense_part_of(worker->task.product.a, rows, slice);
    bool transposed = worker->task.product.a.transposed;
    if (!transposed && TERMS == 1) {
        r->a = (struct tile_words){a.values, a.stride, 1};
    } else if (!transposed) {
        r->a = (struct tile_words){worker->packed_rows, caches_odd_lines((size_t)r->steps), 1};
        pack_rows(a, worker->packed_rows, r->a.row_stride);
    } else if (TERMS == 1 && a.width == GROUP_ROWS && r->columns >= PANEL) {
        r->a = (struct tile_words){a.values, 1, a.stride};
        r->group = worker->packed_rows;
    } else {
        r->a = (struct tile_words){worker->packed_rows, 1, GROUP_ROWS};
        pack_group(a, worker->packed_rows);
    }
    tile_row_multiply(r, range_length(rows));
}

static void multiply_rows(const struct dense_worker *worker, struct tile_row *r, struct range slice)
{
    int length = worker->task.product.a.transposed ? STRIP_ROWS : PLAIN_ROWS;
    for (int first = worker->task.rows.first; first < worker->task.rows.end; first += length) {
        struct range strip = subrange(worker->task.rows, first, length);
        r->ahead[0] = lookahead_of(left_after(worker, strip, slice, length),
                                   rounds_in(worker, r, range_length(strip)));
        for (int row = strip.first; row < strip.end; row += GROUP_ROWS)
            multiply_part(worker, r, subrange(strip, row, GROUP_ROWS), slice);
    }
}

/* The panels are quicker to read, but only in float32 do they hold what b does. */
static void add_column_sums(const struct dense_worker *worker, const float *block,
                            struct range slice, struct range columns)
{
    struct dense_part b = dense_part_of(worker->task.product.b, slice, columns);
    float *sums = worker->task.product.column_sums + columns.first;
    for (int column = 0; column < b.width; column += LANES) {
        size_t width = block_width(b.width, column / LANES);
        const float *first =
            TERMS == 1
                ? block + (size_t)(column / PANEL) * worker->plan->panel_floats + column % PANEL
                : b.values + column;
        vec sum = run_sum(first, b.count, TERMS == 1 ? PANEL : (ptrdiff_t)b.stride, width);
        vec_store(sums + column, vec_load(sums + column, width) + sum, width);
    }
}

static float *cached_block(const struct dense_plan *plan, float *cache, struct range slice,
                           struct range columns)
{
    return cache + (size_t)(columns.first / PANEL) * plan->panel_floats +
           (size_t)(slice.first / TERMS) * PANEL;
}

static void pack_own_block(const struct dense_worker *worker, struct tile_row *r,
                           struct range slice, struct range columns)
{
    const struct dense_product *p = &worker->task.product;
    pack_block(p->b, slice, columns, worker->block, r->panel_floats);
    if (p->column_sums && worker->task.rows.first == 0)
        add_column_sums(worker, worker->block, slice, columns);
    const struct dense_task *next = next_slice(worker, &slice);
    r->ahead[1] =
        lookahead_of(dense_part_of(next->product.b, slice, next->band),
                     rounds_in(worker, r, MAX(range_length(worker->task.rows), STRIP_ROWS)));
}

/* The first slice of a sum takes the bias and the addend, and the last the ReLU. */
static void multiply_block(const struct dense_worker *worker, struct range slice,
                           struct range columns)
{
    const struct dense_plan *plan = worker->plan;
    const struct dense_product *p = &worker->task.product;
    size_t at = (size_t)worker->task.rows.first * p->c_stride + (size_t)columns.first;
    struct tile_row r = {
        .panels = plan->cached ? cached_block(plan, p->cache, slice, columns) : worker->block,
        .panel_floats = plan->panel_floats,
        .c = p->c + at,
        .c_stride = p->c_stride,
        .addend_stride = p->c_stride,
        .steps = steps_of(range_length(slice)),
        .columns = range_length(columns),
        .finish = {.addend = p->c + at, .relu = p->finish.relu && slice.end == p->depth}};
    if (slice.first == 0) {
        r.finish.bias = p->finish.bias ? p->finish.bias + columns.first : NULL;
        r.finish.addend = p->finish.addend ? p->finish.addend + at : NULL;
    }
    if (!plan->cached)
        pack_own_block(worker, &r, slice, columns);
    multiply_rows(worker, &r, slice);
}

static void run_dense_task(const struct dense_worker *worker)
{
    const struct dense_plan *plan = worker->plan;
    struct range terms = {0, worker->task.product.depth};
    for (int column = worker->task.band.first; column < worker->task.band.end;
         column += plan->block * PANEL)
        for (int term = 0; term < terms.end; term += plan->slice)
            multiply_block(worker, subrange(terms, term, plan->slice),
                           subrange(worker->task.band, column, plan->block * PANEL));
}

/* Of a wide task, whose rows of a are packed with its first block and serve all the others. `whole`
 * is at the first of the task's results. */
static void multiply_wide_block(const struct dense_worker *worker, const struct tile_row *whole,
                                struct range slice, struct range columns)
{
    const struct dense_task *task = &worker->task;
    int at = columns.first - task->band.first;
    struct tile_row r = *whole;
    r.panels = cached_block(worker->plan, task->product.cache, slice, columns);
    r.c += at;
    r.finish.addend = r.finish.addend ? r.finish.addend + at : NULL;
    r.steps = steps_of(range_length(slice));
    r.columns = range_length(columns);
    if (task->product.column_sums && task->rows.first == 0)
        add_column_sums(worker, r.panels, slice, columns);
    if (columns.end == task->band.end)
        r.ahead[0] = lookahead_of(left_after(worker, task->rows, slice, STRIP_ROWS),
                                  rounds_in(worker, &r, range_length(task->rows)));
    struct dense_worker own = *worker;
    for (int row = task->rows.first; row < task->rows.end; row += GROUP_ROWS) {
        struct range rows = subrange(task->rows, row, GROUP_ROWS);
        r.a = (struct tile_words){own.packed_rows, 1, GROUP_ROWS};
        if (at == 0)
            multiply_part(&own, &r, rows, slice);
        else
            tile_row_multiply(&r, range_length(rows));
        own.packed_rows += worker->plan->rows_floats;
    }
}

static void run_wide_task(const struct dense_worker *worker)
{
    const struct dense_plan *plan = worker->plan;
    const struct dense_task *task = &worker->task;
    const struct dense_product *p = &task->product;
    size_t at = (size_t)task->rows.first * p->c_stride + (size_t)task->band.first;
    struct tile_row r = {.panel_floats = plan->panel_floats,
                         .c = p->joined ? worker->block : p->c + at,
                         .c_stride = p->joined ? plan->joined_stride : p->c_stride,
                         .finish.addend = p->finish.addend ? p->finish.addend + at : NULL};
    r.addend_stride = r.finish.addend ? p->c_stride : r.c_stride;
    for (int term = 0; term < p->depth; term += plan->slice) {
        for (int column = task->band.first; column < task->band.end; column += plan->block * PANEL)
            multiply_wide_block(worker, &r,
                                subrange((struct range){0, p->depth}, term, plan->slice),
                                subrange(task->band, column, plan->block * PANEL));
        r.finish.addend = r.c;
        r.addend_stride = r.c_stride;
    }
    if (p->joined)
        p->joined->loops->step_block(
            p->joined, &(struct weight_block){.first = at,
                                              .stride = p->c_stride,
                                              .rows = (size_t)range_length(task->rows),
                                              .width = (size_t)range_length(task->band),
                                              .gradient = r.c,
                                              .gradient_stride = r.c_stride});
}

/* Has a row for each of the result's, and then one for the column sums. */
static float *partial_sum(const struct dense_plan *plan, const struct dense_product *product,
                          int part)
{
    return product->scratch + (size_t)plan->threads * plan->thread_floats +
           (size_t)(part - 1) * plan->part_floats;
}

/* The first part of the sum goes to the result. */
static struct dense_product part_of_sum(const struct dense_plan *plan,
                                        const struct dense_product *whole, int part)
{
    struct range slices = range_share(divide_up(whole->depth, plan->slice), plan->parts, part);
    struct range terms = {slices.first * plan->slice, MIN(slices.end * plan->slice, whole->depth)};
    struct dense_product product = *whole;
    product.depth = range_length(terms);
    product.a.values = dense_part_of(whole->a, (struct range){0}, terms).values;
    product.b.values = dense_part_of(whole->b, terms, (struct range){0}).values;
    if (part > 0) {
        product.c = partial_sum(plan, whole, part);
        product.c_stride = (size_t)whole->columns;
        product.finish = (struct finish){0};
        if (whole->column_sums)
            product.column_sums = product.c + (size_t)whole->rows * product.c_stride;
    }
    return product;
}

static void add_partial_sums(const struct dense_plan *plan, const struct dense_product *p,
                             int parts)
{
    int rows = p->rows + (p->column_sums != NULL);
#pragma omp parallel for
    for (int row = 0; row < rows; row++) {
        float *to = row < p->rows ? p->c + (size_t)row * p->c_stride : p->column_sums;
        const float *from = partial_sum(plan, p, 1) + (size_t)row * (size_t)p->columns;
        for (int at = 0; at < p->columns; at += LANES) {
            size_t width = block_width(p->columns, at / LANES);
            vec sum = run_sum(from + at, parts - 1, (ptrdiff_t)plan->part_floats, width);
            vec_store(to + at, vec_load(to + at, width) + sum, width);
        }
    }
}

/* The items of the tasks are the groups of rows in each band of each part. */
static struct dense_task task_of(const struct dense_plan *plan, const struct dense_product *whole,
                                 int item, int count)
{
    int groups = plan->task_groups.period;
    int width = plan->band * PANEL;
    int bands = divide_up(whole->columns, width);
    return (struct dense_task){
        part_of_sum(plan, whole, item / groups / bands),
        subrange((struct range){0, whole->rows}, item % groups * GROUP_ROWS, count * GROUP_ROWS),
        subrange((struct range){0, whole->columns}, item / groups % bands * width, width)};
}

static void run_dense_thread(const struct dense_plan *plan, const struct dense_product *whole,
                             struct tasks tasks)
{
    int items = tasks.shares[tasks.threads - 1].end;
    struct dense_worker worker = {.plan = plan};
    const struct dense_task *task = &worker.task;
    worker.packed_rows = whole->scratch + (size_t)tasks.thread * plan->thread_floats;
    worker.block =
        worker.packed_rows + plan->rows_floats * (plan->wide ? (size_t)plan->task_groups.most : 1);
    while (tasks_next(&tasks)) {
        worker.task = task_of(plan, whole, tasks.first, tasks.end - tasks.first);
        worker.likely_next = task_of(plan, whole, MIN(tasks.end, items - 1), tasks.sizes.least);
        if (task->product.column_sums != whole->column_sums && task->rows.first == 0)
            memset(task->product.column_sums + task->band.first, 0,
                   (size_t)range_length(task->band) * sizeof(float));
        (plan->wide ? run_wide_task : run_dense_task)(&worker);
    }
}

static void dense_run(const struct dense_plan *plan, const struct dense_product *product)
{
    int parts = MIN(plan->parts, divide_up(product->depth, plan->slice));
    int bands = divide_up(product->columns, plan->band * PANEL);
    struct task_share shares[plan->threads];
    tasks_deal(shares, plan->threads, parts * bands * plan->task_groups.period);
    if (plan->threads == 1) { /* which may be one of a team, and must start none */
        run_dense_thread(plan, product, (struct tasks){shares, 1, 0, plan->task_groups});
        return;
    }
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++)
        run_dense_thread(plan, product,
                         (struct tasks){shares, plan->threads, thread, plan->task_groups});
    if (parts > 1)
        add_partial_sums(plan, product, parts);
}

/* Each piece reads runs of several lines, whichever way b lies. */
static void dense_prepare(const struct dense_plan *plan, const struct dense_product *product)
{
    enum { LONG_SIDE = 256 };
    int depth = product->b.transposed ? LONG_SIDE : 2 * LANES;
    int width = product->b.transposed ? PANEL : LONG_SIDE;
    struct range terms = {0, product->depth};
    struct range all = {0, product->columns};
#pragma omp parallel for collapse(2) if (threads_pay_off((size_t)terms.end * (size_t)all.end))
    for (int column = 0; column < all.end; column += width)
        for (int term = 0; term < terms.end; term += depth) {
            struct range slice = subrange(terms, term, depth);
            struct range columns = subrange(all, column, width);
            pack_block(product->b, slice, columns,
                       cached_block(plan, product->cache, slice, columns), plan->panel_floats);
        }
}
