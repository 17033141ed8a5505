/* Ops: what a unit computes, and what its backward pass needs kept. Kernels implement them. */
#pragma once

#include "base/text.h"

struct op {
    const char *name;
    bool keeps_inputs;    /* the backward pass reads the inputs */
    bool keeps_output;    /* the backward pass reads the output */
    bool has_weight_pass; /* weight gradients are a pass of their own, which reads the inputs */
    bool takes_epilogue;  /* a following add and ReLU join the unit */
    bool uses_groups;     /* takes statistics over norm groups */
    bool is_input;        /* reads samples from the data set */
    bool is_loss;         /* reads targets from the data set, and has no output */
};

/* NULL for an unknown name. */
const struct op *op_find(const char *name);

/* Everything about a unit beyond its shapes. Members that an op does not use are zero. */
struct settings {
    struct window_axis {
        int size, stride, dilation, before, after;
    } window[2]; /* height and width, for convolution, pooling and padding */
    int axis;    /* of a concatenation, counted within a sample */
    bool bias, scale;
    bool one_hot;                 /* loss: targets are distributions, not class numbers */
    double epsilon, momentum;     /* batch norm */
    double rate;                  /* dropout */
    bool capped;                  /* general ReLU */
    double cap, slope, threshold; /* general ReLU */
};

/* Appends " name=value" for each member that is not zero. */
void settings_write(const struct settings *settings, struct text *text);
bool settings_parse(const char *text, struct settings *settings);
