/* Initial values of a part of a weight, for weights that no process holds whole. */
#pragma once

#include "graph/initializer.h"

/* The `count` values from `first` of those that initializer_fill gives. */
void initializer_fill_part(const struct initializer *initializer, const struct shape *shape,
                           uint64_t key, size_t first, size_t count, float *values);

/* Whether any part takes the time and memory of the whole weight, as of an orthogonal matrix. */
bool initializer_needs_whole(const struct initializer *initializer);
