/* The keras.ops that compute: arithmetic, comparisons and reductions. Truth is 1, and falsehood 0.
 */
#include "graph/ops/composite.h"
#include "keras/layers/element.h"

#include <math.h>

static bool read_arithmetic(const struct keras_call *call, struct error *err)
{
    struct element_operand operands[2];
    return element_read_operands(call, 2, operands, err) &&
           element_combine(call->graph, call->op, operands[0], operands[1], err);
}

/* The row's op is a function of the difference. */
static bool read_difference(const struct keras_call *call, struct error *err)
{
    struct element_operand operands[2];
    if (!element_read_operands(call, 2, operands, err) ||
        !element_combine(call->graph, "subtract", operands[0], operands[1], err))
        return false;
    graph_function(call->graph, graph_newest(call->graph), call->op);
    return true;
}

static bool read_logical(const struct keras_call *call, struct error *err)
{
    struct element_operand operands[2];
    if (!element_read_operands(call, 2, operands, err))
        return false;
    for (int i = 0; i < 2; i++)
        operands[i].tensor = graph_function(
            call->graph, element_operand_tensor(call->graph, operands[i]), "not_equal");
    int merged = graph_merge(call->graph, call->op, operands[0].tensor, operands[1].tensor);
    if (text_equal(call->op, "subtract"))
        graph_function(call->graph, merged, "not_equal");
    return true;
}

/* A number too is truly divided by, since a product with its reciprocal may fall short of a whole
 * quotient. */
static bool read_quotient(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct element_operand operands[2];
    if (!element_read_operands(call, 2, operands, err))
        return false;
    int x = element_operand_tensor(graph, operands[0]);
    int y = element_operand_tensor(graph, operands[1]);
    if (text_equal(call->op, "no_nan")) {
        int safe = graph_merge(graph, "add", y, graph_function(graph, y, "equal"));
        int quotient = graph_merge(graph, "divide", x, safe);
        int divides = graph_function(graph, y, "not_equal");
        graph_where(graph, divides, quotient, graph_scalar(graph, 0));
        return true;
    }
    int whole = graph_function(graph, graph_merge(graph, "divide", x, y), "floor");
    if (text_equal(call->op, "mod"))
        graph_merge(graph, "subtract", x, graph_merge(graph, "multiply", whole, y));
    return true;
}

/* Functions that follow from those of graph/activation.c. */
static bool read_derived(const struct keras_call *call, struct error *err)
{
    (void)err;
    struct graph *graph = call->graph;
    const char *name = call->op;
    int x = call->inputs[0];
    if (text_equal(name, "tan")) {
        int sine = graph_function(graph, x, "sin");
        graph_merge(graph, "divide", sine, graph_function(graph, x, "cos"));
    } else if (text_equal(name, "exp2")) {
        graph_function(graph, graph_affine(graph, x, M_LN2, 0), "exponential");
    } else if (text_starts_with(name, "log")) {
        graph_affine(graph, graph_function(graph, x, "log"),
                     text_equal(name, "log2") ? M_LOG2E : M_LOG10E, 0);
    } else {
        bool odd = text_equal(name, "sinh");
        int rising = graph_function(graph, x, "expm1");
        int falling = graph_function(graph, graph_affine(graph, x, -1, 0), "expm1");
        graph_affine(graph, graph_merge(graph, odd ? "subtract" : "add", rising, falling), 0.5,
                     !odd);
    }
    return true;
}

static bool read_power(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct element_operand operands[2];
    if (!element_read_operands(call, 2, operands, err))
        return false;
    struct activation_settings power = {"power",
                                        .power = {.exponent = operands[1].number, .scale = 1}};
    if (operands[1].tensor == NO_TENSOR && operands[1].number == 0)
        graph_function(graph, operands[0].tensor, "ones");
    else if (operands[1].tensor == NO_TENSOR)
        graph_activation(graph, operands[0].tensor, &power);
    else if (operands[0].tensor == NO_TENSOR && operands[0].number > 0)
        graph_function(graph, graph_affine(graph, operands[1].tensor, log(operands[0].number), 0),
                       "exponential");
    else
        return error_input(err, "its exponent must be a number, or its base a positive one");
    return true;
}

static bool read_where(const struct keras_call *call, struct error *err)
{
    struct element_operand operands[3];
    int tensors[3];
    if (!element_read_operands(call, 3, operands, err))
        return false;
    for (int i = 0; i < 3; i++)
        tensors[i] = element_operand_tensor(call->graph, operands[i]);
    graph_where(call->graph, tensors[0], tensors[1], tensors[2]);
    return true;
}

static bool read_clip(const struct keras_call *call, struct error *err)
{
    double least = -INFINITY;
    double most = INFINITY;
    if (!element_read_real(call, "x_min", 1, &least, err) ||
        !element_read_real(call, "x_max", 2, &most, err))
        return false;
    graph_clip(call->graph, call->inputs[0], least, most);
    return true;
}

/* Every tensor stays float32, and takes the values that the type would give it. */
static bool read_cast(const struct keras_call *call, struct error *err)
{
    const char *type = json_string_value(element_argument(call, "dtype", 1));
    if (!type || text_has_word("float32 float64", type))
        graph_identity(call->graph, call->inputs[0]);
    else if (text_has_word("bool int32 int64", type))
        graph_function(call->graph, call->inputs[0],
                       text_equal(type, "bool") ? "not_equal" : "trunc");
    else
        return error_input(err, "a cast to %.60s is not supported", type);
    return true;
}

/* The largest is taken out first, so that nothing overflows. */
static void add_log_sum_exp(struct graph *graph, int x, int axes, bool keeps_axes)
{
    int top = graph_reduce(graph, x, "max", axes, true);
    int powers = graph_function(graph, graph_merge(graph, "subtract", x, top), "exponential");
    int sum = graph_reduce(graph, powers, "sum", axes, true);
    struct shape shape = shape_pick(graph_shape(graph, x), ~axes, keeps_axes);
    graph_reshape(graph, graph_merge(graph, "add", graph_function(graph, sum, "log"), top), shape);
}

static bool read_reduction(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    const char *name = call->op;
    json_t *given = element_argument(call, "axis", 1);
    double keeps = 0;
    double order = 2;
    int axes = 0;
    if (json_member(call->config, "initial"))
        return error_input(err, "'initial' is not supported");
    if (!element_parse_axes(call, given ? given : json_null(), &axes, err) ||
        !element_read_real(call, "keepdims", 2, &keeps, err) ||
        !element_read_real(call, "ord", -1, &order, err))
        return false;
    if (text_equal(name, "norm") && (order != 2 || (axes & (axes - 1))))
        return error_input(err, "only the Euclidean norm along one axis is supported");
    int x = call->inputs[0];
    if (text_has_word("var std", name))
        x = graph_merge(graph, "subtract", x, graph_reduce(graph, x, "mean", axes, true));
    if (text_has_word("var std norm", name))
        x = graph_reduce(graph, graph_function(graph, x, "square"),
                         text_equal(name, "norm") ? "sum" : "mean", axes, keeps != 0);
    else if (text_has_word("any all", name))
        graph_reduce(graph, graph_function(graph, x, "not_equal"),
                     text_equal(name, "any") ? "max" : "min", axes, keeps != 0);
    else if (text_equal(name, "prod"))
        graph_product(graph, x, axes, keeps != 0);
    else if (text_equal(name, "logsumexp"))
        add_log_sum_exp(graph, x, axes, keeps != 0);
    else
        graph_reduce(graph, x, name, axes, keeps != 0);
    if (text_has_word("std norm", name))
        graph_function(graph, x, "sqrt");
    return true;
}

#define BINARY(class, reader, function) OP(class, reader, function, "", .merges = true)
#define REDUCTION(class, function) OP(class, reduction, function, "axis keepdims", )
/* With a constant, this is how a model rescales its input. */
#define ARITHMETIC(class, function)                                                                \
    OP(class, arithmetic, function, "", .merges = true, .rescales = true)

const struct keras_class element_arithmetic_classes[] = {
    ARITHMETIC("Add", "add"),
    ARITHMETIC("Subtract", "subtract"),
    ARITHMETIC("Multiply", "multiply"),
    ARITHMETIC("Divide", "divide"),
    ARITHMETIC("TrueDivide", "divide"),
    BINARY("Maximum", arithmetic, "maximum"),
    BINARY("Minimum", arithmetic, "minimum"),
    BINARY("Power", power, NULL),
    BINARY("SquaredDifference", difference, "square"),
    BINARY("Equal", difference, "equal"),
    BINARY("NotEqual", difference, "not_equal"),
    BINARY("Greater", difference, "greater"),
    BINARY("GreaterEqual", difference, "greater_equal"),
    BINARY("Less", difference, "less"),
    BINARY("LessEqual", difference, "less_equal"),
    BINARY("LogicalAnd", logical, "minimum"),
    BINARY("LogicalOr", logical, "maximum"),
    BINARY("LogicalXor", logical, "subtract"),
    BINARY("FloorDivide", quotient, "floor"),
    BINARY("Mod", quotient, "mod"),
    BINARY("DivideNoNan", quotient, "no_nan"),
    OP("Tan", derived, "tan", "", ),
    OP("Sinh", derived, "sinh", "", ),
    OP("Cosh", derived, "cosh", "", ),
    OP("Exp2", derived, "exp2", "", ),
    OP("Log2", derived, "log2", "", ),
    OP("Log10", derived, "log10", "", ),
    BINARY("Where", where, NULL),
    OP("Clip", clip, NULL, "x_min x_max", ),
    OP("Cast", cast, NULL, "dtype", ),
    OP("ConvertToTensor", cast, NULL, "dtype", ),
    REDUCTION("Sum", "sum"),
    REDUCTION("Prod", "prod"),
    REDUCTION("Mean", "mean"),
    REDUCTION("Max", "max"),
    REDUCTION("Amax", "max"),
    REDUCTION("Min", "min"),
    REDUCTION("Amin", "min"),
    REDUCTION("Var", "var"),
    REDUCTION("Std", "std"),
    REDUCTION("Any", "any"),
    REDUCTION("All", "all"),
    REDUCTION("Logsumexp", "logsumexp"),
    OP("Norm", reduction, "norm", "ord axis keepdims", ),
    {0},
};
