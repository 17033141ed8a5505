#include "kernels/sequence/loops.h"
#include "kernels/simd/vector.h"

const struct sequence_loops OF_VARIANT(sequence_loops) = {LANES};
