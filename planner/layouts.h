/* Lists the layouts of a space. */
#pragma once

#include "planner/space.h"

/* Calls `visit` with every layout of this thread count whose micro-batches, unless pinned, have at
 * most `largest_size` samples. */
void layouts_visit(const struct space *space, int threads, int largest_size,
                   void (*visit)(void *context, const struct layout *layout), void *context);

/* The same in two stages. A shape is a layout with only its threads, partitions, replicas and
 * splits. */
void layouts_visit_shapes(const struct space *space, int threads,
                          void (*visit)(void *context, const struct layout *shape), void *context);
void layouts_visit_shape(const struct space *space, const struct layout *shape, int largest_size,
                         void (*visit)(void *context, const struct layout *layout), void *context);
