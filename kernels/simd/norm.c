/* Batch norm with its add and ReLU. A task is one vector of channels in one norm group. It is
 * walked twice each way, first for sums and then for results, while it is still in cache. */
#include "kernels/simd/vector.h"

#include <math.h>

struct task {
    size_t offset, sample_stride, pixel_stride, pixels;
    size_t statistics; /* offset in the moments and sums */
    size_t channel;
    int samples;
};

static struct task task_at(const struct norm_geometry *geometry, int group, int block)
{
    struct task task = {.pixel_stride = geometry->pixel_stride, .pixels = geometry->pixels};
    int first = group * geometry->group;
    task.sample_stride = geometry->pixels * (size_t)geometry->channels;
    task.offset = (size_t)first * task.sample_stride + (size_t)block * geometry->block_stride;
    task.channel = (size_t)block * LANES;
    task.statistics = 2 * (size_t)group * (size_t)geometry->channels + task.channel;
    task.samples = MIN(geometry->group, geometry->samples - first);
    return task;
}

/* y = (x - mean) * scale + shift */
struct affine {
    vec mean, inverse_deviation, scale, shift;
};

INLINE struct affine affine_of(const struct norm_call *call, struct task task, size_t width)
{
    const float *moments = call->moments + task.statistics;
    vec inverse = vec_load(moments + call->geometry.channels, width) + call->epsilon;
    for (int lane = 0; lane < LANES; lane++)
        inverse[lane] = 1 / sqrtf(inverse[lane]);
    return (struct affine){vec_load(moments, width), inverse,
                           call->gamma ? inverse * vec_load(call->gamma + task.channel, width)
                                       : inverse,
                           call->beta ? vec_load(call->beta + task.channel, width) : (vec){0}};
}

/* Sums are taken around a value from the data, or a large mean would cancel the variance. They
 * restart with each sample, which keeps rounding small. */
INLINE void measure(const struct norm_call *call, struct task task, size_t width)
{
    vec pivot = vec_load(call->x + task.offset + task.pixels / 2 * task.pixel_stride, width);
    vec sum = {0};
    vec squares = {0};
    for (int n = 0; n < task.samples; n++) {
        const float *x = call->x + task.offset + (size_t)n * task.sample_stride;
        vec sums[2] = {0};
        vec square_sums[2] = {0};
        size_t pixel = 0;
        for (; pixel + 2 <= task.pixels; pixel += 2)
            for (size_t i = 0; i < 2; i++) {
                vec value = vec_load(x + (pixel + i) * task.pixel_stride, width) - pivot;
                sums[i] += value;
                square_sums[i] += value * value;
            }
        vec last =
            pixel < task.pixels ? vec_load(x + pixel * task.pixel_stride, width) - pivot : (vec){0};
        sum += sums[0] + sums[1] + last;
        squares += square_sums[0] + square_sums[1] + last * last;
    }
    float share = 1 / ((float)task.samples * (float)task.pixels);
    vec mean = sum * share;
    float *moments = call->moments + task.statistics;
    vec_store(moments, pivot + mean, width);
    vec_store(moments + call->geometry.channels, vec_relu(squares * share - mean * mean), width);
}

INLINE void forward_task(const struct norm_call *shared, struct task task, size_t width)
{
    const struct norm_call call = *shared; /* a copy, which the stores below cannot alias */
    if (call.measures)
        measure(&call, task, width);
    struct affine affine = affine_of(&call, task, width);
    for (int n = task.samples - 1; n >= 0; n--) {
        size_t at = task.offset + (size_t)n * task.sample_stride;
        for (size_t pixel = 0; pixel < task.pixels; pixel++, at += task.pixel_stride) {
            vec y = (vec_load(call.x + at, width) - affine.mean) * affine.scale + affine.shift;
            if (call.residual)
                y += vec_load(call.residual + at, width);
            vec_store(call.y + at, call.relu ? vec_relu(y) : y, width);
        }
    }
}

/* Without a residual the mask follows from x, which saves reading y and writing dy. */
INLINE vec masked_by_input(const struct norm_call *call, const struct affine *affine, vec centred,
                           vec dy)
{
    if (call->relu && !call->y)
        return vec_where_positive(centred * affine->scale + affine->shift, dy);
    return dy;
}

INLINE void backward_task(const struct norm_call *shared, struct task task, size_t width)
{
    const struct norm_call call = *shared;
    struct affine affine = affine_of(&call, task, width);
    vec sum = {0};
    vec product = {0};
    for (int n = 0; n < task.samples; n++) {
        size_t at = task.offset + (size_t)n * task.sample_stride;
        vec sample_sum = {0};
        vec sample_product = {0};
        for (size_t pixel = 0; pixel < task.pixels; pixel++, at += task.pixel_stride) {
            vec centred = vec_load(call.x + at, width) - affine.mean;
            vec dy = masked_by_input(&call, &affine, centred, vec_load(call.dy + at, width));
            if (call.y) {
                dy = vec_where_positive(vec_load(call.y + at, width), dy);
                vec_store(call.dy + at, dy, width);
            }
            sample_sum += dy;
            sample_product += dy * centred;
        }
        sum += sample_sum;
        product += sample_product;
    }
    product *= affine.inverse_deviation;
    vec_store(call.sums + task.statistics, sum, width);
    vec_store(call.sums + task.statistics + call.geometry.channels, product, width);
    if (!call.dx)
        return;

    float share = 1 / ((float)task.samples * (float)task.pixels);
    vec offset = sum * share;
    vec slope = product * affine.inverse_deviation * share;
    for (int n = task.samples - 1; n >= 0; n--) {
        size_t at = task.offset + (size_t)n * task.sample_stride;
        for (size_t pixel = 0; pixel < task.pixels; pixel++, at += task.pixel_stride) {
            vec centred = vec_load(call.x + at, width) - affine.mean;
            vec dy = masked_by_input(&call, &affine, centred, vec_load(call.dy + at, width));
            vec dx = (dy - offset - centred * slope) * affine.scale;
            vec_store(call.dx + at, call.adds ? dx + vec_load(call.dx + at, width) : dx, width);
        }
    }
}

static void run_task(const struct norm_call *call, bool forward, int group, int block)
{
    struct task task = task_at(&call->geometry, group, block);
    size_t width = MIN((size_t)call->geometry.channels - task.channel, LANES);
    if (forward && width == LANES)
        forward_task(call, task, LANES);
    else if (forward)
        forward_task(call, task, width);
    else if (width == LANES)
        backward_task(call, task, LANES);
    else
        backward_task(call, task, width);
}

static void run_tasks(const struct norm_call *call, bool forward)
{
    const struct norm_geometry *geometry = &call->geometry;
    int groups = divide_up(geometry->samples, geometry->group);
    int blocks = divide_up(geometry->channels, LANES);
    size_t floats = (size_t)geometry->samples * geometry->pixels * (size_t)geometry->channels;
#pragma omp parallel for collapse(2) if (threads_pay_off(floats))
    for (int group = 0; group < groups; group++)
        for (int block = 0; block < blocks; block++)
            run_task(call, forward, group, block);
}

void OF_VARIANT(norm_forward)(const struct norm_call *call)
{
    run_tasks(call, true);
}

void OF_VARIANT(norm_backward)(const struct norm_call *call)
{
    run_tasks(call, false);
}
