#include "graph/shape.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct shape shape_of(const int dims[SHAPE_MAX_RANK])
{
    struct shape shape = {.rank = SHAPE_MAX_RANK};
    memcpy(shape.dims, dims, sizeof shape.dims);
    while (shape.rank > 0 && dims[shape.rank - 1] == 0)
        shape.rank--;
    return shape;
}

void shape_list(const struct shape *shape, int dims[SHAPE_MAX_RANK])
{
    for (int i = 0; i < SHAPE_MAX_RANK; i++)
        dims[i] = i >= shape->rank ? 0 : shape->dims[i] ? shape->dims[i] : -1;
}

size_t shape_elements(const struct shape *shape)
{
    return shape_pixels(shape) * (size_t)shape_channels(shape);
}

int shape_channels(const struct shape *shape)
{
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

size_t shape_pixels(const struct shape *shape)
{
    size_t pixels = 1;
    for (int i = 0; i + 1 < shape->rank; i++)
        pixels *= (size_t)shape->dims[i];
    return pixels;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int)) == 0;
}

bool shape_is_valid(const struct shape *shape)
{
    double elements = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 1)
            return false;
        elements *= shape->dims[i];
    }
    return elements <= 0x1p40;
}

bool shape_check(const char *what, const struct shape *shape, struct error *err)
{
    return shape_is_valid(shape) ||
           error_input(err, "its %s would be %s, which is empty or has more than 2^40 elements",
                       what, shape_text(shape).text);
}

bool shape_check_rank(size_t rank, struct error *err)
{
    return rank <= SHAPE_MAX_RANK ||
           error_input(err, "its samples would have more than %d axes", SHAPE_MAX_RANK);
}

struct shape shape_pick(const struct shape *shape, int axes, bool keeps_rank)
{
    struct shape picked = {0};
    for (int i = 0; i < shape->rank; i++)
        if (keeps_rank || axes >> i & 1)
            picked.dims[picked.rank++] = axes >> i & 1 ? shape->dims[i] : 1;
    return picked;
}

void shape_extend(struct shape *shape, const int *dims, int count)
{
    for (int i = 0; i < count; i++)
        if (shape->rank < SHAPE_MAX_RANK)
            shape->dims[shape->rank++] = dims[i];
        else
            shape->dims[0] = -1;
}

bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *both)
{
    const struct shape *shorter = a->rank < b->rank ? a : b;
    struct shape result = a->rank < b->rank ? *b : *a;
    bool fits = true;
    for (int i = 0; i < shorter->rank; i++) {
        int *dim = &result.dims[result.rank - shorter->rank + i];
        fits &= *dim == shorter->dims[i] || *dim == 1 || shorter->dims[i] == 1;
        *dim = MAX(*dim, shorter->dims[i]);
    }
    *both = result;
    return fits;
}

struct phrase shape_text(const struct shape *shape)
{
    struct phrase phrase = {{0}};
    for (int i = 0; i < shape->rank; i++) {
        size_t used = strlen(phrase.text);
        snprintf(phrase.text + used, sizeof phrase.text - used, i ? "x%d" : "%d", shape->dims[i]);
    }
    return phrase;
}

bool shape_parse(const char *text, struct shape *shape)
{
    *shape = (struct shape){0};
    while (*text) {
        char *end = NULL;
        long dim = strtol(text, &end, 10);
        if (end == text || dim < 1 || dim > INT_MAX || shape->rank == SHAPE_MAX_RANK)
            return false;
        shape->dims[shape->rank++] = (int)dim;
        text = end + (*end == 'x' || *end == ',');
    }
    return shape_is_valid(shape);
}
