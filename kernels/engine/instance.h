/* A kernel made for one kind of unit, pass and sample count, completed with whatever its traits
 * leave to the engine. */
#pragma once

#include "kernels/engine/staged.h"

struct instance {
    const struct kernel *kernel; /* NULL: the pass has nothing for a kernel to do */
    void *state;
    enum pass pass;
    struct kernel_traits traits; /* the scratch includes the staging area */
    size_t staging_offset;
    struct activation activation; /* of the epilogue */
    struct staged_plan stages;
};

/* Whether a unit's pass calls a kernel at all. */
bool instance_has_work(const struct graph *graph, const struct unit *unit, enum pass pass);

/* False, with nothing left to destroy, if the kernel cannot do what `spec` asks. */
bool instance_create(struct instance *instance, const struct kernel *kernel,
                     const struct kernel_spec *spec);
void instance_destroy(struct instance *instance);

/* Runs the whole pass. `call->in` has one entry for each operand, the residual included. */
void instance_run(const struct instance *instance, const struct kernel_call *call);
