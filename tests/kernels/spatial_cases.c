#include "base/numbers.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/spatial_reference.h"

/* Pads as Keras does, "same" or "valid", and sets the output's height and width. */
static void fit_window(const struct draft *d, struct window_axis window[2], const struct shape *in,
                       struct shape *out)
{
    bool same = roll(d, 0, 2);
    for (int i = 0; i < 2; i++) {
        struct window_axis *axis = &window[i];
        int reach = (axis->size - 1) * axis->dilation + 1;
        int side = in->dims[i];
        same |= reach > side;
        out->dims[i] = same ? divide_up(side, axis->stride) : (side - reach) / axis->stride + 1;
        int padding = MAX((out->dims[i] - 1) * axis->stride + reach - side, 0);
        axis->before = padding / 2;
        axis->after = padding - axis->before;
    }
}

static void add_kernel(const struct draft *d, struct unit *unit, struct shape kernel)
{
    graph_add_weight(d->graph, "kernel", kernel);
    unit->settings.bias = roll(d, 0, 1);
    if (unit->settings.bias)
        graph_add_weight(d->graph, "bias", (struct shape){1, {shape_channels(&unit->shape)}});
}

static void add_conv(const struct draft *d, struct shape in, int filters, struct settings settings)
{
    struct shape out = {3, {0, 0, filters}};
    fit_window(d, settings.window, &in, &out);
    struct unit *unit = add_unit(d, in, out);
    unit->settings = settings;
    const struct window_axis *window = settings.window;
    add_kernel(d, unit, (struct shape){4, {window[0].size, window[1].size, in.dims[2], filters}});
}

static struct settings square_window(int size, int stride)
{
    return (struct settings){.window = {{size, stride, 1}, {size, stride, 1}}};
}

static struct settings draw_window(const struct draft *d, bool dilates)
{
    struct settings settings = square_window(1, 1);
    for (int i = 0; i < 2; i++) {
        settings.window[i].size = roll(d, 1, 4);
        *(dilates ? &settings.window[i].dilation : &settings.window[i].stride) = roll(d, 1, 3);
    }
    return settings;
}

static void draw_conv(const struct draft *d)
{
    struct shape in = draw_image(d, 9);
    struct settings settings = draw_window(d, roll(d, 0, 2) == 0);
    add_conv(d, in, draw_channels(d), settings);
}

static void draw_conv_3x3(const struct draft *d)
{
    struct shape in = draw_image(d, 13);
    add_conv(d, in, draw_channels(d), square_window(3, 1));
}

static void draw_conv_tiny(const struct draft *d)
{
    struct shape in = draw_image(d, 2);
    add_conv(d, in, draw_channels(d), square_window(3, 1));
}

static void draw_conv_1x1(const struct draft *d)
{
    struct shape in = draw_image(d, 22);
    struct settings settings = square_window(1, roll(d, 1, 2));
    add_conv(d, in, draw_channels(d), settings);
}

/* Enough channels on one side, or enough pixels, for kernels to work in several blocks. */
static void draw_conv_large(const struct draft *d)
{
    int which = roll(d, 0, 2);
    struct shape in = draw_image(d, which == 2 ? 40 : 5);
    int channels[3] = {in.dims[2], draw_channels(d)};
    channels[which] = 16 * roll(d, 17, 40);
    in.dims[2] = channels[0];
    add_conv(d, in, channels[1], square_window(roll(d, 0, 2) ? 3 : 1, 1));
}

static void draw_dense(const struct draft *d)
{
    struct shape in = draw_tensor(d);
    struct shape out = in;
    out.dims[out.rank - 1] = draw_channels(d);
    if (in.rank == 1) {
        in.dims[0] *= roll(d, 1, 30);
        out.dims[0] *= roll(d, 1, 30);
    }
    add_kernel(d, add_unit(d, in, out),
               (struct shape){2, {shape_channels(&in), shape_channels(&out)}});
}

static void draw_pool(const struct draft *d)
{
    struct shape in = draw_image(d, roll(d, 0, 2) ? 9 : 40);
    struct shape out = in;
    struct settings settings = roll(d, 0, 2) ? draw_window(d, false) : square_window(2, 2);
    fit_window(d, settings.window, &in, &out);
    if (roll(d, 0, 3) == 0) {
        for (int i = 0; i < 2; i++)
            settings.window[i] = (struct window_axis){in.dims[i], 1, 1, 0, 0};
        out = (struct shape){1, {in.dims[2]}};
    }
    add_unit(d, in, out)->settings = settings;
}

static void draw_pad(const struct draft *d)
{
    struct shape in = draw_image(d, 7);
    struct unit *unit = add_unit(d, in, in);
    for (int i = 0; i < 2; i++) {
        struct window_axis *axis = &unit->settings.window[i];
        axis->before = roll(d, 0, 2);
        axis->after = roll(d, 0, 2);
        unit->shape.dims[i] += axis->before + axis->after;
    }
}

const struct op_case spatial_cases[] = {
    {"conv", "conv", draw_conv, reference_conv, 24},
    {"conv 3x3", "conv", draw_conv_3x3, reference_conv, 20, {"winograd", "winograd-uncached"}},
    {"conv tiny", "conv", draw_conv_tiny, reference_conv, 6, {"winograd-2x2"}},
    {"conv 1x1", "conv", draw_conv_1x1, reference_conv, 24, {"gemm"}},
    {"conv large", "conv", draw_conv_large, reference_conv, 5},
    {"dense", "dense", draw_dense, reference_dense, 20, {"gemm"}},
    {"max pool", "max_pool", draw_pool, reference_max_pool, 24},
    {"average pool", "average_pool", draw_pool, reference_average_pool, 24},
    {"pad", "pad", draw_pad, reference_pad, 8},
    {0},
};
