#include "kernels/kernel.h"

extern const struct kernel conv_blocked_kernel, conv_nhwc_kernel, pointwise_kernel, winograd_kernel,
    winograd_uncached_kernel, winograd_2x2_kernel, dense_kernel, dense_tiled_kernel,
    max_pool_kernel, average_pool_kernel, pad_kernel;

const struct kernel *const spatial_kernels[] = {
    &conv_blocked_kernel,      &conv_nhwc_kernel,    &pointwise_kernel, &winograd_kernel,
    &winograd_uncached_kernel, &winograd_2x2_kernel, &dense_kernel,     &dense_tiled_kernel,
    &max_pool_kernel,          &average_pool_kernel, &pad_kernel,       NULL,
};
