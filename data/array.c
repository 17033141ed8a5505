#include "data/array.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool array_set_shape(struct array *array, const int64_t *dims, int count, struct error *err)
{
    if (count == 0)
        return error_input(err, "it is a single number; save an array with one row a sample");
    if (count > ARRAY_MAX_RANK + 1)
        return error_input(err, "it has %d dimensions; reshape it to the model's", count);
    array->samples = dims[0];
    array->rank = count - 1;
    memcpy(array->dims, dims + 1, (size_t)array->rank * sizeof *dims);

    uint64_t bytes = array->type->size;
    for (int i = 0; i < count; i++)
        if (__builtin_mul_overflow(bytes, dims[i], &bytes))
            bytes = UINT64_MAX;
    return stream_expect(&array->stream, bytes, err);
}

struct array array_adopt(const struct element_type *type, int64_t samples, size_t width,
                         void *elements)
{
    return (struct array){.type = type,
                          .samples = samples,
                          .rank = 1,
                          .dims = {(int64_t)width},
                          .elements = elements};
}

size_t array_sample_elements(const struct array *array)
{
    size_t count = 1;
    for (int i = 0; i < array->rank; i++)
        count *= (size_t)array->dims[i];
    return count;
}

bool array_holds_bytes(const struct array *array)
{
    return array->type == element_type_find('u', 1);
}

static void swap_bytes(char *elements, size_t count, size_t size)
{
    for (char *element = elements; element < elements + count * size; element += size) {
        for (size_t i = 0; i < size / 2; i++) {
            char byte = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = byte;
        }
    }
}

/* Where element `index` of a sample in Fortran order lies in C order. */
static size_t transposed_index(const struct array *array, size_t index)
{
    size_t place = 0;
    for (int i = 0; i < array->rank; i++) {
        place = place * (size_t)array->dims[i] + index % (size_t)array->dims[i];
        index /= (size_t)array->dims[i];
    }
    return place;
}

/* The file has one element of every sample, then the next. Placing them as they arrive needs no
 * second copy of the array. */
static bool read_fortran_order(struct array *array, struct error *err)
{
    char block[64 * KIB];
    size_t size = array->type->size;
    size_t width = array_sample_elements(array);
    size_t samples = (size_t)array->samples;
    for (size_t index = 0; index < width; index++) {
        char *column = (char *)array->elements + transposed_index(array, index) * size;
        for (size_t first = 0; first < samples; first += sizeof block / size) {
            size_t count = MIN(samples - first, sizeof block / size);
            if (!stream_read(&array->stream, block, count * size, err))
                return false;
            for (size_t i = 0; i < count; i++)
                memcpy(column + (first + i) * width * size, block + i * size, size);
        }
    }
    return true;
}

bool array_load(struct array *array, struct error *err)
{
    size_t count = (size_t)array->samples * array_sample_elements(array);
    size_t bytes = count * array->type->size;
    array->elements = malloc(MAX(bytes, 1));
    if (!array->elements)
        return error_failed(err, "its %s do not fit in memory; save fewer samples, or as uint8",
                            text_bytes((double)bytes).text);
    bool ok = array->fortran_order ? read_fortran_order(array, err)
                                   : stream_read(&array->stream, array->elements, bytes, err);
    if (!ok || !stream_finish(&array->stream, err))
        return false;
    if (array->type->size > 1 && array->big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        swap_bytes(array->elements, count, array->type->size);
    return true;
}

double array_value(const struct array *array, size_t index)
{
    return array->type->value(array->elements, index);
}

void array_sample(const struct array *array, int64_t sample, float divisor, float *values)
{
    size_t count = array_sample_elements(array);
    const char *first = (const char *)array->elements + (size_t)sample * count * array->type->size;
    array->type->convert(first, count, divisor, values);
}

void array_free(struct array *array)
{
    stream_close(&array->stream);
    free(array->name);
    free(array->elements);
    *array = (struct array){0};
}
