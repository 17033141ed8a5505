#pragma once

#include "tests/kernels/reference.h"

reference_op reference_conv, reference_dense, reference_max_pool, reference_average_pool,
    reference_pad;
