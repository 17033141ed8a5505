#include "base/arena.h"
#include "base/numbers.h"
#include "base/random.h"
#include "kernels/element/loops.h"
#include "kernels/engine/registry.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const struct simd simd_base, simd_portable8, simd_portable16;

enum { SPARE_FLOATS = ARENA_ALIGNMENT / sizeof(float) };

static size_t channel_at(const struct conversion_call *call, size_t lanes, size_t i)
{
    return (i / lanes / call->run * lanes + i % lanes) % call->channels;
}

static size_t pixel_at(const struct conversion_call *call, size_t lanes, size_t i)
{
    return i / (call->run * call->channels) * call->run + i / lanes % call->run;
}

/* Each channel lies around a mean of its own. Among a quarter of the pixels, which may be the
 * first, are zeros and values a thousand times as large. */
static float *draw_values(const struct conversion_call *call, size_t lanes, uint64_t seed,
                          float *means)
{
    float *values = NEW(float, call->count);
    size_t quarter = call->count / call->channels / 4;
    for (size_t i = 0; i < call->count; i++) {
        means[i] = (float)(200 * random_uniform(seed, channel_at(call, lanes, i)) - 100);
        values[i] = (float)(means[i] + random_uniform(seed + 1, i));
        if (quarter > 1 && pixel_at(call, lanes, i) / quarter == seed / 4 % 4)
            values[i] *= i % 7 ? 1000 : 0;
    }
    return values;
}

/* A centre is within 1.25 of its channel's usual values. The buffers are as short as allowed. */
static void check_round_trip(const struct simd *simd, struct conversion_call call, bool is_centred,
                             uint64_t seed)
{
    float *means = NEW(float, call.count);
    float *exact = draw_values(&call, (size_t)simd->lanes, seed, means);
    call.values = COPY(exact, call.count);
    call.words = NEW(float, call.count / 2 + SPARE_FLOATS);
    call.centres = is_centred ? NEW(float, call.channels + SPARE_FLOATS) : NULL;
    simd->element->conversion(&call);
    memset(call.values, 0xff, call.count * sizeof(float));
    call.widens = true;
    simd->element->conversion(&call);
    for (size_t i = 0; i < call.count; i++) {
        double rounded =
            is_centred && exact[i] != 0 ? 1.25 + fabsf(exact[i] - means[i]) : fabsf(exact[i]);
        assert_near(call.values[i], exact[i], 0x1p-8 * rounded);
        assert_true(call.values[i] * exact[i] >= 0);
    }
    free(means);
    free(exact);
    free(call.values);
    free(call.words);
    free(call.centres);
}

static void values_come_back_within_the_rounding_of_what_was_stored(void **state)
{
    (void)state;
    const struct simd *variants[] = {&simd_base, &simd_portable8, &simd_portable16, simd_select(0)};
    threads_start(2, NULL, NULL);
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct dice dice = {seed};
        const struct simd *simd = variants[seed % COUNT_OF(variants)];
        bool is_blocked = dice_roll(&dice, 0, 1);
        int channels = is_blocked ? simd->lanes * dice_roll(&dice, 1, 3) : dice_roll(&dice, 1, 40);
        int pixels = dice_roll(&dice, 1, seed % 5 ? 9 : 400);
        struct conversion_call call = {.count =
                                           (size_t)(channels * pixels * dice_roll(&dice, 1, 5)),
                                       .channels = (size_t)channels,
                                       .run = is_blocked ? (size_t)pixels : 1};
        check_round_trip(simd, call, dice_roll(&dice, 0, 2), seed);
    }
}

/* The centres are every bfloat16 from 1 to 2, and the other values zeros or far below them. */
static void a_relu_keeps_its_mask(void **state)
{
    (void)state;
    enum { CHANNELS = 128, FAR = 24, PIXELS = 4 * FAR };
    const struct simd *variants[] = {&simd_base, &simd_portable8, &simd_portable16, simd_select(0)};
    float exact[PIXELS * CHANNELS];
    for (int pixel = 0; pixel < PIXELS; pixel++)
        for (int c = 0; c < CHANNELS; c++)
            exact[pixel * CHANNELS + c] =
                pixel < FAR && pixel % 5 == 4
                    ? 0
                    : ldexpf(1 + (float)c / 128, pixel < FAR ? -pixel : 0);
    for (int v = 0; v < COUNT_OF(variants); v++) {
        float words[COUNT_OF(exact) / 2 + SPARE_FLOATS];
        float centres[CHANNELS + SPARE_FLOATS];
        struct conversion_call call = {.values = COPY(exact, COUNT_OF(exact)),
                                       .words = words,
                                       .count = COUNT_OF(exact),
                                       .centres = centres,
                                       .channels = CHANNELS,
                                       .run = 1};
        variants[v]->element->conversion(&call);
        for (int c = 0; c < CHANNELS; c++)
            assert_near(centres[c], 1 + c / 128.0, 0);
        call.widens = true;
        variants[v]->element->conversion(&call);
        for (int i = 0; i < COUNT_OF(exact); i++) {
            assert_int_equal(call.values[i] > 0, exact[i] > 0);
            assert_near(call.values[i], exact[i], 0x1p-7);
        }
        free(call.values);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_come_back_within_the_rounding_of_what_was_stored),
        cmocka_unit_test(a_relu_keeps_its_mask)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
