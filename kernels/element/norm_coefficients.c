/* The middle stage of a batch norm (graph/ops/norm_stages.h), from its samples' moments to their
 * coefficients. It has batch_norm.c's weights, and shares as much with other replicas. */
#include "graph/ops/norm_stages.h"
#include "kernels/caches.h"
#include "kernels/element/norm_groups.h"
#include "kernels/threads.h"

#include <math.h>
#include <string.h>

/* Channels that a thread takes through all samples. */
enum { STRIP = 4 * LINE_FLOATS };

struct channel_strip {
    const struct kernel_call *call;
    const struct coefficient_settings *settings;
    size_t channels, first, width;
    struct norm_group group;
    float *mean, *variance; /* of the group, as they are saved */
    double *shared;         /* its sums, in a pass of two parts */
};

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)state;
    traits->needs.saved_bytes = norm_groups_moments_bytes(spec);
    return true;
}

static bool measures(const struct kernel_call *call)
{
    return call->batch->training && !call->unit->frozen;
}

/* The first of a sample's rows, in the group. */
static float *rows_at(const struct channel_strip *strip, float *tensor, int sample)
{
    return tensor + (size_t)(strip->group.first + sample) * STAGE_ROWS * strip->channels +
           strip->first;
}

/* Leaves the sums for the other replicas after the first part, and takes theirs in the second. */
static void share(const struct channel_strip *strip, double sums[2][STRIP])
{
    for (size_t i = 0; strip->shared && i < 2; i++) {
        double *shared = strip->shared + i * strip->channels;
        bool gives = strip->call->part == PART_BEFORE;
        memcpy(gives ? shared : sums[i], gives ? sums[i] : shared, strip->width * sizeof(double));
    }
}

static double gamma_at(const struct channel_strip *strip, size_t c)
{
    return strip->settings->batch.norm.scale ? strip->call->weights[0][strip->first + c] : 1;
}

static double inverse_deviation(const struct channel_strip *strip, size_t c)
{
    return 1 / sqrt(strip->variance[c] + strip->settings->batch.norm.epsilon);
}

static void measure(const struct channel_strip *strip)
{
    const struct kernel_call *call = strip->call;
    size_t channels = strip->channels;
    double pixels = strip->settings->pixels;
    double sums[2][STRIP] = {0};
    for (int s = 0; call->part != PART_AFTER && s < strip->group.samples; s++) {
        const float *rows = rows_at(strip, call->in->x, s);
#pragma omp simd
        for (size_t c = 0; c < strip->width; c++) {
            double mean = (double)rows[c] + rows[channels + c];
            sums[0][c] += pixels * mean;
            sums[1][c] += pixels * (mean * mean + rows[2 * channels + c]);
        }
    }
    share(strip, sums);
    for (size_t c = 0; call->part != PART_BEFORE && c < strip->width; c++)
        norm_sums_to_moments(*sums + c, STRIP, strip->group.all_samples * pixels, &strip->mean[c],
                             &strip->variance[c]);
}

static void write_coefficients(const struct channel_strip *strip)
{
    const struct norm_settings *norm = &strip->settings->batch.norm;
    float rows[STAGE_ROWS][STRIP];
    for (size_t c = 0; c < strip->width; c++) {
        rows[0][c] = strip->mean[c];
        rows[1][c] = (float)(gamma_at(strip, c) * inverse_deviation(strip, c));
        rows[2][c] = norm->bias ? strip->call->weights[norm->scale][strip->first + c] : 0;
    }
    for (int s = 0; s < strip->group.samples; s++)
        for (size_t row = 0; row < STAGE_ROWS; row++)
            memcpy(rows_at(strip, strip->call->y, s) + row * strip->channels, rows[row],
                   strip->width * sizeof(float));
}

/* `totals` are what it adds to the moving mean and variance. */
static void forward_group(const struct channel_strip *strip, double totals[2][STRIP])
{
    const struct kernel_call *call = strip->call;
    float *const *moving = call->weights + call->unit->weight_count - 2;
    if (measures(call)) {
        measure(strip);
    } else {
        memcpy(strip->mean, moving[0] + strip->first, strip->width * sizeof(float));
        memcpy(strip->variance, moving[1] + strip->first, strip->width * sizeof(float));
    }
    if (call->part == PART_BEFORE)
        return;
    write_coefficients(strip);
    double part = (double)strip->group.samples / call->batch->global_samples;
    for (size_t c = 0; c < strip->width; c++) {
        totals[0][c] += part * strip->mean[c];
        totals[1][c] += part * strip->variance[c];
    }
}

/* `sums` are the gradients of the group's mean and scale. */
static void write_gradients(const struct channel_strip *strip, double sums[2][STRIP])
{
    const struct kernel_input *in = strip->call->in;
    size_t channels = strip->channels;
    float d_mean[STRIP];
    float d_variance[STRIP];
    for (size_t c = 0; c < strip->width; c++) {
        double inverse = inverse_deviation(strip, c);
        d_mean[c] = (float)(sums[0][c] / strip->group.all_samples);
        d_variance[c] = (float)(-0.5 * sums[1][c] * gamma_at(strip, c) * inverse * inverse *
                                inverse / strip->group.all_samples);
    }
    for (int s = 0; s < strip->group.samples; s++) {
        const float *rows = rows_at(strip, in->x, s);
        float *to = rows_at(strip, in->dx, s);
#pragma omp simd
        for (size_t c = 0; c < strip->width; c++) {
            float distance = (rows[c] - strip->mean[c]) + rows[channels + c];
            to[c] = to[channels + c] = d_mean[c] + 2 * d_variance[c] * distance;
            to[2 * channels + c] = d_variance[c];
        }
    }
}

/* `totals` are what it adds to the gradients of gamma and beta. */
static void backward_group(const struct channel_strip *strip, double totals[2][STRIP])
{
    const struct kernel_call *call = strip->call;
    size_t channels = strip->channels;
    double sums[2][STRIP] = {0};
    for (int s = 0; call->part != PART_AFTER && s < strip->group.samples; s++) {
        const float *rows = rows_at(strip, call->dy, s);
#pragma omp simd
        for (size_t c = 0; c < strip->width; c++) {
            sums[0][c] += rows[c];
            sums[1][c] += rows[channels + c];
            totals[1][c] += rows[2 * channels + c];
        }
    }
    for (size_t c = 0; call->part != PART_AFTER && c < strip->width; c++)
        totals[0][c] += sums[1][c] * inverse_deviation(strip, c);
    share(strip, sums);
    if (call->in->dx)
        write_gradients(strip, sums);
}

/* Adds the totals over all groups to those of the two `gradients` that are not NULL. */
static void run_strip(struct channel_strip strip,
                      void (*run_group)(const struct channel_strip *, double[2][STRIP]),
                      float *const gradients[2])
{
    const struct kernel_call *call = strip.call;
    double totals[2][STRIP] = {0};
    for (int g = 0; g < (measures(call) ? norm_group_count(call) : 1); g++) {
        strip.group = (struct norm_group){.samples = call->samples};
        if (measures(call))
            strip.group = norm_group_at(call, g);
        if (measures(call) && call->part != PART_WHOLE)
            strip.shared = norm_group_sums(call, strip.group) + strip.first;
        strip.mean = (float *)call->saved + 2 * (size_t)g * strip.channels + strip.first;
        strip.variance = strip.mean + strip.channels;
        run_group(&strip, totals);
    }
    for (int i = 0; i < 2; i++)
        for (size_t c = 0; gradients[i] && c < strip.width; c++)
            gradients[i][strip.first + c] += (float)totals[i][c];
}

static void run_strips(const struct kernel_call *call,
                       void (*run_group)(const struct channel_strip *, double[2][STRIP]),
                       float *const gradients[2])
{
    size_t channels = (size_t)shape_channels(unit_shape(call->unit));
#pragma omp parallel for if (threads_pay_off(kernel_floats(call)))
    for (size_t first = 0; first < channels; first += STRIP)
        run_strip((struct channel_strip){.call = call,
                                         .settings = call->unit->settings,
                                         .channels = channels,
                                         .first = first,
                                         .width = MIN(channels - first, STRIP)},
                  run_group, gradients);
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    float *const none[2] = {0};
    bool counts = measures(call) && !call->replay;
    run_strips(call, forward_group, counts ? call->gradients + call->unit->weight_count - 2 : none);
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct norm_settings *norm = call->unit->settings;
    run_strips(call, backward_group,
               (float *const[]){norm->scale ? call->gradients[0] : NULL,
                                norm->bias ? call->gradients[norm->scale] : NULL});
}

const struct kernel norm_coefficients_kernels[] = {
    {.op = "norm_coefficients", .name = "hpf", .create = create, .run = {forward, backward}},
    {0},
};
