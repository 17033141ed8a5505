#include "kernels/simd/dense_rows.h"

const struct dense_loops OF_VARIANT(dense_loops) = {.prepare = dense_prepare, .run = dense_run};
