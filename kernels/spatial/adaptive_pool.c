/* Pooling to a given size. Along an axis, output i covers the pixels that overlap the i-th of equal
 * parts, so windows differ in size and may share a pixel. */
#include "base/numbers.h"
#include "kernels/clear.h"
#include "kernels/spatial/geometry.h"
#include "kernels/threads.h"

#include <omp.h>
#include <stdlib.h>

enum { BLOCK = 16 }; /* channels that are walked together */

/* Some channels of one image, and the window of one of its outputs. */
struct adaptive_patch {
    size_t image, output; /* offsets in floats, to the first of those channels */
    size_t owned[2];      /* the range of offsets whose gradients this task adds to */
    int channels, stride;
    int first[3], size[3];
    int taps;
};

typedef void patch_function(const struct geometry *geometry, const struct adaptive_patch *patch,
                            const struct kernel_call *call);

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    traits->plain = true;
    *state = COPY(&geometry, 1);
    return true;
}

static void place_window(const struct geometry *geometry, int output, struct adaptive_patch *patch)
{
    patch->taps = 1;
    for (int i = 2; i >= 0; i--) {
        int64_t in = geometry->in[i];
        int64_t out = geometry->out[i];
        int64_t part = output % out;
        patch->first[i] = (int)(part * in / out);
        patch->size[i] = (int)(((part + 1) * in + out - 1) / out) - patch->first[i];
        patch->taps *= patch->size[i];
        output /= geometry->out[i];
    }
}

static size_t tap_offset(const struct geometry *geometry, const struct adaptive_patch *patch,
                         int tap)
{
    int plane = patch->first[0] + tap / patch->size[2] / patch->size[1];
    int row = patch->first[1] + tap / patch->size[2] % patch->size[1];
    int column = patch->first[2] + tap % patch->size[2];
    int pixel = (plane * geometry->in[1] + row) * geometry->in[2] + column;
    return patch->image + (size_t)pixel * (size_t)patch->stride;
}

/* Since windows overlap, a task owns a band of the pixels that it writes, in one image and block of
 * channels. So in the backward pass it takes every window that reaches into its band. */
static void run_band(const struct geometry *geometry, const struct kernel_call *call,
                     patch_function *function, size_t image, int channel, int band, int bands)
{
    int channels = shape_channels(unit_shape(call->unit));
    size_t stride = (size_t)channels;
    size_t inputs = shape_pixels(call->in[0].shape) / (size_t)geometry->steps;
    size_t outputs = shape_pixels(unit_shape(call->unit)) / (size_t)geometry->steps;
    int64_t written = (int64_t)(call->dy ? inputs : outputs);
    size_t first = (size_t)share_begin(written, bands, band);
    size_t end = (size_t)share_begin(written, bands, band + 1);
    struct adaptive_patch patch = {
        .image = image * inputs * stride + (size_t)channel,
        .owned = {(image * inputs + first) * stride, (image * inputs + end) * stride},
        .channels = MIN(BLOCK, channels - channel),
        .stride = channels};
    for (size_t output = call->dy ? 0 : first; output < (call->dy ? outputs : end); output++) {
        patch.output = (image * outputs + output) * stride + (size_t)channel;
        place_window(geometry, (int)output, &patch);
        if (!call->dy || (tap_offset(geometry, &patch, 0) < patch.owned[1] &&
                          tap_offset(geometry, &patch, patch.taps - 1) >= patch.owned[0]))
            function(geometry, &patch, call);
    }
}

static void each_patch(const struct geometry *geometry, const struct kernel_call *call,
                       patch_function *function)
{
    int channels = shape_channels(unit_shape(call->unit));
    int images = call->samples * geometry->steps;
    bool shared = threads_pay_off((size_t)call->samples * shape_elements(call->in[0].shape));
    int bands = shared ? divide_up(omp_get_max_threads(), images * divide_up(channels, BLOCK)) : 1;
#pragma omp parallel for collapse(3) if (shared)
    for (int image = 0; image < images; image++)
        for (int band = 0; band < bands; band++)
            for (int channel = 0; channel < channels; channel += BLOCK)
                run_band(geometry, call, function, (size_t)image, channel, band, bands);
}

static bool owns(const struct adaptive_patch *patch, size_t offset)
{
    return offset >= patch->owned[0] && offset < patch->owned[1];
}

/* For each channel, the offset of the first of its largest values. */
static void find_argmax(const struct geometry *geometry, const struct adaptive_patch *patch,
                        const float *x, size_t *argmax)
{
    for (int tap = 0; tap < patch->taps; tap++) {
        size_t at = tap_offset(geometry, patch, tap);
        for (int c = 0; c < patch->channels; c++, at++)
            if (tap == 0 || x[at] > x[argmax[c]])
                argmax[c] = at;
    }
}

static void max_forward(const struct geometry *geometry, const struct adaptive_patch *patch,
                        const struct kernel_call *call)
{
    size_t argmax[BLOCK] = {0};
    find_argmax(geometry, patch, call->in[0].x, argmax);
    for (int c = 0; c < patch->channels; c++)
        (call->y + patch->output)[c] = call->in[0].x[argmax[c]];
}

static void max_backward(const struct geometry *geometry, const struct adaptive_patch *patch,
                         const struct kernel_call *call)
{
    size_t argmax[BLOCK] = {0};
    find_argmax(geometry, patch, call->in[0].x, argmax);
    for (int c = 0; c < patch->channels; c++)
        if (owns(patch, argmax[c]))
            call->in[0].dx[argmax[c]] += (call->dy + patch->output)[c];
}

static void average_forward(const struct geometry *geometry, const struct adaptive_patch *patch,
                            const struct kernel_call *call)
{
    double sums[BLOCK] = {0};
    for (int tap = 0; tap < patch->taps; tap++) {
        const float *x = call->in[0].x + tap_offset(geometry, patch, tap);
        for (int c = 0; c < patch->channels; c++)
            sums[c] += x[c];
    }
    for (int c = 0; c < patch->channels; c++)
        (call->y + patch->output)[c] = (float)(sums[c] / patch->taps);
}

static void average_backward(const struct geometry *geometry, const struct adaptive_patch *patch,
                             const struct kernel_call *call)
{
    const float *dy = call->dy + patch->output;
    for (int tap = 0; tap < patch->taps; tap++) {
        size_t at = tap_offset(geometry, patch, tap);
        float *dx = call->in[0].dx + at;
        for (int c = 0; owns(patch, at) && c < patch->channels; c++)
            dx[c] += dy[c] / (float)patch->taps;
    }
}

static bool averages(const struct kernel_call *call)
{
    return unit_is(call->unit, "adaptive_average_pool");
}

static void forward(void *state, const struct kernel_call *call)
{
    each_patch(state, call, averages(call) ? average_forward : max_forward);
}

static void backward(void *state, const struct kernel_call *call)
{
    size_t floats = (size_t)call->samples * shape_elements(call->in[0].shape);
    clear_floats(call->in[0].dx, floats);
    each_patch(state, call, averages(call) ? average_backward : max_backward);
}

const struct kernel adaptive_pool_kernels[] = {
    {.op = "adaptive_max_pool",
     .name = "hpf",
     .create = create,
     .run = {forward, backward},
     .destroy = free},
    {.op = "adaptive_average_pool",
     .name = "hpf",
     .create = create,
     .run = {forward, backward},
     .destroy = free},
    {0},
};
