/* The two products in bfloat16, on operands that they must round themselves, and in sizes that take
 * several parts each way. test_kernels runs the kernels that use them. */
#include "kernels/engine/registry.h"
#include "tests/kernels/problem.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Only for its structs, which are the same at any width. */
#ifndef LANES
#define LANES 4
#endif
#include "kernels/simd/product.h"

extern const struct simd simd_base, simd_portable8, simd_portable16;

struct bf16_variant {
    const struct bf16_loops *loops;
    int lanes;
};

static void for_each_variant(void (*check)(struct bf16_variant variant))
{
    const struct simd *own = simd_select(0);
    const struct simd *variants[] = {&simd_base, &simd_portable8, &simd_portable16, own};
    for (int v = 0; v < COUNT_OF(variants); v++)
        check((struct bf16_variant){variants[v]->bf16, variants[v]->lanes});
    if (bf16_is_native(own))
        check((struct bf16_variant){own->native_bf16, own->lanes});
}

/* Between its blocks is a NaN, which no product may read. */
static struct matrix draw_matrix(struct dice *dice, int blocks, int items, int lanes)
{
    size_t stride = (size_t)(items * lanes) + 1;
    struct matrix matrix = {NEW(float, (size_t)blocks *stride), stride, blocks};
    for (size_t i = 0; i < (size_t)blocks * stride; i++)
        matrix.values[i] = i % stride == stride - 1 ? NAN : (float)dice_real(dice);
    return matrix;
}

static float *value_at(struct matrix matrix, int item, int channel, int lanes)
{
    return matrix.values + (size_t)(channel / lanes) * matrix.stride +
           (size_t)(item * lanes + channel % lanes);
}

static double expected_at(const struct product *p, bool over_items, int row, int column, int lanes)
{
    double sum = p->finish.bias ? p->finish.bias[column] : 0;
    if (p->finish.addend)
        sum += p->finish.addend[value_at(p->c, row, column, lanes) - p->c.values];
    for (int k = 0; k < (over_items ? p->items : p->a.blocks * lanes); k++)
        sum += rounded_to_bf16(*value_at(p->a, over_items ? k : row, over_items ? row : k, lanes)) *
               rounded_to_bf16(*value_at(p->b, k, column, lanes));
    return p->finish.relu ? fmax(sum, 0) : sum;
}

/* The reference takes some rows of each tile, and the last. */
static void check_product(struct bf16_variant variant, struct product p, bool over_items, int rows)
{
    enum { ROW_STEP = 5 };
    int lanes = variant.lanes;
    int columns = p.c.blocks * lanes;
    double *expected = NEW(double, rows *columns);
    double largest = 1;
    for (int row = rows - 1; row >= 0; row -= ROW_STEP)
        for (int column = 0; column < columns; column++) {
            expected[row * columns + column] = expected_at(&p, over_items, row, column, lanes);
            largest = fmax(largest, fabs(expected[row * columns + column]));
        }
    for (int block = 0; p.b_is_paired && block < p.c.blocks; block++) {
        float *weights = value_at(p.b, 0, block * lanes, lanes);
        variant.loops->pair_weights(weights, p.a.blocks, weights);
    }
    (over_items ? variant.loops->over_items : variant.loops->over_channels)(&p);
    for (int row = rows - 1; row >= 0; row -= ROW_STEP)
        for (int column = 0; column < columns; column++)
            assert_near(*value_at(p.c, row, column, lanes), expected[row * columns + column],
                        1e-5 * largest);
    free(expected);
}

static void check_random_products(struct bf16_variant variant)
{
    enum { TRIALS = 32 };
    int lanes = variant.lanes;
    for (int t = 0; t < TRIALS; t++) {
        struct dice dice = {(uint64_t)(100 * t + lanes)};
        bool over_items = t % 2;
        bool large = t % 8 < 2;
        int items =
            large ? dice_roll(&dice, 100, 200) * (over_items ? 3 : 1) : dice_roll(&dice, 1, 30);
        int blocks = dice_roll(&dice, 1, 5) + (large ? (over_items ? 8 : 400 / lanes) : 0);
        int columns = dice_roll(&dice, 1, large ? 3 : 7);
        int rows = over_items ? blocks * lanes : items;
        struct matrix addend = draw_matrix(&dice, columns, rows, lanes);
        struct matrix bias = draw_matrix(&dice, 1, columns, lanes);
        struct product p = {.items = items, .prefetch = &(struct prefetch){0}};
        p.a = draw_matrix(&dice, blocks, items, lanes);
        p.b = draw_matrix(&dice, columns, over_items ? items : blocks * lanes, lanes);
        p.c = draw_matrix(&dice, columns, rows, lanes);
        p.b_is_paired = !over_items && dice_roll(&dice, 0, 1);
        p.finish.bias = dice_roll(&dice, 0, 1) ? bias.values : NULL;
        p.finish.addend = (float *[]){NULL, addend.values, p.c.values}[dice_roll(&dice, 0, 2)];
        p.finish.relu = dice_roll(&dice, 0, 1);
        check_product(variant, p, over_items, rows);
        float *all[] = {p.a.values, p.b.values, p.c.values, addend.values, bias.values};
        for (int i = 0; i < COUNT_OF(all); i++)
            free(all[i]);
    }
}

static void test_products_round_their_operands_and_sum_in_float32(void **state)
{
    (void)state;
    for_each_variant(check_random_products);
}

/* What a product reads for `value`, as the first or the second of a pair. */
static float read_as(struct bf16_variant variant, float value, int half)
{
    enum { WIDEST = 16 };
    float a[2 * WIDEST] = {0};
    float b[2 * WIDEST] = {0};
    float c[WIDEST * WIDEST];
    a[half * variant.lanes] = value;
    b[half * variant.lanes] = 1;
    variant.loops->over_items(&(struct product){.a = {a, 0, 1},
                                                .b = {b, 0, 1},
                                                .c = {c, 0, 1},
                                                .items = 2,
                                                .prefetch = &(struct prefetch){0}});
    return c[0];
}

static void check_rounding(struct bf16_variant variant)
{
    static const float cases[][2] = {
        {0x1.01p0F, 1},           {0x1.010002p0F, 0x1.02p0F}, {0x1.03p0F, 0x1.04p0F},
        {-0x1.03p0F, -0x1.04p0F}, {0x1.02fffep0F, 0x1.02p0F}, {0x1.ffp0F, 2},
        {FLT_MIN, FLT_MIN},       {FLT_MIN / 2, 0},           {FLT_MAX, INFINITY},
        {-INFINITY, -INFINITY}};
    static const uint32_t nans[] = {0x7fc00000, 0x7f800001, 0x7fffffff, 0xffffffff};
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < COUNT_OF(cases); i++)
            if (read_as(variant, cases[i][0], half) != cases[i][1])
                fail_msg("%a became %a", cases[i][0], read_as(variant, cases[i][0], half));
        for (int i = 0; i < COUNT_OF(nans); i++) {
            float value = 0;
            memcpy(&value, &nans[i], sizeof value);
            assert_true(isnan(read_as(variant, value, half)));
        }
    }
}

static void test_ties_go_to_even_and_nan_stays(void **state)
{
    (void)state;
    for_each_variant(check_rounding);
}

/* Around the ends of vectors, and long enough for threads. */
static void check_messages(struct bf16_variant variant)
{
    for (size_t count = 1; count < 40000; count += count < 70 ? 1 : 33333) {
        struct dice dice = {count};
        float *sent = NEW(float, count);
        float *words = NEW(float, bf16_words(count) + 1);
        float *received = NEW(float, count + 1);
        for (size_t i = 0; i < count; i++)
            sent[i] = (float)dice_real(&dice);
        words[bf16_words(count)] = received[count] = 7;
        variant.loops->narrow(sent, count, words);
        simd_base.bf16->widen(words, count, received);
        for (size_t i = 0; i < count; i++)
            assert_near(received[i], rounded_to_bf16(sent[i]), 0);
        variant.loops->widen(words, count, sent);
        assert_memory_equal(sent, received, count * sizeof(float));
        assert_true(words[bf16_words(count)] == 7 && received[count] == 7);
        free(sent);
        free(words);
        free(received);
    }
}

static void test_messages_arrive_rounded_whichever_variant_sent_them(void **state)
{
    (void)state;
    for_each_variant(check_messages);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_products_round_their_operands_and_sum_in_float32),
        cmocka_unit_test(test_ties_go_to_even_and_nan_stays),
        cmocka_unit_test(test_messages_arrive_rounded_whichever_variant_sent_them)};
    return cmocka_run_group_tests_name("bf16", tests, NULL, NULL);
}
