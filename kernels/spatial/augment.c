/* Random changes to each image while training. The backward pass draws the same numbers again. */
#include "base/numbers.h"
#include "base/pixels.h"
#include "base/random.h"
#include "graph/ops/image.h"
#include "kernels/spatial/geometry.h"
#include "kernels/threads.h"

#include <math.h>
#include <omp.h>
#include <string.h>

struct random_image {
    const struct augment_settings *settings;
    int sides[2];
    size_t channels, floats;
    double draws[2];
    /* Only the backward pass has a `dy`, and its `x` only if the op keeps it. */
    const float *x, *dy;
    float *y, *dx;
    int first_row, end_row; /* of the band that a task writes */
    /* For contrast, with a value for each row and channel: the sums of x, and then those of the
     * gradients that pass. */
    double *row_sums;
};

static struct random_image image_at(const struct kernel_call *call, size_t index)
{
    const struct shape *shape = unit_shape(call->unit);
    const int *dims = shape->dims + shape->rank - 3;
    struct random_image image = {call->unit->settings, {dims[0], dims[1]}, (size_t)dims[2]};
    image.floats = (size_t)(dims[0] * dims[1]) * image.channels;
    size_t steps = shape_elements(shape) / image.floats;
    uint64_t key = geometry_image_key(call, steps, index);
    for (uint64_t i = 0; i < 2; i++) {
        struct interval range = image.settings->draws[i];
        image.draws[i] = range.low + (range.high - range.low) * random_uniform(key, i);
    }
    if (image.settings->keeps_aspect)
        image.draws[1] = image.draws[0];
    size_t at = index * image.floats;
    if (unit_is(call->unit, "random_contrast"))
        image.row_sums = (double *)call->scratch + 2 * at / (size_t)dims[1];
    if (!call->dy || call->unit->op->keeps_inputs)
        image.x = call->in[0].x + at;
    if (call->dy) {
        image.dy = call->dy + at;
        image.dx = call->in[0].dx + at;
    } else {
        image.y = call->y + at;
    }
    return image;
}

/* Where there are few images, it cuts each into bands of rows, if the change `divides`. */
static void each_band(const struct kernel_call *call, bool divides,
                      void (*change)(const struct random_image *image))
{
    size_t floats = kernel_floats(call);
    struct random_image first = image_at(call, 0);
    int count = (int)(floats / first.floats);
    int threads = threads_pay_off(floats) ? omp_get_max_threads() : 1;
    int bands =
        divides && count % threads && count < 8 * threads ? MIN(threads, first.sides[0]) : 1;
#pragma omp parallel for collapse(2) if (threads > 1)
    for (int i = 0; i < count; i++)
        for (int band = 0; band < bands; band++) {
            struct random_image image = image_at(call, (size_t)i);
            image.first_row = (int)share_begin(image.sides[0], bands, band);
            image.end_row = (int)share_begin(image.sides[0], bands, band + 1);
            change(&image);
        }
}

static size_t row_start(const struct random_image *image, int row)
{
    return (size_t)row * (size_t)image->sides[1] * image->channels;
}

/* A flip is its own inverse, so both passes move pixels alike. */
static void flip(const struct random_image *image)
{
    struct pixel_move move = {.flip = {image->draws[0] < 0, image->draws[1] < 0}};
    int source = move.flip[0] ? image->sides[0] - image->end_row : image->first_row;
    pixels_move((int[]){image->end_row - image->first_row, image->sides[1]}, image->channels, move,
                (image->dy ? image->dy : image->x) + row_start(image, source),
                (image->dy ? image->dx : image->y) + row_start(image, image->first_row));
}

/* Where a place outside the image reads from, before it is clamped. These are TensorFlow's rules.
 */
typedef double fill_rule(double place, int side);

static double fill_reflect(double place, int side)
{
    double folded = fabs(place + 0.5);
    if (folded >= 2.0 * side)
        folded = fmod(folded, 2.0 * side);
    return (folded > side ? 2.0 * side - folded : folded) - 0.5;
}

static double fill_wrap(double place, int side)
{
    double turns = trunc(fabs(place) / MAX(side - 1, 1));
    return place < 0 ? place + side * (turns + 1) : place - side * turns;
}

static double fill_nearest(double place, int side)
{
    (void)side;
    return place;
}

/* NULL for a constant. */
static fill_rule *fill_rule_of(const char *mode)
{
    if (text_equal(mode, "reflect"))
        return fill_reflect;
    if (text_equal(mode, "wrap"))
        return fill_wrap;
    return text_equal(mode, "nearest") ? fill_nearest : NULL;
}

/* Two neighbours along one axis. One that lies outside the image has no weight. */
struct neighbours {
    int at[2];
    float weights[2];
};

static inline struct neighbours neighbours_of(double place, int side, fill_rule *rule, bool blends)
{
    if (place < 0 || place > side - 1) {
        int beyond = rule ? 0 : 1;
        place = rule ? rule(place, side) : place;
        place = MIN(MAX(place, -beyond), side - 1 + beyond);
    }
    int first = blends ? (int)(place + 1) - 1 : (int)lround(place);
    float share = blends ? (float)(place - first) : 0;
    struct neighbours result = {{first, first + 1}, {1 - share, share}};
    for (int i = 0; i < 2; i++)
        if (result.at[i] < 0 || result.at[i] >= side) {
            result.at[i] = 0;
            result.weights[i] = 0;
        }
    return result;
}

static inline void warp_pixel(const struct random_image *image, struct neighbours rows,
                              struct neighbours columns, size_t to)
{
    size_t at[4];
    float weights[4];
    float outside = 1;
    for (int i = 0; i < 4; i++) {
        at[i] = (size_t)(rows.at[i / 2] * image->sides[1] + columns.at[i % 2]) * image->channels;
        outside -= weights[i] = rows.weights[i / 2] * columns.weights[i % 2];
    }
    float fill = outside * (float)image->settings->fill_value;
    const float *x = image->x;
    for (size_t c = 0; !image->dy && c < image->channels; c++)
        image->y[to + c] = fill + (weights[0] * x[at[0] + c] + weights[1] * x[at[1] + c]) +
                           (weights[2] * x[at[2] + c] + weights[3] * x[at[3] + c]);
    for (size_t c = 0; image->dy && c < image->channels; c++)
        for (int i = 0; i < 4; i++)
            image->dx[at[i] + c] += weights[i] * image->dy[to + c];
}

/* Each output reads the place that `map` gives for its row, its column and 1, all of them measured
 * from the centre. The backward pass adds to any row, and so takes whole images. */
static void warp(const struct random_image *image, const double map[2][3])
{
    fill_rule *rule = fill_rule_of(image->settings->fill_mode);
    bool blends = text_equal(image->settings->interpolation, "bilinear");
    double centre[] = {(image->sides[0] - 1) / 2.0, (image->sides[1] - 1) / 2.0};
    if (image->dy)
        memset(image->dx, 0, image->floats * sizeof(float));
    size_t to = row_start(image, image->first_row);
    for (int row = image->first_row; row < image->end_row; row++)
        for (int column = 0; column < image->sides[1]; column++, to += image->channels) {
            double place[2];
            for (int i = 0; i < 2; i++)
                place[i] = map[i][0] * (row - centre[0]) + map[i][1] * (column - centre[1]) +
                           map[i][2] + centre[i];
            warp_pixel(image, neighbours_of(place[0], image->sides[0], rule, blends),
                       neighbours_of(place[1], image->sides[1], rule, blends), to);
        }
}

static void translation(const struct random_image *image)
{
    warp(image, (const double[2][3]){{1, 0, -image->draws[0] * image->sides[0]},
                                     {0, 1, -image->draws[1] * image->sides[1]}});
}

static void rotation(const struct random_image *image)
{
    double angle = 2 * M_PI * image->draws[0];
    warp(image, (const double[2][3]){{cos(angle), sin(angle), 0}, {-sin(angle), cos(angle), 0}});
}

static void zoom(const struct random_image *image)
{
    warp(image, (const double[2][3]){{1 + image->draws[0], 0, 0}, {0, 1 + image->draws[1], 0}});
}

/* y = clip(gain * x + offset) on one channel of a row. Returns the sum of the gradients that pass.
 */
static double scale_and_clip(const struct random_image *image, int row, size_t channel, float gain,
                             float offset)
{
    float low = (float)image->settings->clip.low;
    float high = (float)image->settings->clip.high;
    double passed = 0;
    size_t end = row_start(image, row + 1);
    for (size_t i = row_start(image, row) + channel; i < end; i += image->channels) {
        float value = gain * image->x[i] + offset;
        if (image->dy) {
            float gradient = value < low || value > high ? 0 : image->dy[i];
            image->dx[i] = gain * gradient;
            passed += gradient;
        } else {
            image->y[i] = MAX(low, MIN(high, value));
        }
    }
    return passed;
}

static void brightness(const struct random_image *image)
{
    struct interval clip = image->settings->clip;
    for (int row = image->first_row; row < image->end_row; row++)
        for (size_t c = 0; c < image->channels; c++)
            scale_and_clip(image, row, c, 1, (float)(image->draws[0] * (clip.high - clip.low)));
}

static double *row_sum(const struct random_image *image, bool of_gradients, int row, size_t channel)
{
    return image->row_sums + (2 * channel + of_gradients) * (size_t)image->sides[0] + (size_t)row;
}

/* What a channel's mean contributes to each of its pixels. */
static float part_of_mean(const struct random_image *image, bool of_gradients, size_t channel)
{
    double sum = 0;
    for (int row = 0; row < image->sides[0]; row++)
        sum += *row_sum(image, of_gradients, row, channel);
    return (float)((1 - image->draws[0]) * sum / image->sides[0] / image->sides[1]);
}

static void sum_rows(const struct random_image *image)
{
    for (int row = image->first_row; row < image->end_row; row++)
        for (size_t c = 0; c < image->channels; c++) {
            double sum = 0;
            for (size_t i = row_start(image, row) + c; i < row_start(image, row + 1);
                 i += image->channels)
                sum += image->x[i]; // NOLINT(clang-analyzer-core.NullDereference): the op keeps it
            *row_sum(image, false, row, c) = sum;
        }
}

static void contrast(const struct random_image *image)
{
    for (size_t c = 0; c < image->channels; c++) {
        float offset = part_of_mean(image, false, c);
        for (int row = image->first_row; row < image->end_row; row++)
            *row_sum(image, true, row, c) =
                scale_and_clip(image, row, c, (float)image->draws[0], offset);
    }
}

static void add_mean_gradient(const struct random_image *image)
{
    size_t end = row_start(image, image->end_row);
    for (size_t c = 0; image->dy && c < image->channels; c++) {
        float gradient = part_of_mean(image, true, c);
        for (size_t i = row_start(image, image->first_row) + c; i < end; i += image->channels)
            image->dx[i] += gradient;
    }
}

static const struct random_change {
    const char *op;
    bool warps;
    void (*walks[3])(const struct random_image *image); /* each over all images */
} changes[] = {{.op = "random_flip", .walks = {flip}},
               {.op = "random_translation", .warps = true, .walks = {translation}},
               {.op = "random_rotation", .warps = true, .walks = {rotation}},
               {.op = "random_zoom", .warps = true, .walks = {zoom}},
               {.op = "random_brightness", .walks = {brightness}},
               {.op = "random_contrast", .walks = {sum_rows, contrast, add_mean_gradient}}};

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct shape *shape = unit_shape(spec->unit);
    if (unit_is(spec->unit, "random_contrast"))
        traits->needs.scratch_bytes = (size_t)spec->samples * shape_elements(shape) /
                                      (size_t)shape->dims[shape->rank - 2] * sizeof(double[2]);
    return kernel_create_plain(spec, traits, state);
}

static void run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct augment_settings *settings = call->unit->settings;
    if (!call->batch->training && !settings->always) {
        simd_store_or_add(call->simd, call->y, call->in[0].x, false, kernel_floats(call));
        return;
    }
    const struct random_change *change = changes;
    while (!unit_is(call->unit, change->op))
        change++;
    for (int i = 0; i < COUNT_OF(change->walks) && change->walks[i]; i++)
        each_band(call, !(change->warps && call->dy), change->walks[i]);
}

#define KERNEL(change) .op = "random_" #change, .name = "hpf", .create = create, .run = {run, run}

const struct kernel augment_kernels[] = {
    {KERNEL(flip)},
    {KERNEL(translation)},
    {KERNEL(rotation)},
    {KERNEL(zoom)},
    {KERNEL(brightness)},
    {KERNEL(contrast)},
    {0},
};
