#include "tests/kernels/cases.h"

#include "base/numbers.h"

static int roll(const struct draft *d, int least, int most)
{
    return dice_roll(d->dice, least, most);
}

static int draw_channels(const struct draft *d)
{
    return roll(d, 0, 2) ? d->lanes * roll(d, 1, 3) : roll(d, 1, 2 * d->lanes + 3);
}

static struct shape draw_image(const struct draft *d, int side)
{
    struct shape shape = {.rank = 3};
    shape.dims[0] = roll(d, 1, side);
    shape.dims[1] = roll(d, 1, side);
    shape.dims[2] = draw_channels(d);
    return shape;
}

/* A vector, a sequence or an image, now and then large enough for threads. */
static struct shape draw_tensor(const struct draft *d)
{
    struct shape shape = draw_image(d, roll(d, 0, 3) ? 6 : 30);
    shape.rank = roll(d, 0, 1) ? 3 : roll(d, 1, 2);
    shape.dims[shape.rank - 1] = shape.dims[2];
    return shape;
}

static int add_source(const struct draft *d, struct shape shape)
{
    graph_add_unit(d->graph, "input", NULL, 0)->shape = shape;
    return d->graph->unit_count - 1;
}

static struct unit *add_unit(const struct draft *d, struct shape in, struct shape out)
{
    int input = add_source(d, in);
    bool takes_epilogue = op_find(d->op)->takes_epilogue;
    int residual = takes_epilogue && roll(d, 0, 1) ? add_source(d, out) : NO_UNIT;
    struct unit *unit = graph_add_unit(d->graph, d->op, &input, 1);
    unit->shape = out;
    unit->residual = residual;
    unit->relu = takes_epilogue && roll(d, 0, 1);
    return unit;
}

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

static struct unit *add_elementwise(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    return add_unit(d, shape, shape);
}

static void draw_elementwise(const struct draft *d)
{
    add_elementwise(d);
}

static void draw_batch_norm(const struct draft *d)
{
    struct unit *unit = add_elementwise(d);
    struct shape shape = {1, {shape_channels(&unit->shape)}};
    unit->settings.epsilon = 1e-2;
    unit->settings.scale = roll(d, 0, 2);
    unit->settings.bias = roll(d, 0, 2);
    if (unit->settings.scale)
        graph_add_weight(d->graph, "gamma", shape);
    if (unit->settings.bias)
        graph_add_weight(d->graph, "beta", shape);
    graph_add_weight(d->graph, "moving_mean", shape)->is_statistic = true;
    graph_add_weight(d->graph, "moving_variance", shape)->is_statistic = true;
}

static void draw_general_relu(const struct draft *d)
{
    struct settings *settings = &add_elementwise(d)->settings;
    settings->capped = roll(d, 0, 1);
    settings->cap = 0.75;
    settings->slope = 0.125 * roll(d, 0, 2);
    settings->threshold = 0.25 * roll(d, 0, 2);
}

static void draw_dropout(const struct draft *d)
{
    struct unit *unit = add_elementwise(d);
    unit->settings.rate = 0.125 * roll(d, 1, 6);
    unit->layer = roll(d, 0, 99);
}

static void draw_loss(const struct draft *d)
{
    struct unit *unit = add_elementwise(d);
    unit->settings.one_hot = roll(d, 0, 1);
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

static void draw_concatenate(const struct draft *d)
{
    struct shape part = draw_tensor(d);
    int axis = roll(d, 0, 1) ? part.rank - 1 : roll(d, 0, part.rank - 1);
    int count = roll(d, 2, 3);
    int inputs[3];
    int total = 0;
    for (int i = 0; i < count; i++) {
        part.dims[axis] = axis == part.rank - 1 ? draw_channels(d) : roll(d, 1, 4);
        total += part.dims[axis];
        inputs[i] = add_source(d, part);
    }
    struct unit *unit = graph_add_unit(d->graph, d->op, inputs, count);
    unit->shape.dims[axis] = total;
    unit->settings.axis = axis;
}

static void draw_reshape(const struct draft *d)
{
    struct shape in = draw_tensor(d);
    add_unit(d, in, (struct shape){1, {(int)shape_elements(&in)}});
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

static void draw_input(const struct draft *d)
{
    add_source(d, draw_tensor(d));
}

static const struct op_case op_cases[] = {
    {"input", "input", draw_input, reference_input, 8},
    {"conv", "conv", draw_conv, reference_conv, 24},
    {"conv 3x3", "conv", draw_conv_3x3, reference_conv, 20, {"winograd", "winograd-uncached"}},
    {"conv tiny", "conv", draw_conv_tiny, reference_conv, 6, {"winograd-2x2"}},
    {"conv 1x1", "conv", draw_conv_1x1, reference_conv, 24, {"gemm"}},
    {"conv large", "conv", draw_conv_large, reference_conv, 5},
    {"dense", "dense", draw_dense, reference_dense, 20, {"gemm"}},
    {"batch norm", "batch_norm", draw_batch_norm, reference_batch_norm, 40},
    {"identity", "identity", draw_elementwise, reference_copy, 16},
    {"general relu", "general_relu", draw_general_relu, reference_general_relu, 12},
    {"softmax", "softmax", draw_elementwise, reference_softmax, 8},
    {"dropout", "dropout", draw_dropout, reference_dropout, 8},
    {"max pool", "max_pool", draw_pool, reference_max_pool, 24},
    {"average pool", "average_pool", draw_pool, reference_average_pool, 24},
    {"concatenate", "concatenate", draw_concatenate, reference_concatenate, 20},
    {"reshape", "reshape", draw_reshape, reference_copy, 8},
    {"pad", "pad", draw_pad, reference_pad, 8},
    {"cross entropy", "cross_entropy", draw_loss, reference_cross_entropy, 8},
};

struct graph case_draw(const struct op_case *op_case, struct dice *dice, int lanes)
{
    struct graph graph = {0};
    op_case->draw(&(struct draft){&graph, dice, lanes, op_case->op});
    graph_finish(&graph, dice_roll(dice, 2, 4));
    for (int u = 0; u < graph.unit_count - 1; u++)
        graph.units[u].needs_gradient = dice_roll(dice, 0, 5) > 0;
    return graph;
}

int cases_run(const char *group, CMUnitTestFunction test)
{
    struct CMUnitTest tests[COUNT_OF(op_cases)];
    for (int i = 0; i < COUNT_OF(op_cases); i++)
        tests[i] =
            (struct CMUnitTest){op_cases[i].name, test, .initial_state = (void *)&op_cases[i]};
    return cmocka_run_group_tests_name(group, tests, NULL, NULL);
}
