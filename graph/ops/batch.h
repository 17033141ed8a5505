/* What a sample can know of the global batch that it is in.
 *
 * Each value of "batch_size" is the number of samples in the batch, which at an epoch's end may be
 * short. "batch_sum" gives every sample the sum of its input over all samples, so a plan with it
 * has one micro-batch. */
#pragma once

#include "graph/ops/builder.h"

struct batch_size_settings {
    int shape[SHAPE_MAX_RANK];
};
