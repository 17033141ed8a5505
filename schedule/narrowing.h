/* Tensors that wait for the backward pass in bfloat16. The forward pass reads them whole, so only
 * the gradients see the rounding.
 *
 *     write  read  read  narrow  ......  widen  read  read
 *     |---- float32 ---------|               |-- float32 --|     in the work area
 *                        |----- bfloat16 ----|                   in the stash */
#pragma once

#include "graph/graph.h"
#include "graph/program.h"

/* Each is stricter than the one before. */
enum storage {
    STORAGE_NONE, /* no later pass reads it */
    STORAGE_BF16,
    /* A batch norm subtracts a mean from it, which may dwarf what is left. So each channel is
     * rounded as its difference from one of its own values, its *centre*. */
    STORAGE_CENTRED,
    STORAGE_FLOAT32
};

/* The least that serves the backward and weight passes. */
enum storage narrowing_storage(const struct graph *graph, int tensor);

static inline bool storage_is_narrow(enum storage storage)
{
    return storage == STORAGE_BF16 || storage == STORAGE_CENTRED;
}

static inline bool instruction_converts(const struct instruction *instruction)
{
    return instruction->type == INSTRUCTION_NARROW || instruction->type == INSTRUCTION_WIDEN;
}

/* The values of one sample that the action for a pass converts. */
size_t narrowing_floats(const struct graph *graph, const struct program *program, enum pass pass);

/* Whether every instruction finds its values in the form that it expects. */
bool narrowing_is_sound(const struct program *program);
