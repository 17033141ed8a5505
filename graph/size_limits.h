/* A valid shape has up to 2^40 elements. Kernels take fewer than 2^31 in one sample of a tensor or
 * in one weight, so a larger one must be split among ranks before it runs. */
#pragma once

#include "graph/graph.h"

/* Whether kernels can take the operands, outputs and weights of one unit, or of all. The error
 * names the layer, and has the code "too_large_for_rank". */
bool unit_fits_rank(const struct graph *graph, int unit, struct error *err);
bool graph_fits_rank(const struct graph *graph, struct error *err);

/* As shape_check, for what stays below 2^31 elements under any split. */
bool shape_check_indivisible(const char *what, const struct shape *shape, struct error *err);

/* As shape_check, for what a kernel derives from its input `in`, such as a window. Where the input
 * fits a rank, so must that. */
bool shape_check_derived(const char *what, const struct shape *shape, const struct shape *in,
                         struct error *err);
