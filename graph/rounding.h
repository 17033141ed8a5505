/* Which tensors may be rounded to bfloat16 between units: those that come from a matrix product or
 * a table, and go only into matrix products, by way of ops that a small error leaves small. So ids,
 * masks, counts, raw data and whatever a loss or a comparison reads stay float32. */
#pragma once

#include "graph/graph.h"

/* Sets each tensor's `may_round`, as a part of graph_finish. */
void rounding_find(struct graph *graph);
