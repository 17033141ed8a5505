/* The stages of batch norm, alone and in convolutions. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/spatial_reference.h"
#include "tests/kernels/stage_reference.h"

static struct shape rows_of(const struct shape *shape)
{
    return (struct shape){2, {STAGE_ROWS, shape_channels(shape)}};
}

/* Adds the operands of a unit that normalizes, and returns how many they are. */
static int draw_normalized(const struct draft *d, struct shape in, struct norm_stages *stages)
{
    static const char *const names[] = {"",     "relu",       "relu",     "relu6",
                                        "silu", "leaky_relu", "hard_silu"};
    bool has_addend = stages->stores && roll(d, 0, 2);
    stages->normalizes = true;
    stages->activation = activation_named(names[roll(d, 0, has_addend ? 2 : COUNT_OF(names) - 1)]);
    add_source(d, in);
    add_source(d, rows_of(&in));
    if (has_addend)
        add_source(d, in);
    return d->graph->tensor_count;
}

static void draw_moments(const struct draft *d)
{
    struct shape in = draw_tensor(d);
    add_unit(d, in, rows_of(&in), NULL);
}

static void draw_coefficients(const struct draft *d)
{
    struct coefficient_settings settings = {
        .batch = {.norm = {.scale = roll(d, 0, 2), .bias = roll(d, 0, 2), .epsilon = 1e-3},
                  .momentum = 0.9,
                  .synchronized = roll(d, 0, 2) == 0},
        .channels = roll(d, 0, 3) ? draw_channels(d) : roll(d, 60, 200),
        .pixels = roll(d, 1, 100)};
    struct shape rows = {2, {STAGE_ROWS, settings.channels}};
    bool frozen = roll(d, 0, 3) == 0;
    if (!frozen)
        add_source(d, rows);
    struct unit *unit = add_reader(d, rows, &settings);
    if (frozen)
        graph_freeze(d->graph, unit);
}

static void draw_normalize(const struct draft *d)
{
    struct shape in = draw_tensor(d);
    struct norm_stages stages = {.stores = true};
    draw_normalized(d, in, &stages);
    add_reader(d, in, &stages);
}

/* A square window with "same" padding, and one or both stages. */
static void add_staged(const struct draft *d, struct shape in, int filters, int size, int stride)
{
    bool depthwise = text_equal(d->op, "depthwise_conv");
    struct conv_settings conv = {.filters = depthwise ? 0 : filters, .bias = roll(d, 0, 1)};
    struct shape out = in;
    out.dims[in.rank - 1] = filters;
    for (int i = 0; i < in.rank - 1; i++) {
        conv.window.axes[i] = (struct window_axis){.size = size, .stride = stride, .dilation = 1};
        out.dims[i] = divide_up(in.dims[i], stride);
        window_pad_evenly(&conv.window.axes[i], in.dims[i], out.dims[i]);
    }
    int which = roll(d, 0, 4);
    conv.stages = (struct norm_stages){.stores = which && roll(d, 0, 1), .measures = which != 1};
    int count = which ? draw_normalized(d, in, &conv.stages) : add_source(d, in) + 1;
    int residual = roll(d, 0, 2) ? NO_TENSOR : add_source(d, out);
    int output = graph_add(d->graph, d->op, (int[]){0, 1, 2}, count, &conv);
    struct epilogue *epilogue = &graph_writer(d->graph, output)->epilogue;
    epilogue->residual = residual;
    epilogue->relu = !conv.stages.measures && roll(d, 0, 1);
}

static void draw_1x1(const struct draft *d)
{
    struct shape in = draw_image(d, roll(d, 0, 2) ? 9 : 24);
    int filters = draw_channels(d);
    if (in.dims[0] * in.dims[1] < 40 && roll(d, 0, 1))
        *(roll(d, 0, 1) ? &filters : &in.dims[2]) = 16 * roll(d, 17, 40);
    add_staged(d, in, filters, 1, roll(d, 0, 5) ? 1 : 2);
}

static void draw_3x3(const struct draft *d)
{
    struct shape in = draw_image(d, roll(d, 0, 5) ? 13 : 2);
    int filters = draw_channels(d);
    add_staged(d, in, filters, 3, roll(d, 0, 5) ? 1 : 2);
}

/* Volumes, and images so wide or high that Winograd takes them in several pieces. */
static void draw_3x3_pieces(const struct draft *d)
{
    int channels = roll(d, 0, 2) ? d->lanes : roll(d, 1, 5);
    struct shape in = {roll(d, 0, 2) ? 3 : 4};
    for (int i = 0; i < in.rank - 1; i++)
        in.dims[i] = roll(d, 2, i + 3 < in.rank ? 4 : 10);
    if (in.rank == 3) {
        int axis = roll(d, 0, 1);
        in.dims[axis] = roll(d, 33, 70);
    }
    in.dims[in.rank - 1] = channels;
    add_staged(d, in, d->lanes, 3, 1);
}

static void draw_depthwise(const struct draft *d)
{
    struct shape in = draw_image(d, roll(d, 0, 7) ? 12 : 60);
    int size = roll(d, 0, 2) ? 3 : roll(d, 1, 5);
    add_staged(d, in, shape_channels(&in), size, roll(d, 1, roll(d, 2, 3)));
}

const struct op_case stage_cases[] = {
    {"stage moments", "moments", draw_moments, reference_moments, 8},
    {"stage coefficients", "norm_coefficients", draw_coefficients, reference_norm_coefficients, 10},
    {"stage normalize", "normalize", draw_normalize, reference_normalize, 12},
    {"stage conv 1x1", "conv", draw_1x1, reference_conv, 24, {"gemm"}},
    {"stage conv 3x3",
     "conv",
     draw_3x3,
     reference_conv,
     14,
     {"winograd", "winograd-uncached", "winograd-joint"}},
    {"stage conv pieces",
     "conv",
     draw_3x3_pieces,
     reference_conv,
     6,
     {"winograd", "winograd-joint"}},
    {"stage depthwise", "depthwise_conv", draw_depthwise, reference_depthwise, 24},
    {0},
};
