#include "base/numbers.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/element_reference.h"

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

static void draw_input(const struct draft *d)
{
    add_source(d, draw_tensor(d));
}

const struct op_case element_cases[] = {
    {"input", "input", draw_input, reference_input, 8},
    {"batch norm", "batch_norm", draw_batch_norm, reference_batch_norm, 40},
    {"identity", "identity", draw_elementwise, reference_copy, 16},
    {"softmax", "softmax", draw_elementwise, reference_softmax, 8},
    {"concatenate", "concatenate", draw_concatenate, reference_concatenate, 20},
    {"reshape", "reshape", draw_reshape, reference_copy, 8},
    {0},
};
