#include "graph/ops/composite.h"

#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/image.h"
#include "graph/ops/index.h"
#include "graph/ops/movement.h"

#include <stdlib.h>

static int add_margin(struct graph *graph, int x, int axis, const struct padding *padding,
                      bool after)
{
    struct shape shape = *graph_shape(graph, x);
    int length = shape.dims[axis];
    int count = shape.dims[axis] = after ? padding->after[axis] : padding->before[axis];
    if (text_equal(padding->mode, "constant"))
        return graph_broadcast(graph, graph_scalar(graph, padding->value), shape);
    int skipped = text_equal(padding->mode, "reflect");
    return graph_slice(graph, x, axis, after ? length - 1 - skipped : count - 1 + skipped, count,
                       -1);
}

/* Zeros around the sides of an image are an op of their own, which a convolution may take over. */
int graph_pad(struct graph *graph, int x, const struct padding *padding)
{
    int rank = graph_shape(graph, x)->rank;
    bool zeros = text_equal(padding->mode, "constant") && padding->value == 0;
    int first_side = MAX(rank - 1 - WINDOW_MAX_AXES, 0);
    struct resample_settings sides = {0};
    bool pads_sides = false;
    for (int axis = 0; axis < rank; axis++) {
        int before = padding->before[axis];
        int after = padding->after[axis];
        if (zeros && axis >= first_side && axis < rank - 1) {
            sides.window.axes[axis - first_side] =
                (struct window_axis){.size = 1, .before = before, .after = after};
            pads_sides |= before || after;
        } else if (before || after) {
            int parts[3];
            int count = 0;
            if (before)
                parts[count++] = add_margin(graph, x, axis, padding, false);
            parts[count++] = x;
            if (after)
                parts[count++] = add_margin(graph, x, axis, padding, true);
            x = graph_concatenate(graph, parts, count, axis);
        }
    }
    return pads_sides ? graph_resample(graph, "pad", x, &sides) : graph_identity(graph, x);
}

int graph_roll(struct graph *graph, int x, int axis, int shift)
{
    int length = graph_shape(graph, x)->dims[axis];
    int moved = shift % length + (shift % length < 0 ? length : 0);
    if (moved == 0)
        return graph_identity(graph, x);
    int parts[2];
    parts[0] = graph_slice(graph, x, axis, length - moved, moved, 1);
    parts[1] = graph_slice(graph, x, axis, 0, length - moved, 1);
    return graph_concatenate(graph, parts, 2, axis);
}

static int add_ones_before(struct graph *graph, int x, int axis, int count)
{
    struct padding ones = {.mode = "constant", .value = 1};
    ones.before[axis] = count;
    return graph_pad(graph, x, &ones);
}

/* Halves are multiplied, so the gradient needs no division and is right where a factor is zero. */
int graph_product(struct graph *graph, int x, int axes, bool keeps_axes)
{
    const struct shape shape = *graph_shape(graph, x);
    for (int axis = 0; axis < shape.rank; axis++)
        for (int length = shape.dims[axis]; (axes >> axis & 1) && length > 1;) {
            x = add_ones_before(graph, x, axis, length % 2);
            length = length / 2 + length % 2;
            int first = graph_slice(graph, x, axis, 0, length, 1);
            x = graph_merge(graph, "multiply", first,
                            graph_slice(graph, x, axis, length, length, 1));
        }
    return graph_reshape(graph, x, shape_pick(&shape, ~axes, keeps_axes));
}

/* Each round doubles the factors that a place holds (Hillis and Steele, 1986). */
int graph_cumprod(struct graph *graph, int x, int axis)
{
    int length = graph_shape(graph, x)->dims[axis];
    for (int64_t reach = 1; reach < length; reach *= 2) {
        int earlier = graph_slice(graph, x, axis, 0, length - (int)reach, 1);
        x = graph_merge(graph, "multiply", x, add_ones_before(graph, earlier, axis, (int)reach));
    }
    return graph_identity(graph, x);
}

/* Where the indices are the same along the later axes, whole rows are taken. */
int graph_take_along_axis(struct graph *graph, int x, int indices, int axis)
{
    struct shape from = *graph_shape(graph, x);
    struct shape picks = *graph_shape(graph, indices);
    struct shape later = shape_pick(&picks, shape_axes(axis + 1, picks.rank), false);
    bool takes_rows = shape_elements(&later) == 1;
    int paired = takes_rows ? axis : from.rank - 1;
    for (int i = 0; i < (takes_rows ? axis : from.rank); i++)
        if (i != axis)
            from.dims[i] = picks.dims[i] = MAX(from.dims[i], picks.dims[i]);
    x = graph_broadcast(graph, x, from);
    indices = graph_broadcast(graph, indices, picks);
    struct gather_settings gather = {.axis = paired, .paired_axes = paired};
    if (takes_rows) {
        picks = shape_pick(&picks, shape_axes(0, axis + 1), false);
        return graph_gather(graph, x, graph_reshape(graph, indices, picks), &gather);
    }
    x = graph_move_last(graph, x, 1 << axis);
    x = graph_gather(graph, x, graph_move_last(graph, indices, 1 << axis), &gather);
    return graph_move_back(graph, x, 1 << axis);
}

/* For each place of a window without padding, the pixel under each tap. */
static int add_tap_pixels(struct graph *graph, const struct window *window, const int *in,
                          const int *out, int count)
{
    int axes = window_axis_count(window);
    int taps = 1;
    for (int i = 0; i < axes; i++)
        taps *= window->axes[i].size;
    float *pixels = NEW(float, count);
    for (int at = 0; at < count; at++)
        for (int i = axes - 1, place = at / taps, tap = at % taps, stride = 1; i >= 0; i--) {
            const struct window_axis *axis = &window->axes[i];
            int along = place % out[i] * axis->stride + tap % axis->size * axis->dilation;
            pixels[at] += (float)(along * stride);
            place /= out[i];
            tap /= axis->size;
            stride *= in[i];
        }
    int constant = graph_constant(graph, (struct shape){1, {count}}, pixels);
    free(pixels);
    return constant;
}

int graph_patches(struct graph *graph, int x, const struct window *window)
{
    struct shape out;
    struct error ignored;
    window_infer(window, graph_shape(graph, x), &out, &ignored);
    int axes = window_axis_count(window);
    int first = out.rank - 1 - axes;
    struct padding zeros = {.mode = "constant"};
    struct shape picks = {0};
    for (int i = 0; i < axes; i++) {
        zeros.before[first + i] = window->axes[i].before;
        zeros.after[first + i] = window->axes[i].after;
        shape_extend(&picks, &window->axes[i].size, 1);
    }
    x = graph_pad(graph, x, &zeros);
    struct shape in = *graph_shape(graph, x);
    struct shape sides = shape_pick(&in, shape_axes(first, first + axes), false);
    struct shape places = shape_pick(&out, shape_axes(first, first + axes), false);
    struct shape rows = shape_pick(&in, shape_axes(0, first), false);
    shape_extend(&rows, (int[]){(int)shape_elements(&sides), shape_channels(&in)}, 2);
    int taps = (int)shape_elements(&picks);
    int pixels =
        add_tap_pixels(graph, window, sides.dims, places.dims, (int)shape_elements(&places) * taps);
    x = graph_gather(graph, graph_reshape(graph, x, rows), pixels,
                     &(struct gather_settings){.axis = first});
    out.dims[out.rank - 1] *= taps;
    return graph_reshape(graph, x, out);
}

/* A row of a square is the same run of values on both sides. `coarse` has one pixel a square. */
static int move_squares(struct graph *graph, int x, struct shape coarse, int block, bool to_depth)
{
    int width = coarse.dims[coarse.rank - 2];
    struct shape fine = coarse;
    fine.dims[fine.rank - 3] *= block;
    fine.dims[fine.rank - 2] *= block;
    fine.dims[fine.rank - 1] /= block * block;
    struct shape runs = {4,
                         {(int)(shape_pixels(&coarse) / (size_t)width), to_depth ? block : width,
                          to_depth ? width : block, shape_channels(&coarse) / block}};
    x = graph_permute(graph, graph_reshape(graph, x, runs), (int[SHAPE_MAX_RANK]){0, 2, 1, 3});
    return graph_reshape(graph, x, to_depth ? coarse : fine);
}

int graph_space_to_depth(struct graph *graph, int x, int block)
{
    struct shape coarse = *graph_shape(graph, x);
    coarse.dims[coarse.rank - 3] /= block;
    coarse.dims[coarse.rank - 2] /= block;
    coarse.dims[coarse.rank - 1] *= block * block;
    return move_squares(graph, x, coarse, block, true);
}

int graph_depth_to_space(struct graph *graph, int x, int block)
{
    return move_squares(graph, x, *graph_shape(graph, x), block, false);
}
