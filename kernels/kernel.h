/* The interface between the engine and one implementation of an op.
 *
 * The engine does whatever a kernel does not claim in its traits: it converts layouts, adds into
 * gradients that hold other terms, and applies the unit's residual and ReLU. So the simplest
 * kernel reads plain inputs and overwrites plain outputs. */
#pragma once

#include "graph/graph.h"
#include "graph/program.h"
#include "kernels/batch.h"
#include "kernels/simd.h"

/* What an instance is made for. It serves every unit of one kind. */
struct kernel_spec {
    const struct graph *graph;
    const struct unit *unit;
    enum pass pass;
    int samples, threads;
    const struct simd *simd;
    /* The state of this kernel for the most samples, or NULL in that one. They share a cache. */
    const void *largest;
    enum precision precision; /* the kernel's own, which instance_create sets */
};

struct kernel_traits {
    bool plain;       /* wants every tensor in plain order */
    bool accumulates; /* honours `adds` */
    /* Forward: applies the residual and the ReLU. Backward: applies the ReLU's mask, and leaves
     * `dy` masked if the unit has a residual or a weight pass. */
    bool epilogue;
    /* The stages of batch norms that a convolution does (stages.h). A kernel may set these whatever
     * the unit, unless it is `plain`. Where the call then has a `normalizer`, the forward and
     * weight passes convolve z in place of x, with zeros for padding, and the backward pass takes
     * its result on to `dx` through the normalizer. */
    bool normalizes;
    /* Where the call has a `measurer`, the forward pass measures y, after the residual. The
     * backward pass convolves the corrected `dy`, and leaves that in `dy` if the unit has a
     * residual or a weight pass. */
    bool measures;
    /* Of a weight pass, whatever the samples. In a batch that `is_first`, it overwrites the first
     * weight's gradient, which the optimizer therefore never clears. */
    bool overwrites;
    bool updates; /* likewise: it honours a batch's `joined` update */
    struct kernel_needs needs;
    char implementation[64]; /* oneDNN's name for its choice, KERNEL_EMULATED or KERNEL_FUSED */
};

struct kernel_input {
    const struct shape *shape;
    float *x;  /* NULL in a backward pass that does not keep it */
    float *dx; /* NULL where no gradient is wanted */
    bool adds;
};

struct kernel_output {
    const struct shape *shape;
    float *y;  /* NULL in a backward pass that does not keep it */
    float *dy; /* NULL in a forward pass, and where no gradient comes */
};

struct kernel_call {
    const struct graph *graph;
    const struct unit *unit;
    const struct simd *simd;
    const struct batch *batch;
    int samples;
    bool replay; /* a repeated forward pass, which must count nothing twice */
    /* A pass in two parts. The first leaves its terms in `shared`, which starts as zeros, and has
     * no `y` or `dx` to write. The second finds the sums over all ranks there. A replay has only
     * the second. So has a forward pass that does not train, for which `shared` is not valid,
     * unless the unit always measures. */
    enum pass_part part;
    void *shared;
    size_t shared_bytes; /* of the collective's whole buffer */
    struct kernel_input *in;
    struct kernel_output *out;
    float *y, *dy; /* the first output's, which instance_run sets */
    const float *residual;
    /* NULL, unless the kernel claims them and this call has that work. It sees only the first input
     * and output of a convolution. */
    const struct normalizer *normalizer;
    const struct measurer *measurer;
    /* In the order of the unit's weights. Kernels add to the gradients, which are NULL if frozen.
     */
    float *weights[OP_MAX_WEIGHTS], *gradients[OP_MAX_WEIGHTS];
    void *saved, *cache, *scratch;
};

typedef void kernel_function(void *state, const struct kernel_call *call);

/* Each file of kernels ends with a table of these, which engine/registry.c lists. Each pass may run
 * on a different one, so all kernels of an op must save the same. */
struct kernel {
    const char *op, *name;
    enum precision precision; /* of what its products read. Any graph allows float32 */
    /* Fills in the traits, which start zeroed, and any state. False: it cannot do this. */
    bool (*create)(const struct kernel_spec *spec, struct kernel_traits *traits, void **state);
    kernel_function *run[PASS_COUNT];

    /* Optional. */
    kernel_function *accumulate; /* after a weight pass that left its result in the scratch */
    /* Once a step, with weights, gradients and cache alone: the forward and backward passes
     * prepare new weights, and the weight pass moves what it gathered to the gradients. */
    kernel_function *each_step[PASS_COUNT];
    void (*destroy)(void *state);
};

static inline bool kernel_suits(const struct kernel *kernel, const struct graph *graph)
{
    return kernel->precision == PRECISION_FLOAT32 || kernel->precision == graph->precision;
}

/* For kernels with no state, whose tensors are in plain order. */
bool kernel_create_plain(const struct kernel_spec *spec, struct kernel_traits *traits,
                         void **state);

const struct shape *kernel_input_shape(const struct kernel_spec *spec, int input);

/* The key of a sample's random numbers in this unit and step, whatever the plan. */
uint64_t kernel_random_key(const struct kernel_call *call, int sample);

/* The floats in a call's output. */
size_t kernel_floats(const struct kernel_call *call);
