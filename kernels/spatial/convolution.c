#include "kernels/spatial/convolution.h"

#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "kernels/layout.h"

struct convolution convolution_of(const struct kernel_spec *spec)
{
    const struct unit *unit = spec->unit;
    const struct shape *kernel = &spec->graph->weights[unit->first_weight].shape;
    struct convolution conv = {
        .pass = spec->pass,
        .geometry = geometry_of(spec->graph, unit),
        .x = kernel_input_shape(spec, 0),
        .y = unit_shape(unit),
        .groups = MAX(((const struct conv_settings *)unit->settings)->groups, 1),
        .transposed = unit_is(unit, "transposed_conv"),
        .has_blocked_weights =
            unit->op->blocks_weights && layout_weight_is_blocked(kernel, spec->simd->lanes),
    };
    if (!conv.transposed)
        return conv;
    struct convolution mirror = conv;
    if (conv.pass != PASS_WEIGHT)
        mirror.pass = conv.pass == PASS_FORWARD ? PASS_BACKWARD : PASS_FORWARD;
    for (int i = 0; i < 3; i++) {
        mirror.geometry.in[i] = conv.geometry.out[i];
        mirror.geometry.out[i] = conv.geometry.in[i];
    }
    mirror.x = conv.y;
    mirror.y = conv.x;
    return mirror;
}

bool convolution_suits_winograd(const struct kernel_spec *spec)
{
    if (!unit_is(spec->unit, "conv"))
        return false;
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    for (int i = 0; i < 3; i++) {
        const struct window_axis *axis = &geometry.window[i];
        if ((i > 0 && axis->size != 3) || axis->stride != 1 || axis->dilation != 1)
            return false;
    }
    return geometry.axes == 2 || geometry.steps == 1;
}

int64_t convolution_image_pixels(const struct convolution *conv)
{
    return (int64_t)shape_pixels(conv->y) / conv->geometry.steps;
}
