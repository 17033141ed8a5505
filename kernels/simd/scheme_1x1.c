/* A plain matrix product, for dense layers. Its transforms only pack the operands into planes. */
#include "kernels/simd/vector.h"

#define SCHEME scheme_1x1
enum { TILE = 1, PATCH = 1, TAPS = 1, SPAN = 1 };

INLINE void copy(const vec *from, vec *to)
{
    *to = *from;
}

#define input_transform copy
#define weight_transform copy
#define weight_gradient_transform copy
#define output_transform copy
#define output_gradient_transform copy

/* Copies do not round. */
#define output_gains NULL
#define weight_gains NULL

#include "kernels/simd/scheme_loops.h"
