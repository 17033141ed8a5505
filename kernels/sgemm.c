#include "kernels/sgemm.h"

#include "base/numbers.h"
#include "kernels/sequence/dense_plan.h"
#include "kernels/sums.h"

/* On x86-64 dnnl_sgemm sums in blocks, except where the result is one row or one column. Elsewhere
 * it has only its reference code, which adds term by term at the edges of any result. */
#if defined(__x86_64__)
static const bool sums_matrices_in_blocks = true;
#else
static const bool sums_matrices_in_blocks = false;
#endif

/* Other products are cut into blocks with so many results and terms. Shorter ones would not repay a
 * call. */
enum { BLOCK_RESULTS = 2048, BLOCK_COLUMNS = 64, BLOCK_DEPTH = 2 * SUM_RUN };

struct sgemm_operand {
    const float *values;
    char order;
    dnnl_dim_t stride;
};

static const float *operand_at(struct sgemm_operand operand, dnnl_dim_t row, dnnl_dim_t column)
{
    return operand.values +
           (operand.order == 'N' ? row * operand.stride + column : column * operand.stride + row);
}

/* All but the result. */
struct sgemm_blocks {
    struct sgemm_operand a, b;
    dnnl_dim_t m, n, depth, c_stride;
    dnnl_dim_t rows, columns, across; /* of a block, and the blocks in a row of them */
    bool adds;
};

static void run_block(const struct sgemm_blocks *p, dnnl_dim_t block, float *c)
{
    dnnl_dim_t top = block / p->across * p->rows;
    dnnl_dim_t left = block % p->across * p->columns;
    dnnl_dim_t m = MIN(p->rows, p->m - top);
    dnnl_dim_t n = MIN(p->columns, p->n - left);
    double totals[BLOCK_RESULTS] = {0};
    float sums[BLOCK_RESULTS];
    for (dnnl_dim_t term = 0; term < p->depth; term += BLOCK_DEPTH) {
        dnnl_sgemm(p->a.order, p->b.order, m, n, MIN(p->depth - term, BLOCK_DEPTH), 1,
                   operand_at(p->a, top, term), p->a.stride, operand_at(p->b, term, left),
                   p->b.stride, 0, sums, n);
        for (dnnl_dim_t i = 0; i < m * n; i++)
            totals[i] += sums[i];
    }
    for (dnnl_dim_t row = 0; row < m; row++) {
        float *to = c + (top + row) * p->c_stride + left;
        for (dnnl_dim_t i = 0; i < n; i++)
            to[i] = (float)(totals[row * n + i] + (p->adds ? to[i] : 0));
    }
}

void sgemm_run(char a_order, char b_order, dnnl_dim_t m, dnnl_dim_t n, dnnl_dim_t depth,
               const float *a, dnnl_dim_t a_stride, const float *b, dnnl_dim_t b_stride, bool adds,
               float *c, dnnl_dim_t c_stride)
{
    bool is_matrix = MIN(m, n) > 1;
    if ((is_matrix && sums_matrices_in_blocks) || depth <= BLOCK_DEPTH || m * n == 0) {
        dnnl_sgemm(a_order, b_order, m, n, depth, 1, a, a_stride, b, b_stride, adds, c, c_stride);
        return;
    }
    struct sgemm_blocks p = {.a = {.values = a, .order = a_order, .stride = a_stride},
                             .b = {.values = b, .order = b_order, .stride = b_stride},
                             .m = m,
                             .n = n,
                             .depth = depth,
                             .c_stride = c_stride,
                             .columns = MIN(n, MAX(BLOCK_COLUMNS, BLOCK_RESULTS / m)),
                             .adds = adds};
    p.rows = BLOCK_RESULTS / p.columns;
    p.across = (n + p.columns - 1) / p.columns;
    dnnl_dim_t blocks = (m + p.rows - 1) / p.rows * p.across;
    if (is_matrix) {
#pragma omp parallel for
        for (dnnl_dim_t block = 0; block < blocks; block++)
            run_block(&p, block, c);
        return;
    }
    /* A vector has few blocks, so oneDNN's threads share each. */
    for (dnnl_dim_t block = 0; block < blocks; block++)
        run_block(&p, block, c);
}

void sgemm_or_plan_run(const struct dense_plan *plan, const struct dense_product *product)
{
    struct dense_operand a = product->a;
    struct dense_operand b = product->b;
    if (plan)
        plan->loops->run(plan, product);
    else
        sgemm_run(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', product->rows,
                  product->columns, product->depth, a.values, (dnnl_dim_t)a.stride, b.values,
                  (dnnl_dim_t)b.stride, product->finish.addend != NULL, product->c,
                  (dnnl_dim_t)product->c_stride);
}
