#include "kernels/simd/vector.h"
#include "kernels/spatial/loops.h"

const struct spatial_loops OF_VARIANT(spatial_loops) = {LANES};
