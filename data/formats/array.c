#include "data/formats/array.h"

#include "base/numbers.h"
#include "data/images/list.h"

#include <stdlib.h>
#include <string.h>

bool array_set_shape(struct data_array *array, const int64_t *dims, int count, struct error *err)
{
    if (count == 0)
        return error_input(err, "it is a single number; save an array with one row a sample");
    if (count > DATA_MAX_RANK + 1)
        return error_input(err, "it has %d dimensions; reshape it to the model's", count);
    array->samples = dims[0];
    array->dims.rank = count - 1;
    memcpy(array->dims.at, dims + 1, (size_t)array->dims.rank * sizeof *dims);
    array->stride = array_sample_bytes(array);

    uint64_t bytes = array->type->size;
    int long_axes = 0;
    for (int i = 0; i < count; i++) {
        if (__builtin_mul_overflow(bytes, dims[i], &bytes))
            bytes = UINT64_MAX;
        long_axes += dims[i] > 1;
    }
    array->fortran_order &= long_axes > 1;
    if (!stream_expect(&array->stream, bytes, err))
        return false;

    int64_t crc = -1;
    stream_locate(&array->stream, bytes, &array->parts[0].blob, &crc);
    array->parts[0].samples = array->samples;
    array->has_crc = crc >= 0;
    array->crc = (uint32_t)crc;
    return true;
}

struct data_array array_adopt(char *name, const struct dtype *type, int64_t samples,
                              struct dims dims, void *elements)
{
    return (struct data_array){.name = name,
                               .type = type,
                               .big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                               .samples = samples,
                               .dims = dims,
                               .parts = {{{.memory = elements}, samples}},
                               .part_count = 1,
                               .stride = dims_elements(&dims) * type->size};
}

size_t array_sample_bytes(const struct data_array *array)
{
    return dims_elements(&array->dims) * array->type->size;
}

bool array_holds_bytes(const struct data_array *array)
{
    return array->type->kind == 'u' && array->type->size == 1;
}

void array_map(struct data_array *array, size_t *room_bytes)
{
    size_t size = array_sample_bytes(array);
    for (struct array_part *part = array->parts; part < array->parts + array->part_count; part++) {
        size_t bytes = (size_t)(part->samples - 1) * array->stride + size;
        *room_bytes -= blob_map(&part->blob, MIN(bytes, *room_bytes), size);
    }
}

/* Makes `*sample` count from the start of its part. */
static const struct array_part *find_part(const struct data_array *array, int64_t *sample)
{
    const struct array_part *part = array->parts;
    for (; *sample >= part->samples; part++)
        *sample -= part->samples;
    return part;
}

bool array_read(const struct data_array *array, int64_t first, int64_t count, void *bytes,
                struct error *err)
{
    size_t size = array_sample_bytes(array);
    for (int64_t done = 0; done < count;) {
        int64_t sample = first + done;
        const struct array_part *part = find_part(array, &sample);
        int64_t run = array->stride == size ? MIN(count - done, part->samples - sample) : 1;
        if (!blob_read(&part->blob, (uint64_t)sample * array->stride,
                       (char *)bytes + (size_t)done * size, (size_t)run * size, err))
            return part->path && error_within(err, "%s", part->path);
        done += run;
    }
    return true;
}

bool array_read_run(const struct data_array *array, int64_t sample, struct data_run run,
                    void *bytes, struct error *err)
{
    size_t size = array->type->size;
    const struct array_part *part = find_part(array, &sample);
    return blob_read(&part->blob, (uint64_t)sample * array->stride + run.first * size, bytes,
                     run.count * size, err) ||
           (part->path && error_within(err, "%s", part->path));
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

void array_convert(const struct data_array *array, void *bytes, size_t count, float divisor,
                   float *values)
{
    if (array->planar) {
        size_t channels = (size_t)array->dims.at[array->dims.rank - 1];
        const uint8_t *from = bytes;
        for (size_t c = 0; c < channels; c++)
            for (size_t i = c; i < count; i += channels)
                values[i] = (float)*from++ / divisor;
        return;
    }
    if (array->type->size > 1 && array->big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        swap_bytes(bytes, count, array->type->size);
    array->type->convert(bytes, count, divisor, values);
}

void array_warm(const struct data_array *array, int64_t sample, struct data_run run)
{
    if (array->images) {
        image_list_warm(array->images, sample);
        return;
    }
    const struct array_part *part = find_part(array, &sample);
    size_t size = array->type->size;
    blob_warm(&part->blob, (uint64_t)sample * array->stride + run.first * size, run.count * size);
}

void array_free(struct data_array *array)
{
    stream_close(&array->stream);
    for (int i = 0; i < ARRAY_MAX_PARTS; i++) {
        blob_close(&array->parts[i].blob);
        free(array->parts[i].path);
    }
    image_list_free(array->images);
    free(array->name);
    *array = (struct data_array){0};
}
