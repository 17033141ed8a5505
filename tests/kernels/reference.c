#include "tests/kernels/reference.h"

#include <math.h>

struct coordinates place_of(size_t index, const struct shape *shape)
{
    struct coordinates place = {0};
    for (int i = shape->rank - 1; i >= 0; index /= (size_t)shape->dims[i--])
        place.at[i] = (int)(index % (size_t)shape->dims[i]);
    place.sample = index;
    return place;
}

size_t index_of(struct coordinates place, const struct shape *shape)
{
    size_t index = place.sample;
    for (int i = 0; i < shape->rank; i++)
        index = index * (size_t)shape->dims[i] + (size_t)place.at[i];
    return index;
}

const struct shape *input_shape(const struct problem *p, int input)
{
    return graph_shape(p->graph, p->unit->inputs[input]);
}

void add_term(struct problem *p, size_t to, struct array *from, size_t at, double factor)
{
    p->out.values[to] += factor * from->values[at];
    from->gradient[at] += factor * p->out.gradient[to];
}

size_t output_start(const struct problem *p, int output)
{
    size_t elements = 0;
    for (int i = 0; i < output; i++)
        elements += shape_elements(&p->unit->outputs[i].shape);
    return (size_t)p->batch.samples * elements;
}

size_t output_pixels(const struct problem *p)
{
    return (size_t)p->batch.samples * shape_pixels(unit_shape(p->unit));
}

double log_sum_exp(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(values[i]);
    return log(sum);
}
