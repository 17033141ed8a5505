#pragma once

#include "tests/kernels/reference.h"

reference_op reference_conv, reference_depthwise, reference_transposed, reference_dense,
    reference_transposed_dense, reference_repeat_channels, reference_max_pool,
    reference_average_pool;

/* Output `to` is the mean of these inputs, or the first of their largest. */
void pool_terms(struct problem *p, size_t to, const size_t *terms, int count, bool takes_largest);

/* In spatial_image_reference.c. */
reference_op reference_resize, reference_random_crop, reference_random_warp, reference_random_tone;
