/* Dropout, noise, random tensors and penalties on activity. Each function adds an identity where
 * nothing would change. */
#pragma once

#include "graph/ops/builder.h"

struct noise_settings {
    double rate;       /* or the standard deviation of gaussian_noise */
    int shared_axes;   /* along which values have one draw */
    bool shared_batch; /* all samples have the same draws */
    struct slab slab;  /* that its tensors are of the whole, whose draws they get */
    bool always;       /* it draws at inference too */
};

/* "dropout", "alpha_dropout", "gaussian_dropout" or "gaussian_noise". */
int graph_noise(struct graph *graph, const char *op, int x, const struct noise_settings *settings);

static inline int graph_dropout(struct graph *graph, int x, double rate, int shared_axes)
{
    return graph_noise(graph, "dropout", x,
                       &(struct noise_settings){.rate = rate, .shared_axes = shared_axes});
}

/* Makes a unit that draws only in training, of whatever op, do so at inference too. Others stay as
 * they are. */
void unit_draw_always(struct unit *unit);

/* Shaped as `mask`: ones in training, and zeros at inference. */
int graph_in_training(struct graph *graph, int mask);

struct random_settings {
    int shape[SHAPE_MAX_RANK];
    bool shared_batch; /* all samples have the same draws */
};

/* "random_uniform", from 0 to below 1, or the standard "random_normal". Unlike noise, they draw at
 * inference too. */
static inline int graph_random(struct graph *graph, const char *op,
                               const struct random_settings *settings)
{
    return graph_add(graph, op, NULL, 0, settings);
}

/* The loss gets l1 and l2 times the sum of a sample's sizes and squares. */
struct penalty_settings {
    double l1, l2;
    bool sums; /* over the batch, in place of the mean */
};

/* Passes `x` on. */
int graph_activity_penalty(struct graph *graph, int x, const struct penalty_settings *settings);
