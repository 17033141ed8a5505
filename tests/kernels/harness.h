/* Runs the last unit of a graph on an engine, and compares what it computes with a problem's
 * answer. Each buffer has exactly the size that was declared for it, between guards, and memory
 * that a kernel may not rely on holds NaN. */
#pragma once

#include "kernels/engine.h"
#include "tests/kernels/reference.h"

struct harness;

/* Asks for `kernel` in every pass. `sizes` are two ascending sample counts. */
struct harness *harness_create(const struct graph *graph, const struct kernel *kernel,
                               const struct simd *simd, int threads, const int sizes[2]);
void harness_destroy(struct harness *harness);

/* False where the kernel declined the pass, and another took its place. */
bool harness_uses_kernel(const struct harness *harness, enum pass pass);

/* One step over solved problems that have the same weights. Bit i of `adds` makes operand i's
 * gradient hold other terms. Returns a hash of every bit computed. */
uint64_t harness_check_step(struct harness *harness, struct problem *const problems[], int count,
                            int adds);
