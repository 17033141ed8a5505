/* Winograd's F(4x4, 3x3): 36 products in place of 144. It evaluates polynomials at 0, P, -P, Q, -Q
 * and infinity. The usual P = 1 and Q = 2 save a few multiplications, and round several times
 * worse. */
#include "kernels/simd/vector.h"

#define SCHEME scheme_4x4
enum { TILE = 4, PATCH = 6, TAPS = 3, SPAN = 6 };

#define P 0.625F
#define Q 1.5F
#define PP (P * P)
#define QQ (Q * Q)

/* Lagrange's denominators at 0, at P and at Q. */
#define AT_0 (1 / (PP * QQ))
#define AT_P (1 / (2 * PP * (PP - QQ)))
#define AT_Q (1 / (2 * QQ * (QQ - PP)))

static const float output_gains[SPAN] = {1, 1, 1, QQ *Q, QQ *Q, 1};
static const float weight_gains[SPAN] = {AT_0, -AT_P, -AT_P, AT_Q *QQ, AT_Q *QQ, 1};

/* On Zen, stores and fused multiplications wait for each other, so `odd` is kept from fusing. */
INLINE void at_both_signs(vec even, vec odd, vec *to)
{
#if (LANES == 8 && defined(__AVX2__)) || (LANES == 16 && defined(__AVX512F__))
    __asm__("" : "+v"(odd));
#endif
    to[0] = even + odd;
    to[1] = even - odd;
}

INLINE void input_transform(const vec *x, vec *to)
{
    vec even_p = x[4] - QQ * x[2];
    vec odd_p = x[3] - QQ * x[1];
    vec even_q = x[4] - PP * x[2];
    vec odd_q = x[3] - PP * x[1];
    to[0] = even_p - PP * (x[2] - QQ * x[0]);
    at_both_signs(even_p, P * odd_p, to + 1);
    at_both_signs(even_q, Q * odd_q, to + 3);
    to[5] = x[5] - QQ * x[3] - PP * odd_p;
}

INLINE void weight_transform(const vec *w, vec *to)
{
    vec even_p = AT_P * w[0] + AT_P * PP * w[2];
    vec even_q = AT_Q * w[0] + AT_Q * QQ * w[2];
    to[0] = AT_0 * w[0];
    at_both_signs(even_p, AT_P * P * w[1], to + 1);
    at_both_signs(even_q, AT_Q * Q * w[1], to + 3);
    to[5] = w[2];
}

INLINE void weight_gradient_transform(const vec *from, vec *w)
{
    vec even_p = from[1] + from[2];
    vec even_q = from[3] + from[4];
    w[0] = AT_0 * from[0] + AT_P * even_p + AT_Q * even_q;
    w[1] = AT_P * P * (from[1] - from[2]) + AT_Q * Q * (from[3] - from[4]);
    w[2] = from[5] + AT_P * PP * even_p + AT_Q * QQ * even_q;
}

INLINE void output_transform(const vec *from, vec *y)
{
    vec even_p = from[1] + from[2];
    vec odd_p = from[1] - from[2];
    vec even_q = from[3] + from[4];
    vec odd_q = from[3] - from[4];
    y[0] = from[0] + even_p + even_q;
    y[1] = P * odd_p + Q * odd_q;
    y[2] = PP * even_p + QQ * even_q;
    y[3] = from[5] + PP * P * odd_p + QQ * Q * odd_q;
}

INLINE void output_gradient_transform(const vec *dy, vec *to)
{
    vec even_p = dy[0] + PP * dy[2];
    vec odd_p = dy[1] + PP * dy[3];
    vec even_q = dy[0] + QQ * dy[2];
    vec odd_q = dy[1] + QQ * dy[3];
    to[0] = dy[0];
    at_both_signs(even_p, P * odd_p, to + 1);
    at_both_signs(even_q, Q * odd_q, to + 3);
    to[5] = dy[3];
}

#include "kernels/simd/scheme_loops.h"
