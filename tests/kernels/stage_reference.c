#include "tests/kernels/stage_reference.h"

#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "tests/kernels/element_reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Where row 0 of the sample and channel of element `i` of a tensor lies. */
static size_t row_of(const struct shape *shape, size_t i)
{
    size_t channels = (size_t)shape_channels(shape);
    return i / shape_elements(shape) * STAGE_ROWS * channels + i % channels;
}

static struct array output_of(const struct problem *p, int output)
{
    size_t start = output_start(p, output);
    return (struct array){p->out.values + start, p->out.gradient + start,
                          output_start(p, output + 1) - start};
}

/* Adds to the gradient of y. */
static void measure(const struct problem *p, const struct shape *shape, struct array y,
                    struct array moments)
{
    size_t variance = 2 * (size_t)shape_channels(shape);
    double pixels = (double)shape_pixels(shape);
    memset(moments.values, 0, moments.count * sizeof(double));
    if (!p->batch.training)
        return;
    for (size_t i = 0; i < y.count; i++)
        moments.values[row_of(shape, i)] += y.values[i] / pixels;
    for (size_t i = 0; i < y.count; i++) {
        size_t at = row_of(shape, i);
        double centred = y.values[i] - moments.values[at];
        moments.values[at + variance] += centred * centred / pixels;
        y.gradient[i] +=
            (moments.gradient[at] + 2 * centred * moments.gradient[at + variance]) / pixels;
    }
}

void reference_moments(struct problem *p)
{
    measure(p, input_shape(p, 0), p->in[0], p->out);
}

static double normal_at(const struct problem *p, size_t i)
{
    size_t channels = (size_t)shape_channels(input_shape(p, STAGE_X));
    const double *rows = p->in[STAGE_COEFFICIENTS].values + row_of(input_shape(p, STAGE_X), i);
    double addend = p->unit->input_count > STAGE_ADDEND ? p->in[STAGE_ADDEND].values[i] : 0;
    return (p->in[STAGE_X].values[i] - rows[0]) * rows[channels] + rows[2 * channels] + addend;
}

static bool is_near_kink(const struct activation_settings *activation, double x)
{
    return fabs(reference_slope(activation, x + 1e-5) - reference_slope(activation, x - 1e-5)) >
           0.01;
}

/* Near a kink rounding decides the slope, so x is moved away from it. */
static void normalize(struct problem *p, double *z)
{
    const struct activation_settings *activation = &unit_stages(p->unit)->activation;
    double *x = p->in[STAGE_X].values;
    for (size_t i = 0; i < p->in[STAGE_X].count; i++) {
        if (is_near_kink(activation, normal_at(p, i)))
            x[i] = (float)(x[i] + 0.5);
        z[i] = reference_function(activation, normal_at(p, i));
    }
}

static void normalize_backward(struct problem *p, const double *dz)
{
    const struct activation_settings *activation = &unit_stages(p->unit)->activation;
    const struct array *x = &p->in[STAGE_X];
    const struct array *rows = &p->in[STAGE_COEFFICIENTS];
    size_t channels = (size_t)shape_channels(input_shape(p, STAGE_X));
    memset(rows->gradient, 0, rows->count * sizeof(double));
    for (size_t i = 0; i < x->count; i++) {
        size_t at = row_of(input_shape(p, STAGE_X), i);
        double gradient = dz[i] * reference_slope(activation, normal_at(p, i));
        x->gradient[i] = gradient * rows->values[at + channels];
        rows->gradient[at] -= x->gradient[i];
        rows->gradient[at + channels] += gradient * (x->values[i] - rows->values[at]);
        rows->gradient[at + 2 * channels] += gradient;
        if (p->unit->input_count > STAGE_ADDEND)
            p->in[STAGE_ADDEND].gradient[i] = gradient;
    }
}

void reference_normalize(struct problem *p)
{
    normalize(p, p->out.values);
    normalize_backward(p, p->out.gradient);
}

/* One channel of the samples from `first` up to `end`. */
static void find_coefficients(struct problem *p, size_t channel, int first, int end)
{
    const struct norm_settings *norm = p->unit->settings;
    size_t channels = (size_t)shape_channels(unit_shape(p->unit));
    size_t stride = STAGE_ROWS * channels;
    size_t begin = (size_t)first * stride + channel;
    size_t stop = (size_t)end * stride;
    struct array *moving = &p->weights[p->unit->weight_count - 2];
    const double *x = p->in[0].values;
    bool measures = p->batch.training && !p->unit->frozen;
    double count = end - first;
    double mean = measures ? 0 : moving[0].values[channel];
    double variance = measures ? 0 : moving[1].values[channel];
    for (size_t at = begin; measures && at < stop; at += stride)
        mean += (x[at] + x[at + channels]) / count;
    for (size_t at = begin; measures && at < stop; at += stride)
        variance += (pow(x[at] + x[at + channels] - mean, 2) + x[at + 2 * channels]) / count;
    moving[0].gradient[channel] += mean * count / p->batch.global_samples;
    moving[1].gradient[channel] += variance * count / p->batch.global_samples;

    double inverse = 1 / sqrt(variance + norm->epsilon);
    double gamma = norm->scale ? p->weights[0].values[channel] : 1;
    double d_mean = 0;
    double d_variance = 0;
    for (size_t at = begin; at < stop; at += stride) {
        p->out.values[at] = mean;
        d_mean += p->out.gradient[at];
        d_variance -= p->out.gradient[at + channels] * gamma * pow(inverse, 3) / 2;
        if (norm->scale)
            add_term(p, at + channels, &p->weights[0], channel, inverse);
        else
            p->out.values[at + channels] = inverse;
        if (norm->bias)
            add_term(p, at + 2 * channels, &p->weights[norm->scale], channel, 1);
    }
    for (size_t at = begin; measures && at < stop; at += stride) {
        double *dx = p->in[0].gradient + at;
        dx[0] = dx[channels] =
            (d_mean + 2 * d_variance * (x[at] + x[at + channels] - mean)) / count;
        dx[2 * channels] = d_variance / count;
    }
}

void reference_norm_coefficients(struct problem *p)
{
    size_t channels = (size_t)shape_channels(unit_shape(p->unit));
    int size = MIN(graph_unit_group(p->graph, p->unit), p->batch.samples);
    for (int first = 0; first < p->batch.samples; first += size)
        for (size_t channel = 0; channel < channels; channel++)
            find_coefficients(p, channel, first, MIN(first + size, p->batch.samples));
}

/* The correction of dy follows from y, so the convolution is solved twice. */
static void solve_measured(struct problem *p, struct problem *inner, reference_op *op,
                           void (*solve)(struct problem *p, reference_op *op))
{
    inner->out.gradient = COPY(inner->out.gradient, inner->out.count);
    measure(p, unit_shape(p->unit), inner->out, output_of(p, 1));
    solve(inner, op);
    free(inner->out.gradient);
}

void stages_solve(struct problem *p, reference_op *op,
                  void (*solve)(struct problem *p, reference_op *op))
{
    const struct norm_stages *stages = unit_stages(p->unit);
    size_t count = p->in[STAGE_X].count;
    struct array z = {NEW(double, count), NEW(double, count), count};
    struct problem inner = *p;
    inner.out = output_of(p, 0);
    if (stages->normalizes) {
        normalize(p, z.values);
        inner.in[STAGE_X] = z;
    }
    solve(&inner, op);
    if (stages->measures)
        solve_measured(p, &inner, op, solve);
    struct array stored = output_of(p, p->unit->output_count - 1);
    for (size_t i = 0; stages->stores && i < count; i++) {
        stored.values[i] = z.values[i];
        z.gradient[i] += stored.gradient[i];
    }
    if (stages->normalizes)
        normalize_backward(p, z.gradient);
    free(z.values);
    free(z.gradient);
}
