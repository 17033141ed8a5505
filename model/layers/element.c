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
    {0},
};
