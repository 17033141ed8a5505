/* A chunk compiled into instructions over buffers. schedule/ builds programs and kernels/ runs
 * them, for the executor and the profiler alike. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum pass {
    PASS_FORWARD,
    PASS_BACKWARD, /* input gradients */
    PASS_WEIGHT,   /* weight gradients */
    PASS_COUNT
};

extern const char *const pass_names[PASS_COUNT];

/* A buffer lies in the region that matches its lifetime. Each micro-batch in flight has its own
 * slot of every region but the work area. */
enum region {
    REGION_WORK,         /* within one action */
    REGION_INBOX,        /* received activations */
    REGION_STASH,        /* from the forward pass until sent, or until the backward pass */
    REGION_GRADIENT_IN,  /* received gradients */
    REGION_GRADIENT_OUT, /* gradients until they are sent */
    REGION_DEFERRED,     /* from the input-gradient action to a separate weight-gradient action */
    REGION_COUNT
};

enum { NO_BUFFER = -1 };

struct buffer {
    enum region region;
    int first_use, last_use;
    size_t offset, bytes;
};

/* The buffers of a tensor that an instruction touches, or NO_BUFFER. */
struct operand {
    int value, gradient;
    bool adds; /* the gradient holds other readers' terms already */
};

/* The engine runs those before INSTRUCTION_CLEAR, unless the micro-batch is empty. The others run
 * even then: in every micro-batch if they repeat, and else once a step, in the last. */
enum instruction_type {
    INSTRUCTION_KERNEL,
    INSTRUCTION_MERGE,   /* adds one gradient of a tensor to another */
    INSTRUCTION_NARROW,  /* rounds a tensor's values to bfloat16, in a buffer of half the size */
    INSTRUCTION_WIDEN,   /* makes those float32 again */
    INSTRUCTION_CLEAR,   /* zeroes the buffer `shared` */
    INSTRUCTION_COLLECT, /* makes the unit's weight gradients final */
    INSTRUCTION_START,   /* of a collective, as in schedule/collectives.h */
    INSTRUCTION_WAIT
};

/* A pass that needs something from other ranks runs in two parts, with a collective between. */
enum pass_part { PART_WHOLE, PART_BEFORE, PART_AFTER };

struct instruction {
    enum instruction_type type;
    int unit, collective;
    enum pass pass;
    enum pass_part part;
    bool replay;  /* a forward pass repeated for recomputation */
    bool repeats; /* it clears, starts or awaits a collective that each micro-batch runs anew */
    int saved;    /* what the kernel keeps from forward to backward */
    /* Of a part, or if it repeats: the collective's buffer, and where the part's bytes begin. */
    int shared;
    size_t shared_offset;
    /* In the program's operands: its outputs, and then the others in unit_operand's order. A merge
     * has the gradient of one output, and then what it adds to that. A conversion has the values
     * that it writes, and then those that it reads. */
    int first_operand;
    int tensor; /* of a merge or a conversion */
};

struct program {
    struct instruction *instructions;
    struct operand *operands;
    struct buffer *buffers;
    int instruction_count, operand_count, buffer_count;
    /* Instructions begin[p] to begin[p + 1] are the action for pass p. Unless weight gradients are
     * split off, they run within the backward action and the last range is empty. */
    int begin[PASS_COUNT + 1];
    size_t region_bytes[REGION_COUNT];
};

/* The kernel for each pass of a kind of unit, by name. */
struct kernel_choice {
    char name[PASS_COUNT][24];
};

/* The implementation of a kernel whose instructions the processor lacks. It runs only if asked for.
 */
#define KERNEL_EMULATED "emulated"

/* That of one which does work that the engine would do in passes of its own. */
#define KERNEL_FUSED "fused"

/* Memory that only the chosen kernels can size. */
struct kernel_needs {
    size_t saved_bytes;   /* for each unit and micro-batch, from forward to backward */
    size_t cache_bytes;   /* for each unit: reordered weights and partial gradients */
    size_t scratch_bytes; /* during one call */
};

/* Offsets in a rank's arena of what lasts from step to step, and of the kernels' scratch. */
struct weight_memory {
    size_t weights, gradients, optimizer, caches, scratch;
};

static inline bool instruction_computes(const struct instruction *instruction)
{
    return instruction->type < INSTRUCTION_CLEAR;
}

/* Adds one pass's needs to a unit's. */
void kernel_needs_join(struct kernel_needs *unit, const struct kernel_needs *pass);

/* NULL for NO_BUFFER. */
void *program_address(const struct program *program, int buffer, char *const regions[REGION_COUNT]);

void program_free(struct program *program);
