#include "model/initializer.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>

static double truncated_normal(uint64_t key, uint64_t index)
{
    double value = random_normal(key, index);
    for (uint64_t redraw = 0; fabs(value) > 2; redraw++)
        value = random_normal(random_bits(~key, index), redraw);
    return value;
}

static double dot(const double *a, const double *b, size_t length)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Gram-Schmidt on normal vectors, which are the rows or the columns, whichever are fewer. */
static void fill_orthogonal(const struct shape *shape, double gain, uint64_t key, float *values)
{
    size_t rows = shape_pixels(shape);
    size_t columns = (size_t)shape_channels(shape);
    size_t length = MAX(rows, columns);
    double *basis = NEW(double, shape_elements(shape));
    for (size_t v = 0; v < MIN(rows, columns); v++) {
        double *vector = basis + v * length;
        for (size_t i = 0; i < length; i++)
            vector[i] = random_normal(key, v * length + i);
        for (const double *earlier = basis; earlier < vector; earlier += length) {
            double along = dot(vector, earlier, length);
            for (size_t i = 0; i < length; i++)
                vector[i] -= along * earlier[i];
        }
        double norm = sqrt(dot(vector, vector, length));
        for (size_t i = 0; i < length; i++) {
            vector[i] /= norm;
            values[rows >= columns ? i * columns + v : v * columns + i] = (float)(gain * vector[i]);
        }
    }
    free(basis);
}

void initializer_fill(const struct initializer *initializer, const struct shape *shape,
                      uint64_t key, float *values)
{
    const char *name = initializer->distribution;
    double a = initializer->a;
    double b = initializer->b;
    size_t count = shape_elements(shape);
    size_t columns = (size_t)shape_channels(shape);
    if (text_starts_with(name, "uniform")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(a + (b - a) * random_uniform(key, i));
    } else if (text_starts_with(name, "normal")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(a + b * random_normal(key, i));
    } else if (text_starts_with(name, "truncated_normal")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(a + b * truncated_normal(key, i));
    } else if (text_equal(name, "orthogonal")) {
        fill_orthogonal(shape, a, key, values);
    } else if (text_equal(name, "identity")) {
        for (size_t i = 0; i < count; i++)
            values[i] = i / columns == i % columns ? (float)a : 0;
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)a;
    }
    for (size_t i = count / 4; text_ends_with(name, "+forget") && i < count / 2; i++)
        values[i] = 1;
    for (size_t i = count * 5 / 8; text_ends_with(name, "+cudnn") && i < count * 6 / 8; i++)
        values[i] = 1;
}
