/* The size of the global batch, and sums over it. */
#include "base/numbers.h"
#include "kernels/kernel.h"
#include "kernels/threads.h"

#include <string.h>

static void size_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    for (size_t i = 0, count = kernel_floats(call); i < count; i++)
        call->y[i] = (float)call->batch->global_samples;
}

static bool sum_create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->needs.scratch_bytes = shape_elements(unit_shape(spec->unit)) * sizeof(double);
    return kernel_create_plain(spec, traits, state);
}

static void sum_stretch(const struct kernel_call *call, const float *from, float *to, size_t first,
                        size_t end)
{
    size_t count = shape_elements(unit_shape(call->unit));
    double *sums = call->part == PART_WHOLE ? call->scratch : call->shared;
    if (call->part == PART_WHOLE)
        memset(sums + first, 0, (end - first) * sizeof(double));
    for (int n = 0; call->part != PART_AFTER && n < call->samples; n++)
        for (size_t i = first; i < end; i++)
            sums[i] += from[(size_t)n * count + i];
    for (int n = 0; call->part != PART_BEFORE && n < call->samples; n++)
        for (size_t i = first; i < end; i++)
            to[(size_t)n * count + i] = (float)sums[i];
}

/* The sum is its own transpose, so both passes do this. */
static void sum_and_spread(const struct kernel_call *call, const float *from, float *to)
{
    enum { TASK_FLOATS = 256 };
    size_t count = shape_elements(unit_shape(call->unit));
#pragma omp parallel for if (threads_pay_off(kernel_floats(call)))
    for (size_t first = 0; first < count; first += TASK_FLOATS)
        sum_stretch(call, from, to, first, MIN(first + TASK_FLOATS, count));
}

static void sum_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    sum_and_spread(call, call->in->x, call->y);
}

static void sum_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    sum_and_spread(call, call->dy, call->in->dx);
}

const struct kernel whole_batch_kernels[] = {
    {.op = "batch_size", .name = "hpf", .create = kernel_create_plain, .run = {size_forward}},
    {.op = "batch_sum", .name = "hpf", .create = sum_create, .run = {sum_forward, sum_backward}},
    {0},
};
