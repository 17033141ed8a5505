/* The products in bfloat16. Each rounds a part of its operands into pairs on the stack, and runs
 * the same register tiles as in float32 over half as many steps. */
#define TERMS 2

#include "kernels/simd/dense_rows.h"
#include "kernels/simd/product_tiles.h"

/* The most that is paired at a time. */
enum { DEPTH_STEPS = 192, DEPTH_BLOCKS = 2 * DEPTH_STEPS / LANES, ROW_ITEMS = 96 };
enum { DEPTH_ITEMS = 256, ROW_BLOCKS = 8 };

/* The length of about equal parts that are multiples of `unit`, as `most` is. */
static int part_length(int total, int most, int unit)
{
    return divide_up(divide_up(total, divide_up(total, most)), unit) * unit;
}

/* So many blocks from `first` on, or as many as there are, without the items before `item`. */
static struct matrix part_of(struct matrix matrix, int first, int blocks, int item)
{
    return (struct matrix){matrix.values + (size_t)first * matrix.stride + (size_t)item * LANES,
                           matrix.stride, MIN(blocks, matrix.blocks - first)};
}

/* Makes `c`, which lies in the result of `whole`, that of `part`. The first part of a sum takes the
 * bias and the addend, and the last the ReLU. */
static void set_result(struct product *part, const struct product *whole, struct matrix c,
                       int column, bool first, bool last)
{
    struct finish finish = whole->finish;
    part->c = c;
    part->finish = (struct finish){.addend = c.values, .relu = finish.relu && last};
    if (first) {
        part->finish.bias = finish.bias ? finish.bias + column * LANES : NULL;
        part->finish.addend = finish.addend ? finish.addend + (c.values - whole->c.values) : NULL;
    }
}

/* Each lane of an even block meets the same lane of the next. */
static struct matrix pair_blocks(struct matrix from, int items, float *memory)
{
    struct matrix to = {memory, (size_t)(items | 1) * LANES, divide_up(from.blocks, 2)};
    for (int block = 0; block < from.blocks; block += 2, from.values += 2 * from.stride) {
        for (ptrdiff_t at = 0; at < items * LANES; at += LANES)
            vec_store(memory + at,
                      pairs_load(from.values + at, from.stride, block + 1 < from.blocks), LANES);
        memory += to.stride;
    }
    return to;
}

static void pair_weights(const float *from, int blocks, float *to)
{
    enum { BLOCK = LANES * LANES };
    for (int block = 0; block < blocks; block += 2, from += 2 * BLOCK, to += BLOCK)
        for (ptrdiff_t at = 0; at < BLOCK; at += LANES)
            vec_store(to + at, pairs_load(from + at, BLOCK, block + 1 < blocks), LANES);
}

/* A tile's columns of b, for a slice of the sum. */
static struct matrix paired_columns(const struct product *p, int column, struct range slice,
                                    float *memory)
{
    struct matrix b = {p->b.values, p->b.stride, p->c.blocks};
    b = part_of(b, column, CHANNELS_COLUMNS, slice.first * LANES / (p->b_is_paired ? 2 : 1));
    if (p->b_is_paired)
        return b;
    struct matrix to = {memory, DEPTH_STEPS * LANES, b.blocks};
    for (size_t j = 0; j < (size_t)b.blocks; j++)
        pair_weights(b.values + j * b.stride, range_length(slice), memory + j * to.stride);
    return to;
}

static void add_channels(const struct product *p, struct range items, struct range slice)
{
    _Alignas(64) float a[DEPTH_STEPS * (ROW_ITEMS + 1)];
    _Alignas(64) float b[DEPTH_STEPS * CHANNELS_COLUMNS * LANES];
    struct product part = {.items = range_length(items), .prefetch = p->prefetch};
    part.a =
        pair_blocks(part_of(p->a, slice.first, range_length(slice), items.first), part.items, a);
    for (int column = 0; column < p->c.blocks; column += CHANNELS_COLUMNS) {
        part.b = paired_columns(p, column, slice, b);
        set_result(&part, p, part_of(p->c, column, CHANNELS_COLUMNS, items.first), column,
                   slice.first == 0, slice.end == p->a.blocks);
        tiles_over_channels(&part);
    }
}

static void over_channels(const struct product *p)
{
    struct range items = {0, p->items};
    struct range blocks = {0, p->a.blocks};
    int rows = part_length(MAX(items.end, 1), ROW_ITEMS, CHANNELS_ROWS);
    int depth = part_length(blocks.end, DEPTH_BLOCKS, 2);
    for (int item = 0; item < items.end; item += rows)
        for (int block = 0; block < blocks.end; block += depth)
            add_channels(p, subrange(items, item, rows), subrange(blocks, block, depth));
}

/* Each even item meets the next. */
static struct matrix pair_items(struct matrix from, int items, float *memory)
{
    struct matrix to = {memory, (size_t)(divide_up(items, 2) | 1) * LANES, from.blocks};
    for (int block = 0; block < from.blocks; block++, from.values += from.stride) {
        for (ptrdiff_t item = 0; item < items; item += 2)
            vec_store(memory + item / 2 * LANES,
                      pairs_load(from.values + item * LANES, LANES, item + 1 < items), LANES);
        memory += to.stride;
    }
    return to;
}

static void add_items(const struct product *p, struct range items, int block)
{
    enum { BLOCK = (DEPTH_ITEMS / 2 + 1) * LANES };
    _Alignas(64) float a[ROW_BLOCKS * BLOCK];
    _Alignas(64) float b[ITEMS_COLUMNS * BLOCK];
    int count = range_length(items);
    struct product part = {.items = divide_up(count, 2), .prefetch = p->prefetch};
    part.a = pair_items(part_of(p->a, block, ROW_BLOCKS, items.first), count, a);
    struct matrix whole_b = {p->b.values, p->b.stride, p->c.blocks};
    for (int column = 0; column < p->c.blocks; column += part.c.blocks) {
        int columns = items_tile_columns(p->c.blocks - column);
        part.b = pair_items(part_of(whole_b, column, columns, items.first), count, b);
        set_result(&part, p, part_of(p->c, column, columns, block * LANES), column,
                   items.first == 0, items.end == p->items);
        tiles_over_items(&part);
    }
}

static void over_items(const struct product *p)
{
    struct range items = {0, MAX(p->items, 0)};
    int depth = part_length(MAX(items.end, 1), DEPTH_ITEMS, 2);
    for (int item = 0; item < MAX(items.end, 1); item += depth)
        for (int block = 0; block < p->a.blocks; block += ROW_BLOCKS)
            add_items(p, subrange(items, item, depth), block);
}

/* A word has a value from each half. The last vectors are short, and the second half's may be
 * empty. */
static void narrow(const float *values, size_t count, float *words)
{
    size_t half = bf16_words(count);
    size_t whole = count / 2 / LANES * LANES;
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t i = 0; i < whole; i += LANES)
        vec_store(words + i, pairs_load(values + i, half, true), LANES);
    vec high = vec_load(values + half + whole, count - half - whole);
    vec_store(words + whole, pairs_of(vec_load(values + whole, half - whole), high), half - whole);
}

static void widen(const float *words, size_t count, float *values)
{
    size_t half = bf16_words(count);
    size_t whole = count / 2 / LANES * LANES;
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t i = 0; i < whole; i += LANES) {
        vec pairs = vec_load(words + i, LANES);
        vec_store(values + i, pairs_low(pairs), LANES);
        vec_store(values + half + i, pairs_high(pairs), LANES);
    }
    vec pairs = vec_load(words + whole, half - whole);
    vec_store(values + whole, pairs_low(pairs), half - whole);
    vec_store(values + half + whole, pairs_high(pairs), count - half - whole);
}

const struct bf16_loops OF_VARIANT(bf16_loops) = {
    .is_native = PAIRS_ARE_NATIVE,
    .over_channels = over_channels,
    .over_items = over_items,
    .pair_weights = pair_weights,
    .narrow = narrow,
    .widen = widen,
    .dense = {.prepare = dense_prepare, .run = dense_run},
};
