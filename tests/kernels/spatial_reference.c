#include "tests/kernels/spatial_reference.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>

/* One pixel of the input times one matrix of the kernel. */
static void add_products(struct problem *p, size_t to_pixel, size_t from_pixel, size_t matrix)
{
    size_t ins = (size_t)shape_channels(input_shape(p, 0));
    size_t outs = (size_t)shape_channels(&p->unit->shape);
    for (size_t i = 0; i < ins; i++)
        for (size_t o = 0; o < outs; o++) {
            size_t x = from_pixel * ins + i;
            size_t y = to_pixel * outs + o;
            size_t w = (matrix * ins + i) * outs + o;
            add_term(p, y, &p->in[0], x, p->weights[0].values[w]);
            p->weights[0].gradient[w] += p->in[0].values[x] * p->out.gradient[y];
        }
}

static void add_bias(struct problem *p)
{
    for (size_t i = 0; p->unit->settings.bias && i < p->out.count; i++)
        add_term(p, i, &p->weights[1], i % p->weights[1].count, 1);
}

static int tap_count(const struct problem *p)
{
    return p->unit->settings.window[0].size * p->unit->settings.window[1].size;
}

/* The input pixel under one tap of an output pixel's window. False in the padding. */
static bool pixel_under(const struct problem *p, size_t pixel, int tap, size_t *under)
{
    const struct window_axis *window = p->unit->settings.window;
    const struct shape *out = &p->unit->shape;
    const int *in = input_shape(p, 0)->dims;
    int width = out->rank == 3 ? out->dims[1] : 1;
    int within = (int)(pixel % shape_pixels(out));
    int place[2] = {within / width, within % width};
    int taps[2] = {tap / window[1].size, tap % window[1].size};
    *under = pixel / shape_pixels(out);
    for (int i = 0; i < 2; i++) {
        int at = place[i] * window[i].stride + taps[i] * window[i].dilation - window[i].before;
        if (at < 0 || at >= in[i])
            return false;
        *under = *under * (size_t)in[i] + (size_t)at;
    }
    return true;
}

void reference_conv(struct problem *p)
{
    size_t under = 0;
    for (size_t pixel = 0; pixel < output_pixels(p); pixel++)
        for (int tap = 0; tap < tap_count(p); tap++)
            if (pixel_under(p, pixel, tap, &under))
                add_products(p, pixel, under, (size_t)tap);
    add_bias(p);
}

void reference_dense(struct problem *p)
{
    for (size_t pixel = 0; pixel < output_pixels(p); pixel++)
        add_products(p, pixel, pixel, 0);
    add_bias(p);
}

static void pool(struct problem *p, bool takes_largest)
{
    size_t channels = (size_t)shape_channels(&p->unit->shape);
    const double *x = p->in[0].values;
    for (size_t i = 0; i < p->out.count; i++) {
        size_t terms[tap_count(p)];
        int count = 0;
        for (int tap = 0; tap < tap_count(p); tap++) {
            size_t under = 0;
            if (!pixel_under(p, i / channels, tap, &under))
                continue;
            size_t at = under * channels + i % channels;
            if (!takes_largest || count == 0)
                terms[count++] = at;
            else if (x[at] > x[terms[0]])
                terms[0] = at;
        }
        for (int t = 0; t < count; t++)
            add_term(p, i, &p->in[0], terms[t], 1.0 / count);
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

void reference_pad(struct problem *p)
{
    const struct window_axis *window = p->unit->settings.window;
    const int *in = input_shape(p, 0)->dims;
    const int *out = p->unit->shape.dims;
    for (int i = 0; i < (int)p->in[0].count; i++) {
        int pixel = i / in[2];
        int row = pixel / in[1] / in[0] * out[0] + pixel / in[1] % in[0] + window[0].before;
        int to = (row * out[1] + pixel % in[1] + window[1].before) * in[2] + i % in[2];
        add_term(p, (size_t)to, &p->in[0], (size_t)i, 1);
    }
}
