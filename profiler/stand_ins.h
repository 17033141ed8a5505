/* What stands in for the data, and for the units that a timed step leaves out. */
#pragma once

#include "graph/program.h"
#include "kernels/batch.h"

/* An exchange's `fetch`, for a data set of bytes that are all of class 0. */
void stand_in_fetch(const struct batch *batch, const struct unit *unit, float *values);

/* Random values in a range. */
void stand_in_fill(float *values, size_t count, float low, float high);

/* Brings each cache line in, and leaves it to be written back if `dirty`. */
void stand_in_touch(volatile float *values, size_t count, bool dirty);

/* Gives values to the buffers outside the work area that inputs and the `chosen` units use. */
void stand_in_fill_buffers(const struct graph *graph, const bool *chosen,
                           const struct program *program, char *const regions[REGION_COUNT]);

/* Leaves an instruction's inputs, or the gradients of its outputs, as if they had just been
 * written. */
void stand_in_produce(const struct graph *graph, const struct program *program,
                      const struct instruction *instruction, char *const regions[REGION_COUNT],
                      size_t cache_bytes);
