/* Shared by the readers of activations, norms, merges, shapes and operations. */
#pragma once

#include "keras/layers/common.h"

/* element_arguments.c */

/* A setting, a keyword argument or the constant at `position` (-1 for none), unwrapped. NULL if it
 * is absent, but not if it is null. */
json_t *element_argument(const struct keras_call *call, const char *name, int position);

bool element_is_number(const json_t *value, int wanted);
/* Leaves `*value` alone if the argument is absent or null. */
bool element_read_real(const struct keras_call *call, const char *name, int position, double *value,
                       struct error *err);

/* Keras's number for an axis of a sample of `rank` axes: the batch is 0, and the last is -1. */
bool element_parse_axis(const struct keras_call *call, const json_t *value, int rank, int *axis,
                        struct error *err);

/* One axis or a list of them, of the first input. NULL stands for the last. */
bool element_parse_axes(const struct keras_call *call, json_t *value, int *axes, struct error *err);

/* The argument "axis" as one axis of the first input, which by default is the last. */
bool element_read_axis(const struct keras_call *call, int position, int *axis, struct error *err);

/* Numbers in nested lists, or in a saved array. The caller frees `*values`, unless this fails. */
bool element_parse_array(json_t *value, struct shape *shape, float **values, struct error *err);

/* A tensor or, with NO_TENSOR, a number. */
struct element_operand {
    int tensor;
    double number;
};

/* A number or an array, to be broadcast against samples of `rank` axes. */
bool element_parse_operand(struct graph *graph, json_t *value, int rank,
                           struct element_operand *operand, struct error *err);
int element_operand_tensor(struct graph *graph, struct element_operand operand);

/* The first `count` positional arguments, which must include all the call's tensors. */
bool element_read_operands(const struct keras_call *call, int count,
                           struct element_operand *operands, struct error *err);

/* element_merge.c */

/* As graph_merge, but one operand may be a number. The result is the newest unit's. */
bool element_combine(struct graph *graph, const char *function, struct element_operand first,
                     struct element_operand second, struct error *err);

/* element_norm.c */

/* Divides by the length over those axes, or by `least` if that is more. */
int element_add_unit_norm(struct graph *graph, int input, int axes, double least);

/* element_shapes.c */

/* Inserts an axis, along which the input is repeated. The result is the newest unit's. */
bool element_insert_axis(struct graph *graph, int input, int axis, int repeats, struct error *err);

/* Their lengths must be 1. */
int element_drop_axes(struct graph *graph, int input, int axes);
/* Reshapes the first input to the dimensions from `first` on in a list, of which one may be -1. */
bool element_reshape(const struct keras_call *call, const json_t *list, size_t first,
                     struct error *err);

/* Permutes it to the axes from `first` on in a list. */
bool element_permute(const struct keras_call *call, const json_t *list, size_t first,
                     struct error *err);

/* Rows of the tables of classes. */
/* A layer that leaves its input's steps and mask as they are. */
#define STEPWISE(class, reader, function, own_settings, ...)                                       \
    {                                                                                              \
        class, read_##reader, function, .passes_mask = true, .takes_steps = true,                  \
                                        .settings = own_settings, __VA_ARGS__                      \
    }

#define RESHAPING(class, reader, own_settings, ...)                                                \
    {                                                                                              \
        class, read_##reader, .takes_steps = true, .settings = own_settings, __VA_ARGS__           \
    }

#define OP(class, reader, function, own_settings, ...)                                             \
    {                                                                                              \
        "ops." class, read_##reader, function, .takes_steps = true, .settings = own_settings,      \
                                               __VA_ARGS__                                         \
    }
