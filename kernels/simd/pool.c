/* Max pooling. A task is one block of channels in one sample. For each output, the forward pass
 * saves which tap of the window won: the first among equals, as in Keras. */
#include "kernels/simd/vector.h"

#include <math.h>

typedef uint8_t vec_bytes __attribute__((vector_size(LANES)));

/* The part of one output's window that lies in the image. */
struct window {
    struct range rows, columns;
    ptrdiff_t corner; /* the pixel under tap 0 */
};

INLINE struct range taps_within(const struct pool_call *call, int axis, int first, int side)
{
    return (struct range){MAX(-first, 0), MIN(call->size[axis], side - first)};
}

INLINE struct window window_at(const struct pool_call *call, int row, int column)
{
    int top = row * call->stride[0] - call->before[0];
    int left = column * call->stride[1] - call->before[1];
    return (struct window){taps_within(call, 0, top, call->x.height),
                           taps_within(call, 1, left, call->x.width),
                           (ptrdiff_t)top * call->x.width + left};
}

INLINE void save_winner(const struct pool_call *call, size_t at, vec_bits winner, size_t width)
{
    vec_bytes bytes = __builtin_convertvector(winner, vec_bytes);
    if (call->winner_bytes == 1)
        memcpy((uint8_t *)call->winners + at, &bytes, width);
    else
        memcpy((int32_t *)call->winners + at, &winner, width * sizeof(int32_t));
}

INLINE vec_bits load_winner(const struct pool_call *call, size_t at, size_t width)
{
    vec_bytes bytes = {0};
    vec_bits winner = {0};
    if (call->winner_bytes == 1) {
        memcpy(&bytes, (uint8_t *)call->winners + at, width);
        return __builtin_convertvector(bytes, vec_bits);
    }
    memcpy(&winner, (int32_t *)call->winners + at, width * sizeof(int32_t));
    return winner;
}

/* A NaN wins, so that it reaches the loss. */
INLINE void forward_at(const struct pool_call *call, struct window window, const float *x,
                       ptrdiff_t step, size_t at, size_t width)
{
    vec_bits best = (vec_bits)vec_all(-INFINITY);
    vec_bits winner = {0};
    for (int i = window.rows.first; i < window.rows.end; i++)
        for (int j = window.columns.first; j < window.columns.end; j++) {
            vec value = vec_load(x + (window.corner + i * call->x.width + j) * step, width);
            vec_bits wins =
                (value > (vec)best) | (value != value); // NOLINT(misc-redundant-expression)
            best ^= (best ^ (vec_bits)value) & wins;
            winner ^= (winner ^ (i * call->size[1] + j)) & wins;
        }
    vec_store(call->y.values + at, (vec)best, width);
    save_winner(call, at, winner, width);
}

INLINE void backward_at(const struct pool_call *call, struct window window, float *dx,
                        ptrdiff_t step, size_t at, size_t width)
{
    vec_bits dy = (vec_bits)vec_load(call->y.values + at, width);
    vec_bits winner = load_winner(call, at, width);
    for (int i = window.rows.first; i < window.rows.end; i++)
        for (int j = window.columns.first; j < window.columns.end; j++) {
            float *to = dx + (window.corner + i * call->x.width + j) * step;
            vec share = (vec)(dy & (winner == i * call->size[1] + j));
            vec_store(to, vec_load(to, width) + share, width);
        }
}

INLINE void run_block(const struct pool_call *shared, bool forward, int sample, int block,
                      size_t width)
{
    const struct pool_call call = *shared; /* a copy, which the stores below cannot alias */
    float *x = call.x.values + images_offset(&call.x, sample, block);
    ptrdiff_t step = images_step(&call.x);
    if (!forward && !call.adds)
        for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)call.x.height * call.x.width; pixel++)
            vec_store(x + pixel * step, (vec){0}, width);
    size_t at = (size_t)images_offset(&call.y, sample, block);
    for (int row = 0; row < call.y.height; row++)
        for (int column = 0; column < call.y.width; column++, at += (size_t)images_step(&call.y)) {
            if (forward)
                forward_at(&call, window_at(&call, row, column), x, step, at, width);
            else
                backward_at(&call, window_at(&call, row, column), x, step, at, width);
        }
}

void OF_VARIANT(max_pool)(const struct pool_call *call, bool forward)
{
    int blocks = divide_up(call->x.channels, LANES);
#pragma omp parallel for collapse(                                                                 \
    2) if (threads_pay_off((size_t)images_offset(&call->x, call->samples, 0)))
    for (int sample = 0; sample < call->samples; sample++)
        for (int block = 0; block < blocks; block++) {
            size_t width = block_width(call->x.channels, block);
            if (width < LANES)
                run_block(call, forward, sample, block, width);
            else if (forward)
                run_block(call, true, sample, block, LANES);
            else
                run_block(call, false, sample, block, LANES);
        }
}
