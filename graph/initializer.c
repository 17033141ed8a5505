#include "graph/initializer.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct field initializer_fields[] = {
    FIELD(struct initializer, distribution), FIELD_LIST(struct initializer, parameters), {0}};

static double truncated_normal(uint64_t key, uint64_t index)
{
    double value = random_normal(key, index);
    for (uint64_t redraw = 0; fabs(value) > 2; redraw++)
        value = random_normal(random_bits(~key, index), redraw);
    return value;
}

enum { BLOCK = 16 };

/* Reflection k acts on coordinates k and up, and is stored from there with a length of sqrt(2). It
 * takes the axis k to a random direction, once that axis is multiplied by the sign returned. */
static float draw_reflection(uint64_t key, size_t k, size_t length, float *reflection)
{
    double squares = 0;
    for (size_t i = k; i < length; i++) {
        reflection[i] = (float)random_normal(key, k * length + i);
        squares += (double)reflection[i] * reflection[i];
    }
    double first = reflection[k];
    double norm = copysign(sqrt(squares), first);
    double scale = 1 / sqrt(norm * (norm + first));
    for (size_t i = k; i < length; i++)
        reflection[i] = (float)(scale * (i == k ? first + norm : reflection[i]));
    return norm > 0 ? -1 : 1;
}

static void reflect(const float *reflection, size_t k, size_t length, float (*vectors)[BLOCK])
{
    float along[BLOCK] = {0};
    for (size_t i = k; i < length; i++)
#pragma GCC unroll 16
        for (int v = 0; v < BLOCK; v++)
            along[v] += reflection[i] * vectors[i][v];
    for (size_t i = k; i < length; i++) {
        float weight = reflection[i];
#pragma GCC unroll 16
        for (int v = 0; v < BLOCK; v++)
            vectors[i][v] -= weight * along[v];
    }
}

/* A product of random reflections is distributed as the Q of a normal matrix (Stewart, 1980), and
 * its vectors can be formed apart, a block at a time in the cache. They are the rows or the
 * columns, whichever are fewer. */
static void fill_orthogonal(const struct shape *shape, double gain, uint64_t key, float *values)
{
    size_t rows = shape_pixels(shape);
    size_t columns = (size_t)shape_channels(shape);
    size_t length = MAX(rows, columns);
    size_t count = MIN(rows, columns);
    float *reflections = NEW(float, count *length);
    float(*vectors)[BLOCK] = heap_zeroed(length, sizeof *vectors);
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t end = MIN(first + BLOCK, count);
        memset(vectors, 0, length * sizeof *vectors);
        for (size_t v = first; v < end; v++)
            vectors[v][v - first] = draw_reflection(key, v, length, reflections + v * length);
        for (size_t k = end; k-- > 0;)
            reflect(reflections + k * length, k, length, vectors);
        for (size_t i = 0; i < length; i++)
            for (size_t v = first; v < end; v++)
                values[rows >= columns ? i * columns + v : v * columns + i] =
                    (float)gain * vectors[i][v - first];
    }
    free(reflections);
    free(vectors);
}

static void fill_orthogonal_part(const struct shape *shape, double gain, uint64_t key, size_t first,
                                 size_t count, float *values)
{
    float *whole = count < shape_elements(shape) ? NEW(float, shape_elements(shape)) : NULL;
    fill_orthogonal(shape, gain, key, whole ? whole : values);
    if (whole)
        memcpy(values, whole + first, count * sizeof *values);
    free(whole);
}

bool initializer_needs_whole(const struct initializer *initializer)
{
    return text_equal(initializer->distribution, "orthogonal");
}

void initializer_fill_part(const struct initializer *initializer, const struct shape *shape,
                           uint64_t key, size_t first, size_t count, float *values)
{
    const char *name = initializer->distribution;
    double a = initializer->parameters[0];
    double b = initializer->parameters[1];
    size_t columns = (size_t)shape_channels(shape);
    if (text_starts_with(name, "uniform")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(a + (b - a) * random_uniform(key, first + i));
    } else if (text_starts_with(name, "normal")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(a + b * random_normal(key, first + i));
    } else if (text_starts_with(name, "truncated_normal")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(a + b * truncated_normal(key, first + i));
    } else if (text_equal(name, "orthogonal")) {
        fill_orthogonal_part(shape, a, key, first, count, values);
    } else if (text_equal(name, "identity")) {
        for (size_t i = 0; i < count; i++)
            values[i] = (first + i) / columns == (first + i) % columns ? (float)a : 0;
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)a;
    }
    bool cudnn = text_ends_with(name, "+cudnn");
    if (!cudnn && !text_ends_with(name, "+forget"))
        return;
    size_t ones_from = shape_elements(shape) * (cudnn ? 5 : 2) / 8;
    size_t ones_end = shape_elements(shape) * (cudnn ? 6 : 4) / 8;
    for (size_t i = MAX(ones_from, first); i < MIN(ones_end, first + count); i++)
        values[i - first] = 1;
}

void initializer_fill(const struct initializer *initializer, const struct shape *shape,
                      uint64_t key, float *values)
{
    initializer_fill_part(initializer, shape, key, 0, shape_elements(shape), values);
}
