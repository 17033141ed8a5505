/* The keras.ops that pad, roll or accumulate along an axis, and that move pixels into channels. */
#include "base/numbers.h"
#include "graph/ops/composite.h"
#include "graph/ops/index.h"
#include "graph/size_limits.h"
#include "keras/layers/element.h"
#include "keras/layers/spatial.h"

#include <limits.h>
#include <stdlib.h>

static bool read_widths(const struct keras_call *call, struct padding *padding, struct error *err)
{
    struct shape shape;
    float *widths = NULL;
    if (!element_parse_array(element_argument(call, "pad_width", 1), &shape, &widths, err))
        return false;
    int own = call->shape.rank - call->step_axes;
    bool ok = shape_equal(&shape, &(struct shape){2, {own + 1, 2}});
    for (size_t i = 0; ok && i < shape_elements(&shape); i++)
        ok = widths[i] >= 0 && widths[i] <= (i < 2 ? 0 : 0x1p24F);
    for (size_t i = 0; ok && i < (size_t)own; i++) {
        padding->before[(size_t)call->step_axes + i] = (int)widths[2 * i + 2];
        padding->after[(size_t)call->step_axes + i] = (int)widths[2 * i + 3];
    }
    free(widths);
    return ok || error_input(err, "it needs two widths for each axis, and zeros for the batch's");
}

static bool read_pad(const struct keras_call *call, struct error *err)
{
    static const char *const modes[] = {"constant", "reflect", "symmetric", NULL};
    const json_t *settings = json_member(call->config, "mode") ? call->config : call->arguments;
    struct padding padding = {0};
    if (!read_widths(call, &padding, err) ||
        !setting_read_choice(settings, "mode", modes, &padding.mode, err) ||
        !element_read_real(call, "constant_values", 1, &padding.value, err))
        return false;
    for (int i = 0; i < call->shape.rank && !text_equal(padding.mode, "constant"); i++) {
        int most = call->shape.dims[i] - text_equal(padding.mode, "reflect");
        if (padding.before[i] > most || padding.after[i] > most)
            return error_input(err, "it can mirror at most %d values of an axis of %d", most,
                               call->shape.dims[i]);
    }
    graph_pad(call->graph, call->inputs[0], &padding);
    return true;
}

static bool read_roll(const struct keras_call *call, struct error *err)
{
    json_t *shifts = element_argument(call, "shift", 1);
    json_t *axes = element_argument(call, "axis", 2);
    size_t count = keras_item_count(axes);
    if (json_is_array(shifts) && json_array_size(shifts) != count)
        return error_input(err, "it needs a shift for each axis");
    for (int i = 0, x = call->inputs[0]; i < (int)count; i++) {
        json_t *given = keras_item(axes, (size_t)i);
        int axis = 0;
        int shift = 0;
        if (!element_parse_axis(call, given ? given : json_null(), call->shape.rank, &axis, err))
            return false;
        if (!json_whole(keras_item(shifts, (size_t)i), -INT_MAX, &shift))
            return error_input(err, "its shifts must be whole numbers");
        x = graph_roll(call->graph, x, axis, shift);
    }
    return true;
}

static bool read_cumulative(const struct keras_call *call, struct error *err)
{
    json_t *given = element_argument(call, "axis", 1);
    struct scan_settings scan = {.backwards = json_is_true(element_argument(call, "reverse", -1)),
                                 .exclusive =
                                     json_is_true(element_argument(call, "exclusive", -1))};
    if (!element_parse_axis(call, given ? given : json_null(), call->shape.rank, &scan.axis, err))
        return false;
    if (text_equal(call->op, "cumsum"))
        graph_scan(call->graph, call->op, call->inputs[0], &scan);
    else
        graph_cumprod(call->graph, call->inputs[0], scan.axis);
    return true;
}

/* The row's op is the comparison of a value's diagonal with `k` that keeps it. */
static bool read_triangle(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    int rank = call->shape.rank;
    double k = 0;
    if (rank - call->step_axes < 2)
        return tensor_refuse_batch(err);
    if (!element_read_real(call, "k", 1, &k, err))
        return false;
    int one = graph_scalar(graph, 1);
    int places[2];
    for (int i = 0; i < 2; i++) {
        struct shape line = {2, {1, 1}};
        line.dims[i] = call->shape.dims[rank - 2 + i];
        places[i] = graph_scan(graph, "cumsum", graph_broadcast(graph, one, line),
                               &(struct scan_settings){.axis = i});
    }
    int above = graph_merge(graph, "subtract", places[1], graph_affine(graph, places[0], 1, k));
    int kept = graph_function(graph, above, call->op);
    graph_where(graph, kept, call->inputs[0], graph_scalar(graph, 0));
    return true;
}

/* The window has a convolution's settings under other names, and strides by its size by default. */
static bool read_patches(const struct keras_call *call, struct error *err)
{
    json_t *size = element_argument(call, "size", 1);
    json_t *strides = element_argument(call, "strides", 2);
    struct keras_call conv = *call;
    json_t *config = json_pack("{sO? sO? sO? sO?}", "kernel_size", size, "strides",
                               strides && !json_is_null(strides) ? strides : size, "dilation_rate",
                               element_argument(call, "dilation_rate", 3), "padding",
                               element_argument(call, "padding", 4));
    conv.config = config;
    struct window window = {0};
    struct shape out;
    bool ok = spatial_axes(call) == 2 || spatial_axes(call) == 3 ||
              error_input(err, "it needs images or volumes");
    ok = ok && spatial_read_window(&conv, false, &window, err) &&
         window_infer(&window, &call->shape, &out, err);
    json_decref(config);
    struct shape padded = call->shape;
    for (int i = 0; ok && i < window_axis_count(&window); i++) {
        window_sides(&window, &padded)[i] += window.axes[i].before + window.axes[i].after;
        ok = op_set_length(&out.dims[out.rank - 1],
                           (int64_t)shape_channels(&out) * window.axes[i].size, err);
    }
    if (!ok || !shape_check_indivisible("padded input", &padded, err) ||
        !shape_check_indivisible("output", &out, err))
        return false;
    graph_patches(call->graph, call->inputs[0], &window);
    return true;
}

/* The row of SpaceToDepth names an op. */
static bool read_squares(const struct keras_call *call, struct error *err)
{
    const int *dims = call->shape.dims + call->step_axes;
    int block = 0;
    if (!json_whole(element_argument(call, "block_size", 1), 1, &block))
        return error_input(err, "'block_size' must be a whole number from 1 up");
    if (call->op ? dims[0] % block || dims[1] % block : dims[2] % ((int64_t)block * block))
        return error_input(err, "it cannot divide %s into squares of %d",
                           shape_text(&call->shape).text, block);
    int64_t longest =
        call->op ? (int64_t)dims[2] * block * block : (int64_t)MAX(dims[0], dims[1]) * block;
    int64_t rows = (int64_t)shape_pixels(&call->shape) / dims[1];
    if (!op_set_length(&(int){0}, MAX(longest, rows), err))
        return false;
    (call->op ? graph_space_to_depth : graph_depth_to_space)(call->graph, call->inputs[0], block);
    return true;
}

const struct keras_class element_shifts_classes[] = {
    OP("Pad", pad, NULL, "pad_width mode constant_values", ),
    OP("Roll", roll, NULL, "shift axis", ),
    OP("Cumsum", cumulative, "cumsum", "axis reverse exclusive", ),
    OP("Cumprod", cumulative, "cumprod", "axis", ),
    OP("Tril", triangle, "less_equal", "k", ),
    OP("Triu", triangle, "greater_equal", "k", ),
    OP("ExtractPatches", patches, NULL, "size strides dilation_rate padding", ),
    OP("SpaceToDepth", squares, "to_depth", "block_size", .input_rank = 3),
    OP("DepthToSpace", squares, NULL, "block_size", .input_rank = 3),
    {0},
};
