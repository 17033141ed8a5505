/* A model as units in topological order, which read and write tensors.
 *
 * A unit is one use of an op. Tensors are numbered in the order of the units that write them.
 * Layers are what the user wrote: they give names to units and weights. ops/builder.h makes graphs,
 * and a graph owns everything that it points to. */
#pragma once

#include "graph/activation.h"
#include "graph/initializer.h"
#include "graph/op.h"
#include "graph/recipe.h"

#include <limits.h>

enum { NO_UNIT = -1, NO_TENSOR = -1, WHOLE_BATCH = INT_MAX };

enum element_type { ELEMENT_FLOAT32 };

struct tensor {
    struct shape shape; /* of one sample */
    enum element_type type;
    enum tensor_layout layout;
    int unit; /* that writes it */

    /* Set by graph_finish. */
    bool needs_gradient; /* it lies between a weight that trains and a loss */
    int *readers, reader_count;
    bool may_round; /* under bf16, a copy of it or of its gradient may be bfloat16 */
};

/* One call of a layer. A shared layer has an entry for each call. */
struct layer {
    char *name, *class_name;
    struct shape shape;
    int unit; /* where its output is computed */
};

/* A weight's regularizer and constraint, and what its Keras does differently for it. */
struct weight_rules {
    double l1, l2;
    /* Empty, "non_neg", or a limit on the norm over `axes` (as bits): "unit_norm", or "norm", which
     * moves it `rate` of the way to between `least` and `most`. */
    char constraint[16];
    int axes;
    double least, most, rate;
    /* Empty, or whose optimizer would get its gradient from TensorFlow: see graph/slices.h. */
    char slices[8];
    int place; /* among the variables of the optimizer's `nadam_variables` */
};

extern const struct field weight_rule_fields[];

/* How a table's gradient is made of slices, one for each id that was looked up. */
struct slices {
    /* The gradient is followed by so many arrays of its size: the sums of the slices' squares, and
     * then of their magnitudes. A norm is taken from the first. */
    int arrays;
    bool in_rule; /* the optimizer's rule reads those in place of the gradient's own */
    bool lazy;    /* only rows that were looked up move, and their squares are above zero */
    double limit; /* of each slice's values, which stands for that of the gradient's; or 0 */
};

/* The ranks of a split plan each have equally many consecutive places on one axis: a slab. */
struct slab {
    int axis;
    int length; /* of the whole axis, or 0 if every rank has all of it */
};

struct weight {
    char name[32];
    int layer;
    /* Each call of a shared layer has a copy of its weights, and their gradients are summed. This
     * is the index of the first, which alone is counted and saved. Most weights are their own. */
    int original;
    struct shape shape; /* on one rank. Files have that of the graph's source */
    struct slab slab;
    struct initializer initializer;
    struct weight_rules rules;
    /* A moving statistic. Its "gradient" is the batch's value, which it moves towards. */
    bool is_statistic;
    /* Whatever its unit does, it never moves, has no optimizer's state, and counts in no norm. */
    bool frozen;
    bool no_decay;        /* the optimizer's weight decay leaves it out */
    struct slices slices; /* set by slices_find */
};

/* What rewrites have joined to a unit, which then computes relu(op(inputs) + residual), or
 * activation(op(inputs)). */
struct epilogue {
    int residual; /* or NO_TENSOR */
    bool relu;
    struct activation_settings activation;
};

struct unit {
    const struct op *op;
    void *settings; /* the op's own struct */
    int *inputs, input_count;
    struct tensor *outputs;
    int first_output, output_count;
    struct epilogue epilogue;
    int first_weight, weight_count;
    bool frozen;         /* its weights have no gradients, and never change */
    bool stops_gradient; /* as its shape rule found */
    struct statistics statistics;
    int layer;  /* names the unit */
    int stream; /* of its random numbers */
    /* The settings as a database of format 1 spelled them, which name its costs there. Or NULL. */
    char *measured_as;

    /* Set by graph_finish. */
    bool needs_gradient;
    int kind;
};

/* Units of one kind do the same work, so they share kernels and measured costs. */
struct kind {
    char *signature;
    int first_unit, unit_count;
};

struct graph {
    char *name;
    struct layer *layers;
    struct weight *weights; /* some may belong to no unit, and are only counted and saved */
    struct unit *units;
    struct tensor **tensors;
    float *constants; /* the values of all "constant" units */
    int layer_count, weight_count, unit_count, tensor_count, constant_count;

    char *notes;            /* whatever the graph's importer wants kept with it, or NULL */
    struct error *failure;  /* the builder's first, or NULL */
    uint64_t stored_digest; /* under which a database holds it, or 0 */

    /* What its file asks for, until a recipe replaces that. It is part of each kind's signature,
     * and no part of the digest. */
    enum precision precision;

    /* Set by graph_rewrite: the graph as it was built, and the names of what was done to it. */
    struct graph *source;
    char *rewrites;
    int splits; /* the ranks that share each sample, or 0; see rewrites/split.h */

    /* Set by graph_finish. */
    int norm_group;
    struct kind *kinds;
    int kind_count;
};

/* Checks a unit by its op's rule, and appends it with its outputs. Of `unit` this reads the op, the
 * settings and the inputs, and copies them. The weights are left to the caller, in `found`. */
bool graph_append(struct graph *graph, const struct unit *unit, struct op_shapes *found,
                  struct error *err);

/* Gives the newest unit weights that the graph has already, if they are what its rule found. */
bool graph_attach_weights(struct graph *graph, int first, int count, const struct op_shapes *found,
                          struct error *err);

/* Removes the `dropped` units. Those who read tensor t then read replaced_by[t], or what replaces
 * that, unless it is NO_TENSOR or the list is NULL. */
void graph_drop_units(struct graph *graph, const bool *dropped, const int *replaced_by);

/* Derives readers, gradients and kinds. Call it again to change the norm group, of which 0 is
 * WHOLE_BATCH.
 *
 * If a loss that counts rows is the only term, all gradients are scaled alike once the count is
 * known. Beside other terms it must count first, which takes the whole batch at once. */
void graph_finish(struct graph *graph, int norm_group);

/* Without its source, and not finished. */
struct graph graph_copy(const struct graph *graph);
/* The same with only its layers, weights and constants, for a rewrite to add units to. */
struct graph graph_copy_without_units(const struct graph *graph);
void graph_free(struct graph *graph);

/* The graph as it was built. */
static inline const struct graph *graph_source(const struct graph *graph)
{
    return graph->source ? graph->source : graph;
}

static inline const struct shape *graph_shape(const struct graph *graph, int tensor)
{
    return &graph->tensors[tensor]->shape;
}

static inline struct unit *graph_writer(const struct graph *graph, int tensor)
{
    return &graph->units[graph->tensors[tensor]->unit];
}

static inline size_t tensor_bytes(const struct tensor *tensor, int samples)
{
    static const size_t element_bytes[] = {[ELEMENT_FLOAT32] = sizeof(float)};
    return (size_t)samples * shape_elements(&tensor->shape) * element_bytes[tensor->type];
}

/* Of the first output, which for most ops is the only one. */
static inline const struct shape *unit_shape(const struct unit *unit)
{
    return &unit->outputs->shape;
}

/* In one sample of all its outputs. */
size_t unit_output_elements(const struct unit *unit);

/* The last unit that reads any of its outputs, or NO_UNIT. */
int unit_last_reader(const struct unit *unit);

static inline bool unit_is(const struct unit *unit, const char *op)
{
    return text_equal(unit->op->name, op);
}

/* A unit's operands are its inputs and then its residual. */
static inline int unit_operand_count(const struct unit *unit)
{
    return unit->input_count + (unit->epilogue.residual != NO_TENSOR);
}

static inline int unit_operand(const struct unit *unit, int index)
{
    return index < unit->input_count ? unit->inputs[index] : unit->epilogue.residual;
}

static inline bool unit_trains(const struct unit *unit)
{
    return unit->weight_count > 0 && !unit->frozen;
}

/* Whether the optimizer moves a weight of this unit, and so keeps state for it. */
static inline bool weight_is_optimized(const struct weight *weight, const struct unit *unit)
{
    return !unit->frozen && !weight->frozen && !weight->is_statistic;
}

/* Whether each rank has only slabs of the unit's weights. */
static inline bool graph_divides_weights(const struct graph *graph, const struct unit *unit)
{
    return unit->weight_count > 0 && graph->weights[unit->first_weight].slab.length > 0;
}

static inline bool unit_has_weight_pass(const struct unit *unit)
{
    return unit->op->has_weight_pass && !unit->frozen;
}

static inline bool unit_uses_groups(const struct unit *unit)
{
    return (unit->op->uses_groups || unit->statistics.always) && !unit->frozen;
}

static inline bool unit_stops_gradient(const struct unit *unit)
{
    return unit->op->stops_gradient || unit->stops_gradient;
}

static inline bool unit_reads_data(const struct unit *unit)
{
    return unit->op->is_input || unit->op->is_target || unit->op->is_loss;
}

/* Whether the unit `reader` gives a gradient to its operand `tensor`. */
static inline bool graph_passes_gradient(const struct graph *graph, int tensor, int reader)
{
    return graph->tensors[tensor]->needs_gradient && graph->units[reader].needs_gradient &&
           !unit_stops_gradient(&graph->units[reader]);
}

/* 63 bits, of everything but the values of the weights. */
uint64_t graph_digest(const struct graph *graph);

/* "conv+add+relu" */
struct phrase unit_op_text(const struct unit *unit);

const char *graph_unit_name(const struct graph *graph, int unit);
int64_t graph_parameters(const struct graph *graph);
bool graph_uses_groups(const struct graph *graph);

/* The consecutive samples that share a unit's statistics: the norm group, or WHOLE_BATCH. */
int graph_unit_group(const struct graph *graph, const struct unit *unit);

/* The samples that must stay together in a micro-batch: the largest group of a batch norm that
 * measures, which may be WHOLE_BATCH, or 1 without any. */
int graph_group_size(const struct graph *graph);

/* For each weight, weight_is_optimized of it or of any copy. The caller frees the list. */
bool *graph_optimized_weights(const struct graph *graph);

/* Floats that a weight, or all of a unit's weights, take in memory, with alignment. A stride has
 * room for the arrays of the weight's slices, each as long as the first function says. */
size_t weight_array_floats(const struct weight *weight);
size_t weight_stride(const struct weight *weight);
size_t graph_unit_weight_floats(const struct graph *graph, int unit);

/* The same, or none if the unit is frozen. */
size_t graph_unit_gradient_floats(const struct graph *graph, int unit);
