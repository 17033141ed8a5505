/* Max and average pooling by hpf's own loops. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/layout.h"
#include "kernels/spatial/geometry.h"
#include "kernels/spatial/loops.h"

#include <stdlib.h>

static bool is_global(const struct pool_call *pool)
{
    return pool->out[0] * pool->out[1] * pool->out[2] == 1;
}

/* Each thread gets a few pieces. The backward pass clears a piece and then adds to it, so there it
 * also fits L1. A piece takes whole strides. */
static void cut_planes(struct pool_call *pool, const struct kernel_spec *spec)
{
    enum { EACH_THREAD = 4, LEAST_PIXELS = 64 };
    size_t lanes = (size_t)spec->simd->lanes;
    size_t floats = (size_t)spec->samples * shape_elements(kernel_input_shape(spec, 0));
    size_t pixels = floats / MIN(lanes, (size_t)pool->x.channels);
    if (spec->threads > 1)
        pixels /= (size_t)(EACH_THREAD * spec->threads);
    if (!pool->forward)
        pixels = MIN(pixels, caches_l1_floats() / 4 / lanes);
    pixels = MAX(pixels, LEAST_PIXELS);
    pool->pieces = 1;
    for (int i = 2; i >= 0; i--) {
        size_t unit = (size_t)(is_global(pool) ? 1 : pool->stride[i]);
        pool->piece[i] = (int)MIN(round_up(MAX(pixels, 1), unit), (size_t)pool->in[i]);
        pool->pieces *= divide_up(pool->in[i], pool->piece[i]);
        pixels /= (size_t)pool->in[i];
    }
}

static bool has_partials(const struct pool_call *pool)
{
    return pool->forward && pool->averages && is_global(pool) && pool->pieces > 1;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct unit *unit = spec->unit;
    struct geometry geometry = geometry_of(spec->graph, unit);
    struct pool_call pool = {
        .samples = spec->samples,
        .steps = geometry.steps,
        .x = layout_images(kernel_input_shape(spec, 0), spec->simd->lanes, NULL),
        .y = layout_images(unit_shape(unit), spec->simd->lanes, NULL),
        .averages = unit_is(unit, "average_pool"),
        .forward = spec->pass == PASS_FORWARD,
    };
    for (int i = 0; i < 3; i++) {
        pool.in[i] = geometry.in[i];
        pool.out[i] = geometry.out[i];
        pool.size[i] = geometry.window[i].size;
        pool.stride[i] = geometry.window[i].stride;
        pool.before[i] = geometry.window[i].before;
    }
    if (!pool.averages)
        pool.argmax_bytes = geometry_taps(&geometry) <= UINT8_MAX + 1 ? 1 : sizeof(int32_t);
    cut_planes(&pool, spec);
    size_t outputs = (size_t)spec->samples * shape_elements(unit_shape(unit));
    traits->accumulates = true;
    traits->needs.saved_bytes = outputs * pool.argmax_bytes;
    if (has_partials(&pool))
        traits->needs.scratch_bytes = (size_t)pool.pieces * outputs * sizeof(float);
    *state = COPY(&pool, 1);
    return true;
}

static void run(void *state, const struct kernel_call *call)
{
    struct pool_call pool = *(struct pool_call *)state;
    pool.samples = call->samples;
    pool.x.values = pool.forward ? call->in[0].x : call->in[0].dx;
    pool.y.values = pool.forward ? call->y : call->dy;
    pool.argmax = call->saved;
    pool.partials = has_partials(&pool) ? call->scratch : NULL;
    pool.adds = call->in[0].adds;
    call->simd->spatial->pool(&pool);
}

const struct kernel pool_kernels[] = {
    {.op = "max_pool", .name = "hpf", .create = create, .run = {run, run}, .destroy = free},
    {.op = "average_pool", .name = "hpf", .create = create, .run = {run, run}, .destroy = free},
    {0},
};
