#pragma once

#include "tests/kernels/reference.h"

enum { LOSS_REFERENCE_COUNT = 17 };

const char *loss_reference_name(int index);

reference_op reference_loss, reference_given_loss;
