/* The dimensions of one sample of a tensor, or of a weight, with the channels last. Sets of axes
 * are bits. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { SHAPE_MAX_RANK = 5 };

struct shape {
    int rank;
    int dims[SHAPE_MAX_RANK];
};

/* How a tensor's values lie in memory. kernels/layout.h draws them. */
enum tensor_layout {
    LAYOUT_PLAIN,
    LAYOUT_BLOCKED /* by vectors of channels, where those fill the processor's; else plain */
};

/* The layout that kernels expect of a tensor with this shape. */
static inline enum tensor_layout shape_layout(const struct shape *shape)
{
    return shape->rank >= 3 ? LAYOUT_BLOCKED : LAYOUT_PLAIN;
}

/* From and to a list that ends in zeros, as settings hold it. */
struct shape shape_of(const int dims[SHAPE_MAX_RANK]);
void shape_list(const struct shape *shape, int dims[SHAPE_MAX_RANK]);

size_t shape_elements(const struct shape *shape);

/* The last dimension, and the product of the others. */
int shape_channels(const struct shape *shape);
size_t shape_pixels(const struct shape *shape);

bool shape_equal(const struct shape *a, const struct shape *b);

/* Whether every dimension is positive and there are at most 2^40 elements. */
bool shape_is_valid(const struct shape *shape);

/* Refuse a shape that is not valid, which is a layer's `what`, and too many axes. */
bool shape_check(const char *what, const struct shape *shape, struct error *err);
bool shape_check_rank(size_t rank, struct error *err);

/* The axes from `first` up to, and without, `end`. */
static inline int shape_axes(int first, int end)
{
    return (1 << end) - (1 << first);
}

/* The dimensions of those axes alone, or with 1 for the others. */
struct shape shape_pick(const struct shape *shape, int axes, bool keeps_rank);

/* Appends dimensions. Once it has too many, its first is negative. */
void shape_extend(struct shape *shape, const int *dims, int count);

/* As NumPy does. False if they do not broadcast. */
bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *both);

/* "32x32x3". A scalar is the empty string. */
struct phrase shape_text(const struct shape *shape);

/* Reads "32x32x3" or "32,32,3". */
bool shape_parse(const char *text, struct shape *shape);
