/* The spatial family's loops in the variant being compiled. */
#pragma once

#include "kernels/simd/vector.h"
#include "kernels/spatial/loops.h"

gemm_loop OF_VARIANT(spatial_gemm), OF_VARIANT(spatial_gemm_weight_gradient);
void OF_VARIANT(spatial_pointwise)(const struct pointwise_call *call, int thread);
pool_loop OF_VARIANT(spatial_pool);
depthwise_loop OF_VARIANT(spatial_depthwise), OF_VARIANT(spatial_depthwise_weight_gradient);
depthwise_joint_loop OF_VARIANT(spatial_depthwise_joint);
bias_loop OF_VARIANT(spatial_add_bias), OF_VARIANT(spatial_gather_bias);
resample_loop OF_VARIANT(spatial_resample);
