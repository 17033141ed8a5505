/* X(name) lists name_kernel. Those of one op stand in order of preference. */
#include "kernels/kernel.h"

// clang-format off
#define KERNELS(X)                                                                                 \
    X(conv_blocked) X(conv_nhwc) X(conv_gemm) X(winograd) X(winograd_uncached) X(winograd_2x2)     \
    X(grouped_blocked) X(grouped_nhwc) X(grouped_gemm)                                             \
    X(transposed_blocked) X(transposed_nhwc) X(transposed_gemm)                                    \
    X(depthwise) X(repeat_channels) X(dense) X(dense_tiled)                                        \
    X(max_pool) X(average_pool_onednn) X(average_pool) X(adaptive_max_pool)                        \
    X(adaptive_average_pool)                                                                       \
    X(zero_pad) X(crop) X(resize) X(random_crop)                                                   \
    X(random_flip) X(random_translation) X(random_rotation) X(random_zoom) X(random_brightness)    \
    X(random_contrast)
// clang-format on

#define DECLARATION(name) extern const struct kernel name##_kernel;
#define ROW(name) &name##_kernel,

KERNELS(DECLARATION)

const struct kernel *const spatial_kernels[] = {KERNELS(ROW) NULL};
