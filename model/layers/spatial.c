/* The classes of convolution, dense, pooling, resizing and image augmentation layers. */
#include "model/layers/spatial.h"

#define WINDOW "kernel_size strides padding dilation_rate groups use_bias activation"
#define CONV "filters " WINDOW
#define TRANSPOSED "filters output_padding " WINDOW
/* Keras 2 saves settings for a kernel that these layers do not have. */
#define DEPTHWISE "depth_multiplier kernel_initializer kernel_regularizer kernel_constraint " WINDOW
#define SEPARABLE "filters " DEPTHWISE
#define POOL "pool_size strides padding"
#define RESIZING                                                                                   \
    "height width interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode "     \
    "fill_value"
#define WARP "fill_mode fill_value interpolation"

#define CLASS(name, store_name, reader, op, axes, keys)                                            \
    {                                                                                              \
        name, store_name, spatial_read_##reader, op, .input_rank = (axes) + 1,                     \
                                                     .takes_steps = true, .settings = (keys)       \
    }

#define ADAPTIVE(name, store_name, op, axes)                                                       \
    CLASS(name, store_name, adaptive_pool, op, axes, "output_size")

const struct keras_class spatial_classes[] = {
    {"Dense", "dense", spatial_read_dense, .passes_mask = true, .takes_steps = true,
     .settings = "units use_bias activation"},
    CLASS("Conv1D", "conv1d", conv, NULL, 1, CONV),
    CLASS("Conv2D", "conv2d", conv, NULL, 2, CONV),
    CLASS("Conv3D", "conv3d", conv, NULL, 3, CONV),
    CLASS("Conv1DTranspose", "conv1d_transpose", transposed, NULL, 1, TRANSPOSED),
    CLASS("Conv2DTranspose", "conv2d_transpose", transposed, NULL, 2, TRANSPOSED),
    CLASS("Conv3DTranspose", "conv3d_transpose", transposed, NULL, 3, TRANSPOSED),
    CLASS("DepthwiseConv1D", "depthwise_conv1d", depthwise, NULL, 1, DEPTHWISE),
    CLASS("DepthwiseConv2D", "depthwise_conv2d", depthwise, NULL, 2, DEPTHWISE),
    CLASS("SeparableConv1D", "separable_conv1d", separable, NULL, 1, SEPARABLE),
    CLASS("SeparableConv2D", "separable_conv2d", separable, NULL, 2, SEPARABLE),

    CLASS("MaxPooling1D", "max_pooling1d", pool, "max_pool", 1, POOL),
    CLASS("MaxPooling2D", "max_pooling2d", pool, "max_pool", 2, POOL),
    CLASS("MaxPooling3D", "max_pooling3d", pool, "max_pool", 3, POOL),
    CLASS("AveragePooling1D", "average_pooling1d", pool, "average_pool", 1, POOL),
    CLASS("AveragePooling2D", "average_pooling2d", pool, "average_pool", 2, POOL),
    CLASS("AveragePooling3D", "average_pooling3d", pool, "average_pool", 3, POOL),
    CLASS("GlobalMaxPooling1D", "global_max_pooling1d", global_pool, "max_pool", 1, "keepdims"),
    CLASS("GlobalMaxPooling2D", "global_max_pooling2d", global_pool, "max_pool", 2, "keepdims"),
    CLASS("GlobalMaxPooling3D", "global_max_pooling3d", global_pool, "max_pool", 3, "keepdims"),
    CLASS("GlobalAveragePooling1D", "global_average_pooling1d", global_pool, "average_pool", 1,
          "keepdims"),
    CLASS("GlobalAveragePooling2D", "global_average_pooling2d", global_pool, "average_pool", 2,
          "keepdims"),
    CLASS("GlobalAveragePooling3D", "global_average_pooling3d", global_pool, "average_pool", 3,
          "keepdims"),

    ADAPTIVE("AdaptiveMaxPooling1D", "adaptive_max_pooling1d", "max_pool", 1),
    ADAPTIVE("AdaptiveMaxPooling2D", "adaptive_max_pooling2d", "max_pool", 2),
    ADAPTIVE("AdaptiveMaxPooling3D", "adaptive_max_pooling3d", "max_pool", 3),
    ADAPTIVE("AdaptiveAveragePooling1D", "adaptive_average_pooling1d", "average_pool", 1),
    ADAPTIVE("AdaptiveAveragePooling2D", "adaptive_average_pooling2d", "average_pool", 2),
    ADAPTIVE("AdaptiveAveragePooling3D", "adaptive_average_pooling3d", "average_pool", 3),

    CLASS("ZeroPadding1D", "zero_padding1d", padding, NULL, 1, "padding"),
    CLASS("ZeroPadding2D", "zero_padding2d", padding, NULL, 2, "padding"),
    CLASS("ZeroPadding3D", "zero_padding3d", padding, NULL, 3, "padding"),
    CLASS("Cropping1D", "cropping1d", cropping, NULL, 1, "cropping"),
    CLASS("Cropping2D", "cropping2d", cropping, NULL, 2, "cropping"),
    CLASS("Cropping3D", "cropping3d", cropping, NULL, 3, "cropping"),
    CLASS("UpSampling1D", "up_sampling1d", up_sampling, NULL, 1, "size"),
    CLASS("UpSampling2D", "up_sampling2d", up_sampling, NULL, 2, "size interpolation"),
    CLASS("UpSampling3D", "up_sampling3d", up_sampling, NULL, 3, "size"),
    CLASS("Resizing", "resizing", resizing, NULL, 2, RESIZING),
    CLASS("CenterCrop", "center_crop", center_crop, NULL, 2, "height width"),

    CLASS("RandomCrop", "random_crop", random_crop, NULL, 2, "height width"),
    CLASS("RandomFlip", "random_flip", flip, NULL, 2, "mode"),
    CLASS("RandomTranslation", "random_translation", translation, NULL, 2,
          "height_factor width_factor " WARP),
    CLASS("RandomRotation", "random_rotation", rotation, NULL, 2, "factor value_range " WARP),
    CLASS("RandomZoom", "random_zoom", zoom, NULL, 2, "height_factor width_factor " WARP),
    CLASS("RandomContrast", "random_contrast", contrast, NULL, 2, "factor value_range"),
    CLASS("RandomBrightness", "random_brightness", brightness, NULL, 2, "factor value_range"),
    {0},
};
