#include "kernels/simd/spatial.h"

const struct spatial_loops OF_VARIANT(spatial_loops) = {
    .gemm = OF_VARIANT(spatial_gemm),
    .gemm_weight_gradient = OF_VARIANT(spatial_gemm_weight_gradient),
    .pool = OF_VARIANT(spatial_pool),
    .depthwise = OF_VARIANT(spatial_depthwise),
    .depthwise_weight_gradient = OF_VARIANT(spatial_depthwise_weight_gradient),
    .depthwise_joint = OF_VARIANT(spatial_depthwise_joint),
    .resample = OF_VARIANT(spatial_resample),
    .add_bias = OF_VARIANT(spatial_add_bias),
    .gather_bias = OF_VARIANT(spatial_gather_bias),
};
