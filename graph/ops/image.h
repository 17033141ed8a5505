/* Ops that resample images, and that change them at random while training. */
#pragma once

#include "graph/ops/window.h"

struct resample_settings {
    /* With a size of 1. It first pads each axis by `before` and `after`, or crops it if they are
     * negative. That is all that "pad" and "crop" do. */
    struct window window;
    int sides[WINDOW_MAX_AXES];
    char interpolation[16]; /* empty for the nearest pixel */
    bool antialias;
    bool shared_batch, always; /* of a random crop: all samples have one draw; at inference too */
    int twins;                 /* as in augment_settings */
};

/* "pad", "crop" or "resize"; or "random_crop", with the settings of the resize that it is at
 * inference. */
static inline int graph_resample(struct graph *graph, const char *op, int x,
                                 const struct resample_settings *settings)
{
    return graph_add(graph, op, &x, 1, settings);
}

struct interval {
    double low, high;
};

struct augment_settings {
    /* Each image draws uniformly from these: for the height and the width, or from the first alone.
     * A flip happens where the draw is negative. */
    struct interval draws[2];
    bool keeps_aspect;      /* a zoom or a flip uses the first draw for both axes */
    char interpolation[16]; /* "bilinear", or empty */
    char fill_mode[12];     /* "reflect", "wrap", "constant" or "nearest" */
    double fill_value;
    struct interval clip; /* of contrast and brightness */
    bool always;          /* it draws at inference too */
    int twins;            /* unless 0, all units with this number draw the same */
};

/* "random_" and flip, translation, rotation, zoom, contrast or brightness. */
static inline int graph_augment(struct graph *graph, const char *op, int x,
                                const struct augment_settings *settings)
{
    return graph_add(graph, op, &x, 1, settings);
}

/* That setting, or NULL if the unit's op has none. */
int *unit_twins(const struct unit *unit);
