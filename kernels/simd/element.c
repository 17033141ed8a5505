#include "kernels/element/loops.h"
#include "kernels/simd/vector.h"

const struct element_loops OF_VARIANT(element_loops) = {LANES};
