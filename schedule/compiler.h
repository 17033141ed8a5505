/* Adds instructions to a chunk's program, and the buffers that they need. chunk.c decides their
 * order. Buffers are given as their index plus one, so that zeroed memory means NO_BUFFER. */
#pragma once

#include "schedule/chunk.h"

/* A tensor's buffers at the point that compilation has reached. */
struct tensor_buffers {
    int value, gradient;
    int saved;         /* by its unit, if it is the first output */
    int narrow;        /* where it waits in bfloat16 */
    int centres;       /* from which that has its differences */
    bool is_written;   /* by the forward pass of this chunk */
    bool has_gradient; /* some instruction or message has written it */
};

struct compiler {
    const struct chunk_spec *spec;
    struct chunk *chunk;
    struct tensor_buffers *tensors;
};

/* A part of a pass, and where in a collective's buffer it has its values. Zero is a whole pass. */
struct part_spec {
    enum pass_part part;
    int shared;
    size_t offset;
};

int compiler_add_buffer(const struct compiler *compiler, enum region region, size_t bytes);
int compiler_add_tensor(const struct compiler *compiler, enum region region, int tensor);

/* The result is valid until the next is added. */
struct instruction *compiler_add(const struct compiler *compiler, enum instruction_type type,
                                 int unit, enum pass pass);

void compiler_add_forward(const struct compiler *compiler, int unit, bool replay,
                          struct part_spec part);
void compiler_add_backward(const struct compiler *compiler, int unit, struct part_spec part);
void compiler_add_weight_pass(const struct compiler *compiler, int unit);

/* Adds the buffer `term` to a tensor's gradient. */
void compiler_add_merge(const struct compiler *compiler, int tensor, int term);

/* Clears, starts or awaits a collective that repeats, on behalf of a unit's pass. */
void compiler_add_repeated(const struct compiler *compiler, enum instruction_type type, int unit,
                           enum pass pass, int collective, int shared);

/* Whether the backward pass of `unit` would change a gradient that the weight pass of `other`
 * reads. */
bool compiler_overwrites(const struct compiler *compiler, int unit, int other);
