#pragma once

#include "tests/kernels/reference.h"

reference_op reference_cross_entropy;
