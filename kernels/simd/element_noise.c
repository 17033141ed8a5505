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

static size_t task_floats(const struct noise_call *call)
{
    if (call->blocked)
        return call->pixels * LANES;
    return call->channels == call->whole_channels ? TASK_FLOATS : call->channels;
}

/* A block of channels, or a stretch of a plain sample whose indices have no gap. The call is a
 * copy, which stores cannot alias. */
static void run_task(struct noise_call call, size_t sample, size_t task)
{
    size_t elements = call.pixels * call.channels;
    size_t first = task * task_floats(&call);
    size_t at = sample * elements + first;
    size_t end = at + MIN(task_floats(&call), elements - first);
    size_t plain = first / call.channels * call.whole_channels + first % call.channels;
    vec_words index = (vec_words)vec_lanes() +
                      (uint32_t)(call.first_index + (call.blocked ? task * LANES : plain));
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
    size_t tasks = (elements + task_floats(call) - 1) / task_floats(call);
    size_t samples = (size_t)call->samples;
#pragma omp parallel for collapse(2) if (threads_pay_off(samples * elements))
    for (size_t sample = 0; sample < samples; sample++)
        for (size_t task = 0; task < tasks; task++)
            run_task(*call, sample, task);
}
