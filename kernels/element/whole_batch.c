/* The size of the global batch, and sums over it. */
#include "kernels/kernel.h"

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

/* The sum is its own transpose, so both passes do this. */
static void sum_and_spread(const struct kernel_call *call, const float *from, float *to)
{
    size_t count = shape_elements(unit_shape(call->unit));
    double *sums =
        call->part == PART_WHOLE ? memset(call->scratch, 0, count * sizeof(double)) : call->shared;
    for (int n = 0; call->part != PART_AFTER && n < call->samples; n++)
        for (size_t i = 0; i < count; i++)
            sums[i] += from[(size_t)n * count + i];
    for (int n = 0; call->part != PART_BEFORE && n < call->samples; n++)
        for (size_t i = 0; i < count; i++)
            to[(size_t)n * count + i] = (float)sums[i];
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
