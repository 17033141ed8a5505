/* Dropout and Gaussian noise, drawn as they are applied. */
#include "kernels/simd/element.h"

enum { TASK_FLOATS = 4096 };

INLINE void noise_at(const struct noise_call *call, enum noise_kind kind, uint64_t key,
                     vec_words index, size_t at, size_t width)
{
    vec y = call->x ? vec_load(call->x + at, width) : vec_all(1);
    if (kind == NOISE_DROP) {
        vec factor = vec_if(vec_random_fraction(key, index) >= call->amount, vec_all(call->gain));
        y = (y - call->pivot) * factor + call->shift;
    } else {
        vec noise = vec_random_normal(key, index) * call->amount;
        y += kind == NOISE_ADD ? noise : y * noise;
    }
    if (call->addend)
        y += vec_load(call->addend + at, width);
    vec_store(call->y + at, call->relu ? vec_relu(y) : y, width);
}

/* A stretch of a sample along which indices grow evenly: a block of channels, all of a plain
 * sample, or a pixel of one that has only some of the channels. */
static size_t stretch_floats(const struct noise_call *call)
{
    if (call->blocked)
        return call->pixels * LANES;
    return call->channels == call->whole_channels ? call->pixels * call->channels : call->channels;
}

/* It begins `first` floats into a stretch. The call is a copy, which stores cannot alias. */
static void run_task(struct noise_call call, size_t sample, size_t stretch, size_t first)
{
    size_t at = sample * call.pixels * call.channels + stretch * stretch_floats(&call) + first;
    size_t end = at + MIN(TASK_FLOATS, stretch_floats(&call) - first);
    size_t place = call.blocked ? first / LANES * call.whole_channels + stretch * LANES
                                : stretch * call.whole_channels + first;
    vec_words index = (vec_words)vec_lanes() + (uint32_t)(call.first_index + place);
    uint32_t step = call.blocked ? (uint32_t)call.whole_channels : LANES;
    uint64_t key = call.keys[sample];
    for (; call.kind == NOISE_DROP && at + LANES <= end; at += LANES, index += step)
        noise_at(&call, NOISE_DROP, key, index, at, LANES);
    for (; at < end; at += LANES, index += step)
        noise_at(&call, call.kind, key, index, at, MIN(end - at, LANES));
}

void OF_VARIANT(noise)(const struct noise_call *call)
{
    size_t elements = call->pixels * call->channels;
    size_t floats = stretch_floats(call);
    size_t samples = (size_t)call->samples;
#pragma omp parallel for collapse(3) if (threads_pay_off(samples * elements))
    for (size_t sample = 0; sample < samples; sample++)
        for (size_t stretch = 0; stretch < elements / floats; stretch++)
            for (size_t first = 0; first < floats; first += TASK_FLOATS)
                run_task(*call, sample, stretch, first);
}
