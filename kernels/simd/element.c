#include "kernels/simd/element.h"

const struct element_loops OF_VARIANT(element_loops) = {
    .activation = OF_VARIANT(activation),
    .batch_norm = OF_VARIANT(batch_norm),
    .softmax = OF_VARIANT(softmax),
    .layer_norm = OF_VARIANT(layer_norm),
    .noise = OF_VARIANT(noise),
    .sweep = OF_VARIANT(sweep),
    .conversion = OF_VARIANT(conversion),
};
