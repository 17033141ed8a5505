/* Units that move or sum along the first axis, on slabs of it. */
#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/image.h"
#include "graph/ops/movement.h"
#include "graph/ops/norm.h"
#include "graph/ops/pool.h"
#include "graph/rewrites/splitter.h"

#include <float.h>
#include <stdlib.h>

static const struct shape *input_shape(const struct splitter *splitter)
{
    return graph_shape(splitter->source, splitter->unit->inputs[0]);
}

static bool moves_along_first(const struct graph *source, const struct unit *unit)
{
    const struct shape *in = graph_shape(source, unit->inputs[0]);
    return window_sides(unit->settings, in) == in->dims;
}

int split_rows_of(const struct graph *source, const struct unit *unit, int splits)
{
    const struct shape *out = unit_shape(unit);
    bool has_window = text_has_word("conv grouped_conv depthwise_conv transposed_conv max_pool "
                                    "average_pool pad crop resize",
                                    unit->op->name);
    if (!has_window || !moves_along_first(source, unit) ||
        out->rank != graph_shape(source, unit->inputs[0])->rank || out->dims[0] < 2)
        return 0;
    return divide_up(out->dims[0], splits);
}

/* Of a slab of the output, as a multiple of `factor`. Zero if the unit is not to be split. Pooling
 * leaves less to gather, so splitting never ends just before it. */
static int rows_of(const struct splitter *splitter, int factor)
{
    const struct unit *unit = splitter->unit;
    int rows = split_rows_of(splitter->source, unit, splitter->spec.splits);
    bool goes_on = text_has_word("max_pool average_pool", unit->op->name) &&
                   splitter_has_only_slab(splitter, unit->inputs[0], 0);
    return rows < splitter->spec.least_rows && !goes_on ? 0 : divide_up(rows, factor) * factor;
}

bool split_input(const struct splitter *splitter)
{
    const struct holding *holding = &splitter->holdings[splitter->unit->first_output];
    const struct shape *shape = unit_shape(splitter->unit);
    if (!holding->reads || !holding->only_in_slabs || shape->rank < 2 || shape->dims[0] < 2)
        return false;
    struct input_settings settings = *unit_input(splitter->unit);
    settings.slab_count = splitter->spec.splits;
    return splitter_keep_slab(splitter, splitter_copy(splitter, NULL, &settings), 0);
}

/* An average leaves its padding out, and on a slab it has counted the rows outside the whole. */
static int uncount_padding(const struct splitter *splitter, int y, const struct window_axis *axis)
{
    struct shape shape = shape_pick(unit_shape(splitter->unit), 1, true);
    int length = input_shape(splitter)->dims[0];
    float *factors = NEW(float, shape.dims[0]);
    for (int row = 0; row < shape.dims[0]; row++) {
        int first = row * axis->stride - axis->before;
        factors[row] = (float)axis->size / (float)(MIN(first + axis->size, length) - MAX(first, 0));
    }
    int whole = graph_constant(splitter->graph, shape, factors);
    free(factors);
    int rows = graph_shape(splitter->graph, y)->dims[0];
    struct slab_settings own = {
        .splits = splitter->spec.splits, .length = shape.dims[0], .step = rows, .count = rows};
    return graph_merge(splitter->graph, "multiply", y,
                       graph_add(splitter->graph, "slab_take", &whole, 1, &own));
}

bool split_window(const struct splitter *splitter)
{
    const struct unit *unit = splitter->unit;
    int rows = rows_of(splitter, 1);
    if (!rows)
        return false;
    struct window *window = heap_copy(unit->settings, unit->op->settings_bytes, 1);
    struct window_axis axis = window->axes[0];
    int reach = (int)window_reach(&axis);
    struct slab along = {0, unit_shape(unit)->dims[0]};
    bool is_padded =
        axis.before || (along.length - 1) * axis.stride + reach > input_shape(splitter)->dims[0];
    bool is_maximum = is_padded && unit_is(unit, "max_pool");
    struct slab_settings read = {.step = rows * axis.stride,
                                 .offset = -axis.before,
                                 .count = (rows - 1) * axis.stride + MAX(reach, axis.stride),
                                 .fill = is_maximum ? -FLT_MAX : 0};
    int x = splitter_rows(splitter, unit->inputs[0], read, is_padded);
    window->axes[0].before = window->axes[0].after = 0;
    int y = splitter_copy(splitter, &x, window);
    free(window);
    if (is_maximum)
        y = splitter_mask(splitter, y, along, 0);
    if (is_padded && unit_is(unit, "average_pool"))
        y = uncount_padding(splitter, y, &axis);
    return splitter_keep_slab(splitter, y, 0);
}

/* Its window leads from the output to the input. Slabs of whole strides all meet it alike. */
bool split_transposed(const struct splitter *splitter)
{
    struct conv_settings conv = *(const struct conv_settings *)splitter->unit->settings;
    struct window_axis *axis = conv.window.axes;
    int rows = conv.sides[0] = rows_of(splitter, axis->stride);
    if (!rows)
        return false;
    int reach = (int)window_reach(axis);
    int back = (reach - 1 - axis->before) / axis->stride;
    axis->before += back * axis->stride;
    struct slab_settings read = {.step = rows / axis->stride,
                                 .offset = -back,
                                 .count = (rows - 1 + axis->before) / axis->stride + 1};
    axis->after = MAX((read.count - 1) * axis->stride + reach - rows - axis->before, 0);
    int x = splitter_rows(splitter, splitter->unit->inputs[0], read, true);
    return splitter_keep_slab(splitter, splitter_copy(splitter, &x, &conv), 0);
}

bool split_margins(const struct splitter *splitter)
{
    struct resample_settings margins = *(const struct resample_settings *)splitter->unit->settings;
    struct window_axis *axis = margins.window.axes;
    int rows = rows_of(splitter, 1);
    if (!rows)
        return false;
    int x = splitter_rows(
        splitter, splitter->unit->inputs[0],
        (struct slab_settings){.step = rows, .offset = -axis->before, .count = rows}, true);
    axis->before = axis->after = 0;
    return splitter_keep_slab(splitter, splitter_copy(splitter, &x, &margins), 0);
}

/* By a whole factor. Only a bilinear enlargement looks past a slab, by one row. */
bool split_resize(const struct splitter *splitter)
{
    struct resample_settings resize = *(const struct resample_settings *)splitter->unit->settings;
    int from = input_shape(splitter)->dims[0];
    int to = resize.sides[0];
    int up = MAX(to / from, 1);
    int rows = rows_of(splitter, up);
    bool is_bilinear = text_equal(resize.interpolation, "bilinear") && !resize.antialias;
    if (!rows || MAX(from, to) % MIN(from, to) || (*resize.interpolation && !is_bilinear) ||
        resize.window.axes->before || resize.window.axes->after)
        return false;
    int halo = is_bilinear && up > 1;
    int step = rows / up * MAX(from / to, 1);
    struct slab_settings read = {
        .step = step, .offset = -halo, .count = step + 2 * halo, .clamps = halo};
    int x = splitter_rows(splitter, splitter->unit->inputs[0], read, halo);
    resize.sides[0] = rows + 2 * halo * up;
    int y = splitter_copy(splitter, &x, &resize);
    return splitter_keep_slab(splitter, graph_slice(splitter->graph, y, 0, halo * up, rows, 1), 0);
}

/* With zeros in its spare rows. NO_TENSOR unless the input is held only in slabs of that axis. */
static int masked_input(const struct splitter *splitter)
{
    int tensor = splitter->unit->inputs[0];
    if (input_shape(splitter)->rank < 2 || !splitter_has_only_slab(splitter, tensor, 0))
        return NO_TENSOR;
    return splitter_mask(splitter, splitter_holding(splitter, tensor)->slab,
                         (struct slab){0, input_shape(splitter)->dims[0]}, 0);
}

/* An average over the whole axis. */
bool split_mean(const struct splitter *splitter)
{
    struct pool_settings pool = *(const struct pool_settings *)splitter->unit->settings;
    struct window_axis *axis = pool.window.axes;
    int length = input_shape(splitter)->dims[0];
    if (!moves_along_first(splitter->source, splitter->unit) || axis->size != length ||
        axis->before || axis->after)
        return false;
    int x = masked_input(splitter);
    if (x == NO_TENSOR)
        return false;
    axis->size = axis->stride = graph_shape(splitter->graph, x)->dims[0];
    int term = graph_affine(splitter->graph, splitter_copy(splitter, &x, &pool),
                            (double)axis->size / length, 0);
    return splitter_keep_whole(splitter, splitter_sum(splitter, term));
}

bool split_sum(const struct splitter *splitter)
{
    const struct reduce_settings *reduce = splitter->unit->settings;
    int x = reduce->axes & 1 ? masked_input(splitter) : NO_TENSOR;
    return x != NO_TENSOR &&
           splitter_keep_whole(splitter,
                               splitter_sum(splitter, splitter_copy(splitter, &x, reduce)));
}

/* For each channel, the mean over its group and over all slabs. */
static int group_means(const struct splitter *splitter, int x, int groups)
{
    struct graph *graph = splitter->graph;
    const struct shape *whole = input_shape(splitter);
    struct shape channels = {1, {shape_channels(whole)}};
    struct shape grouped = {2, {groups, shape_channels(whole) / groups}};
    struct reduce_settings pixels = {.axes = shape_axes(0, whole->rank - 1),
                                     .scale = 1 / (double)shape_pixels(whole)};
    x = splitter_sum(splitter, graph_add(graph, "sum", &x, 1, &pixels));
    x = graph_reduce(graph, graph_reshape(graph, x, grouped), "mean", 1 << 1, true);
    return graph_reshape(graph, graph_broadcast(graph, x, grouped), channels);
}

bool split_group_norm(const struct splitter *splitter)
{
    struct graph *graph = splitter->graph;
    const struct group_norm_settings *group = splitter->unit->settings;
    struct shape channels = {1, {shape_channels(input_shape(splitter))}};
    int x = group->norm.axis ? NO_TENSOR : masked_input(splitter);
    if (x == NO_TENSOR)
        return false;
    x = graph_merge(graph, "subtract", x, group_means(splitter, x, group->groups));
    x = splitter_mask(splitter, x, (struct slab){0, input_shape(splitter)->dims[0]}, 0);
    int variance = group_means(splitter, graph_function(graph, x, "square"), group->groups);
    int gain =
        graph_function(graph, graph_affine(graph, variance, 1, group->norm.epsilon), "rsqrt");
    if (group->norm.scale)
        gain = graph_merge(graph, "multiply", gain, splitter_parameter(splitter, 0, channels));
    x = graph_merge(graph, "multiply", x, gain);
    if (group->norm.bias)
        x = graph_merge(graph, "add", x, splitter_parameter(splitter, group->norm.scale, channels));
    return splitter_keep_slab(splitter, x, 0);
}
