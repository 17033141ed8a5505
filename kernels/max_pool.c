/* Max pooling. Passes choose their kernels one by one, and the backward pass reads what the forward
 * pass saved, so a second kernel would have to save the same. */
#include "kernels/kernel.h"
#include "kernels/layout.h"

static size_t winner_bytes(const struct unit *unit)
{
    const struct window_axis *window = unit->settings.window;
    return (int64_t)window[0].size * window[1].size <= UINT8_MAX + 1 ? 1 : sizeof(int32_t);
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)state;
    traits->accumulates = true;
    traits->needs.saved_bytes =
        (size_t)spec->samples * shape_elements(&spec->unit->shape) * winner_bytes(spec->unit);
    return true;
}

static void run(const struct kernel_call *call, float *x, float *y, bool forward)
{
    const struct window_axis *window = call->unit->settings.window;
    struct pool_call pool = {
        .samples = call->samples,
        .x = layout_images(call->in[0].shape, call->simd->lanes, x),
        .y = layout_images(&call->unit->shape, call->simd->lanes, y),
        .size = {window[0].size, window[1].size},
        .stride = {window[0].stride, window[1].stride},
        .before = {window[0].before, window[1].before},
        .winners = call->saved,
        .winner_bytes = winner_bytes(call->unit),
        .adds = call->in[0].adds,
    };
    call->simd->max_pool(&pool, forward);
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    run(call, call->in[0].x, call->y, true);
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    run(call, call->in[0].dx, call->dy, false);
}

const struct kernel max_pool_kernel = {"max_pool", "hpf", create, .run = {forward, backward}};
