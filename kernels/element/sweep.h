/* One formula over tensors of any layouts, which may be broadcast, permuted or sliced. A result
 * that is broadcast takes the sum, or the extreme, of all that falls on it. Nothing is converted
 * or copied first: the blocks of a layout are just one more loop. */
#pragma once

#include "kernels/element/loops.h"
#include "kernels/kernel.h"

/* Where a tensor's values lie. Axes are matched from the last, and one of length 1 is broadcast. */
struct view {
    float *values;
    ptrdiff_t sample_stride;
    int rank;
    struct view_axis {
        ptrdiff_t stride;
        ptrdiff_t block_stride; /* from one vector of it to the next, or 0 if it is not blocked */
    } axes[SHAPE_MAX_RANK];
};

/* A tensor in its own layout, and one in Keras's order. */
struct view view_native(const struct kernel_call *call, const struct shape *shape,
                        const float *values);
struct view view_plain(const struct shape *shape, const float *values);

static inline struct view view_scalar(const float *value)
{
    return (struct view){(float *)value};
}

/* Axis i of the result is axis from[i] of the view, or for -1 a new one that is broadcast. */
struct view view_rearranged(struct view view, int rank, const int *from);

/* A blocked axis must be cut at a whole vector, with a stride of 1. */
struct view view_sliced(struct view view, int lanes, int axis, int first, int stride);

struct expression {
    enum formula formula;
    struct view a, b, c;
};

/* Computes the expression at each place of `domain` in each of the call's samples. Unless it
 * `adds`, the result's former values are lost. */
void sweep_into(const struct kernel_call *call, const struct shape *domain, struct view result,
                bool adds, const struct expression *expression);

/* The same for a result that takes the largest or the smallest. */
void sweep_extreme(const struct kernel_call *call, const struct shape *domain, struct view result,
                   bool largest, const struct expression *expression);

#define EXPRESSION(name, ...) (&(struct expression){FORMULA_##name, __VA_ARGS__})

/* For kernels with no state that take any layout and add into gradients. */
bool sweep_create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state);
