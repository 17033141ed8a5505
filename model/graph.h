/* A model as a DAG of units in topological order.
 *
 * A unit computes  output = relu(op(inputs) + residual),  where the residual and the ReLU are
 * optional. It has one output, so a tensor is named by the index of its unit. Layers are what the
 * user wrote: they give names to units and weights. The graph owns everything it points to. */
#pragma once

#include "model/initializer.h"
#include "model/op.h"
#include "model/shape.h"

enum { NO_UNIT = -1 };

struct layer {
    char *name, *class_name;
    char *store_key; /* its group in a .weights.h5 file */
    struct shape shape;
    int unit; /* where its output is computed */
};

struct weight {
    char name[24];
    int layer;
    struct shape shape;
    struct initializer initializer;
    /* A moving statistic. Its "gradient" is the batch's value, which it moves towards. */
    bool is_statistic;
};

struct unit {
    const struct op *op;
    struct settings settings;
    struct shape shape;
    int *inputs, input_count;
    int residual;
    bool relu;
    int first_weight, weight_count;
    int layer; /* names the unit */

    /* Set by graph_finish. */
    bool needs_gradient; /* some weight lies at or below it */
    int *readers, reader_count;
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
    struct weight *weights;
    struct unit *units;
    int layer_count, weight_count, unit_count;

    /* Set by graph_finish. */
    int norm_group;
    struct kind *kinds;
    int kind_count;
};

/* Appends a unit that reads `inputs`. The pointer holds until the next unit is added. */
struct unit *graph_add_unit(struct graph *graph, const char *op, const int *inputs, int count);

/* Appends a weight to the newest unit. */
struct weight *graph_add_weight(struct graph *graph, const char *name, struct shape shape);

/* Merges adds and ReLUs into the units before them, and drops plain identities. */
void graph_fuse(struct graph *graph);

/* Derives readers and kinds. Call it again to change the norm group. */
void graph_finish(struct graph *graph, int norm_group);

void graph_free(struct graph *graph);

/* A unit's operands are its inputs and then its residual. */
int unit_operand_count(const struct unit *unit);
int unit_operand(const struct unit *unit, int index);

/* The floats in one sample's target, for a loss. */
static inline size_t unit_target_floats(const struct unit *loss)
{
    return loss->settings.one_hot ? shape_elements(&loss->shape) : shape_pixels(&loss->shape);
}

/* "conv+add+relu" */
struct phrase unit_op_text(const struct unit *unit);

const char *graph_unit_name(const struct graph *graph, int unit);
int64_t graph_parameters(const struct graph *graph);
bool graph_uses_groups(const struct graph *graph);

/* The samples that must stay together in a micro-batch: the norm group, or 1 without batch norm. */
int graph_grain(const struct graph *graph);

/* Floats that a weight, or all of a unit's weights, take in memory, with alignment. */
size_t weight_stride(const struct weight *weight);
size_t graph_unit_weight_floats(const struct graph *graph, int unit);
