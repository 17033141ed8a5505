/* Batch norm over norm groups. Its weights are gamma and beta, where it has them, and then the
 * moving mean and variance. */
#include "graph/ops/norm.h"
#include "kernels/element/loops.h"
#include "kernels/element/norm_groups.h"
#include "kernels/layout.h"

#include <math.h>
#include <string.h>

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)state;
    size_t bytes = norm_groups_moments_bytes(spec);
    traits->accumulates = traits->epilogue = true;
    traits->needs = (struct kernel_needs){.saved_bytes = bytes, .scratch_bytes = bytes};
    return true;
}

static struct norm_call describe(const struct kernel_call *call)
{
    const struct unit *unit = call->unit;
    size_t lanes = (size_t)call->simd->lanes;
    size_t pixels = shape_pixels(unit_shape(unit));
    int channels = shape_channels(unit_shape(unit));
    bool blocked = layout_is_blocked(unit_shape(unit), call->simd->lanes);
    const struct norm_settings *settings = unit->settings;
    bool measures = (call->batch->training || unit->statistics.always) && !unit->frozen;
    int group = measures ? graph_unit_group(call->graph, unit) : call->samples;
    return (struct norm_call){
        .geometry = {.samples = call->samples,
                     .group = group,
                     .channels = channels,
                     .lead = measures ? norm_group_lead(call) : 0,
                     .pixels = pixels,
                     .pixel_stride = blocked ? lanes : (size_t)channels,
                     .block_stride = blocked ? pixels * lanes : lanes},
        .x = call->in[0].x,
        .relu = unit->epilogue.relu,
        .activation = activation_of(&unit->epilogue.activation),
        .gamma = settings->scale ? call->weights[0] : NULL,
        .beta = settings->bias ? call->weights[settings->scale] : NULL,
        .epsilon = (float)settings->epsilon,
        .moments = call->saved,
        .measures = measures,
    };
}

/* Adds one of the two rows that each group has, scaled by `per_sample` times the call's samples in
 * the group if that is not zero. */
static void add_groups(const struct kernel_call *call, const float *rows, float per_sample,
                       float *total)
{
    size_t channels = (size_t)shape_channels(unit_shape(call->unit));
    int groups = norm_group_count(call);
    int first_samples = norm_group_at(call, 0).samples;
    int size = graph_unit_group(call->graph, call->unit);
    for (size_t c = 0; c < channels; c++) {
        double sum = 0;
        for (int g = 0, left = call->samples; g < groups; g++) {
            int samples = g ? MIN(size, left) : first_samples;
            sum += (double)rows[2 * (size_t)g * channels + c] * (per_sample != 0 ? samples : 1);
            left -= samples;
        }
        total[c] += (float)(per_sample != 0 ? per_sample * sum : sum);
    }
}

/* To the other replicas after the first part, and from them before the second. */
static void share_moments(const struct kernel_call *call, const struct norm_call *norm)
{
    size_t channels = (size_t)norm->geometry.channels;
    double pixels = (double)norm->geometry.pixels;
    for (int g = 0; g < norm_group_count(call); g++) {
        struct norm_group group = norm_group_at(call, g);
        double *sums = norm_group_sums(call, group);
        float *means = norm->moments + 2 * (size_t)g * channels;
        const float *remainders = norm->sums + 2 * (size_t)g * channels;
        for (size_t c = 0; c < channels; c++)
            if (call->part == PART_BEFORE)
                norm_moments_to_sums((double)means[c] + remainders[c], means[channels + c],
                                     group.samples * pixels, &sums[c], channels);
            else
                norm_sums_to_moments(&sums[c], channels, group.all_samples * pixels, &means[c],
                                     &means[channels + c]);
    }
}

/* The pixels of each sample that lie before a slab's spare rows. */
static size_t real_pixels(const struct kernel_call *call)
{
    const struct shape *shape = unit_shape(call->unit);
    double share = call->unit->statistics.slab_share;
    if (share == 0)
        return shape_pixels(shape);
    long rows = shape->dims[0];
    long left = lround((double)rows / share) - call->batch->split * rows;
    return shape_pixels(shape) / (size_t)rows * (size_t)MIN(MAX(left, 0), rows);
}

/* The first part, for a slab with spare rows. Measured with the others, their zeros would give it a
 * variance of about the squared mean, whose rounding could exceed the true one. */
static void share_real_moments(const struct kernel_call *call, struct norm_call norm, size_t pixels)
{
    size_t channels = (size_t)norm.geometry.channels;
    size_t sample_floats = norm.geometry.pixels * channels;
    norm.geometry.samples = norm.geometry.group = 1;
    norm.geometry.lead = 0;
    norm.geometry.pixels = pixels;
    for (int g = 0; g < norm_group_count(call); g++) {
        struct norm_group group = norm_group_at(call, g);
        double *sums = norm_group_sums(call, group);
        memset(sums, 0, 2 * channels * sizeof *sums);
        for (int i = group.first; pixels && i < group.first + group.samples; i++) {
            norm.x = call->in[0].x + (size_t)i * sample_floats;
            call->simd->element->batch_norm(&norm);
            for (size_t c = 0; c < channels; c++) {
                double own[2];
                norm_moments_to_sums((double)norm.moments[c] + norm.sums[c],
                                     norm.moments[channels + c], (double)pixels, own, 1);
                sums[c] += own[0];
                sums[channels + c] += own[1];
            }
        }
    }
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct norm_call norm = describe(call);
    size_t channels = (size_t)norm.geometry.channels;
    size_t moving = (size_t)call->unit->weight_count - 2;
    bool measures = norm.measures;
    norm.y = call->y;
    norm.residual = call->residual;
    norm.sums = call->scratch;
    for (size_t i = 0; i < 2 && !measures; i++)
        memcpy(norm.moments + i * channels, call->weights[moving + i], channels * sizeof(float));
    if (call->part == PART_BEFORE && real_pixels(call) < norm.geometry.pixels) {
        share_real_moments(call, norm, real_pixels(call));
        return;
    }
    if (measures && call->part == PART_AFTER) {
        share_moments(call, &norm);
        norm.measures = false;
    }
    call->simd->element->batch_norm(&norm);
    if (call->part == PART_BEFORE) {
        share_moments(call, &norm);
        return;
    }
    for (size_t i = 0; i < 2 && measures && call->batch->training && !call->replay; i++)
        add_groups(call, norm.moments + i * channels, 1 / (float)call->batch->global_samples,
                   call->gradients[moving + i]);
}

/* As share_moments. The loops divide by their own samples, so they get that share of each sum. */
static void share_sums(const struct kernel_call *call, const struct norm_call *norm)
{
    size_t count = 2 * (size_t)norm->geometry.channels;
    for (int g = 0; g < norm_group_count(call); g++) {
        struct norm_group group = norm_group_at(call, g);
        double *sums = norm_group_sums(call, group);
        float *own = norm->sums + (size_t)g * count;
        double share = (double)group.samples / group.all_samples;
        for (size_t i = 0; i < count; i++)
            if (call->part == PART_BEFORE)
                sums[i] = own[i];
            else
                own[i] = (float)(sums[i] * share);
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct unit *unit = call->unit;
    struct norm_call norm = describe(call);
    norm.y = unit->epilogue.relu && unit->epilogue.residual != NO_TENSOR ? call->y : NULL;
    norm.dy = call->dy;
    norm.dx = call->in[0].dx;
    norm.adds = call->in[0].adds;
    norm.sums = call->scratch;
    norm.summed = call->part == PART_AFTER;
    if (norm.summed)
        share_sums(call, &norm);
    call->simd->element->batch_norm(&norm);
    if (call->part == PART_BEFORE)
        share_sums(call, &norm);
    if (!norm.measures || norm.summed)
        return;
    const struct norm_settings *settings = unit->settings;
    if (settings->bias)
        add_groups(call, norm.sums, 0, call->gradients[settings->scale]);
    if (settings->scale)
        add_groups(call, norm.sums + norm.geometry.channels, 0, call->gradients[0]);
}

const struct kernel batch_norm_kernels[] = {
    {.op = "batch_norm", .name = "hpf", .create = create, .run = {forward, backward}},
    {0},
};
