/* Each two vectors of a tensor become one of pairs, so a thread converts the samples that it
 * computes. What is left at the end stays float32. */
#include "kernels/simd/element.h"
#include "kernels/simd/pairs.h"

enum { TASK_PAIRS = 256 };

/* Walks the centres in step with the tensor's vectors. */
struct centre_cursor {
    const float *centres;
    size_t channels, run, step;
    size_t channel, left;
};

static struct centre_cursor cursor_at(const struct conversion_call *call, size_t vector)
{
    static const float zeros[LANES];
    if (!call->centres)
        return (struct centre_cursor){.centres = zeros, .left = SIZE_MAX};
    return (struct centre_cursor){.centres = call->centres,
                                  .channels = call->channels,
                                  .run = call->run,
                                  .step = LANES % call->channels,
                                  .channel = vector / call->run * LANES % call->channels,
                                  .left = call->run - vector % call->run};
}

INLINE vec next_centre(struct centre_cursor *cursor)
{
    vec centre = vec_load(cursor->centres + cursor->channel, LANES);
    if (--cursor->left == 0) {
        cursor->left = cursor->run;
        cursor->channel += cursor->step;
        cursor->channel -= cursor->channel >= cursor->channels ? cursor->channels : 0;
    }
    return centre;
}

INLINE vec median_of(vec a, vec b, vec c)
{
    return vec_max(vec_min(a, b), vec_min(vec_max(a, b), c));
}

/* Where one of the pixels begins that the centres are taken from. Steps of the golden ratio spread
 * those over the samples, and fall in step with no image's size. */
static const float *probe_at(const struct conversion_call *call, uint32_t number)
{
    const uint32_t golden = 0x9E3779B9;
    size_t pixels = call->count / call->channels;
    size_t pixel = (size_t)((double)pixels * 0x1p-32 * (uint32_t)((number + 1) * golden));
    return call->values + pixel / call->run * call->run * call->channels +
           pixel % call->run * LANES;
}

/* The median of three medians of three pixels, which outliers do not move; and a vector more, which
 * starts over. Each is a bfloat16 itself, so a zero comes back as zero, and no sign is reversed. */
static void take_centres(const struct conversion_call *call)
{
    const float *probes[3][3];
    for (uint32_t i = 0; i < 9; i++)
        probes[i / 3][i % 3] = probe_at(call, i);
    for (size_t channel = 0; channel < call->channels; channel += LANES) {
        size_t width = MIN(LANES, call->channels - channel);
        size_t at = channel * call->run;
        vec medians[3];
        for (int i = 0; i < 3; i++)
            medians[i] =
                median_of(vec_load(probes[i][0] + at, width), vec_load(probes[i][1] + at, width),
                          vec_load(probes[i][2] + at, width));
        vec centre = median_of(medians[0], medians[1], medians[2]);
        vec_store(call->centres + channel, pairs_high(pairs_of((vec){0}, centre)), LANES);
    }
    for (size_t i = 0; i < LANES; i++)
        call->centres[call->channels + i] = call->centres[i];
}

/* A ReLU's mask may be read from the same tensor, so its positive values must not come back as
 * zeros. Those that would are first raised to where they round away from zero. */
INLINE vec difference(vec value, vec centre)
{
    return vec_select(value > 0, vec_max(value, centre * 0x1p-8F), value) - centre;
}

static void convert_pairs(const struct conversion_call *call, size_t first, size_t end)
{
    struct centre_cursor cursor = cursor_at(call, 2 * first);
    float *values = call->values + 2 * first * LANES;
    float *words = call->words + first * LANES;
    bool widens = call->widens;
    for (size_t i = first; i < end; i++, values += 2 * (size_t)LANES, words += LANES) {
        vec low = next_centre(&cursor);
        vec high = next_centre(&cursor);
        if (widens) {
            vec pairs = vec_load(words, LANES);
            vec_store(values, pairs_low(pairs) + low, LANES);
            vec_store(values + LANES, pairs_high(pairs) + high, LANES);
        } else {
            low = difference(vec_load(values, LANES), low);
            high = difference(vec_load(values + LANES, LANES), high);
            vec_store(words, pairs_of(low, high), LANES);
        }
    }
}

void OF_VARIANT(conversion)(const struct conversion_call *call)
{
    size_t pairs = call->count / 2 / LANES;
    if (call->centres && !call->widens)
        take_centres(call);
#pragma omp parallel for if (threads_pay_off(call->count))
    for (size_t first = 0; first < pairs; first += TASK_PAIRS)
        convert_pairs(call, first, MIN(first + TASK_PAIRS, pairs));
    float *values = call->values + 2 * pairs * LANES;
    float *words = call->words + pairs * LANES;
    memcpy(call->widens ? values : words, call->widens ? words : values,
           (call->count - 2 * pairs * LANES) * sizeof(float));
}
