#include "graph/activation.h"

#include "base/text.h"

#include <math.h>

const struct field activation_fields[] = {FIELD(struct activation_settings, function),
                                          FIELD_LIST(struct activation_settings, parameters),
                                          {0}};

static const struct curve_row {
    const char *name;
    enum curve_name curve;
    double a, b, c, d;
    bool is_op_only; /* so a layer's activation of that name is some other function */
} rows[] = {
    {"linear", CURVE_AFFINE, 1, 0},
    {"negative", CURVE_AFFINE, -1, 0},
    {"relu", CURVE_RELU, 0, 0, INFINITY},
    {"relu6", CURVE_RELU6},
    {"leaky_relu", CURVE_LEAKY_RELU, 0.2},
    {"silu", CURVE_SILU},
    {"swish", CURVE_SILU},
    {"hard_silu", CURVE_HARD_SILU},
    {"hard_swish", CURVE_HARD_SILU},
    {"hard_sigmoid", CURVE_RAMP, 1.0 / 6, 0.5, 0, 1},
    {"keras2_hard_sigmoid", CURVE_RAMP, 0.2, 0.5, 0, 1},
    {"sparse_sigmoid", CURVE_RAMP, 0.5, 0.5, 0, 1},
    {"hard_tanh", CURVE_RAMP, 1, 0, -1, 1},
    {"clip", CURVE_RAMP, 1, 0, -INFINITY, INFINITY, .is_op_only = true},
    {"threshold", CURVE_THRESHOLD, 1, 0, .is_op_only = true},
    {"soft_shrink", CURVE_SHRINK, 0.5, 1},
    {"hard_shrink", CURVE_SHRINK, 0.5, 0},
    {"elu", CURVE_ELU, 1, 1, 1},
    {"celu", CURVE_ELU, 1, 1, 1},
    {"selu", CURVE_ELU, 1.7580993408473766, 1, 1.0507009873554805},
    {"sigmoid", CURVE_SIGMOID},
    {"tanh", CURVE_TANH},
    {"tanh_shrink", CURVE_TANH_SHRINK},
    {"softplus", CURVE_SOFTPLUS, 1},
    {"log_sigmoid", CURVE_SOFTPLUS, -1},
    {"softsign", CURVE_SOFTSIGN},
    {"squareplus", CURVE_SQUAREPLUS, 4},
    {"sparse_plus", CURVE_SPARSE_PLUS},
    {"gelu", CURVE_GELU},
    {"gelu_tanh", CURVE_GELU_TANH},
    {"mish", CURVE_MISH},
    {"exponential", CURVE_EXP},
    {"expm1", CURVE_EXPM1},
    {"log", CURVE_LOG},
    {"log1p", CURVE_LOG1P},
    {"erf", CURVE_ERF},
    {"abs", CURVE_ABS},
    {"power", CURVE_POWER, 3, 1, .is_op_only = true},
    {"square", CURVE_POWER, 2, 1},
    {"sqrt", CURVE_POWER, 0.5, 1},
    {"rsqrt", CURVE_POWER, -0.5, 1},
    {"reciprocal", CURVE_POWER, -1, 1},
    {"sin", CURVE_SINE, 1, 0},
    {"cos", CURVE_SINE, 0, 1},
    {"floor", CURVE_ROUND, -1, -1},
    {"ceil", CURVE_ROUND, 1, 1},
    {"trunc", CURVE_ROUND, 1, -1},
    {"round", CURVE_ROUND, 0, 0},
    {"sign", CURVE_COMPARE, 0, -1, 0, 1},
    {"greater", CURVE_COMPARE, 0, 0, 0, 1, .is_op_only = true},
    {"greater_equal", CURVE_COMPARE, 0, 0, 1, 1, .is_op_only = true},
    {"less", CURVE_COMPARE, 0, 1, 0, 0, .is_op_only = true},
    {"less_equal", CURVE_COMPARE, 0, 1, 1, 0, .is_op_only = true},
    {"equal", CURVE_COMPARE, 0, 0, 1, 0, .is_op_only = true},
    {"not_equal", CURVE_COMPARE, 0, 1, 0, 1, .is_op_only = true},
    {"zeros", CURVE_COMPARE, 0, 0, 0, 0, .is_op_only = true},
    {"ones", CURVE_COMPARE, 0, 1, 1, 1, .is_op_only = true},
    {"stop_gradient", CURVE_STOP_GRADIENT},
};

static const struct curve_row *find(const char *name)
{
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (text_equal(rows[i].name, name))
            return &rows[i];
    return NULL;
}

struct activation_settings activation_named(const char *name)
{
    const struct curve_row *row = find(name);
    if (!row)
        return (struct activation_settings){0};
    struct activation_settings settings = {.parameters = {row->a, row->b, row->c, row->d}};
    TEXT_SET(settings.function, name);
    return settings;
}

bool activation_find(const char *name, struct activation *activation)
{
    struct activation_settings settings = activation_named(name);
    *activation = activation_of(&settings);
    return *settings.function && !find(name)->is_op_only;
}

struct activation activation_of(const struct activation_settings *settings)
{
    const struct curve_row *row = *settings->function ? find(settings->function) : NULL;
    const double *given = settings->parameters;
    if (!row)
        return (struct activation){CURVE_AFFINE, 1};
    return (struct activation){row->curve, (float)given[0], (float)given[1], (float)given[2],
                               (float)given[3]};
}

bool activation_fuses(const struct activation_settings *settings)
{
    enum curve_name curve = activation_of(settings).curve;
#define IS(NAME, name) curve == CURVE_##NAME ||
    return FUSED_CURVES(IS) false;
#undef IS
}

bool activation_is_plain_relu(const struct activation_settings *settings)
{
    return text_equal(settings->function, "relu") && settings->relu.slope == 0 &&
           settings->relu.threshold == 0 && settings->relu.most == INFINITY;
}

const char *activation_name(int index)
{
    return index < COUNT_OF(rows) ? rows[index].name : NULL;
}
