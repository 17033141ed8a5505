#include "kernels/layout.h"

#include "base/numbers.h"
#include "kernels/threads.h"

#include <string.h>

bool layout_is_blocked(const struct shape *shape, int lanes)
{
    return shape_layout(shape) == LAYOUT_BLOCKED && shape_channels(shape) % lanes == 0;
}

bool layout_differs_from_plain(const struct shape *shape, int lanes)
{
    return layout_is_blocked(shape, lanes) && shape_pixels(shape) > 1 &&
           shape_channels(shape) > lanes;
}

struct images layout_images(const struct shape *shape, int lanes, float *values)
{
    int height = shape->rank == 3 ? shape->dims[0] : 1;
    return (struct images){values, height, (int)shape_pixels(shape) / height, shape_channels(shape),
                           layout_is_blocked(shape, lanes)};
}

/* A constant size lets the compiler move vectors in place of calling memcpy. */
static inline void copy_lanes(float *to, const float *from, size_t lanes)
{
    for (size_t i = 0; i < lanes; i += 4)
        memcpy(to + i, from + i, 4 * sizeof(float));
}

/* A task takes all the channels of a few pixels, which stay in cache on both sides. */
static void convert(const struct shape *shape, size_t lanes, size_t samples, bool to_plain,
                    const float *from, float *to)
{
    enum { TASK_PIXELS = 16 };
    size_t pixels = shape_pixels(shape);
    size_t channels = (size_t)shape_channels(shape);
    size_t floats = pixels * channels;
    if (!layout_differs_from_plain(shape, (int)lanes)) {
        memcpy(to, from, samples * floats * sizeof(float));
        return;
    }
#pragma omp parallel for collapse(3) if (threads_pay_off(samples * floats))
    for (size_t n = 0; n < samples; n++)
        for (size_t first = 0; first < pixels; first += TASK_PIXELS)
            for (size_t c = 0; c < channels; c += lanes)
                for (size_t p = first; p < MIN(first + TASK_PIXELS, pixels); p++) {
                    size_t plain = n * floats + p * channels + c;
                    size_t blocked = n * floats + c * pixels + p * lanes;
                    copy_lanes(to + (to_plain ? plain : blocked),
                               from + (to_plain ? blocked : plain), lanes);
                }
}

void layout_to_plain(const struct shape *shape, int lanes, int samples, const float *from,
                     float *to)
{
    convert(shape, (size_t)lanes, (size_t)samples, true, from, to);
}

void layout_from_plain(const struct shape *shape, int lanes, int samples, const float *from,
                       float *to)
{
    convert(shape, (size_t)lanes, (size_t)samples, false, from, to);
}

bool layout_weight_is_blocked(const struct shape *shape, int lanes)
{
    return shape->rank == 4 && shape->dims[2] % lanes == 0 && shape->dims[3] % lanes == 0;
}

struct weight_axes layout_weight_axes(const struct op *op, const struct shape *shape, int lanes)
{
    struct weight_axes axes = {shape->rank ? shape->rank : 1, {1}};
    for (int i = 0; i < shape->rank; i++) {
        axes.sizes[i] = (size_t)shape->dims[i];
        axes.keras_axes[i] = i;
    }
    if (!op->blocks_weights || !layout_weight_is_blocked(shape, lanes))
        return axes;
    const size_t *plain = axes.sizes;
    size_t lane = (size_t)lanes;
    return (struct weight_axes){
        6, {plain[3] / lane, plain[2] / lane, plain[0], plain[1], lane, lane}, {3, 2, 0, 1, 2, 3}};
}

struct weight_run layout_weight_run(const struct op *op, const struct shape *shape, int lanes,
                                    size_t at)
{
    if (!op->blocks_weights || !layout_weight_is_blocked(shape, lanes))
        return (struct weight_run){.keras = at, .count = shape_elements(shape) - at};
    size_t lane = (size_t)lanes;
    size_t taps = (size_t)shape->dims[0] * (size_t)shape->dims[1];
    size_t in = (size_t)shape->dims[2];
    size_t tap = at / (lane * lane) % taps;
    size_t block = at / (lane * lane) / taps;
    size_t i = block % (in / lane) * lane + at / lane % lane;
    size_t o = block / (in / lane) * lane + at % lane;
    return (struct weight_run){.keras = (tap * in + i) * (size_t)shape->dims[3] + o,
                               .count = lane - at % lane};
}

static void move_weight(const struct op *op, const struct shape *shape, size_t lanes, bool to_keras,
                        const float *from, float *to)
{
    if (!op->blocks_weights || !layout_weight_is_blocked(shape, (int)lanes)) {
        memcpy(to, from, shape_elements(shape) * sizeof(float));
        return;
    }
    size_t taps = (size_t)shape->dims[0] * (size_t)shape->dims[1];
    size_t in = (size_t)shape->dims[2];
    size_t out = (size_t)shape->dims[3];
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t i = 0; i < in; i++)
            for (size_t o = 0; o < out; o += lanes) {
                size_t keras = (tap * in + i) * out + o;
                size_t block = o / lanes * (in / lanes) + i / lanes;
                size_t own = ((block * taps + tap) * lanes + i % lanes) * lanes;
                copy_lanes(to + (to_keras ? keras : own), from + (to_keras ? own : keras), lanes);
            }
}

void layout_weight_to_keras(const struct op *op, const struct shape *shape, int lanes,
                            const float *from, float *to)
{
    move_weight(op, shape, (size_t)lanes, true, from, to);
}

void layout_weight_from_keras(const struct op *op, const struct shape *shape, int lanes,
                              const float *from, float *to)
{
    move_weight(op, shape, (size_t)lanes, false, from, to);
}
