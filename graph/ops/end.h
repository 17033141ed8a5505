/* Where samples enter a graph, and where its outputs meet their targets. A port is a place among
 * the model's inputs, or among its outputs.
 *
 * Each output is one "loss" unit. Its function is "none" if it has no loss, or if other units
 * compute that. These end in a "given" loss with the same port:
 *
 *     output ──┬──────────────▶ loss "none", port 0
 *              ▼
 *     target ▶ other units ───▶ loss "given", port 0 */
#pragma once

#include "graph/ops/builder.h"

enum { NO_PORT = -1 };

struct input_settings {
    int port;
    int shape[SHAPE_MAX_RANK];
    bool unscaled;    /* the model rescales or embeds bytes itself */
    int vocabulary;   /* values are whole numbers below this, unless it is zero */
    char channels[8]; /* "first" or "last", where the model is known to take images so */
    int slab_count;   /* unless 0, the output is one of so many slabs of the first axis */
};

/* Of "target", which gives zeros in a prediction. */
struct target_settings {
    int port;
    int shape[SHAPE_MAX_RANK];
};

struct loss_settings {
    int port; /* NO_PORT for a given loss of no output, which takes no sample weights */
    /* One of Keras's, "none", or "given": each value of the input is the loss of a row. */
    char function[40];
    /* "softmax" or "sigmoid" where the model ends in one, which the loss has then taken over. */
    char activation[8];
    bool from_logits;
    bool takes_classes; /* a target is a class number for each row, not a value for each output */
    bool classifies;    /* so labels may stand for one-hot rows, and there is an accuracy */
    bool judged;        /* there is an accuracy all the same */
    bool sums;          /* over the batch and the rows, in place of the mean */
    bool by_weights;    /* the mean divides by the sum of the sample weights */
    bool ignores;       /* rows of `ignored_class` */
    int ignored_class;
    double weight, smoothing, delta;
    double alpha, gamma; /* of the focal losses; an alpha of zero balances nothing */
    char name[64];       /* of the output, for reports, or empty */
    char metrics[512];   /* reported unless the user chooses others: a list of graph/metric.h */
};

static inline int graph_input(struct graph *graph, const struct input_settings *settings)
{
    return graph_add(graph, "input", NULL, 0, settings);
}

/* `mask` has a value for each row of `x`, or for each of some equal runs of rows, or is NO_TENSOR.
 */
static inline void graph_loss(struct graph *graph, int x, int mask,
                              const struct loss_settings *settings)
{
    graph_add(graph, "loss", (int[]){x, mask}, 1 + (mask != NO_TENSOR), settings);
}

/* A unit's settings, or all zeros if it has another op. */
const struct input_settings *unit_input(const struct unit *unit);
const struct loss_settings *unit_loss(const struct unit *unit);

int unit_port(const struct unit *unit);

bool unit_is_given_loss(const struct unit *unit);
bool unit_is_output(const struct unit *unit); /* any other loss */

/* In one sample. */
size_t unit_loss_rows(const struct unit *loss);

/* The floats in one sample's target, for a loss or a target unit. */
size_t unit_target_floats(const struct unit *unit);

/* The unit of the model's input, or of its output, at that port. NO_UNIT past the last. */
int graph_port_unit(const struct graph *graph, bool output, int port);
int graph_port_count(const struct graph *graph, bool outputs);

/* The unit that weighs an output's loss, and the first that reads its targets. Or NO_UNIT. */
int graph_port_loss(const struct graph *graph, int port);
int graph_port_target(const struct graph *graph, int port);

/* Each output's function, with commas between, or one name for all. */
void graph_name_losses(const struct graph *graph, char *names, size_t size);

/* Whether a finished graph's loss is one mean, whose divisor is known only after the batch. */
bool graph_counts_rows(const struct graph *graph);
