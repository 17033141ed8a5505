/* Dropout and the noise layers. The backward pass draws the same numbers again. */
#include "graph/ops/noise.h"
#include "base/arena.h"
#include "base/random.h"
#include "kernels/element/sweep.h"
#include "kernels/layout.h"

#include <math.h>
#include <stdlib.h>

static const struct noise_settings *settings_of(const struct unit *unit)
{
    return unit->settings;
}

struct noise {
    struct noise_call call; /* without its tensors */
    struct shape drawn;     /* the unit's, with 1 for the axes that share their draws */
    size_t slab_indices;    /* from one rank's first draw to the next one's */
    size_t factors_at;      /* in the scratch, after the keys; zero unless some axes share */
};

static struct noise_call noise_of(const struct unit *unit)
{
    const char *op = unit->op->name;
    double rate = settings_of(unit)->rate;
    if (text_equal(op, "gaussian_noise"))
        return (struct noise_call){NOISE_ADD, .amount = (float)rate};
    if (text_equal(op, "gaussian_dropout"))
        return (struct noise_call){NOISE_SCALE, .amount = (float)sqrt(rate / (1 - rate))};
    if (text_equal(op, "dropout"))
        return (struct noise_call){NOISE_DROP, .amount = (float)rate,
                                   .gain = (float)(1 / (1 - rate))};
    /* Dropped values go to SELU's floor, and then the mean and variance are restored. */
    const double selu_floor = -1.7580993408473766;
    double gain = 1 / sqrt((1 - rate) * (1 + rate * selu_floor * selu_floor));
    return (struct noise_call){NOISE_DROP, .amount = (float)rate, .gain = (float)gain,
                               .pivot = (float)selu_floor,
                               .shift = (float)(gain * selu_floor * (1 - rate))};
}

static void place_slab(struct noise *noise, const struct noise_settings *settings)
{
    struct slab slab = settings->slab;
    bool is_last = slab.axis == noise->drawn.rank - 1;
    noise->call.whole_channels = noise->call.channels;
    if (!slab.length || settings->shared_axes >> slab.axis & 1)
        return;
    noise->slab_indices = is_last ? noise->call.channels : shape_elements(&noise->drawn);
    if (is_last)
        noise->call.whole_channels = (size_t)slab.length;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct unit *unit = spec->unit;
    struct noise noise = {noise_of(unit), *unit_shape(unit)};
    for (int i = 0; i < unit_shape(unit)->rank; i++)
        if (settings_of(unit)->shared_axes >> i & 1)
            noise.drawn.dims[i] = 1;
    noise.call.samples = spec->samples;
    noise.call.pixels = shape_pixels(&noise.drawn);
    noise.call.channels = (size_t)shape_channels(&noise.drawn);
    noise.call.blocked = layout_differs_from_plain(&noise.drawn, spec->simd->lanes);
    place_slab(&noise, settings_of(unit));
    if (spec->pass == PASS_BACKWARD)
        noise.call.pivot = noise.call.shift = 0;

    size_t samples = (size_t)spec->samples;
    size_t *scratch = &traits->needs.scratch_bytes;
    arena_reserve(scratch, samples * sizeof(uint64_t));
    if (settings_of(unit)->shared_axes)
        noise.factors_at =
            arena_reserve(scratch, samples * shape_elements(&noise.drawn) * sizeof(float));
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    *state = COPY(&noise, 1);
    return true;
}

/* Draws the factors first, and then spreads them. */
static void drop_shared(const struct noise *noise, const struct kernel_call *call,
                        const struct noise_call *wanted)
{
    struct noise_call draw = *wanted;
    draw.x = draw.addend = NULL;
    draw.y = (float *)((char *)call->scratch + noise->factors_at);
    draw.pivot = draw.shift = 0;
    draw.relu = false;
    call->simd->element->noise(&draw);

    const struct shape *shape = unit_shape(call->unit);
    struct view y = view_native(call, shape, wanted->y);
    sweep_into(call, shape, y, wanted->addend == wanted->y,
               EXPRESSION(CENTRED_PRODUCT, view_native(call, shape, wanted->x),
                          view_scalar(&wanted->pivot), view_native(call, &noise->drawn, draw.y)));
    if (wanted->shift != 0)
        sweep_into(call, shape, y, true, EXPRESSION(COPY, view_scalar(&wanted->shift)));
    if (call->residual || wanted->relu)
        call->simd->epilogue(wanted->y, wanted->y, call->dy ? NULL : call->residual, wanted->relu,
                             kernel_floats(call));
}

static void apply(const struct noise *noise, const struct kernel_call *call, const float *from,
                  const float *addend, float *to)
{
    bool relu = call->unit->epilogue.relu && !call->dy;
    bool draws = call->batch->training || settings_of(call->unit)->always;
    if (!draws || (call->dy && noise->call.kind == NOISE_ADD)) {
        call->simd->epilogue(to, from, addend, relu, kernel_floats(call));
        return;
    }
    uint64_t *keys = call->scratch;
    bool shared = settings_of(call->unit)->shared_batch;
    for (int n = 0; n < call->samples; n++)
        keys[n] = kernel_random_key(call, shared ? -call->batch->first : n);
    struct noise_call wanted = noise->call;
    wanted.keys = keys;
    wanted.first_index = noise->slab_indices * (size_t)call->batch->split;
    wanted.x = from;
    wanted.addend = addend;
    wanted.y = to;
    wanted.relu = relu;
    if (noise->factors_at)
        drop_shared(noise, call, &wanted);
    else
        call->simd->element->noise(&wanted);
}

static void forward(void *state, const struct kernel_call *call)
{
    apply(state, call, call->in->x, call->residual, call->y);
}

static void backward(void *state, const struct kernel_call *call)
{
    apply(state, call, call->dy, call->in->adds ? call->in->dx : NULL, call->in->dx);
}

#define KERNEL(of)                                                                                 \
    {                                                                                              \
        .op = (of), .name = "hpf", .create = create, .run = {forward, backward}, .destroy = free   \
    }

const struct kernel noise_kernels[] = {
    KERNEL("dropout"),
    KERNEL("alpha_dropout"),
    KERNEL("gaussian_dropout"),
    KERNEL("gaussian_noise"),
    {0},
};
