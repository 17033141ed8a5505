/* Pooling, a piece of a plane at a time. For each maximum, the forward pass saves which tap of the
 * window has it: the first among equals, as in Keras. Padding never counts towards an average. */
#include "kernels/simd/spatial.h"
#include "kernels/simd/sums.h"

#include <math.h>

typedef uint8_t vec_bytes __attribute__((vector_size(LANES)));

/* Pixels of x, and the outputs that a task goes over for them. Forward those are the outputs whose
 * window starts there, and it reads their whole windows. Otherwise it keeps to its pixels. */
struct plane_piece {
    struct range pixels[3], outputs[3];
};

/* The part of one output's window that lies in a piece. */
struct taps {
    struct range layers, rows, columns;
    ptrdiff_t corner; /* the pixel under tap 0 */
    float *x;         /* the plane */
    ptrdiff_t step;
    float *y;
    size_t at, width; /* of the output */
    int count;        /* of the window's taps in the whole image */
};

INLINE int first_under(const struct pool_call *call, int axis, int output)
{
    return output * call->stride[axis] - call->before[axis];
}

INLINE struct range taps_within(const struct pool_call *call, int axis, int output,
                                struct range pixels)
{
    int first = first_under(call, axis, output);
    return (struct range){MAX(pixels.first - first, 0), MIN(call->size[axis], pixels.end - first)};
}

INLINE int taps_in_image(const struct pool_call *call, int axis, int output)
{
    return range_length(taps_within(call, axis, output, (struct range){0, call->in[axis]}));
}

INLINE float *tap_pixel(const struct pool_call *call, struct taps w, int k, int i, int j)
{
    return w.x + (w.corner + ((ptrdiff_t)k * call->in[1] + i) * call->in[2] + j) * w.step;
}

INLINE int tap_number(const struct pool_call *call, int k, int i, int j)
{
    return (k * call->size[1] + i) * call->size[2] + j;
}

#define EACH_TAP(window)                                                                           \
    for (int k = (window).layers.first; k < (window).layers.end; k++)                              \
    _Pragma("GCC unroll 2") for (int i = (window).rows.first; i < (window).rows.end; i++) _Pragma( \
        "GCC unroll 2") for (int j = (window).columns.first; j < (window).columns.end; j++)

INLINE void save_argmax(const struct pool_call *call, size_t at, vec_bits best_tap, size_t width)
{
    vec_bytes bytes = __builtin_convertvector(best_tap, vec_bytes);
    if (call->argmax_bytes == 1)
        memcpy((uint8_t *)call->argmax + at, &bytes, width);
    else
        memcpy((int32_t *)call->argmax + at, &best_tap, width * sizeof(int32_t));
}

INLINE vec_bits load_argmax(const struct pool_call *call, size_t at, size_t width)
{
    vec_bytes bytes = {0};
    vec_bits best_tap = {0};
    if (call->argmax_bytes == 1) {
        memcpy(&bytes, (uint8_t *)call->argmax + at, width);
        return __builtin_convertvector(bytes, vec_bits);
    }
    memcpy(&best_tap, (int32_t *)call->argmax + at, width * sizeof(int32_t));
    return best_tap;
}

/* A NaN is the maximum, so that it reaches the loss. */
INLINE void max_forward(const struct pool_call *call, struct taps w)
{
    vec_bits best = (vec_bits)vec_all(-INFINITY);
    vec_bits best_tap = {0};
    EACH_TAP(w)
    {
        vec value = vec_load(tap_pixel(call, w, k, i, j), w.width);
        vec_bits is_best =
            (value > (vec)best) | (value != value); // NOLINT(misc-redundant-expression)
        best ^= (best ^ (vec_bits)value) & is_best;
        best_tap ^= (best_tap ^ tap_number(call, k, i, j)) & is_best;
    }
    vec_store(w.y + w.at, (vec)best, w.width);
    save_argmax(call, w.at, best_tap, w.width);
}

INLINE void max_backward(const struct pool_call *call, struct taps w)
{
    vec_bits dy = (vec_bits)vec_load(w.y + w.at, w.width);
    vec_bits best_tap = load_argmax(call, w.at, w.width);
    EACH_TAP(w)
    {
        float *to = tap_pixel(call, w, k, i, j);
        vec share = (vec)(dy & (best_tap == tap_number(call, k, i, j)));
        vec_store(to, vec_load(to, w.width) + share, w.width);
    }
}

INLINE float tap_share(struct taps w)
{
    return 1 / (float)w.count;
}

/* Rows are summed apart, which keeps additions in flight. */
INLINE void average_forward(const struct pool_call *call, struct taps w)
{
    vec total = {0};
    for (int k = w.layers.first; k < w.layers.end; k++)
        for (int i = w.rows.first; i < w.rows.end; i++) {
            vec sum = {0};
            for (int j = w.columns.first; j < w.columns.end; j++)
                sum += vec_load(tap_pixel(call, w, k, i, j), w.width);
            total += sum;
        }
    vec_store(w.y + w.at, total * tap_share(w), w.width);
}

INLINE void long_average_forward(const struct pool_call *call, struct taps w)
{
    vec_double total = {0};
    for (int k = w.layers.first; k < w.layers.end; k++)
        for (int i = w.rows.first; i < w.rows.end; i++)
            total_add_all(&total, tap_pixel(call, w, k, i, w.columns.first),
                          range_length(w.columns), w.step, w.width);
    vec_store(w.y + w.at, total_rounded(&total) * tap_share(w), w.width);
}

INLINE void average_backward(const struct pool_call *call, struct taps w)
{
    vec share = vec_load(w.y + w.at, w.width) * tap_share(w);
    EACH_TAP(w)
    {
        float *to = tap_pixel(call, w, k, i, j);
        vec_store(to, vec_load(to, w.width) + share, w.width);
    }
}

typedef void window_function(const struct pool_call *call, struct taps window);

/* What is constant in a copy of the loops. */
enum windows {
    ANY_WINDOWS,
    FLAT_WINDOWS,  /* of one layer */
    SQUARE_WINDOWS /* 2x2 in each layer, next to each other, and not in the padding */
};

INLINE void run_piece(const struct pool_call *shared, window_function *function,
                      enum windows windows, struct plane_piece piece, struct taps w)
{
    struct pool_call call = *shared; /* a copy, which the stores below cannot alias */
    const struct range both = {0, 2};
    bool square = windows == SQUARE_WINDOWS;
    if (square) {
        call.size[1] = call.size[2] = call.stride[1] = call.stride[2] = 2;
        call.before[1] = call.before[2] = 0;
    }
    size_t step = (size_t)images_step(&call.y);
    size_t plane = w.at;
    for (int layer = piece.outputs[0].first; layer < piece.outputs[0].end; layer++)
        for (int row = piece.outputs[1].first; row < piece.outputs[1].end; row++) {
            w.layers = windows == FLAT_WINDOWS ? (struct range){0, 1}
                                               : taps_within(&call, 0, layer, piece.pixels[0]);
            w.rows = square ? both : taps_within(&call, 1, row, piece.pixels[1]);
            int lines = taps_in_image(&call, 0, layer) * taps_in_image(&call, 1, row);
            ptrdiff_t top =
                (ptrdiff_t)first_under(&call, 0, layer) * call.in[1] + first_under(&call, 1, row);
            int column = piece.outputs[2].first;
            w.at = plane + (size_t)((layer * call.out[1] + row) * call.out[2] + column) * step;
            for (; column < piece.outputs[2].end; column++, w.at += step) {
                w.columns = square ? both : taps_within(&call, 2, column, piece.pixels[2]);
                w.count = lines * (square ? 2 : taps_in_image(&call, 2, column));
                w.corner = top * call.in[2] + first_under(&call, 2, column);
                function(&call, w);
            }
        }
}

static bool has_square_windows(const struct pool_call *call)
{
    for (int i = 1; i < 3; i++)
        if (call->size[i] != 2 || call->stride[i] != 2 || call->before[i] ||
            2 * call->out[i] > call->in[i] || call->out[i] == 1)
            return false;
    return true;
}

INLINE void run_specialized(const struct pool_call *call, window_function *function,
                            struct plane_piece piece, struct taps w)
{
    if (w.width < LANES) {
        run_piece(call, function, ANY_WINDOWS, piece, w);
        return;
    }
    w.width = LANES;
    if (has_square_windows(call))
        run_piece(call, function, SQUARE_WINDOWS, piece, w);
    else if (call->size[0] == 1 && call->stride[0] == 1)
        run_piece(call, function, FLAT_WINDOWS, piece, w);
    else
        run_piece(call, function, ANY_WINDOWS, piece, w);
}

/* How many windows have their first tap before a pixel, which may lie in the padding. */
static int windows_before(const struct pool_call *call, int axis, int pixel)
{
    return MIN(divide_up(MAX(pixel + call->before[axis], 0), call->stride[axis]), call->out[axis]);
}

static struct plane_piece piece_at(const struct pool_call *call, int number)
{
    bool whole_windows = call->forward && !call->partials;
    struct plane_piece piece;
    for (int i = 2; i >= 0; i--) {
        struct range all = {0, call->in[i]};
        int count = divide_up(all.end, call->piece[i]);
        struct range own = subrange(all, number % count * call->piece[i], call->piece[i]);
        int reach = whole_windows && own.first > 0 ? 0 : call->size[i] - 1;
        piece.pixels[i] = whole_windows ? all : own;
        piece.outputs[i] = (struct range){windows_before(call, i, own.first - reach),
                                          windows_before(call, i, own.end)};
        number /= count;
    }
    return piece;
}

static void clear_piece(const struct pool_call *call, const struct plane_piece *piece,
                        struct taps w)
{
    const struct range *pixels = piece->pixels;
    int rows = range_length(pixels[2]) == call->in[2] ? range_length(pixels[1]) : 1;
    int length = rows * range_length(pixels[2]);
    for (int layer = pixels[0].first; layer < pixels[0].end; layer++)
        for (int row = pixels[1].first; row < pixels[1].end; row += rows) {
            float *line = tap_pixel(call, w, layer, row, pixels[2].first);
            if (call->x.blocked)
                memset(line, 0, (size_t)length * sizeof(vec));
            for (int i = 0; !call->x.blocked && i < length; i++)
                vec_store(line + i * w.step, (vec){0}, w.width);
        }
}

static size_t output_floats(const struct pool_call *call)
{
    return (size_t)images_offset(&call->y, call->samples, 0);
}

static void run_task(const struct pool_call *call, int sample, int block, ptrdiff_t step,
                     int number)
{
    ptrdiff_t ins = (ptrdiff_t)call->in[0] * call->in[1] * call->in[2];
    ptrdiff_t outs = (ptrdiff_t)call->out[0] * call->out[1] * call->out[2];
    struct taps w = {.step = images_step(&call->x), .width = block_width(call->x.channels, block)};
    w.x = call->x.values + images_offset(&call->x, sample, block) + step * ins * w.step;
    w.y = call->partials ? call->partials + (size_t)number * output_floats(call) : call->y.values;
    w.at = (size_t)(images_offset(&call->y, sample, block) + step * outs * images_step(&call->y));
    struct plane_piece piece = piece_at(call, number);
    if (!call->forward && !call->adds)
        clear_piece(call, &piece, w);
    if (call->partials) /* the window may miss this piece */
        vec_store(w.y + w.at, (vec){0}, w.width);

    bool is_long = MAX(call->size[0] * call->size[1], call->size[2]) > SUM_RUN / 2;
    if (call->averages && call->forward && is_long)
        run_specialized(call, long_average_forward, piece, w);
    else if (call->averages && call->forward)
        run_specialized(call, average_forward, piece, w);
    else if (call->averages)
        run_specialized(call, average_backward, piece, w);
    else if (call->forward)
        run_specialized(call, max_forward, piece, w);
    else
        run_specialized(call, max_backward, piece, w);
}

void OF_VARIANT(spatial_pool)(const struct pool_call *call)
{
    int blocks = divide_up(call->x.channels, LANES);
    bool threaded = threads_pay_off((size_t)images_offset(&call->x, call->samples, 0));
#pragma omp parallel for collapse(4) if (threaded)
    for (int sample = 0; sample < call->samples; sample++)
        for (int block = 0; block < blocks; block++)
            for (int step = 0; step < call->steps; step++)
                for (int number = 0; number < call->pieces; number++)
                    run_task(call, sample, block, step, number);
    if (call->partials) {
        memset(call->y.values, 0, output_floats(call) * sizeof(float));
        add_arrays(call->y.values, call->partials, call->pieces, output_floats(call),
                   output_floats(call));
    }
}
