#include "tests/kernels/reference.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>

static const struct shape *input_shape(const struct problem *p, int input)
{
    return &p->graph->units[p->unit->inputs[input]].shape;
}

/* out[to] += factor * from[at], and its gradient. */
static void add_term(struct problem *p, size_t to, struct array *from, size_t at, double factor)
{
    p->out.values[to] += factor * from->values[at];
    from->gradient[at] += factor * p->out.gradient[to];
}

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

static size_t output_pixels(const struct problem *p)
{
    return (size_t)p->batch.samples * shape_pixels(&p->unit->shape);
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

/* One channel of one norm group: `count` elements, a pixel apart. */
static void normalize(struct problem *p, size_t first, size_t count, double share_of_batch)
{
    const struct settings *settings = &p->unit->settings;
    struct array *moving = &p->weights[p->unit->weight_count - 2];
    size_t step = moving->count;
    size_t c = first % step;
    size_t end = first + count * step;
    const double *x = p->in[0].values;
    const double *dy = p->out.gradient;
    double mean = 0;
    double variance = 0;
    for (size_t i = first; i < end; i += step)
        mean += x[i] / (double)count;
    for (size_t i = first; i < end; i += step)
        variance += (x[i] - mean) * (x[i] - mean) / (double)count;
    moving[0].gradient[c] += share_of_batch * mean;
    moving[1].gradient[c] += share_of_batch * variance;
    if (!p->batch.training) {
        mean = moving[0].values[c];
        variance = moving[1].values[c];
    }

    double inverse = 1 / sqrt(variance + settings->epsilon);
    double gamma = settings->scale ? p->weights[0].values[c] : 1;
    double sum = 0;
    double along = 0;
    for (size_t i = first; i < end; i += step) {
        p->out.values[i] = (x[i] - mean) * inverse * gamma;
        if (settings->bias)
            add_term(p, i, &p->weights[settings->scale], c, 1);
        sum += dy[i];
        along += dy[i] * (x[i] - mean) * inverse;
    }
    if (settings->scale)
        p->weights[0].gradient[c] += along;
    for (size_t i = first; i < end; i += step)
        p->in[0].gradient[i] +=
            gamma * inverse * (dy[i] - (sum + along * (x[i] - mean) * inverse) / (double)count);
}

void reference_batch_norm(struct problem *p)
{
    const struct shape *shape = &p->unit->shape;
    for (int first = 0; first < p->batch.samples; first += p->graph->norm_group) {
        int samples = MIN(p->graph->norm_group, p->batch.samples - first);
        for (int c = 0; c < shape_channels(shape); c++)
            normalize(p, (size_t)first * shape_elements(shape) + (size_t)c,
                      (size_t)samples * shape_pixels(shape),
                      (double)samples / p->batch.global_samples);
    }
}

void reference_input(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        p->out.values[i] = p->data.values[i];
}

void reference_copy(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        add_term(p, i, &p->in[0], i, 1);
}

void reference_general_relu(struct problem *p)
{
    const struct settings *settings = &p->unit->settings;
    for (size_t i = 0; i < p->out.count; i++) {
        double x = p->in[0].values[i];
        if (x <= settings->threshold) {
            add_term(p, i, &p->in[0], i, settings->slope);
            p->out.values[i] -= settings->slope * settings->threshold;
        } else if (settings->capped && x >= settings->cap) {
            p->out.values[i] = settings->cap;
        } else {
            add_term(p, i, &p->in[0], i, 1);
        }
    }
}

static double log_sum_exp(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(values[i]);
    return log(sum);
}

void reference_softmax(struct problem *p)
{
    size_t classes = (size_t)shape_channels(&p->unit->shape);
    double *y = p->out.values;
    for (size_t row = 0; row < p->out.count; row += classes) {
        double log_sum = log_sum_exp(p->in[0].values + row, classes);
        for (size_t i = row; i < row + classes; i++)
            y[i] = exp(p->in[0].values[i] - log_sum);
        for (size_t i = row; i < row + classes; i++)
            for (size_t j = row; j < row + classes; j++)
                p->in[0].gradient[j] += p->out.gradient[i] * y[i] * ((i == j) - y[j]);
    }
}

void reference_dropout(struct problem *p)
{
    const struct batch *batch = &p->batch;
    double rate = batch->training ? p->unit->settings.rate : 0;
    size_t elements = shape_elements(&p->unit->shape);
    uint64_t key = random_key(batch->seed, RANDOM_DROPOUT, (uint64_t)batch->step);
    key = random_bits(key, (uint64_t)p->unit->layer);
    for (size_t i = 0; i < p->out.count; i++) {
        size_t element = i % elements;
        uint64_t sample_key = random_bits(key, (size_t)batch->first + i / elements);
        uint32_t draw = (uint32_t)(random_bits(sample_key, element / 2) >> (element % 2 * 32));
        add_term(p, i, &p->in[0], i, (draw * 0x1p-32 >= rate) / (1 - rate));
    }
}

void reference_concatenate(struct problem *p)
{
    size_t rows = (size_t)p->batch.samples;
    for (int i = 0; i < p->unit->settings.axis; i++)
        rows *= (size_t)p->unit->shape.dims[i];
    size_t to = 0;
    for (size_t row = 0; row < rows; row++)
        for (int i = 0; i < p->unit->input_count; i++) {
            size_t length = p->in[i].count / rows;
            for (size_t j = 0; j < length; j++)
                add_term(p, to++, &p->in[i], row * length + j, 1);
        }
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

static double target_of(const struct problem *p, size_t row, size_t class)
{
    if (p->unit->settings.one_hot)
        return p->data.values[row * (size_t)shape_channels(&p->unit->shape) + class];
    return p->data.values[row] == (double)class;
}

void reference_cross_entropy(struct problem *p)
{
    size_t classes = (size_t)shape_channels(&p->unit->shape);
    double share = 1 / (double)shape_pixels(&p->unit->shape);
    for (size_t row = 0; row < output_pixels(p); row++) {
        const double *x = p->in[0].values + row * classes;
        double *dx = p->in[0].gradient + row * classes;
        double log_sum = log_sum_exp(x, classes);
        size_t guess = 0;
        size_t label = 0;
        for (size_t i = 0; i < classes; i++) {
            double target = target_of(p, row, i);
            guess = x[i] > x[guess] ? i : guess;
            label = target > target_of(p, row, label) ? i : label;
            p->totals.loss += share * target * (log_sum - x[i]);
            for (size_t j = 0; j < classes; j++)
                dx[j] +=
                    share * target * (exp(x[j] - log_sum) - (i == j)) / p->batch.global_samples;
        }
        p->totals.correct += share * (guess == label);
    }
}
