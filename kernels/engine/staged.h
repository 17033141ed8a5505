/* The stages of batch norms (kernels/stages.h) around one pass of a convolution's kernel. This runs
 * those that the kernel does not claim, and prepares and finishes the sums of those that it does.
 */
#pragma once

#include "kernels/kernel.h"
#include "kernels/stages.h"

struct staged_plan {
    bool present; /* the unit is a convolution that does a stage */
    enum pass pass;
    int threads;
    bool kernel_normalizes, kernel_measures;
    size_t sums_offset, z_offset; /* in the scratch */
};

/* Adds to the scratch of a kernel that was just created. `traits` are zero if there is none. */
struct staged_plan staged_plan_make(const struct kernel_spec *spec, struct kernel_traits *traits);

struct staged_pass {
    struct kernel_call call; /* for the kernel, with only the first input and output */
    struct kernel_input in;
    struct normalizer normalizer;
    struct measurer measurer;
    bool normalizes, measures; /* this call has that work */
};

/* Before the kernel, and after it and the forward pass's epilogue. */
void staged_begin(const struct staged_plan *plan, const struct kernel_call *call,
                  struct staged_pass *pass);
void staged_end(const struct staged_plan *plan, const struct staged_pass *pass);
