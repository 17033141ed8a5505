#include "tests/kernels/element_reference.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>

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
