/* The classes of the element family. */
#include "model/layers/element.h"

/* A layer that leaves its input's steps and mask as they are. */
#define STEPWISE(class, store, reader, function, own_settings, ...)                                \
    {                                                                                              \
        class, store, reader, function, .passes_mask = true, .takes_steps = true,                  \
                                        .settings = own_settings, __VA_ARGS__                      \
    }

#define RESHAPING(class, store, reader, own_settings, ...)                                         \
    {                                                                                              \
        class, store, reader, .takes_steps = true, .settings = own_settings, __VA_ARGS__           \
    }

#define MERGE(class, function) STEPWISE(class, function, read_merge, function, "", .merges = true)

#define SPATIAL_DROPOUT(axes)                                                                      \
    STEPWISE("SpatialDropout" #axes "D", "spatial_dropout" #axes "d", read_spatial_dropout,        \
             "dropout", "rate noise_shape", .input_rank = (axes) + 1)

#define OP(class, reader, function, own_settings, ...)                                             \
    {                                                                                              \
        "ops." class, "", reader, function, .takes_steps = true, .settings = own_settings,         \
                                            __VA_ARGS__                                            \
    }

#define FUNCTION(class, function, parameters) OP(class, read_function, function, parameters, )
#define BINARY(class, reader, function) OP(class, reader, function, "", .merges = true)
#define REDUCTION(class, function) OP(class, read_reduction, function, "axis keepdims", )

/* With a constant, this is how a model rescales its input. */
#define ARITHMETIC(class, function)                                                                \
    OP(class, read_arithmetic, function, "", .merges = true, .rescales = true)

const struct keras_class element_classes[] = {
    STEPWISE("Activation", "activation", read_activation, NULL, "activation", ),
    STEPWISE("ReLU", "re_lu", read_relu, NULL, "max_value negative_slope threshold", ),
    STEPWISE("LeakyReLU", "leaky_re_lu", read_function, "LeakyReLU", "negative_slope alpha", ),
    STEPWISE("ELU", "elu", read_function, "elu", "alpha", ),
    STEPWISE("ThresholdedReLU", "thresholded_re_lu", read_function, "threshold", "theta", ),
    STEPWISE("PReLU", "p_re_lu", read_prelu, NULL, "shared_axes", ),
    STEPWISE("Softmax", "softmax", read_softmax, NULL, "axis", ),

    STEPWISE("BatchNormalization", "batch_normalization", read_batch_norm, NULL,
             "axis momentum epsilon center scale synchronized fused renorm_momentum", ),
    STEPWISE("LayerNormalization", "layer_normalization", read_layer_norm, "layer",
             "axis epsilon center scale rms_scaling", ),
    STEPWISE("RMSNormalization", "rms_normalization", read_layer_norm, "rms", "axis epsilon", ),
    STEPWISE("GroupNormalization", "group_normalization", read_group_norm, NULL,
             "groups axis epsilon center scale", ),
    STEPWISE("UnitNormalization", "unit_normalization", read_unit_norm, NULL, "axis", ),
    STEPWISE("Rescaling", "rescaling", read_rescaling, NULL, "scale offset", .rescales = true),
    STEPWISE("Normalization", "normalization", read_normalization, NULL,
             "axis mean variance invert", .rescales = true),

    MERGE("Add", "add"),
    MERGE("Subtract", "subtract"),
    MERGE("Multiply", "multiply"),
    MERGE("Average", "average"),
    MERGE("Maximum", "maximum"),
    MERGE("Minimum", "minimum"),
    STEPWISE("Concatenate", "concatenate", read_concatenate, NULL, "axis", .merges = true),

    RESHAPING("Dot", "dot", read_dot, "axes normalize", .merges = true),
    RESHAPING("EinsumDense", "einsum_dense", read_einsum_dense,
              "equation output_shape activation bias_axes", ),

    STEPWISE("Identity", "identity", read_identity, NULL, "", ),
    RESHAPING("Flatten", "flatten", read_flatten, "", ),
    RESHAPING("Reshape", "reshape", read_reshape, "target_shape", ),
    RESHAPING("Permute", "permute", read_permute, "dims", ),
    RESHAPING("RepeatVector", "repeat_vector", read_repeat_vector, "n", .input_rank = 1),

    STEPWISE("Dropout", "dropout", read_noise, "dropout", "rate noise_shape", ),
    SPATIAL_DROPOUT(1),
    SPATIAL_DROPOUT(2),
    SPATIAL_DROPOUT(3),
    STEPWISE("AlphaDropout", "alpha_dropout", read_noise, "alpha_dropout", "rate noise_shape", ),
    STEPWISE("GaussianDropout", "gaussian_dropout", read_noise, "gaussian_dropout", "rate", ),
    STEPWISE("GaussianNoise", "gaussian_noise", read_noise, "gaussian_noise", "stddev", ),
    STEPWISE("ActivityRegularization", "activity_regularization", read_activity_regularization,
             NULL, "l1 l2", ),
    ARITHMETIC("Add", "add"),
    ARITHMETIC("Subtract", "subtract"),
    ARITHMETIC("Multiply", "multiply"),
    ARITHMETIC("Divide", "divide"),
    ARITHMETIC("TrueDivide", "divide"),
    BINARY("Maximum", read_arithmetic, "maximum"),
    BINARY("Minimum", read_arithmetic, "minimum"),
    BINARY("Power", read_power, NULL),
    BINARY("SquaredDifference", read_difference, "square"),
    BINARY("Equal", read_difference, "equal"),
    BINARY("NotEqual", read_difference, "not_equal"),
    BINARY("Greater", read_difference, "greater"),
    BINARY("GreaterEqual", read_difference, "greater_equal"),
    BINARY("Less", read_difference, "less"),
    BINARY("LessEqual", read_difference, "less_equal"),
    BINARY("LogicalAnd", read_logical, "minimum"),
    BINARY("LogicalOr", read_logical, "maximum"),
    BINARY("Where", read_where, NULL),
    OP("Matmul", read_einsum, "matmul", "transpose_a transpose_b", .merges = true),
    OP("Einsum", read_einsum, NULL, "subscripts", .merges = true),

    FUNCTION("Negative", "negative", ""),
    FUNCTION("Absolute", "abs", ""),
    FUNCTION("Abs", "abs", ""),
    FUNCTION("Sign", "sign", ""),
    FUNCTION("Square", "square", ""),
    FUNCTION("Sqrt", "sqrt", ""),
    FUNCTION("Rsqrt", "rsqrt", ""),
    FUNCTION("Reciprocal", "reciprocal", ""),
    FUNCTION("Exp", "exponential", ""),
    FUNCTION("Expm1", "expm1", ""),
    FUNCTION("Log", "log", ""),
    FUNCTION("Log1p", "log1p", ""),
    FUNCTION("Erf", "erf", ""),
    FUNCTION("Sin", "sin", ""),
    FUNCTION("Cos", "cos", ""),
    FUNCTION("Floor", "floor", ""),
    FUNCTION("Ceil", "ceil", ""),
    FUNCTION("Trunc", "trunc", ""),
    FUNCTION("Round", "round", ""),
    FUNCTION("LogicalNot", "equal", ""),
    FUNCTION("OnesLike", "ones", "dtype"),
    FUNCTION("ZerosLike", "zeros", "dtype"),
    FUNCTION("StopGradient", "stop_gradient", ""),
    OP("Clip", read_clip, NULL, "x_min x_max", ),
    OP("Cast", read_cast, NULL, "dtype", ),
    OP("ConvertToTensor", read_cast, NULL, "dtype", ),
    OP("Identity", read_identity, NULL, "", ),
    OP("Copy", read_identity, NULL, "", ),

    FUNCTION("Relu", "relu", ""),
    FUNCTION("Relu6", "relu6", ""),
    FUNCTION("LeakyRelu", "leaky_relu", "negative_slope alpha"),
    FUNCTION("Elu", "elu", "alpha"),
    FUNCTION("Celu", "celu", "alpha"),
    FUNCTION("Selu", "selu", ""),
    FUNCTION("Gelu", "gelu", "approximate"),
    FUNCTION("Silu", "silu", ""),
    FUNCTION("Mish", "mish", ""),
    FUNCTION("Sigmoid", "sigmoid", ""),
    FUNCTION("LogSigmoid", "log_sigmoid", ""),
    FUNCTION("Tanh", "tanh", ""),
    FUNCTION("TanhShrink", "tanh_shrink", ""),
    FUNCTION("Softplus", "softplus", ""),
    FUNCTION("Softsign", "softsign", ""),
    FUNCTION("Squareplus", "squareplus", "b"),
    FUNCTION("SparsePlus", "sparse_plus", ""),
    FUNCTION("SparseSigmoid", "sparse_sigmoid", ""),
    FUNCTION("HardSigmoid", "hard_sigmoid", ""),
    FUNCTION("HardSilu", "hard_silu", ""),
    FUNCTION("HardTanh", "hard_tanh", ""),
    FUNCTION("HardShrink", "hard_shrink", "threshold"),
    FUNCTION("SoftShrink", "soft_shrink", "threshold"),
    FUNCTION("Threshold", "threshold", "threshold default_value"),
    OP("ReLU", read_relu, NULL, "max_value negative_slope threshold", ),
    OP("Softmax", read_softmax, "softmax", "axis", ),
    OP("LogSoftmax", read_softmax, "log_softmax", "axis", ),
    OP("Sparsemax", read_softmax, "sparsemax", "axis", ),
    OP("Glu", read_softmax, "glu", "axis", ),
    OP("Normalize", read_unit_norm, "unit", "axis order epsilon", ),

    REDUCTION("Sum", "sum"),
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
    OP("Norm", read_reduction, "norm", "ord axis keepdims", ),

    OP("GetItem", read_get_item, NULL, "key", .merges = true),
    OP("Reshape", read_reshape_op, NULL, "newshape", ),
    OP("Transpose", read_transpose, NULL, "axes", ),
    OP("Swapaxes", read_two_axes, "swap", "axis1 axis2", ),
    OP("Moveaxis", read_two_axes, "move", "source destination", ),
    OP("ExpandDims", read_stack, NULL, "axis", ),
    OP("Squeeze", read_squeeze, NULL, "axis", ),
    OP("Flip", read_flip, NULL, "axis", ),
    OP("Repeat", read_repeat, NULL, "repeats axis", ),
    OP("Tile", read_tile, NULL, "repeats", ),
    OP("BroadcastTo", read_broadcast_to, NULL, "shape", ),
    OP("Concatenate", read_concatenate, "concatenate", "axis", .merges = true),
    OP("Stack", read_stack, NULL, "axis", .merges = true),
    OP("Split", read_split, NULL, "indices_or_sections axis", ),
    OP("Unstack", read_split, "unstack", "num axis", ),
    {0},
};
