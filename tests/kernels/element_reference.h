#pragma once

#include "tests/kernels/reference.h"

reference_op reference_batch_norm, reference_input, reference_copy, reference_general_relu,
    reference_softmax, reference_dropout, reference_concatenate;
