#include "tests/kernels/spatial_reference.h"

#include "base/numbers.h"
#include "graph/ops/conv.h"

static int tap_count(const struct problem *p)
{
    int taps = 1;
    for (int i = 0; i < window_axis_count(unit_window(p->unit)); i++)
        taps *= unit_window(p->unit)->axes[i].size;
    return taps;
}

/* The pixel of `in` under one tap of the window of a pixel of `out`. False in the padding. */
static bool pixel_under(const struct problem *p, const struct shape *in, const struct shape *out,
                        size_t pixel, int tap, size_t *under)
{
    int axes = window_axis_count(unit_window(p->unit));
    size_t stride = 1;
    *under = 0;
    for (int i = axes - 1; i >= 0; i--) {
        const struct window_axis *axis = &unit_window(p->unit)->axes[i];
        int dim = in->rank - 1 - axes + i;
        size_t outputs = out->rank == in->rank ? (size_t)out->dims[dim] : 1;
        int at = (int)(pixel % outputs) * axis->stride + tap % axis->size * axis->dilation -
                 axis->before;
        if (at < 0 || at >= in->dims[dim])
            return false;
        *under += (size_t)at * stride;
        stride *= (size_t)in->dims[dim];
        pixel /= outputs;
        tap /= axis->size;
    }
    *under += pixel * stride;
    return true;
}

/* `count` outputs from `y` on get one input times as many weights from `w` on. Most of the kernel
 * tests' arithmetic is here, so it does not go through add_term. */
static void add_row(struct problem *p, size_t y, size_t x, size_t w, size_t count)
{
    const struct array out = p->out;
    const struct array kernel = p->weights[0];
    double value = p->in[0].values[x];
    double gradient = 0;
    for (size_t i = 0; i < count; i++) {
        double dy = out.gradient[y + i];
        double weight = kernel.values[w + i];
        out.values[y + i] += weight * value;
        kernel.gradient[w + i] += value * dy;
        gradient += weight * dy;
    }
    p->in[0].gradient[x] += gradient;
}

/* One pixel of the input times one matrix of the kernel, which has a row for each input channel of
 * a group. */
static void add_products(struct problem *p, size_t to_pixel, size_t from_pixel, size_t matrix,
                         size_t groups)
{
    size_t ins = (size_t)shape_channels(input_shape(p, 0));
    size_t outs = (size_t)shape_channels(unit_shape(p->unit));
    size_t rows = ins / groups;
    size_t columns = outs / groups;
    for (size_t group = 0; group < groups; group++)
        for (size_t i = 0; i < rows; i++)
            add_row(p, to_pixel * outs + group * columns, from_pixel * ins + group * rows + i,
                    (matrix * rows + i) * outs + group * columns, columns);
}

static void add_bias(struct problem *p)
{
    for (size_t i = 0; unit_has_bias(p->unit) && i < p->out.count; i++)
        add_term(p, i, &p->weights[1], i % p->weights[1].count, 1);
}

static void convolve(struct problem *p, int groups)
{
    size_t under = 0;
    for (size_t pixel = 0; pixel < output_pixels(p); pixel++)
        for (int tap = 0; tap < tap_count(p); tap++)
            if (pixel_under(p, input_shape(p, 0), unit_shape(p->unit), pixel, tap, &under))
                add_products(p, pixel, under, (size_t)tap, (size_t)groups);
    add_bias(p);
}

void reference_conv(struct problem *p)
{
    const struct conv_settings *settings = p->unit->settings;
    convolve(p, MAX(settings->groups, 1));
}

void reference_depthwise(struct problem *p)
{
    convolve(p, shape_channels(unit_shape(p->unit)));
}

void reference_transposed(struct problem *p)
{
    size_t ins = (size_t)shape_channels(input_shape(p, 0));
    size_t outs = (size_t)shape_channels(unit_shape(p->unit));
    size_t under = 0;
    for (size_t pixel = 0; pixel < p->in[0].count / ins; pixel++)
        for (int tap = 0; tap < tap_count(p); tap++) {
            if (!pixel_under(p, unit_shape(p->unit), input_shape(p, 0), pixel, tap, &under))
                continue;
            for (size_t o = 0; o < outs; o++)
                for (size_t i = 0; i < ins; i++)
                    add_row(p, under * outs + o, pixel * ins + i,
                            ((size_t)tap * outs + o) * ins + i, 1);
        }
    add_bias(p);
}

void reference_dense(struct problem *p)
{
    for (size_t pixel = 0; pixel < output_pixels(p); pixel++)
        add_products(p, pixel, pixel, 0, 1);
    add_bias(p);
}

void reference_transposed_dense(struct problem *p)
{
    size_t ins = (size_t)shape_channels(input_shape(p, 0));
    size_t units = (size_t)shape_channels(unit_shape(p->unit));
    for (size_t to = 0; to < p->out.count; to++)
        for (size_t c = 0; c < ins; c++)
            add_row(p, to, to / units * ins + c, to % units * ins + c, 1);
}

void reference_repeat_channels(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        add_term(p, i, &p->in[0], i / (p->out.count / p->in[0].count), 1);
}

void pool_terms(struct problem *p, size_t to, const size_t *terms, int count, bool takes_largest)
{
    const double *x = p->in[0].values;
    int best = 0;
    for (int t = 0; t < count; t++)
        if (x[terms[t]] > x[terms[best]])
            best = t;
    for (int t = 0; t < count; t++)
        add_term(p, to, &p->in[0], terms[t], takes_largest ? t == best : 1.0 / count);
}

static void pool(struct problem *p, bool takes_largest)
{
    size_t channels = (size_t)shape_channels(unit_shape(p->unit));
    int taps = tap_count(p);
    for (size_t i = 0; i < p->out.count; i++) {
        size_t terms[MAX(taps, 1)];
        int count = 0;
        size_t under = 0;
        for (int tap = 0; tap < taps; tap++)
            if (pixel_under(p, input_shape(p, 0), unit_shape(p->unit), i / channels, tap, &under))
                terms[count++] = under * channels + i % channels;
        pool_terms(p, i, terms, count, takes_largest);
    }
}

void reference_max_pool(struct problem *p)
{
    pool(p, true);
}

void reference_average_pool(struct problem *p)
{
    pool(p, false);
}
