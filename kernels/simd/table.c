#include "kernels/simd/vector.h"

#define QUOTE(name) #name
#define EXPAND_AND_QUOTE(name) QUOTE(name)

const struct simd OF_VARIANT(simd) = {
    .name = EXPAND_AND_QUOTE(VARIANT),
    .lanes = LANES,
    .epilogue = OF_VARIANT(epilogue),
    .mask = OF_VARIANT(mask),
    .descend = OF_VARIANT(descend),
    .norm_forward = OF_VARIANT(norm_forward),
    .norm_backward = OF_VARIANT(norm_backward),
};
