/* Runs the instructions of programs for a set of units. The executor and the profiler both use it,
 * so what is timed is what trains. It owns kernels, and borrows the graph and all memory. */
#pragma once

#include "kernels/engine/registry.h"
#include "kernels/optimizer.h"

struct engine;

struct engine_setup {
    const struct graph *graph;
    const int *units; /* ascending */
    int unit_count;
    /* For each kind. Where a name is empty, or the kernel cannot run here or only as oneDNN's slow
     * reference, the first one that can takes its place. */
    const struct kernel_choice *choices;
    const int *sizes; /* every sample count that will be run, ascending */
    int size_count;
    int threads;
    const struct simd *simd;
    struct optimizer optimizer;
    bool sharded;      /* the caller keeps the optimizer's state, and parameters have none */
    bool forward_only; /* there are no other passes, and parameters have only values */
};

struct engine *engine_create(const struct engine_setup *setup, struct error *err);
void engine_destroy(struct engine *engine);

/* For each kind: the most that any of its sizes needs. */
const struct kernel_needs *engine_needs(const struct engine *engine);

/* What runs a pass at the largest size. NULL if it calls no kernel. */
const struct kernel *engine_kernel(const struct engine *engine, int kind, enum pass pass);
const struct kernel_traits *engine_traits(const struct engine *engine, int kind, enum pass pass);

/* Places the units' weights in `base`. Gradients and caches must be zero. */
void engine_bind(struct engine *engine, char *base, const struct weight_memory *memory);

struct parameter engine_parameter(const struct engine *engine, int unit, int index);

/* Its weights, or none unless the unit trains. */
int engine_trained_count(const struct engine *engine, int unit);

/* Of a unit that trains. */
struct trained engine_trained(const struct engine *engine, int unit, int index);

/* Where a unit's gradients begin, or would. Those of the engine's units lie one after another, and
 * the values that train lie alike. */
float *engine_gradients(const struct engine *engine, int unit);
float *engine_trained_values(const struct engine *engine, int unit);

/* Array 0 is a weight's values, and the optimizer's state follows, unless the unit is frozen. These
 * lend one in Keras's element order, to read or write between steps. So that the plan's memory
 * holds, it is the array itself or a copy in the gradient's place, and only that of a convolution
 * without gradients is allocated. Give back each before the next, and refresh a unit whose values
 * have changed. */
float *engine_lend(const struct engine *engine, int unit, int index, int array);
void engine_take_back(const struct engine *engine, int unit, int index, int array, float *keras);

/* `regions` has the micro-batch's slot of each region. Follow a weight pass with
 * engine_accumulate at once. */
void engine_run(struct engine *engine, const struct program *program,
                const struct instruction *instruction, char *const regions[REGION_COUNT],
                const struct batch *batch);
void engine_accumulate(struct engine *engine, int unit, int samples);

/* In place of a unit's weight pass, if the step's first micro-batch is empty. */
void engine_skip_first(struct engine *engine, int unit);

/* Once a step: for the weight pass before gradients are reduced, and for the other passes after
 * the weights have changed. */
void engine_refresh(struct engine *engine, int unit, enum pass pass);
/* As in kernels/optimizer.h, for each of a unit's weights that trains. The sums leave out copies.
 */
double engine_penalty(const struct engine *engine, int unit);
double engine_complete(struct engine *engine, int unit, double scale);
void engine_update(struct engine *engine, int unit, const struct update *update);
/* What those two have left to do after a weight pass with a joined update. */
void engine_update_rest(struct engine *engine, int unit, const struct update *update, double scale);

/* "2.6.3" */
struct phrase engine_onednn_version(void);
