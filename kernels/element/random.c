/* Tensors of random numbers. */
#include "graph/ops/noise.h"
#include "kernels/clear.h"
#include "kernels/element/loops.h"
#include "kernels/kernel.h"
#include "kernels/random_words.h"
#include "kernels/threads.h"

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->needs.scratch_bytes = (size_t)spec->samples * sizeof(uint64_t);
    return kernel_create_plain(spec, traits, state);
}

static const uint64_t *draw_keys(const struct kernel_call *call)
{
    const struct random_settings *settings = call->unit->settings;
    uint64_t *keys = call->scratch;
    for (int n = 0; n < call->samples; n++)
        keys[n] = kernel_random_key(call, settings->shared_batch ? -call->batch->first : n);
    return keys;
}

static void draw_uniform(void *state, const struct kernel_call *call)
{
    (void)state;
    const uint64_t *keys = draw_keys(call);
    size_t elements = shape_elements(unit_shape(call->unit));
#pragma omp parallel for collapse(2) if (threads_pay_off(kernel_floats(call)))
    for (size_t n = 0; n < (size_t)call->samples; n++)
        for (size_t i = 0; i < elements; i++)
            call->y[n * elements + i] = random_fraction(keys[n], (uint32_t)i);
}

static void draw_normal(void *state, const struct kernel_call *call)
{
    (void)state;
    clear_floats(call->y, kernel_floats(call));
    call->simd->element->noise(
        &(struct noise_call){.kind = NOISE_ADD,
                             .samples = call->samples,
                             .pixels = 1,
                             .channels = shape_elements(unit_shape(call->unit)),
                             .keys = draw_keys(call),
                             .x = call->y,
                             .y = call->y,
                             .amount = 1});
}

const struct kernel random_kernels[] = {
    {.op = "random_uniform", .name = "hpf", .create = create, .run = {draw_uniform}},
    {.op = "random_normal", .name = "hpf", .create = create, .run = {draw_normal}},
    {0},
};
