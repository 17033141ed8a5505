/* Random samples for benchmarks. There are only a few, so they take next to no memory. */
#include "base/numbers.h"
#include "base/random.h"
#include "data/formats/source.h"

/* Large samples repeat their values, after a prime number of them so that rows differ. */
enum { DISTINCT = 8, MOST_VALUES = 2000003 };

static size_t count_for(const struct dims *dims)
{
    return MIN(DISTINCT * dims_elements(dims), MOST_VALUES);
}

static struct data_array repeat(const struct dtype *type, struct dims dims, void *elements)
{
    struct data_array array = array_adopt(NULL, type, DISTINCT, dims, elements);
    array.parts[0].blob.period = count_for(&dims) * type->size;
    return array;
}

static struct data_array whole_numbers(struct dims dims, uint64_t key, uint32_t least, size_t end)
{
    size_t count = count_for(&dims);
    uint32_t *numbers = NEW(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        numbers[i] = least + (uint32_t)(random_bits(key, i) % (end - least));
    return repeat(dtype_find('u', 4), dims, numbers);
}

static struct data_array pixels(struct dims dims, uint64_t key)
{
    size_t count = count_for(&dims);
    uint8_t *bytes = NEW(uint8_t, count);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_bits(key, i);
    return repeat(dtype_find('u', 1), dims, bytes);
}

/* Away from 0 and 1, where some losses divide by zero or take its logarithm. */
static struct data_array fractions(struct dims dims, uint64_t key)
{
    size_t count = count_for(&dims);
    float *values = NEW(float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(0.1 + 0.8 * random_uniform(key, i));
    return repeat(dtype_find('f', 4), dims, values);
}

static struct data_array make_array(const struct data_port *port, uint64_t key)
{
    size_t classes = port_classes(port);
    /* Token 0 would be masked, and so spare some of the work that is to be timed. */
    if (port->vocabulary)
        return whole_numbers(port->dims, key, port->vocabulary > 1,
                             port->vocabulary < 1 << 24 ? (size_t)port->vocabulary : 1 << 24);
    if (!port->is_target)
        return pixels(port->dims, key);
    if (port->takes_classes || (port->classifies && classes > 1))
        return whole_numbers((struct dims){1, {(int64_t)port_rows(port)}}, key, 0, classes);
    return port->classifies ? whole_numbers(port->dims, key, 0, 2) : fractions(port->dims, key);
}

void synthetic_open(struct data_source *source)
{
    for (int p = 0; p < source->request->port_count; p++) {
        const struct data_port *port = &source->request->ports[p];
        if (!port->needed || port->is_weight)
            continue;
        struct data_array *array = &source->arrays[SPLIT_TRAIN][p];
        *array = make_array(port, random_key(0, RANDOM_SYNTHETIC, (uint64_t)p));
        array->name = heap_string("synthetic data");
    }
}
