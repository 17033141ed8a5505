/* The first and last stage of a batch norm as units of their own. Their state is the threads. */
#include "kernels/kernel.h"
#include "kernels/layout.h"
#include "kernels/stages.h"

#include <stdlib.h>
#include <string.h>

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->accumulates = true;
    traits->needs.scratch_bytes =
        stages_sums_bytes(spec, shape_channels(kernel_input_shape(spec, 0)));
    *state = COPY(&spec->threads, 1);
    return true;
}

static struct measurer measurer_of(const struct kernel_call *call, int threads)
{
    const struct kernel_input *in = call->in;
    return (struct measurer){.samples = call->samples,
                             .y = layout_images(in->shape, call->simd->lanes, in->x),
                             .moments = call->y,
                             .sums = {.shares = threads},
                             .d_moments = call->dy,
                             .dy = in->dx,
                             .adds = in->adds};
}

/* Outside training nothing reads the moments. */
static void moments_forward(void *state, const struct kernel_call *call)
{
    if (!call->batch->training) {
        memset(call->y, 0, kernel_floats(call) * sizeof(float));
        return;
    }
    struct measurer measurer = measurer_of(call, *(int *)state);
    measurer.sums = stages_sums(call, call->scratch, *(int *)state, measurer.y.channels);
    call->simd->stages->measure(&measurer);
    call->simd->stages->finish_moments(&measurer);
}

static void moments_backward(void *state, const struct kernel_call *call)
{
    struct measurer measurer = measurer_of(call, *(int *)state);
    call->simd->stages->correct(&measurer);
}

static void normalize_forward(void *state, const struct kernel_call *call)
{
    struct normalizer normalizer = stages_normalizer(call);
    normalizer.sums.shares = *(int *)state;
    call->simd->stages->normalize(&normalizer);
}

static void normalize_backward(void *state, const struct kernel_call *call)
{
    struct normalizer normalizer = stages_normalizer(call);
    normalizer.dz = NULL;
    normalizer.sums = stages_sums(call, call->scratch, *(int *)state, normalizer.x.channels);
    call->simd->stages->normalize_backward(&normalizer, call->dy);
    call->simd->stages->finish_gradients(&normalizer);
}

const struct kernel norm_stages_kernels[] = {
    {.op = "moments",
     .name = "hpf",
     .create = create,
     .run = {moments_forward, moments_backward},
     .destroy = free},
    {.op = "normalize",
     .name = "hpf",
     .create = create,
     .run = {normalize_forward, normalize_backward},
     .destroy = free},
    {0},
};
