/* A *joint* kernel gathers the weight gradient in its backward pass, and its weight pass does
 * nothing. So it takes both passes or neither, and competes with the sum of the best two.
 * Profiles and plans know kernels by name, so the name says this. */
#pragma once

#include "base/text.h"

static inline bool kernel_is_joint(const char *name)
{
    return text_ends_with(name, "-joint");
}
