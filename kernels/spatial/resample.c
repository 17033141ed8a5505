/* Padding, cropping and resizing, which are all sums of weighted pixels along each axis. */
#include "base/numbers.h"
#include "base/random.h"
#include "kernels/caches.h"
#include "kernels/clear.h"
#include "kernels/layout.h"
#include "kernels/spatial/geometry.h"
#include "kernels/spatial/interpolation.h"
#include "kernels/threads.h"

#include <stdlib.h>
#include <string.h>

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct unit *unit = spec->unit;
    struct geometry geometry = geometry_of(spec->graph, unit);
    struct resample_plan *plan = *state = NEW(struct resample_plan, 1);
    for (int i = 0; i < 3; i++) {
        struct resample_axis axis = interpolation_create(unit->settings, &geometry.window[i],
                                                         geometry.in[i], geometry.out[i]);
        plan->axes[i] = spec->pass == PASS_FORWARD ? axis : interpolation_transpose(&axis);
        if (spec->pass != PASS_FORWARD)
            interpolation_free(&axis);
    }
    int channels = shape_channels(unit_shape(unit));
    bool blocked = !traits->plain && layout_is_blocked(unit_shape(unit), spec->simd->lanes);
    int depth = blocked ? spec->simd->lanes : channels;
    plan->depth = (size_t)depth;
    plan->volumes = (size_t)spec->samples * (size_t)(geometry.steps * (channels / depth));
    plan->threads = spec->threads;
    plan->thread_floats = round_up((size_t)plan->axes[2].from * plan->depth, LINE_FLOATS);
    traits->needs.scratch_bytes = (size_t)plan->threads * plan->thread_floats * sizeof(float);
    traits->accumulates = !traits->plain;
    return true;
}

static void destroy(void *state)
{
    struct resample_plan *plan = state;
    for (int i = 0; i < 3; i++)
        interpolation_free(&plan->axes[i]);
    free(plan);
}

static void forward(void *state, const struct kernel_call *call)
{
    call->simd->spatial->resample(state, call->in[0].x, call->y, false, call->scratch);
}

static void backward(void *state, const struct kernel_call *call)
{
    call->simd->spatial->resample(state, call->dy, call->in[0].dx, call->in[0].adds, call->scratch);
}

static bool random_crop_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                               void **state)
{
    traits->plain = true;
    return create(spec, traits, state);
}

enum { TASK_ROWS = 8 };

static void move_rows(const struct kernel_call *call, const struct geometry *geometry, size_t image,
                      size_t first)
{
    const int *in = geometry->in + 1;
    const int *out = geometry->out + 1;
    const struct resample_settings *settings = call->unit->settings;
    size_t steps = (size_t)geometry->steps;
    uint64_t key = settings->shared_batch
                       ? random_bits(kernel_random_key(call, -call->batch->first), image % steps)
                       : geometry_image_key(call, steps, image);
    size_t top = (size_t)(random_uniform(key, 0) * (in[0] - out[0] + 1));
    size_t left = (size_t)(random_uniform(key, 1) * (in[1] - out[1] + 1));
    size_t channels = (size_t)shape_channels(unit_shape(call->unit));
    size_t floats = (size_t)out[1] * channels;
    for (size_t row = first; row < MIN(first + TASK_ROWS, (size_t)out[0]); row++) {
        size_t x = ((image * (size_t)in[0] + top + row) * (size_t)in[1] + left) * channels;
        size_t y = (image * (size_t)out[0] + row) * floats;
        if (call->dy)
            memcpy(call->in[0].dx + x, call->dy + y, floats * sizeof(float));
        else
            memcpy(call->y + y, call->in[0].x + x, floats * sizeof(float));
    }
}

/* Serves both passes: it has a `dy` only in the backward one. */
static void random_crop_run(void *state, const struct kernel_call *call)
{
    const struct resample_settings *settings = call->unit->settings;
    if (!call->batch->training && !settings->always) {
        forward(state, call);
        return;
    }
    struct geometry geometry = geometry_of(call->graph, call->unit);
    size_t samples = (size_t)call->samples;
    if (call->dy)
        clear_floats(call->in[0].dx, samples * shape_elements(call->in[0].shape));
#pragma omp parallel for collapse(2) if (threads_pay_off(kernel_floats(call)))
    for (size_t image = 0; image < samples * (size_t)geometry.steps; image++)
        for (size_t first = 0; first < (size_t)geometry.out[1]; first += TASK_ROWS)
            move_rows(call, &geometry, image, first);
}

const struct kernel resample_kernels[] = {
    {.op = "pad", .name = "hpf", .create = create, .run = {forward, backward}, .destroy = destroy},
    {.op = "crop", .name = "hpf", .create = create, .run = {forward, backward}, .destroy = destroy},
    {.op = "resize",
     .name = "hpf",
     .create = create,
     .run = {forward, backward},
     .destroy = destroy},
    {.op = "random_crop",
     .name = "hpf",
     .create = random_crop_create,
     .run = {random_crop_run, random_crop_run},
     .destroy = destroy},
    {0},
};
