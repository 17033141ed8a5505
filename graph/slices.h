/* TensorFlow gives the gradient of a table that is only looked up as slices, one for each id of the
 * batch, and leaves it to the optimizer to add those of one row. A table's rules name the optimizer
 * that would get them. All three clip the slices before they add them. Besides:
 *
 * - "keras3" squares each slice, or in Adamax takes its magnitude, unless it clips by the global
 *   norm.
 * - "keras2" does nothing else.
 * - "legacy" moves only the rows that were looked up, where the others move all by their state. */
#pragma once

#include "graph/graph.h"

/* Sets each weight's `slices`, which change its size in memory. Call it before graph_finish. */
void slices_find(struct graph *graph, const struct optimizer *optimizer);
