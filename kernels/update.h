/* The loops of an optimizer's step, over one weight. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum update_rule {
    UPDATE_SGD,
    UPDATE_ADAM,
    UPDATE_RMSPROP,
    UPDATE_ADAGRAD,
    UPDATE_ADADELTA,
    UPDATE_ADAMAX
};

/* Coefficients for one step. The gradient is scaled and then clipped, and the weights shrink before
 * they move. */
struct update {
    enum update_rule rule;
    float scale, clip_value, shrink;
    float rate;
    float fresh_rate; /* of the gradient itself, with which Nadam looks ahead */
    float momentum;
    float first_share, second_share; /* of a new value in the moving means: 1 - beta or 1 - rho */
    float second_scale, epsilon;
    float outer_epsilon; /* which RMSprop and Adagrad add to the root */
    bool nesterov, amsgrad, centered;
    int64_t step; /* counted from 0 */
    /* The gradients are what this rank's kernels left, and no sum over ranks or over copies. */
    bool is_local;
    bool keeps_gradient; /* in place of clearing it */

    /* Of a table whose gradient is made of slices, as in `struct slices`. */
    size_t slices_gap; /* from the gradient to the next of its arrays; 0 if the rule needs none */
    bool slices_in_rule;
    bool keeps_unused_rows, keeps_their_state;
};

/* A table, or a run of its values, in rows of `width`. */
struct table_rows {
    float *values, *gradient, *state;
    size_t stride, count, width;
    int arrays; /* of slices, which follow the gradient `gap` floats apart */
    size_t gap;
    uint8_t *used; /* for each row, whether it may have a gradient. NULL: look at the gradient */
};

/* The update of one weight, for a kernel that has parts of its gradient in cache. */
struct joined_update {
    const struct update_loops *loops;
    struct update update;
    bool regularizes; /* the gradient first, with these three */
    float scale, l1, l2;
    float *values, *state;
    size_t stride;
    int states; /* the arrays of `state`, which are `stride` floats apart */
};

/* Some rows of a weight, `stride` floats apart from value `first` on, and their gradient. */
struct weight_block {
    size_t first, stride, rows, width;
    float *gradient;
    size_t gradient_stride;
};

struct update_loops {
    /* Clears the gradient. `state` is the optimizer's arrays, `stride` floats apart. */
    void (*step)(const struct update *update, float *values, float *gradient, float *state,
                 size_t stride, size_t count);
    /* Completes the block's gradient, and steps by it. This starts no threads. */
    void (*step_block)(const struct joined_update *joined, const struct weight_block *block);
    /* As `step`, for the rows that have a gradient. It clears the slices and `used` too. */
    void (*step_rows)(const struct update *update, const struct table_rows *table);
    /* gradient = scale * gradient + l1 * sign(values) + 2 * l2 * values */
    void (*regularize)(const float *values, float *gradient, float scale, float l1, float l2,
                       size_t count);
    /* l1 * sum(|values|) + l2 * sum(values^2), added in an order that no thread count changes. */
    double (*measure)(const float *values, double l1, double l2, size_t count);
};
