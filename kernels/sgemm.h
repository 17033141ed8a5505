/* oneDNN's matrix product, with long sums kept accurate. */
#pragma once

#include "kernels/onednn2.h"

#include <stdbool.h>

struct dense_plan;
struct dense_product;

/* c = a b, or c += a b, where c has m rows and n columns. As in dnnl_sgemm, 'T' transposes an
 * operand and 'N' does not, and each matrix is followed by the distance between its rows. */
void sgemm_run(char a_order, char b_order, dnnl_dim_t m, dnnl_dim_t n, dnnl_dim_t depth,
               const float *a, dnnl_dim_t a_stride, const float *b, dnnl_dim_t b_stride, bool adds,
               float *c, dnnl_dim_t c_stride);

/* By the plan, or if that is NULL by oneDNN. The product has no finish but c as its addend. */
void sgemm_or_plan_run(const struct dense_plan *plan, const struct dense_product *product);
