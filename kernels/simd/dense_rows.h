/* c = a b on plain matrices. A strip of rows of a stays in L1 while packed panels of b stream past
 * it from L2. A panel is [step of the sum][a tile's columns].
 *
 * In bfloat16 the terms of a sum come in groups of two vectors' length, and a step has one from
 * each half of its group. The last group is filled with zeros. */
#pragma once

#include "kernels/simd/functions.h"
#include "kernels/simd/register_tile.h"
#include "kernels/simd/sequence.h"
#include "kernels/simd/sums.h"

enum { PANEL = PLAIN_COLUMNS * LANES, STRIP = STRIP_VECTORS * LANES };

/* The steps of a sum of so many terms. */
INLINE int steps_of(int terms)
{
    return terms / (TERMS * LANES) * LANES + MIN(terms % (TERMS * LANES), LANES);
}

INLINE int first_term_of(int step)
{
    return step / LANES * TERMS * LANES + step % LANES;
}

/* A vector of steps, from `left` terms that lie side by side. */
INLINE vec words_along(const float *terms, int left)
{
    vec low = vec_load(terms, (size_t)MIN(left, LANES));
    if (TERMS == 1)
        return low;
    return pairs_of(low, left > LANES ? vec_load(terms + LANES, (size_t)MIN(left - LANES, LANES))
                                      : (vec){0});
}

/* One step of `width` columns, from a matrix that has a row for each term. */
INLINE vec words_across(struct strided_rows rows, int step, size_t column, size_t width)
{
    int row = first_term_of(step);
    const float *terms = rows.values + (size_t)row * rows.stride + column;
    if (TERMS == 1)
        return vec_load(terms, width);
    return pairs_of(vec_load(terms, width), row + LANES < rows.count
                                                ? vec_load(terms + LANES * rows.stride, width)
                                                : (vec){0});
}

struct row_strip {
    const float *a;
    size_t a_stride; /* from row to row, unless a is packed as [step][STRIP rows] */
    float *words;    /* room for a tile's rows of a in bfloat16, unless it is packed */
    const float *b;
    size_t panel_floats;
    float *c;
    size_t c_stride;
    int depth; /* in terms */
    int columns;
    struct finish finish;
    struct prefetch *prefetch;
};

INLINE size_t words_stride(const struct row_strip *s)
{
    return caches_odd_lines((size_t)steps_of(s->depth));
}

static void pair_rows(const struct row_strip *s, int rows)
{
    for (size_t row = 0; row < (size_t)rows; row++)
        for (int term = 0; term < s->depth; term += 2 * LANES)
            vec_store(s->words + row * words_stride(s) + term / 2,
                      words_along(s->a + row * s->a_stride + term, s->depth - term), LANES);
}

INLINE void multiply_tile(const struct row_strip *s, bool packed, int rows, int column, int vectors)
{
    vec sums[TILE_MOST_ROWS][TILE_MOST_COLUMNS] = {0};
    struct register_tile tile = {rows, vectors, sums};
    bool in_words = TERMS == 2 && !packed;
    const float *a = in_words ? s->words : s->a;
    size_t a_stride = in_words ? words_stride(s) : s->a_stride;
    const float *b = s->b + (size_t)(column / PANEL) * s->panel_floats + column % PANEL;
    int steps = TERMS == 1 ? s->depth : steps_of(s->depth);
    for (int first = 0; first < steps; first += ROUND_STEPS) {
        product_prefetch(s->prefetch, TERMS);
#pragma GCC unroll 2
        for (int left = MIN(steps - first, ROUND_STEPS); left > 0;
             left--, a += packed ? STRIP : 1, b += PANEL)
            register_tile_step(tile, a, packed ? 1 : a_stride, b, LANES);
    }
    if (s->finish.bias)
        register_tile_add(tile, s->finish.bias + column, 0, LANES);
    if (s->finish.addend)
        register_tile_add(tile, s->finish.addend + column, s->c_stride, LANES);
    vec least = vec_all(s->finish.relu ? 0 : -INFINITY);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            vec_store(s->c + (size_t)i * s->c_stride + column + j * LANES,
                      vec_max(least, sums[i][j]), LANES);
    }
}

INLINE void multiply_rows(struct row_strip *s, bool packed, int rows)
{
    if (TERMS == 2 && !packed)
        pair_rows(s, rows);
    int column = 0;
    for (; column + PANEL <= s->columns; column += PANEL)
        multiply_tile(s, packed, rows, column, PLAIN_COLUMNS);
    for (; PLAIN_COLUMNS > 2 && column + 2 * LANES <= s->columns; column += 2 * LANES)
        multiply_tile(s, packed, rows, column, 2);
    if (column < s->columns)
        multiply_tile(s, packed, rows, column, 1);
    s->a += (size_t)rows * (packed ? 1 : s->a_stride);
    s->c += (size_t)rows * s->c_stride;
    if (s->finish.addend)
        s->finish.addend += (size_t)rows * s->c_stride;
}

static size_t rounds_of(const struct row_strip *s)
{
    return (size_t)divide_up(s->depth, ROUND_STEPS) * (size_t)divide_up(s->columns, PANEL);
}

/* The `rows` after the strip's own. */
static void prefetch_strip(const struct row_strip *s, bool packed, size_t rows)
{
    size_t c_at = PLAIN_ROWS * s->c_stride;
    struct area c = {s->c + c_at, (size_t)s->columns, s->c_stride, rows};
    prefetch_set(s->prefetch, 0, c, rounds_of(s));
    if (packed)
        return;
    c.start = s->finish.addend && s->finish.addend != s->c ? s->finish.addend + c_at : NULL;
    prefetch_set(
        s->prefetch, 1,
        (struct area){s->a + PLAIN_ROWS * s->a_stride, (size_t)s->depth, s->a_stride, rows},
        rounds_of(s));
    prefetch_set(s->prefetch, 2, c, rounds_of(s));
}

INLINE void multiply(struct row_strip s, bool packed, int rows)
{
    /* Two tiles of four rows keep more sums in flight than one of six and one of two. */
    for (; rows >= PLAIN_ROWS && rows != 8; rows -= PLAIN_ROWS) {
        prefetch_strip(&s, packed, (size_t)MIN(rows - PLAIN_ROWS, PLAIN_ROWS));
        multiply_rows(&s, packed, PLAIN_ROWS);
    }
    for (; rows >= 4; rows -= 4)
        multiply_rows(&s, packed, 4);
    for (; rows > 0; rows--)
        multiply_rows(&s, packed, 1);
}

INLINE float *panel_column(float *panels, size_t panel_floats, size_t column)
{
    return panels + column / PANEL * panel_floats + column % PANEL;
}

/* Rows of whole vectors. */
static void pack_panels(struct strided_rows rows, float *panels, size_t panel_floats)
{
    for (int step = 0; step < steps_of(rows.count); step++, panels += PANEL)
        for (size_t column = 0; column < (size_t)rows.width; column += LANES)
            vec_store(panel_column(panels, panel_floats, column),
                      words_across(rows, step, column, LANES), LANES);
}

/* One panel, from a matrix that has a row for each of its columns. */
static void pack_transposed(struct strided_rows rows, float *panel)
{
    for (int term = 0; term < rows.width; term += TERMS * LANES, panel += LANES * PANEL)
        for (int column = 0; column < rows.count; column += LANES) {
            vec square[LANES];
            UNROLLED
            for (int i = 0; i < LANES; i++)
                square[i] = words_along(rows.values + (size_t)(column + i) * rows.stride + term,
                                        rows.width - term);
            vec_transpose(square);
            for (int i = 0; i < MIN(rows.width - term, LANES); i++)
                vec_store(panel + i * PANEL + column, square[i], LANES);
        }
}

static struct range columns_of(struct range panels, int total)
{
    return (struct range){panels.first * PANEL, MIN(panels.end * PANEL, total)};
}

static void dense_prepare(const struct dense_plan *plan, const struct linear *linear)
{
    const struct filter *filter = &linear->filter;
    size_t outs = (size_t)filter->outs;
#pragma omp parallel for if (threads_pay_off((size_t)filter->ins * outs))
    for (int p = 0; p < plan->panels; p++) {
        struct range columns = columns_of((struct range){p, p + 1}, linear->out.channels);
        float *panel = linear->cache + (size_t)p * plan->panel_floats;
        if (filter->mirrored)
            pack_transposed((struct strided_rows){filter->values + (size_t)columns.first * outs,
                                                  outs, range_length(columns), filter->outs},
                            panel);
        else
            pack_panels((struct strided_rows){filter->values + columns.first, outs, filter->ins,
                                              range_length(columns)},
                        panel, 0);
    }
}

static void run_rows(const struct dense_plan *plan, const struct linear *linear, int thread)
{
    struct range rows = range_share(linear->samples * linear->in.width, plan->threads, thread);
    float *words = TERMS == 2 ? linear->scratch + (size_t)thread * plan->thread_floats : NULL;
    size_t ins = (size_t)linear->in.channels;
    size_t outs = (size_t)linear->out.channels;
    struct prefetch prefetch = {0};
    for (int first = 0; first < plan->panels; first += plan->block)
        for (int step = 0; step < (int)ins; step += plan->slice) {
            struct range columns =
                columns_of((struct range){first, first + plan->block}, (int)outs);
            size_t at = (size_t)rows.first * outs + (size_t)columns.first;
            struct row_strip s = {.a = linear->in.values + (size_t)rows.first * ins + step,
                                  .a_stride = ins,
                                  .words = words,
                                  .b = linear->cache + (size_t)first * plan->panel_floats +
                                       (size_t)(step / TERMS) * PANEL,
                                  .panel_floats = plan->panel_floats,
                                  .c = linear->out.values + at,
                                  .c_stride = outs,
                                  .depth = MIN(plan->slice, (int)ins - step),
                                  .columns = range_length(columns),
                                  .prefetch = &prefetch};
            const float *addend = step ? linear->out.values : linear->finish.addend;
            s.finish.addend = addend ? addend + at : NULL;
            s.finish.bias =
                !step && linear->finish.bias ? linear->finish.bias + columns.first : NULL;
            s.finish.relu = linear->finish.relu && step + s.depth == (int)ins;
            multiply(s, false, range_length(rows));
        }
}

static void dense_run(const struct dense_plan *plan, const struct linear *linear)
{
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++)
        run_rows(plan, linear, thread);
}

/* The panels are quicker to read, but only in float32 do they hold what dy does. */
static void add_bias_gradient(const struct dense_plan *plan, struct strided_rows dy, float *panels,
                              float *gradient)
{
    for (size_t column = 0; column < (size_t)dy.width; column += LANES)
        vec_add_to(gradient + column,
                   TERMS == 1 ? run_sum(panel_column(panels, plan->panel_floats, column), dy.count,
                                        PANEL, LANES)
                              : run_sum(dy.values + column, dy.count, (ptrdiff_t)dy.stride, LANES));
}

static void pack_strip(struct strided_rows x, float *packed)
{
    for (int step = 0; step < steps_of(x.count); step++, packed += STRIP)
        for (size_t at = 0; at < (size_t)x.width; at += LANES)
            vec_store(packed + at, words_across(x, step, at, MIN((size_t)x.width - at, LANES)),
                      LANES);
}

/* The gradient's rows are the input's channels, and its sum runs over some `rows` of x and dy. */
static void add_gradient(const struct dense_plan *plan, const struct linear *linear, float *scratch,
                         struct range rows, struct range columns)
{
    size_t ins = (size_t)linear->in.channels;
    size_t outs = (size_t)linear->out.channels;
    float *packed = scratch + (size_t)plan->block * plan->panel_floats;
    float *x = linear->in.values + (size_t)rows.first * ins;
    struct strided_rows dy = {linear->out.values + (size_t)rows.first * outs + columns.first, outs,
                              range_length(rows), range_length(columns)};
    pack_panels(dy, scratch, plan->panel_floats);
    if (linear->bias_gradient)
        add_bias_gradient(plan, dy, scratch, linear->bias_gradient + columns.first);
    struct prefetch prefetch = {0};
    struct row_strip s = {.a = packed,
                          .a_stride = STRIP,
                          .b = scratch,
                          .panel_floats = plan->panel_floats,
                          .c = NULL,
                          .c_stride = outs,
                          .depth = dy.count,
                          .columns = dy.width,
                          .prefetch = &prefetch};
    size_t ahead = (size_t)MIN(linear->samples * linear->in.width - rows.end, dy.count);
    prefetch_set(&prefetch, 2,
                 (struct area){dy.values + (size_t)dy.count * outs, (size_t)dy.width, outs, ahead},
                 rounds_of(&s) * (size_t)divide_up((int)ins, PLAIN_ROWS));
    for (size_t first = 0; first < ins; first += STRIP) {
        size_t width = MIN(ins - first, STRIP);
        pack_strip((struct strided_rows){x + first, ins, dy.count, (int)width}, packed);
        struct area next = {x + first + width, STRIP + LINE_FLOATS - 1, ins, (size_t)dy.count};
        if (first + width == ins)
            next = (struct area){x + (size_t)dy.count * ins, next.length, ins, ahead};
        prefetch_set(&prefetch, 1, next, rounds_of(&s) * (size_t)divide_up((int)width, PLAIN_ROWS));
        s.finish.addend = s.c = linear->filter.values + first * outs + columns.first;
        multiply(s, true, (int)width);
    }
}

/* Threads own separate columns, so they need no sums of their own. */
static void dense_weight_gradient(const struct dense_plan *plan, const struct linear *linear)
{
    enum { SHARE = SHARE_VECTORS * LANES };
    int outs = linear->out.channels;
    struct range rows =
        range_of_call(linear, (struct range){0, linear->samples * linear->in.width}, plan->slice);
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++) {
        struct range share = range_share(divide_up(outs, SHARE), plan->threads, thread);
        struct range columns = {share.first * SHARE, MIN(share.end * SHARE, outs)};
        for (int first = columns.first; first < columns.end; first += plan->block * PANEL)
            for (int row = rows.first; row < rows.end; row += plan->slice)
                add_gradient(plan, linear, linear->scratch + (size_t)thread * plan->thread_floats,
                             subrange(rows, row, plan->slice),
                             subrange(columns, first, plan->block * PANEL));
    }
}
