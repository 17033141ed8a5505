/* Making masks, and averaging over the steps that one shows. */
#include "graph/ops/mask.h"
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/sequence/steps.h"
#include "kernels/threads.h"

#include <omp.h>
#include <string.h>

static void find_mask(void *state, const struct kernel_call *call)
{
    (void)state;
    float hidden = (float)((const struct mask_settings *)call->unit->settings)->hidden_value;
    size_t width = shape_elements(call->in[0].shape) / shape_elements(unit_shape(call->unit));
    size_t count = kernel_floats(call);
#pragma omp parallel for if (threads_pay_off(count * width))
    for (size_t i = 0; i < count; i++) {
        const float *run = call->in[0].x + i * width;
        size_t same = 0;
        while (same < width && run[same] == hidden)
            same++;
        call->y[i] = (float)(same < width);
    }
}

/* Each step's share of its sequence's average is saved. */
static bool create_average(const struct kernel_spec *spec, struct kernel_traits *traits,
                           void **state)
{
    traits->needs.saved_bytes =
        (size_t)spec->samples * shape_elements(kernel_input_shape(spec, 1)) * sizeof(float);
    return kernel_create_plain(spec, traits, state);
}

struct average_sizes {
    size_t sequences, steps, width;
};

static struct average_sizes sizes_of(const struct kernel_call *call)
{
    const struct shape *shape = call->in[0].shape;
    return (struct average_sizes){
        (size_t)call->samples * (size_t)sequence_count(shape->rank - 2, shape),
        (size_t)shape->dims[shape->rank - 2], (size_t)shape_channels(shape)};
}

static void find_shares(const float *mask, size_t steps, float *shares)
{
    size_t shown = 0;
    for (size_t t = 0; t < steps; t++)
        shown += mask[t] != 0;
    for (size_t t = 0; t < steps; t++)
        shares[t] = mask[t] != 0 ? 1 / (float)shown : 0;
}

static void average_columns(const struct kernel_call *call, struct average_sizes n, size_t s,
                            size_t first, size_t end)
{
    const float *shares = (float *)call->saved + s * n.steps;
    float *y = call->y + s * n.width;
    memset(y + first, 0, (end - first) * sizeof(float));
    for (size_t t = 0; t < n.steps; t++) {
        float share = shares[t];
        const float *x = call->in[0].x + (s * n.steps + t) * n.width;
        if (share == 0)
            continue;
#pragma omp simd
        for (size_t c = first; c < end; c++)
            y[c] += share * x[c];
    }
}

static void average(void *state, const struct kernel_call *call)
{
    (void)state;
    struct average_sizes n = sizes_of(call);
    size_t threads = (size_t)omp_get_max_threads();
    size_t columns = n.sequences < 4 * threads && threads > 1 ? LINE_FLOATS : n.width;
#pragma omp parallel if (threads_pay_off(n.sequences * n.steps * n.width))
    {
#pragma omp for
        for (size_t s = 0; s < n.sequences; s++)
            find_shares(call->in[1].x + s * n.steps, n.steps, (float *)call->saved + s * n.steps);
#pragma omp for collapse(2) nowait
        for (size_t s = 0; s < n.sequences; s++)
            for (size_t first = 0; first < n.width; first += columns)
                average_columns(call, n, s, first, MIN(first + columns, n.width));
    }
}

static void spread(void *state, const struct kernel_call *call)
{
    (void)state;
    struct average_sizes n = sizes_of(call);
#pragma omp parallel for if (threads_pay_off(n.sequences * n.steps * n.width))
    for (size_t row = 0; row < n.sequences * n.steps; row++) {
        float share = ((const float *)call->saved)[row];
        const float *dy = call->dy + row / n.steps * n.width;
        float *dx = call->in[0].dx + row * n.width;
#pragma omp simd
        for (size_t c = 0; c < n.width; c++)
            dx[c] = share * dy[c];
    }
}

const struct kernel mask_kernels[] = {
    {.op = "mask", .name = "hpf", .create = kernel_create_plain, .run = {find_mask}},
    {.op = "masked_average", .name = "hpf", .create = create_average, .run = {average, spread}},
    {0},
};
