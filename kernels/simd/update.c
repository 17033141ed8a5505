/* The loops of kernels/update.h. */
#include "kernels/simd/update_rules.h"

/* The update is a copy, which stores cannot alias. */
INLINE void step_vectors(struct update u, float *values, struct slots slots,
                         const struct weight_block block)
{
    size_t whole = block.width - block.width % LANES;
    for (size_t row = 0; row < block.rows; row++) {
        size_t at = block.first + row * block.stride;
        float *gradient = block.gradient + row * block.gradient_stride;
        for (size_t i = 0; i < whole; i += LANES)
            step_at(&u, values + at + i, gradient + i,
                    (struct slots){slots.next + at + i, slots.stride, LANES});
    }
}

INLINE struct update without_options(struct update u, enum update_rule rule)
{
    u.rule = rule;
    u.clip_value = 0;
    u.slices_gap = 0;
    u.amsgrad = false;
    return u;
}

/* In cache the choices would take longer than the arithmetic, so the usual rules have loops without
 * them. */
static void step_rectangle(const struct update *u, float *values, struct slots slots,
                           const struct weight_block *block)
{
    bool is_plain = u->clip_value == 0 && !u->slices_gap && !u->amsgrad;
    if (is_plain && u->rule == UPDATE_ADAM)
        step_vectors(without_options(*u, UPDATE_ADAM), values, slots, *block);
    else if (is_plain && u->rule == UPDATE_SGD)
        step_vectors(without_options(*u, UPDATE_SGD), values, slots, *block);
    else
        step_vectors(*u, values, slots, *block);
    size_t rest = block->width % LANES;
    size_t whole = block->width - rest;
    for (size_t row = 0; rest && row < block->rows; row++) {
        size_t at = block->first + row * block->stride + whole;
        step_at(u, values + at, block->gradient + row * block->gradient_stride + whole,
                (struct slots){slots.next + at, slots.stride, rest});
    }
}

static void step_run(const struct update *u, float *values, float *gradient, struct slots slots,
                     size_t count)
{
    step_rectangle(u, values, slots,
                   &(struct weight_block){.rows = 1, .width = count, .gradient = gradient});
}

/* A small weight starts no team, as it may be one thread's part of many. */
static void step(const struct update *update, float *values, float *gradient, float *state,
                 size_t stride, size_t count)
{
    enum { RUN = 1024 };
    if (!threads_pay_off(count)) {
        step_run(update, values, gradient, (struct slots){state, stride}, count);
        return;
    }
#pragma omp parallel for
    for (size_t at = 0; at < count; at += RUN)
        step_run(update, values + at, gradient + at, (struct slots){state + at, stride},
                 MIN(RUN, count - at));
}

static bool has_gradient(const struct table_rows *table, size_t at, size_t count)
{
    vec_bits any = {0};
    for (int array = 0; array <= table->arrays; array++, at += table->gap) {
        size_t i = 0;
        for (; i + LANES <= count; i += LANES)
            any |= vec_load(table->gradient + at + i, LANES) != 0;
        if (i < count)
            any |= vec_load(table->gradient + at + i, count - i) != 0;
    }
    return !vec_is_zero(vec_if(any, vec_all(1)));
}

static void step_row(const struct update *update, const struct table_rows *table, size_t row)
{
    size_t at = row * table->width;
    size_t count = MIN(table->width, table->count - at);
    if (table->used)
        table->used[row] = false;
    else if (!has_gradient(table, at, count))
        return;
    step_run(update, table->values + at, table->gradient + at,
             (struct slots){table->state + at, table->stride}, count);
    for (size_t array = 1; array <= (size_t)table->arrays; array++)
        memset(table->gradient + array * table->gap + at, 0, count * sizeof(float));
}

/* Threads take turns, since the rows in frequent use often lie together. */
static void step_rows(const struct update *update, const struct table_rows *table)
{
    static const uint8_t unused[64];
    size_t rows = (table->count + table->width - 1) / table->width;
#pragma omp parallel for schedule(static, 1) if (threads_pay_off(table->count))
    for (size_t first = 0; first < rows; first += sizeof unused) {
        size_t end = MIN(first + sizeof unused, rows);
        if (table->used && memcmp(table->used + first, unused, end - first) == 0)
            continue;
        for (size_t row = first; row < end; row++)
            if (!table->used || table->used[row])
                step_row(update, table, row);
    }
}

INLINE void regularize_at(const float *values, float *gradient, float scale, float l1, float l2,
                          size_t width)
{
    vec w = vec_load(values, width);
    vec l1_slope = vec_select(w > 0, vec_all(l1), vec_select(w < 0, vec_all(-l1), (vec){0}));
    vec_store(gradient, vec_load(gradient, width) * scale + l1_slope + w * (2 * l2), width);
}

static void regularize(const float *values, float *gradient, float scale, float l1, float l2,
                       size_t count)
{
    size_t whole = count - count % LANES;
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t i = 0; i < whole; i += LANES)
        regularize_at(values + i, gradient + i, scale, l1, l2, LANES);
    regularize_at(values + whole, gradient + whole, scale, l1, l2, count - whole);
}

static void regularize_run(const struct joined_update *joined, const float *values, float *gradient,
                           size_t count)
{
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        regularize_at(values + i, gradient + i, joined->scale, joined->l1, joined->l2, LANES);
    regularize_at(values + whole, gradient + whole, joined->scale, joined->l1, joined->l2,
                  count - whole);
}

static void step_block(const struct joined_update *joined, const struct weight_block *block)
{
    for (size_t row = 0; joined->regularizes && row < block->rows; row++)
        regularize_run(joined, joined->values + block->first + row * block->stride,
                       block->gradient + row * block->gradient_stride, block->width);
    step_rectangle(&joined->update, joined->values, (struct slots){joined->state, joined->stride},
                   block);
}

/* Runs are short enough for single precision. */
static double measure_block(const float *values, double l1, double l2, size_t count)
{
    enum { RUN = 1024 };
    double total = 0;
    for (size_t first = 0; first < count; first += RUN) {
        size_t end = MIN(first + RUN, count);
        vec sizes = {0};
        vec squares = {0};
        for (size_t i = first; i < end; i += LANES) {
            vec w = i + LANES <= end ? vec_load(values + i, LANES) : vec_load(values + i, end - i);
            sizes += vec_abs(w);
            squares += w * w;
        }
        for (int lane = 0; lane < LANES; lane++)
            total += l1 * sizes[lane] + l2 * squares[lane];
    }
    return total;
}

static double measure(const float *values, double l1, double l2, size_t count)
{
    enum { MOST_BLOCKS = 128, LEAST_BLOCK = 8192 };
    size_t block = round_up(count / MOST_BLOCKS + 1, LEAST_BLOCK);
    size_t blocks = (count + block - 1) / block;
    double parts[MOST_BLOCKS] = {0};
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t p = 0; p < blocks; p++)
        parts[p] = measure_block(values + p * block, l1, l2, MIN(block, count - p * block));
    double total = 0;
    for (size_t p = 0; p < blocks; p++)
        total += parts[p];
    return total;
}

const struct update_loops OF_VARIANT(update_loops) = {.step = step,
                                                      .step_block = step_block,
                                                      .step_rows = step_rows,
                                                      .regularize = regularize,
                                                      .measure = measure};
