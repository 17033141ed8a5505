#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "graph/ops/image.h"
#include "graph/ops/pool.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/spatial_reference.h"

/* A unit under construction. Its input has steps if it has more axes than the window. */
struct sketch {
    struct shape in, out;
    int axes;
    struct window window;
    int groups;
};

static int *sides_of(struct shape *shape, int axes)
{
    return shape->dims + shape->rank - 1 - axes;
}

static int *channels_of(struct shape *shape)
{
    return &shape->dims[shape->rank - 1];
}

static struct sketch sketch_image(const struct draft *d, int side, int size, int stride)
{
    struct shape in = draw_image(d, side);
    return (struct sketch){in, in, 2, .window.axes = {{size, stride, 1}, {size, stride, 1}}};
}

/* Now and then with steps. */
static struct sketch sketch_axes(const struct draft *d, int axes, int side)
{
    struct sketch s = {.axes = axes};
    if (roll(d, 0, 3) == 0)
        s.in.dims[s.in.rank++] = roll(d, 1, 3);
    for (int i = 0; i < axes; i++) {
        s.in.dims[s.in.rank++] = roll(d, 1, axes == 3 ? MIN(side, 5) : side);
        s.window.axes[i].size = 1;
    }
    s.in.dims[s.in.rank++] = draw_channels(d);
    s.out = s.in;
    return s;
}

static void draw_window(const struct draft *d, struct sketch *s, int size, bool strides,
                        bool dilates)
{
    for (int i = 0; i < s->axes; i++) {
        struct window_axis *axis = &s->window.axes[i];
        axis->size = roll(d, 1, s->axes == 3 ? MIN(size, 3) : size);
        axis->stride = strides ? roll(d, 1, 3) : 1;
        axis->dilation = dilates ? roll(d, 1, 3) : 1;
    }
}

/* Pads "same" or "valid", or by any less than the window, as causal and folded padding do. */
static void fit_window(const struct draft *d, struct sketch *s)
{
    int style = roll(d, 0, 3);
    for (int i = 0; i < s->axes; i++) {
        struct window_axis *axis = &s->window.axes[i];
        int gaps = (axis->size - 1) * axis->dilation;
        int side = sides_of(&s->in, s->axes)[i];
        if (style == 1) {
            axis->before = roll(d, 0, gaps);
            axis->after = roll(d, 0, gaps);
        }
        if (style > 1 || side + axis->before + axis->after <= gaps) {
            int padding = MAX((side - 1) / axis->stride * axis->stride + gaps + 1 - side, 0);
            axis->before = padding / 2;
            axis->after = padding - axis->before;
        }
        sides_of(&s->out, s->axes)[i] =
            (side + axis->before + axis->after - gaps - 1) / axis->stride + 1;
    }
}

static void list_sides(struct sketch *s, int *sides)
{
    for (int i = 0; i < s->axes; i++)
        sides[i] = sides_of(&s->out, s->axes)[i];
}

/* The kernel's matrices must be `rows` by `columns`. */
static void add_linear(const struct draft *d, struct sketch *s, int rows, int columns)
{
    struct conv_settings settings = {
        .window = s->window, .groups = s->groups, .bias = roll(d, 0, 1)};
    if (!text_equal(d->op, "depthwise_conv"))
        settings.filters = shape_channels(&s->out);
    if (text_equal(d->op, "transposed_conv"))
        list_sides(s, settings.sides);
    add_unit(d, s->in, s->out, &settings);
    struct shape kernel = {.rank = s->axes + 2};
    for (int i = 0; i < s->axes; i++)
        kernel.dims[i] = s->window.axes[i].size;
    kernel.dims[s->axes] = rows;
    kernel.dims[s->axes + 1] = columns;
    assert_weight_shape(d, kernel);
}

static void add_conv(const struct draft *d, struct sketch s, int filters)
{
    fit_window(d, &s);
    *channels_of(&s.out) = filters;
    add_linear(d, &s, shape_channels(&s.in) / MAX(s.groups, 1), filters);
}

static struct sketch sketch_conv(const struct draft *d, int axes)
{
    struct sketch s = sketch_axes(d, axes, 9);
    bool dilates = roll(d, 0, 2) == 0;
    draw_window(d, &s, 4, !dilates, dilates);
    return s;
}

static void draw_conv(const struct draft *d)
{
    struct sketch s = sketch_conv(d, 2);
    add_conv(d, s, draw_channels(d));
}

static void draw_conv_1d_3d(const struct draft *d)
{
    struct sketch s = sketch_conv(d, roll(d, 0, 1) ? 1 : 3);
    add_conv(d, s, draw_channels(d));
}

static void draw_conv_3x3(const struct draft *d)
{
    struct sketch s = sketch_image(d, 13, 3, 1);
    add_conv(d, s, draw_channels(d));
}

/* Volumes with 3x3 in any depth, or images with steps. */
static void draw_conv_layers(const struct draft *d)
{
    struct sketch s = sketch_image(d, roll(d, 0, 5) ? 9 : 2, 3, 1);
    s.in = s.out = (struct shape){4, {roll(d, 1, 5), s.in.dims[0], s.in.dims[1], s.in.dims[2]}};
    if (roll(d, 0, 3)) {
        s.axes = 3;
        s.window.axes[2] = s.window.axes[0];
        s.window.axes[0].size = roll(d, 0, 1) ? 3 : roll(d, 1, 4);
    }
    add_conv(d, s, draw_channels(d));
}

static void draw_conv_tiny(const struct draft *d)
{
    struct sketch s = sketch_image(d, 2, 3, 1);
    add_conv(d, s, draw_channels(d));
}

static void draw_conv_1x1(const struct draft *d)
{
    struct sketch s = roll(d, 0, 3) ? sketch_image(d, 22, 1, 1) : sketch_axes(d, 2, 9);
    s.window.axes[0] = s.window.axes[1] = (struct window_axis){1, roll(d, 1, 2), 1};
    add_conv(d, s, draw_channels(d));
}

/* Enough channels on one side, or enough pixels, for kernels to work in several blocks. */
static void draw_conv_large(const struct draft *d)
{
    int which = roll(d, 0, 2);
    struct sketch s = sketch_image(d, which == 2 ? 40 : 5, roll(d, 0, 2) ? 3 : 1, 1);
    s.window.axes[1].size -= s.window.axes[1].size > 1 && roll(d, 0, 2) == 0;
    int channels[3] = {s.in.dims[2], draw_channels(d)};
    channels[which] = 16 * roll(d, 17, 40);
    s.in.dims[2] = channels[0];
    add_conv(d, s, channels[1]);
}

static void draw_grouped(const struct draft *d)
{
    struct sketch s = sketch_conv(d, roll(d, 1, 3));
    int groups = s.groups = roll(d, 2, 4);
    int unit = roll(d, 0, 1) ? d->lanes : roll(d, 1, 5);
    *channels_of(&s.in) = groups * unit;
    add_conv(d, s, groups * unit * roll(d, 1, 2));
}

static void add_depthwise(const struct draft *d, struct sketch s)
{
    fit_window(d, &s);
    add_linear(d, &s, shape_channels(&s.in), 1);
}

static void draw_depthwise(const struct draft *d)
{
    struct sketch s = sketch_axes(d, roll(d, 0, 3) ? 2 : 1, 18);
    bool strides = roll(d, 0, 1);
    draw_window(d, &s, 5, strides, roll(d, 0, 2) == 0);
    add_depthwise(d, s);
}

/* A plane of several bands. */
static void draw_depthwise_large(const struct draft *d)
{
    struct sketch s = sketch_image(d, 1, 3, roll(d, 1, 2));
    s.in.dims[0] = roll(d, 40, 50);
    s.in.dims[1] = 1600 / d->lanes;
    s.in.dims[2] = d->lanes;
    s.out = s.in;
    add_depthwise(d, s);
}

static void draw_transposed(const struct draft *d)
{
    struct sketch s = sketch_conv(d, roll(d, 0, 1) ? 2 : roll(d, 1, 3));
    fit_window(d, &s);
    struct sketch mirror = {s.out, s.in, s.axes, s.window};
    *channels_of(&mirror.in) = draw_channels(d);
    add_linear(d, &mirror, shape_channels(&mirror.out), shape_channels(&mirror.in));
}

static void draw_product(const struct draft *d, bool transposed)
{
    struct sketch s = {draw_tensor(d)};
    s.out = s.in;
    *channels_of(&s.out) = draw_channels(d);
    if (s.in.rank == 1) {
        s.in.dims[0] *= roll(d, 1, 30);
        s.out.dims[0] *= roll(d, 1, 30);
    }
    struct dense_settings settings = {.units = shape_channels(&s.out),
                                      .bias = !transposed && roll(d, 0, 1),
                                      .transposed = transposed};
    add_unit(d, s.in, s.out, &settings);
    int sides[] = {shape_channels(&s.in), settings.units};
    assert_weight_shape(d, (struct shape){2, {sides[transposed], sides[!transposed]}});
}

static void draw_dense(const struct draft *d)
{
    draw_product(d, false);
}

static void draw_transposed_dense(const struct draft *d)
{
    draw_product(d, true);
}

static void draw_repeat(const struct draft *d)
{
    struct sketch s = sketch_axes(d, 2, 6);
    struct repeat_settings settings = {.times = roll(d, 2, 4)};
    *channels_of(&s.out) *= settings.times;
    add_unit(d, s.in, s.out, &settings);
}

static void draw_pool(const struct draft *d)
{
    int axes = roll(d, 0, 1) ? 2 : roll(d, 1, 3);
    struct sketch s = sketch_axes(d, axes, roll(d, 0, 2) ? 9 : 30);
    draw_window(d, &s, 4, true, false);
    fit_window(d, &s);
    if (roll(d, 0, 3) == 0) {
        for (int i = 0; i < axes; i++) {
            s.window.axes[i] = (struct window_axis){sides_of(&s.in, axes)[i], 1, 1, 0, 0};
            sides_of(&s.out, axes)[i] = 1;
        }
        s.out.rank -= roll(d, 0, 2) ? axes : 0;
        *channels_of(&s.out) = shape_channels(&s.in);
    }
    add_unit(d, s.in, s.out,
             &(struct pool_settings){.window = s.window, .drops_axes = s.out.rank < s.in.rank});
}

/* Planes that are larger than a task, with the usual windows or global ones. */
static void draw_pool_pieces(const struct draft *d)
{
    int axes = roll(d, 1, 3);
    int least_side = axes == 1 ? 300 : axes == 2 ? 17 : 7;
    int style = roll(d, 0, 2);
    struct sketch s = {.in = {axes + 1}, .axes = axes};
    for (int i = 0; i < axes; i++) {
        s.in.dims[i] = roll(d, least_side, 2 * least_side);
        s.window.axes[i] = (struct window_axis){style ? 2 : 3, 2, 1};
    }
    s.in.dims[axes] = roll(d, 0, 2) ? d->lanes : d->lanes + 1;
    s.out = s.in;
    fit_window(d, &s);
    for (int i = 0; style == 2 && i < axes; i++) {
        s.window.axes[i] = (struct window_axis){s.in.dims[i], 1, 1, 0, 0};
        s.out.dims[i] = 1;
    }
    add_unit(d, s.in, s.out, &(struct pool_settings){.window = s.window});
}

static void draw_margins(const struct draft *d, struct sketch *s, bool crops)
{
    for (int i = 0; i < s->axes; i++) {
        struct window_axis *axis = &s->window.axes[i];
        int *side = &sides_of(&s->out, s->axes)[i];
        *side += axis->before = crops ? -roll(d, 0, *side / 2) : roll(d, 0, 2);
        *side += axis->after = crops ? -roll(d, 0, *side / 2) : roll(d, 0, 2);
    }
}

static void draw_pad_or_crop(const struct draft *d)
{
    struct sketch s = sketch_axes(d, roll(d, 1, 3), 7);
    draw_margins(d, &s, text_equal(d->op, "crop"));
    add_unit(d, s.in, s.out, &(struct resample_settings){.window = s.window});
}

static void add_resize(const struct draft *d, struct sketch *s, const char *method, bool antialias)
{
    struct resample_settings settings = {.window = s->window, .antialias = antialias};
    TEXT_SET(settings.interpolation, method);
    list_sides(s, settings.sides);
    add_unit(d, s->in, s->out, &settings);
}

static void draw_up_sampling(const struct draft *d)
{
    struct sketch s = sketch_axes(d, roll(d, 1, 3), 5);
    for (int i = 0; i < s.axes; i++)
        sides_of(&s.out, s.axes)[i] *= roll(d, 1, 3);
    add_resize(d, &s, "", false);
}

static void draw_resize(const struct draft *d)
{
    static const char *const methods[] = {"",         "bilinear", "bicubic",       "lanczos3",
                                          "lanczos5", "gaussian", "mitchellcubic", "area"};
    struct sketch s = sketch_axes(d, 2, 8);
    if (roll(d, 0, 1))
        draw_margins(d, &s, roll(d, 0, 1));
    for (int i = 0; i < 2; i++)
        sides_of(&s.out, 2)[i] = roll(d, 1, 8);
    const char *method = methods[roll(d, 0, COUNT_OF(methods) - 1)];
    add_resize(d, &s, method, roll(d, 0, 1));
}

static void draw_random_crop(const struct draft *d)
{
    struct sketch s = sketch_axes(d, 2, 8);
    draw_margins(d, &s, true);
    for (int i = 0; i < 2; i++)
        sides_of(&s.out, 2)[i] = roll(d, 1, sides_of(&s.in, 2)[i]);
    add_resize(d, &s, "bilinear", false);
}

static void add_augmentation(const struct draft *d, struct augment_settings settings)
{
    struct sketch s = sketch_axes(d, 2, 7);
    for (int i = 0; i < 2; i++) {
        settings.draws[i].low = -0.4 * roll(d, 0, 5);
        settings.draws[i].high = 0.3 * roll(d, 1, 6);
    }
    add_unit(d, s.in, s.out, &settings);
}

static void draw_flip(const struct draft *d)
{
    add_augmentation(d, (struct augment_settings){0});
}

static void draw_warp(const struct draft *d)
{
    static const char *const modes[] = {"reflect", "wrap", "constant", "nearest"};
    struct augment_settings settings = {0};
    TEXT_SET(settings.fill_mode, modes[roll(d, 0, COUNT_OF(modes) - 1)]);
    TEXT_SET(settings.interpolation, roll(d, 0, 2) ? "bilinear" : "");
    settings.fill_value = roll(d, 0, 2);
    settings.keeps_aspect = text_equal(d->op, "random_zoom") && roll(d, 0, 1);
    add_augmentation(d, settings);
}

static void draw_tone(const struct draft *d)
{
    add_augmentation(d, (struct augment_settings){.clip = {-0.7, 0.9}});
}

const struct op_case spatial_cases[] = {
    {"conv", "conv", draw_conv, reference_conv, 20, {"gemm"}},
    {"conv 1-D and 3-D", "conv", draw_conv_1d_3d, reference_conv, 10, {"gemm"}},
    {"conv 3x3",
     "conv",
     draw_conv_3x3,
     reference_conv,
     20,
     {"winograd", "winograd-uncached", "winograd-joint"}},
    {"conv layers",
     "conv",
     draw_conv_layers,
     reference_conv,
     8,
     {"winograd", "winograd-uncached", "winograd-joint"}},
    {"conv tiny", "conv", draw_conv_tiny, reference_conv, 6, {"winograd-2x2"}},
    {"conv 1x1", "conv", draw_conv_1x1, reference_conv, 24, {"gemm"}},
    {"conv large", "conv", draw_conv_large, reference_conv, 5},
    {"conv grouped", "grouped_conv", draw_grouped, reference_conv, 10, {"gemm"}},
    {"conv transposed", "transposed_conv", draw_transposed, reference_transposed, 12, {"gemm"}},
    {"conv depthwise", "depthwise_conv", draw_depthwise, reference_depthwise, 30},
    {"conv depthwise large", "depthwise_conv", draw_depthwise_large, reference_depthwise, 2},
    {"repeat channels", "repeat_channels", draw_repeat, reference_repeat_channels, 4},
    {"dense", "dense", draw_dense, reference_dense, 20, {"gemm"}},
    {"dense transposed",
     "dense",
     draw_transposed_dense,
     reference_transposed_dense,
     20,
     {"gemm", "gemm-rows"}},
    {"pool max", "max_pool", draw_pool, reference_max_pool, 24},
    {"pool max in pieces", "max_pool", draw_pool_pieces, reference_max_pool, 8},
    {"pool average in pieces", "average_pool", draw_pool_pieces, reference_average_pool, 8},
    {"pool average", "average_pool", draw_pool, reference_average_pool, 24},
    {"image pad", "pad", draw_pad_or_crop, reference_resize, 8},
    {"image crop", "crop", draw_pad_or_crop, reference_resize, 8},
    {"image up-sampling", "resize", draw_up_sampling, reference_resize, 6},
    {"image resize", "resize", draw_resize, reference_resize, 16},
    {"image random crop", "random_crop", draw_random_crop, reference_random_crop, 5},
    {"image random flip", "random_flip", draw_flip, reference_random_warp, 4},
    {"image random translation", "random_translation", draw_warp, reference_random_warp, 8},
    {"image random rotation", "random_rotation", draw_warp, reference_random_warp, 8},
    {"image random zoom", "random_zoom", draw_warp, reference_random_warp, 8},
    {"image random contrast", "random_contrast", draw_tone, reference_random_tone, 4},
    {"image random brightness", "random_brightness", draw_tone, reference_random_tone, 4},
    {0},
};
