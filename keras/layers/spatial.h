/* The readers of the spatial family's classes, and what they share. */
#pragma once

#include "graph/ops/window.h"
#include "keras/layers/common.h"

/* How many axes of the call's input lie between its steps and its channels. */
int spatial_axes(const struct keras_call *call);

/* Reads one number for all spatial axes, or one for each. An absent setting leaves `values` alone,
 * and is refused if the first is less than `least`. */
bool spatial_read_axes(const struct keras_call *call, const char *key, int least, int *values,
                       struct error *err);

/* Pooling strides by its size by default. */
bool spatial_read_window(const struct keras_call *call, bool pools, struct window *window,
                         struct error *err);

/* Also gives the output's sides. */
bool spatial_read_transposed_window(const struct keras_call *call, struct window *window,
                                    int *sides, struct error *err);

/* For the newest unit. Layers of one class and seed draw the same in their first calls, in their
 * second ones and so on, which keeps two images aligned. */
void spatial_find_twin(const struct keras_call *call);

/* Rows of the tables of classes. */
#define CLASS(name, reader, op, axes, keys)                                                        \
    {                                                                                              \
        name, read_##reader, op, .input_rank = (axes) + 1, .takes_steps = true, .settings = (keys) \
    }
