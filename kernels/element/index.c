/* Gathers, one-hot rows, cumulative sums and the places of extremes. */
#include "graph/ops/index.h"
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/clear.h"
#include "kernels/kernel.h"
#include "kernels/threads.h"

#include <math.h>
#include <omp.h>
#include <string.h>

/* A task takes so many neighbouring lines along an axis, or so many floats of a one-hot row. */
enum { TASK_LINES = 64, TASK_FLOATS = 4096 };

/* The first input, as [plane][length][width] around one axis. */
struct planes {
    size_t count, length, width;
};

static size_t elements_between(const struct shape *shape, int first, int end)
{
    struct shape picked = shape_pick(shape, shape_axes(first, end), false);
    return shape_elements(&picked);
}

static struct planes planes_of(const struct kernel_call *call, int axis)
{
    const struct shape *shape = call->in->shape;
    return (struct planes){(size_t)call->samples * elements_between(shape, 0, axis),
                           (size_t)shape->dims[axis],
                           elements_between(shape, axis + 1, shape->rank)};
}

struct gather {
    struct planes planes;
    size_t picks;   /* the indices for one plane */
    size_t sharing; /* the consecutive planes that have the same ones */
    const float *indices;
};

static struct gather gather_of(const struct kernel_call *call)
{
    const struct gather_settings *settings = call->unit->settings;
    const struct shape *indices = call->in[1].shape;
    return (struct gather){
        .planes = planes_of(call, settings->axis),
        .picks = elements_between(indices, settings->paired_axes, indices->rank),
        .sharing = elements_between(call->in->shape, settings->paired_axes, settings->axis),
        .indices = call->in[1].x};
}

/* Among the rows of all planes, or SIZE_MAX if the index is out of range. */
static size_t picked_row(const struct gather *gather, size_t plane, size_t pick)
{
    float length = (float)gather->planes.length;
    float index = truncf(gather->indices[plane / gather->sharing * gather->picks + pick]);
    index += index < 0 ? length : 0;
    return index >= 0 && index < length ? plane * gather->planes.length + (size_t)index : SIZE_MAX;
}

static bool gather_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                          void **state)
{
    if (spec->pass == PASS_BACKWARD)
        traits->needs.scratch_bytes =
            (size_t)spec->samples * shape_elements(kernel_input_shape(spec, 0)) * sizeof(double);
    return kernel_create_plain(spec, traits, state);
}

static void gather_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct gather gather = gather_of(call);
    size_t width = gather.planes.width;
#pragma omp parallel for collapse(2) if (threads_pay_off(kernel_floats(call)))
    for (size_t plane = 0; plane < gather.planes.count; plane++)
        for (size_t pick = 0; pick < gather.picks; pick++) {
            size_t row = picked_row(&gather, plane, pick);
            float *y = call->y + (plane * gather.picks + pick) * width;
            if (row != SIZE_MAX)
                memcpy(y, call->in->x + row * width, width * sizeof(float));
            for (size_t c = 0; row == SIZE_MAX && c < width; c++)
                y[c] = NAN;
        }
}

/* The gradient of the rows from `first` to `end`. Any number of picks may fall on one. */
static void scatter(const struct kernel_call *call, const struct gather *gather, size_t first,
                    size_t end)
{
    size_t width = gather->planes.width;
    size_t length = gather->planes.length;
    double *totals = call->scratch;
    memset(totals + first * width, 0, (end - first) * width * sizeof(double));
    for (size_t plane = first / length; plane * length < end; plane++)
        for (size_t pick = 0; pick < gather->picks; pick++) {
            size_t row = picked_row(gather, plane, pick);
            if (row < first || row >= end)
                continue;
            const float *dy = call->dy + (plane * gather->picks + pick) * width;
#pragma omp simd
            for (size_t c = 0; c < width; c++)
                totals[row * width + c] += dy[c];
        }
#pragma omp simd
    for (size_t i = first * width; i < end * width; i++)
        call->in->dx[i] = (float)totals[i];
}

static void gather_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct gather gather = gather_of(call);
    const struct kernel_input *indices = &call->in[1];
    if (indices->dx)
        clear_floats(indices->dx, (size_t)call->samples * shape_elements(indices->shape));
    if (!call->in->dx)
        return;
    size_t rows = gather.planes.count * gather.planes.length;
    size_t shares = threads_pay_off(kernel_floats(call) + rows * gather.planes.width)
                        ? (size_t)omp_get_max_threads()
                        : 1;
#pragma omp parallel for if (shares > 1)
    for (size_t share = 0; share < shares; share++)
        scatter(call, &gather, rows * share / shares, rows * (share + 1) / shares);
}

static void one_hot_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct one_hot_settings *settings = call->unit->settings;
    size_t depth = (size_t)settings->depth;
    size_t rows = kernel_floats(call) / depth;
    size_t ids = settings->counts ? (size_t)shape_channels(call->in->shape) : 1;
#pragma omp parallel for collapse(2) if (threads_pay_off(rows * depth))
    for (size_t row = 0; row < rows; row++)
        for (size_t first = 0; first < depth; first += TASK_FLOATS) {
            size_t end = MIN(first + TASK_FLOATS, depth);
            float *y = call->y + row * depth;
            memset(y + first, 0, (end - first) * sizeof(float));
            for (size_t i = 0; i < ids; i++) {
                float id = truncf(call->in->x[row * ids + i]);
                if (id >= (float)first && id < (float)end)
                    y[(size_t)id]++;
            }
        }
}

static void sum_lines(const struct scan_settings *scan, struct planes planes, const float *from,
                      float *to, size_t lines)
{
    double totals[TASK_LINES] = {0};
    for (size_t i = 0; i < planes.length; i++) {
        size_t at = (scan->backwards ? planes.length - 1 - i : i) * planes.width;
        for (size_t c = 0; c < lines; c++) {
            double before = totals[c];
            totals[c] += from[at + c];
            to[at + c] = (float)(scan->exclusive ? before : totals[c]);
        }
    }
}

/* The gradient is the same sum in the other direction. */
static void cumsum_run(void *state, const struct kernel_call *call)
{
    (void)state;
    struct scan_settings scan = *(const struct scan_settings *)call->unit->settings;
    scan.backwards ^= call->dy != NULL;
    struct planes planes = planes_of(call, scan.axis);
    const float *from = call->dy ? call->dy : call->in->x;
    float *to = call->dy ? call->in->dx : call->y;
    bool are_few = planes.count * planes.width < TASK_LINES * (size_t)omp_get_max_threads();
    size_t lines = are_few ? LINE_FLOATS : TASK_LINES;
#pragma omp parallel for collapse(2) if (threads_pay_off(kernel_floats(call)))
    for (size_t plane = 0; plane < planes.count; plane++)
        for (size_t first = 0; first < planes.width; first += lines) {
            size_t at = plane * planes.length * planes.width + first;
            sum_lines(&scan, planes, from + at, to + at, MIN(planes.width - first, lines));
        }
}

static void search_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct scan_settings *scan = call->unit->settings;
    struct planes planes = planes_of(call, scan->axis);
    float sign = unit_is(call->unit, "argmax") ? 1 : -1;
#pragma omp parallel for collapse(2) if (threads_pay_off(kernel_floats(call) * planes.length))
    for (size_t plane = 0; plane < planes.count; plane++)
        for (size_t line = 0; line < planes.width; line++) {
            const float *x = call->in->x + plane * planes.length * planes.width + line;
            size_t best = 0;
            for (size_t i = 1; i < planes.length; i++)
                if (sign * x[i * planes.width] > sign * x[best * planes.width])
                    best = i;
            call->y[plane * planes.width + line] = (float)best;
        }
}

#define PLAIN(of, ...)                                                                             \
    {                                                                                              \
        .op = (of), .name = "hpf", .create = kernel_create_plain, .run = { __VA_ARGS__ }           \
    }

const struct kernel index_kernels[] = {
    {.op = "gather",
     .name = "hpf",
     .create = gather_create,
     .run = {gather_forward, gather_backward}},
    PLAIN("one_hot", one_hot_forward),
    PLAIN("cumsum", cumsum_run, cumsum_run),
    PLAIN("argmax", search_forward),
    PLAIN("argmin", search_forward),
    {0},
};
