/* This family's vector loops, which are compiled for each instruction set, and thread themselves.
 * A call with a `dy` is a backward pass. */
#pragma once

#include "graph/activation.h"
#include "kernels/threads.h"

#include <stddef.h>
#include <stdint.h>

/* result = f(x), or dy f'(x) */
struct activation_call {
    struct activation activation;
    const float *x, *dy;
    float *result;
    bool adds;
    size_t count;
    /* Unless NULL, the forward pass leaves f'(x) here, and the backward pass needs no x. */
    float *slopes;
};

/* A tensor as batch norm walks it, in floats. */
struct norm_geometry {
    int samples, group, channels;
    int lead; /* samples of the first group that lie before these, on other replicas */
    size_t pixels, pixel_stride, block_stride;
};

struct norm_call {
    struct norm_geometry geometry;
    const float *x, *residual;
    float *y, *dy, *dx;
    bool relu, adds;
    struct activation activation; /* one that fuses, in place of the residual and the ReLU */
    const float *gamma, *beta;    /* or NULL */
    float epsilon;
    /* For each group, `channels` means and then variances. They are the data's if `measures`. */
    float *moments;
    bool measures;
    /* Backward, if it measures: for each group, `channels` gradients of beta and then of gamma. */
    float *sums;
    /* Forward, a call with no `y` only measures, and leaves in `sums` what rounding took from each
     * mean. Backward, `summed` goes on from where a call with no `dx` has left `dy`, and reads the
     * sums. */
    bool summed;
};

/* A tensor as runs of `length` values. In a blocked one, each run is a pixel's channels. */
struct rows {
    size_t count, length;
    size_t pixels; /* in a sample if it is blocked, else 1 */
};

/* Fewer rows than threads are cut into a piece for each thread, if those are long enough. */
static inline int rows_pieces(const struct rows *rows, int threads)
{
    return rows->count < (size_t)threads && threads_pay_off(rows->length) ? threads : 1;
}

enum softmax_kind { SOFTMAX_PLAIN, SOFTMAX_LOG, SOFTMAX_SPARSE };

/* For a row of a plain softmax's forward pass that a loss goes on from. */
struct softmax_row {
    float factor;      /* given: y is so many times the softmax */
    float sum;         /* of exp(x - the largest x) */
    size_t largest_at; /* the first of them */
};

struct softmax_call {
    enum softmax_kind kind;
    struct rows rows;
    const float *x, *dy;
    float *y, *dx;
    bool adds;
    int threads;
    struct softmax_row *each; /* or NULL */
};

/* What a row is divided by: its standard deviation, with or without the mean taken off first; the
 * root of its mean square; or its length. */
enum row_norm { ROW_NORM_LAYER, ROW_NORM_UNCENTRED, ROW_NORM_RMS, ROW_NORM_UNIT };

struct layer_norm_call {
    enum row_norm kind;
    struct rows rows;
    const float *x, *dy;
    float *y, *dx;
    bool adds;
    const float *gamma, *beta; /* or NULL */
    float epsilon;
    float *moments; /* for each row, the mean and the scale */
    int shares;     /* of the rows, one for each thread */
    int pieces;     /* of each row, where there is only one share */
    /* Backward, if it trains. The gradients of gamma and beta are NULL where it has no such. */
    float *gradients[2];
    float *sums;    /* for each share, `length` gradients of gamma and then of beta */
    double *totals; /* as many again if a share has more rows than a run, else NULL */
};

enum noise_kind { NOISE_DROP, NOISE_SCALE, NOISE_ADD };

/* y = relu((x - pivot) * factor + shift + addend). The factor is `gain` or, at the rate `amount`,
 * zero; or it is normal around 1 with the deviation `amount`. NOISE_ADD adds such noise around 0.
 * A value's draw follows from its sample's key and its index in Keras's order. */
struct noise_call {
    enum noise_kind kind;
    int samples;
    size_t pixels, channels;
    size_t first_index, whole_channels; /* of the sample that these values may be a slab of */
    bool blocked, relu;
    const uint64_t *keys;
    const float *x, *addend; /* NULL stands for ones, and for zeros */
    float *y;
    float amount, gain, pivot, shift;
};

/* Of up to three operands a, b and c. */
enum formula {
    FORMULA_COPY,
    FORMULA_ADD,
    FORMULA_SUBTRACT,
    FORMULA_MULTIPLY,
    FORMULA_DIVIDE,
    FORMULA_MAXIMUM,
    FORMULA_MINIMUM,
    FORMULA_MULTIPLY_ADD,     /* a b + c */
    FORMULA_CENTRED_PRODUCT,  /* (a - b) c */
    FORMULA_CENTRED_SQUARE,   /* (a - b)^2 c */
    FORMULA_DIVISOR_SLOPE,    /* -a b / c^2 */
    FORMULA_IF_ABOVE,         /* a where b > c, else 0 */
    FORMULA_IF_AT_LEAST,      /* a where b >= c */
    FORMULA_IF_EQUAL,         /* a where b = c */
    FORMULA_CHOOSE,           /* b where a is not 0, else c */
    FORMULA_LEAK,             /* a where b > 0, and a c where b < 0 */
    FORMULA_NEGATIVE_PRODUCT, /* a min(b, 0) */
    FORMULA_PENALTY,          /* b |a| + c a^2 */
    FORMULA_PENALTY_SLOPE,
};

/* How a formula's values meet what the result holds. */
enum join { JOIN_SET, JOIN_ADD, JOIN_MAXIMUM, JOIN_MINIMUM };

enum { SWEEP_MAX_RANK = 11, SWEEP_ARRAYS = 4 };

/* Nested loops over the result, which is array 0, and three operands. sweep.h builds them. */
struct sweep {
    enum formula formula;
    enum join join;
    int rank; /* at least 2 */
    struct sweep_loop {
        int64_t count;
        ptrdiff_t strides[SWEEP_ARRAYS];
    } loops[SWEEP_MAX_RANK];
    float *arrays[SWEEP_ARRAYS];
};

/* Rounds values to bfloat16, or restores them. `words` has room for half as many floats, and
 * `centres` for the channels. Both have room for a vector more. */
struct conversion_call {
    bool widens;
    float *values, *words;
    size_t count;
    /* Unless NULL, a median pixel is left here, and what is rounded is the difference from it. */
    float *centres;
    size_t channels;
    size_t run; /* the pixels of a blocked tensor, and 1 for a plain one */
};

struct element_loops {
    void (*activation)(const struct activation_call *call);
    void (*batch_norm)(const struct norm_call *call);
    void (*softmax)(const struct softmax_call *call);
    void (*layer_norm)(const struct layer_norm_call *call);
    void (*noise)(const struct noise_call *call);
    void (*sweep)(const struct sweep *sweep);
    void (*conversion)(const struct conversion_call *call);
};
