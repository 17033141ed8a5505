/* The ops of graph/ops/slab.h. A first part copies what others need into the collective's buffer,
 * and a second puts the result together. A whole pass computes as if no other rank had anything. */
#include "graph/ops/slab.h"
#include "base/algorithm.h"
#include "base/numbers.h"
#include "kernels/kernel.h"
#include "kernels/layout.h"
#include "kernels/threads.h"

#include <string.h>

/* In memory a tensor is planes of rows. These are some consecutive rows of every plane. */
struct row_range {
    float *values;
    int64_t first, count; /* in the whole */
    size_t stride;        /* rows from one plane to the next */
};

struct slab_job {
    const struct kernel_call *call;
    const struct slab_settings *settings;
    size_t planes, row_floats;
    int64_t own_first, own_count; /* the input's rows */
};

/* Blocks of channels move as they lie if every slab begins and ends with one. */
static bool needs_plain(const struct shape *in, const struct unit *unit, int lanes)
{
    const struct slab_settings *slab = unit->settings;
    int edges = slab->length | slab->step | slab->offset | slab->reach | shape_channels(in) |
                shape_channels(unit_shape(unit));
    return slab->axis > 0 && (edges % lanes || slab->clamps);
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)state;
    traits->plain = needs_plain(kernel_input_shape(spec, 0), spec->unit, spec->simd->lanes);
    traits->accumulates = true;
    return true;
}

static struct slab_job job_of(const struct kernel_call *call)
{
    const struct slab_settings *slab = call->unit->settings;
    const struct shape *in = call->in->shape;
    int lanes = call->simd->lanes;
    bool blocked = !needs_plain(in, call->unit, lanes) && layout_is_blocked(in, lanes);
    size_t planes = blocked ? (size_t)(shape_channels(in) / lanes) : 1;
    if (slab->axis > 0)
        planes = blocked ? 1 : shape_pixels(in);
    int64_t rows = in->dims[slab->axis];
    return (struct slab_job){.call = call,
                             .settings = slab,
                             .planes = planes * (size_t)call->samples,
                             .row_floats = shape_elements(in) / planes / (size_t)rows,
                             .own_first =
                                 unit_is(call->unit, "slab_take") ? 0 : rows * call->batch->split,
                             .own_count = rows};
}

static struct row_range range_of(float *values, int64_t first, int64_t count)
{
    return (struct row_range){values, first, count, (size_t)count};
}

static float *row_at(const struct slab_job *job, struct row_range range, int64_t row)
{
    return range.values + (size_t)(row - range.first) * job->row_floats;
}

/* Rows `first` to `end` of `to` get those of `from`, or `fill` if that has no values. */
static void write_rows(const struct slab_job *job, struct row_range to, struct row_range from,
                       int64_t first, int64_t end, bool adds, float fill)
{
    enum { RUN = 8192 };
    if (first >= end)
        return;
    size_t floats = (size_t)(end - first) * job->row_floats;
#pragma omp parallel for collapse(2) if (threads_pay_off(job->planes * floats))
    for (size_t plane = 0; plane < job->planes; plane++)
        for (size_t at = 0; at < floats; at += RUN) {
            size_t count = MIN(floats - at, RUN);
            float *y = row_at(job, to, first) + plane * to.stride * job->row_floats + at;
            if (!from.values) {
#pragma omp simd
                for (size_t i = 0; i < count; i++)
                    y[i] = fill;
                continue;
            }
            const float *x = row_at(job, from, first) + plane * from.stride * job->row_floats + at;
            if (!adds) {
                memcpy(y, x, count * sizeof *x);
                continue;
            }
#pragma omp simd
            for (size_t i = 0; i < count; i++)
                y[i] += x[i];
        }
}

/* The rows that both have, within the whole. */
static void move(const struct slab_job *job, struct row_range to, struct row_range from, bool adds)
{
    int64_t end = MIN(MIN(to.first + to.count, from.first + from.count), job->settings->length);
    write_rows(job, to, from, MAX(MAX(to.first, from.first), 0), end, adds, 0);
}

/* The rows of `to` that lie outside the whole, or outside `first` to `end`. */
static void fill_around(const struct slab_job *job, struct row_range to, int64_t first, int64_t end,
                        float fill)
{
    int64_t last = to.first + to.count;
    first = MIN(MAX(MAX(first, 0), to.first), last);
    end = MAX(MIN(MIN(end, job->settings->length), last), first);
    write_rows(job, to, (struct row_range){0}, to.first, first, false, fill);
    write_rows(job, to, (struct row_range){0}, end, last, false, fill);
}

/* The output's rows, and then each that repeats an end of the whole, numbered as that. */
static int output_ranges(const struct slab_job *job, float *values, struct row_range *ranges)
{
    const struct slab_settings *slab = job->settings;
    ranges[0] = range_of(values, (int64_t)job->call->batch->split * slab->step + slab->offset,
                         job->call->out->shape->dims[slab->axis]);
    int count = 1;
    for (int side = 0; slab->clamps && side < 2; side++) {
        int64_t row = side ? slab->length : -1;
        if (row >= ranges->first && row < ranges->first + ranges->count)
            ranges[count++] = (struct row_range){row_at(job, *ranges, row), side ? row - 1 : 0, 1,
                                                 ranges->stride};
    }
    return count;
}

static float *share_at(const struct slab_job *job, int share, int shares)
{
    return (float *)job->call->shared +
           job->call->shared_bytes / sizeof(float) / (size_t)shares * (size_t)share;
}

/* How many shares of the buffer this part writes or reads, and one of them. Values leave from the
 * edges of a slab and arrive beyond them, and gradients go the other way. */
static int range_count(const struct slab_job *job, bool forward)
{
    if (job->call->part == PART_WHOLE)
        return 0;
    bool is_slab = forward == (job->call->part == PART_BEFORE);
    return job->settings->reach ? 2 : is_slab ? 1 : job->settings->splits;
}

static struct row_range shared_range(const struct slab_job *job, bool forward, int index)
{
    const struct slab_settings *slab = job->settings;
    bool leaves = job->call->part == PART_BEFORE;
    bool is_slab = forward == leaves;
    if (!slab->reach) {
        int split = is_slab ? job->call->batch->split : index;
        return range_of(share_at(job, split, slab->splits), split * job->own_count, job->own_count);
    }
    int64_t edge = job->own_first + index * job->own_count;
    int share = (leaves ? HALO_TO_PREVIOUS : HALO_FROM_PREVIOUS) + index;
    return range_of(share_at(job, share, HALO_SHARES),
                    is_slab == (index == 0) ? edge : edge - slab->reach, slab->reach);
}

static void rows_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct slab_job job = job_of(call);
    struct row_range x = range_of(call->in->x, job.own_first, job.own_count);
    int shares = range_count(&job, true);
    if (call->part == PART_BEFORE) {
        for (int i = 0; i < shares; i++)
            move(&job, shared_range(&job, true, i), x, false);
        return;
    }
    struct row_range y[3];
    int count = output_ranges(&job, call->y, y);
    struct row_range first = shares ? shared_range(&job, true, 0) : x;
    struct row_range last = shares ? shared_range(&job, true, shares - 1) : x;
    fill_around(&job, y[0], first.first, last.first + last.count, (float)job.settings->fill);
    for (int r = 0; r < count; r++) {
        if (!shares || job.settings->reach)
            move(&job, y[r], x, false);
        for (int i = 0; i < shares; i++)
            move(&job, y[r], shared_range(&job, true, i), false);
    }
}

static void rows_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct slab_job job = job_of(call);
    struct row_range dy[3];
    int count = output_ranges(&job, call->dy, dy);
    int shares = range_count(&job, false);
    if (call->part == PART_BEFORE) {
        for (int r = 0; r < count; r++)
            for (int i = 0; i < shares; i++)
                move(&job, shared_range(&job, false, i), dy[r], r > 0);
        return;
    }
    /* A gather's sum has this rank's term already. */
    if (shares && !job.settings->reach) {
        dy[0] = shared_range(&job, false, 0);
        shares = 0;
    }
    struct row_range dx = range_of(call->in->dx, job.own_first, job.own_count);
    if (!call->in->adds)
        fill_around(&job, dx, dy->first, dy->first + dy->count, 0);
    for (int r = 0; r < count; r++)
        move(&job, dx, dy[r], r > 0 || call->in->adds);
    for (int i = 0; i < shares; i++)
        move(&job, dx, shared_range(&job, false, i), true);
}

/* The sum is its own transpose, so both passes do this. */
static void pass_through(const struct kernel_call *call, const float *from, float *to, bool adds)
{
    if (call->part == PART_BEFORE)
        simd_store_or_add(call->simd, call->shared, from, false, kernel_floats(call));
    else
        simd_store_or_add(call->simd, to, call->part == PART_AFTER ? call->shared : from, adds,
                          kernel_floats(call));
}

static void sum_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    pass_through(call, call->in->x, call->y, false);
}

static void sum_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    pass_through(call, call->dy, call->in->dx, call->in->adds);
}

#define KERNEL(of, passes)                                                                         \
    {                                                                                              \
        .op = (of), .name = "hpf", .create = create, .run = {                                      \
            passes##_forward,                                                                      \
            passes##_backward                                                                      \
        }                                                                                          \
    }

const struct kernel slab_kernels[] = {
    KERNEL("slab_take", rows),
    KERNEL("slab_halo", rows),
    KERNEL("slab_gather", rows),
    KERNEL("slab_sum", sum),
    {0},
};
