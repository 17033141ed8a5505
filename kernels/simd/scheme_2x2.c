/* A 3x3 filter over a whole 2x2 image with "same" padding: 9 products in place of 36. On one axis,
 *
 *     y0 = w1 x0 + w2 x1 = w1 (x0 + x1) + (w2 - w1) x1
 *     y1 = w0 x0 + w1 x1 = w1 (x0 + x1) + (w0 - w1) x0
 */
#include "kernels/simd/vector.h"

#define SCHEME scheme_2x2
enum { TILE = 2, PATCH = 2, TAPS = 3, SPAN = 3 };

static const float output_gains[SPAN] = {1, 1, 1};
static const float weight_gains[SPAN] = {1, 1, 1};

INLINE void input_transform(const vec *x, vec *to)
{
    to[0] = x[0];
    to[1] = x[0] + x[1];
    to[2] = x[1];
}

INLINE void weight_transform(const vec *w, vec *to)
{
    to[0] = w[0] - w[1];
    to[1] = w[1];
    to[2] = w[2] - w[1];
}

INLINE void weight_gradient_transform(const vec *from, vec *w)
{
    w[0] = from[0];
    w[1] = from[1] - from[0] - from[2];
    w[2] = from[2];
}

INLINE void output_transform(const vec *from, vec *y)
{
    y[0] = from[1] + from[2];
    y[1] = from[1] + from[0];
}

INLINE void output_gradient_transform(const vec *dy, vec *to)
{
    input_transform((vec[]){dy[1], dy[0]}, to);
}

#include "kernels/simd/scheme_loops.h"
