#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/norm.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/element_reference.h"

/* Of any rank. */
static struct shape draw_shape(const struct draft *d)
{
    if (roll(d, 0, 3))
        return draw_tensor(d);
    struct shape shape = {roll(d, 4, SHAPE_MAX_RANK)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == shape.rank - 1 ? draw_channels(d) : roll(d, 1, 3);
    return shape;
}

/* One that broadcasts to `shape`. */
static struct shape draw_part(const struct draft *d, struct shape shape)
{
    struct shape part = {0};
    for (int i = roll(d, 0, 2) ? 0 : roll(d, 0, shape.rank); i < shape.rank; i++)
        part.dims[part.rank++] = roll(d, 0, 1) ? shape.dims[i] : 1;
    return part;
}

static void draw_elementwise(const struct draft *d)
{
    add_elementwise(d, NULL);
}

/* test_activations.c goes through all of them. */
static void draw_activation(const struct draft *d)
{
    static const char *const names[] = {"tanh", "gelu", "silu", "elu"};
    struct activation_settings settings = activation_named(names[roll(d, 0, COUNT_OF(names) - 1)]);
    add_elementwise(d, &settings);
}

static void draw_affine(const struct draft *d)
{
    add_elementwise(
        d, &(struct activation_settings){"linear", .line = {.scale = -1.5, .offset = 0.25}});
}

static struct norm_settings draw_norm(const struct draft *d, int axis)
{
    struct norm_settings norm = {.axis = axis, .epsilon = 1e-2};
    norm.scale = roll(d, 0, 2);
    norm.bias = roll(d, 0, 2);
    return norm;
}

static struct batch_norm_settings draw_batch_settings(const struct draft *d, int axis)
{
    struct batch_norm_settings settings = {.norm = draw_norm(d, axis), .momentum = 0.75};
    settings.synchronized = roll(d, 0, 3) == 0;
    return settings;
}

static void draw_batch_norm(const struct draft *d)
{
    struct batch_norm_settings settings = draw_batch_settings(d, 0);
    struct unit *unit = add_elementwise(d, &settings);
    unit->frozen = roll(d, 0, 3) == 0;
}

static void draw_activated_batch_norm(const struct draft *d)
{
    static const char *const names[] = {"relu6", "leaky_relu", "silu", "hard_silu"};
    struct shape shape = draw_tensor(d);
    struct batch_norm_settings settings = draw_batch_settings(d, 0);
    add_source(d, shape);
    struct unit *unit = add_reader(d, shape, &settings);
    unit->epilogue.activation = activation_named(names[roll(d, 0, COUNT_OF(names) - 1)]);
    unit->frozen = roll(d, 0, 3) == 0;
}

static void draw_sequence_batch_norm(const struct draft *d)
{
    struct shape shape = draw_shape(d);
    struct shape mask = shape;
    mask.dims[mask.rank - 1] = 1;
    add_source(d, shape);
    if (roll(d, 0, 2))
        add_ids(d, mask, 2);
    struct batch_norm_settings settings =
        draw_batch_settings(d, roll(d, 0, MIN(shape.rank - 1, 1)));
    add_reader(d, shape, &settings);
}

static void draw_group_norm(const struct draft *d)
{
    struct shape shape = draw_shape(d);
    struct group_norm_settings settings = {.groups = roll(d, 1, shape_channels(&shape))};
    while (shape_channels(&shape) % settings.groups)
        settings.groups--;
    settings.norm = draw_norm(d, roll(d, 0, MIN(shape.rank - 1, 1)));
    add_unit(d, shape, shape, &settings);
}

static void draw_layer_norm(const struct draft *d)
{
    static const char *const kinds[] = {"layer", "layer", "uncentred", "rms", "unit"};
    struct shape shape = draw_shape(d);
    shape.dims[shape.rank - 1] = MAX(shape_channels(&shape), 3);
    int axis = roll(d, 0, 2) ? shape.rank - 1 : roll(d, 0, shape.rank - 1);
    struct shape row = {0};
    for (int i = axis; i < shape.rank; i++)
        row.dims[row.rank++] = shape.dims[i];
    struct layer_norm_settings settings = {0};
    TEXT_SET(settings.function, kinds[roll(d, 0, COUNT_OF(kinds) - 1)]);
    settings.norm = draw_norm(d, axis);
    if (add_unit(d, shape, shape, &settings)->weight_count > 0)
        assert_weight_shape(d, row);
}

static void draw_merge(const struct draft *d)
{
    struct shape shape = draw_shape(d);
    int count = text_equal(d->op, "where") ? 3 : 2;
    int whole = roll(d, 0, count - 1);
    for (int i = 0; i < count; i++)
        add_ids(d, i == whole || roll(d, 0, 4) == 0 ? shape : draw_part(d, shape),
                count == 3 && i == 0 ? 2 : 0);
    add_reader(d, shape, NULL);
}

static void draw_reduction(const struct draft *d)
{
    struct shape in = draw_shape(d);
    struct reduce_settings settings = {.axes = roll(d, 1, (1 << in.rank) - 1)};
    settings.keeps_axes = roll(d, 0, 1);
    struct shape out = {0};
    for (int i = 0; i < in.rank; i++)
        if (settings.keeps_axes || !(settings.axes >> i & 1))
            out.dims[out.rank++] = settings.axes >> i & 1 ? 1 : in.dims[i];
    if (text_equal(d->op, "extreme"))
        TEXT_SET(settings.function, roll(d, 0, 1) ? "max" : "min");
    else
        settings.scale = 0.25;
    add_unit(d, in, out, &settings);
}

static void draw_matmul(const struct draft *d)
{
    struct shape a = draw_image(d, 5);
    if (roll(d, 0, 2) == 0) /* so large that threads share it */
        a = (struct shape){3, {1, roll(d, 200, 1100), roll(d, 20, 40)}};
    struct shape b = {3, {a.dims[0], a.dims[2], draw_channels(d)}};
    add_source(d, a);
    add_source(d, b);
    add_reader(d, (struct shape){3, {a.dims[0], a.dims[1], b.dims[2]}}, NULL);
}

static int draw_axis(const struct draft *d, const struct shape *shape)
{
    return roll(d, 0, 1) ? shape->rank - 1 : roll(d, 0, shape->rank - 1);
}

static int draw_length(const struct draft *d, const struct shape *shape, int axis)
{
    return axis == shape->rank - 1 ? draw_channels(d) : roll(d, 1, 4);
}

static void draw_concatenate(const struct draft *d)
{
    struct shape shape = draw_shape(d);
    int axis = draw_axis(d, &shape);
    int total = 0;
    for (int count = roll(d, 2, 3); count > 0; count--) {
        total += shape.dims[axis] = draw_length(d, &shape, axis);
        add_source(d, shape);
    }
    shape.dims[axis] = total;
    add_reader(d, shape, &(struct concatenate_settings){axis});
}

static void draw_split(const struct draft *d)
{
    struct shape in = draw_shape(d);
    struct split_settings settings = {.axis = draw_axis(d, &in)};
    int count = roll(d, 0, 5) ? roll(d, 2, 3) : OP_MAX_OUTPUTS;
    in.dims[settings.axis] = 0;
    for (int i = 0; i < count; i++)
        in.dims[settings.axis] += settings.lengths[i] = draw_length(d, &in, settings.axis);
    struct shape part = in;
    part.dims[settings.axis] = settings.lengths[0];
    const struct unit *unit = add_unit(d, in, part, &settings);
    assert_int_equal(unit->output_count, count);
    for (int i = 0; i < count; i++) {
        part.dims[settings.axis] = settings.lengths[i];
        assert_true(shape_equal(&unit->outputs[i].shape, &part));
    }
}

static void add_reshaping(const struct draft *d, struct shape in, struct shape out)
{
    struct shape_settings settings;
    shape_list(&out, settings.shape);
    add_unit(d, in, out, &settings);
}

static void draw_reshape(const struct draft *d)
{
    struct shape one = draw_image(d, 6);
    int pixels = (int)shape_pixels(&one);
    int channels = shape_channels(&one);
    struct shape others[] = {{1, {pixels * channels}},
                             {2, {pixels, channels}},
                             {3, {1, pixels, channels}},
                             {3, {one.dims[0], 1, one.dims[1] * channels}}};
    struct shape other = others[roll(d, 0, COUNT_OF(others) - 1)];
    bool back = roll(d, 0, 1);
    add_reshaping(d, back ? other : one, back ? one : other);
}

static void draw_permute(const struct draft *d)
{
    struct shape in = draw_shape(d);
    in.dims[0] = roll(d, 0, 1) ? 2 * d->lanes : in.dims[0];
    struct permute_settings settings = {0};
    for (int i = 0; i < in.rank; i++) {
        int other = roll(d, 0, i);
        settings.order[i] = settings.order[other];
        settings.order[other] = i;
    }
    struct shape out = in;
    for (int i = 0; i < in.rank; i++)
        out.dims[i] = in.dims[settings.order[i]];
    add_unit(d, in, out, &settings);
}

static void draw_slice(const struct draft *d)
{
    struct shape in = draw_shape(d);
    int axis = draw_axis(d, &in);
    int multiple = in.dims[axis] % d->lanes == 0 && roll(d, 0, 1) ? d->lanes : 1;
    int length = in.dims[axis] / multiple;
    int stride = multiple > 1 ? 1 : roll(d, 1, 2) * (roll(d, 0, 2) ? 1 : -1);
    int first = roll(d, 0, length - 1);
    int further = stride > 0 ? (length - 1 - first) / stride : first / -stride;
    struct shape out = in;
    out.dims[axis] = multiple * roll(d, 1, further + 1);
    struct slice_settings settings = {
        .axis = axis, .first = multiple * first, .count = out.dims[axis], .stride = stride};
    add_unit(d, in, out, &settings);
}

static void draw_broadcast(const struct draft *d)
{
    struct shape shape = draw_shape(d);
    add_reshaping(d, draw_part(d, shape), shape);
}

static void draw_constant(const struct draft *d)
{
    struct shape shape = draw_image(d, 4);
    struct constant_settings settings = {.first = 3};
    shape_list(&shape, settings.shape);
    for (size_t i = 0; i < 3 + shape_elements(&shape); i++)
        *APPEND(d->graph->constants, d->graph->constant_count) = (float)dice_real(d->dice);
    add_reader(d, shape, &settings);
}

static void draw_parameter(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    struct parameter_settings settings = {0};
    shape_list(&shape, settings.shape);
    add_reader(d, shape, &settings);
    assert_weight_shape(d, shape);
}

static void draw_noise(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    struct noise_settings settings = {.rate = 0.125 * roll(d, 1, 6)};
    if (!text_starts_with(d->op, "gaussian") && !roll(d, 0, 1)) {
        settings.shared_axes = roll(d, 0, (1 << shape.rank) - 1);
        settings.shared_batch = roll(d, 0, 2) == 0;
    }
    add_unit(d, shape, shape, &settings);
}

static void draw_penalty(const struct draft *d)
{
    add_elementwise(d, &(struct penalty_settings){.l1 = 0.5, .l2 = 0.25, .sums = roll(d, 0, 1)});
}

static void draw_input(const struct draft *d)
{
    add_source(d, draw_tensor(d));
}

const struct op_case element_cases[] = {
    {"input", "input", draw_input, reference_input, 8},
    {"identity", "identity", draw_elementwise, reference_copy, 12},
    {"activation", "activation", draw_activation, reference_activation, 5},
    {"affine", "affine", draw_affine, reference_activation, 3},
    {"softmax", "softmax", draw_elementwise, reference_softmax, 6},
    {"log softmax", "log_softmax", draw_elementwise, reference_softmax, 4},
    {"sparsemax", "sparsemax", draw_elementwise, reference_sparsemax, 4},
    {"batch norm", "batch_norm", draw_batch_norm, reference_batch_norm, 32},
    {"batch norm with an activation", "batch_norm", draw_activated_batch_norm, reference_batch_norm,
     16},
    {"sequence batch norm", "sequence_batch_norm", draw_sequence_batch_norm, reference_batch_norm,
     8},
    {"group norm", "group_norm", draw_group_norm, reference_group_norm, 8},
    {"layer norm", "layer_norm", draw_layer_norm, reference_layer_norm, 14},
    {"add", "add", draw_merge, reference_merge, 4},
    {"subtract", "subtract", draw_merge, reference_merge, 4},
    {"multiply", "multiply", draw_merge, reference_merge, 14},
    {"divide", "divide", draw_merge, reference_merge, 4},
    {"maximum", "maximum", draw_merge, reference_merge, 4},
    {"minimum", "minimum", draw_merge, reference_merge, 4},
    {"prelu", "prelu", draw_merge, reference_merge, 4},
    {"where", "where", draw_merge, reference_merge, 4},
    {"sum", "sum", draw_reduction, reference_reduction, 8},
    {"extreme", "extreme", draw_reduction, reference_reduction, 8},
    {"matmul", "matmul", draw_matmul, reference_matmul, 8},
    {"concatenate", "concatenate", draw_concatenate, reference_concatenate, 16},
    {"split", "split", draw_split, reference_split, 20},
    {"reshape", "reshape", draw_reshape, reference_copy, 12},
    {"permute", "permute", draw_permute, reference_permute, 10},
    {"slice", "slice", draw_slice, reference_slice, 14},
    {"broadcast", "broadcast", draw_broadcast, reference_broadcast, 4},
    {"constant", "constant", draw_constant, reference_constant, 3},
    {"parameter", "parameter", draw_parameter, reference_parameter, 4},
    {"dropout", "dropout", draw_noise, reference_noise, 10},
    {"alpha dropout", "alpha_dropout", draw_noise, reference_noise, 5},
    {"gaussian dropout", "gaussian_dropout", draw_noise, reference_noise, 3},
    {"gaussian noise", "gaussian_noise", draw_noise, reference_noise, 3},
    {"activity penalty", "activity_penalty", draw_penalty, reference_penalty, 4},
    {0},
};
