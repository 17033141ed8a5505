/* The weights of TensorFlow.js layer models. A manifest lists groups; a group's arrays lie end to
 * end in the concatenation of its shards, as little-endian floats or quantized. */
#include "base/numbers.h"
#include "keras/weights/private.h"

#include <stdlib.h>
#include <string.h>

static const char *stored_type(const json_t *entry)
{
    return json_text(json_member(entry, "quantization"), "dtype",
                     json_text(entry, "dtype", "float32"));
}

/* Zero for a type that is no number. */
static size_t element_bytes(const char *type)
{
    return text_equal(type, "uint8")                                   ? 1
           : text_equal(type, "uint16") || text_equal(type, "float16") ? 2
           : text_equal(type, "float32") || text_equal(type, "int32")  ? 4
                                                                       : 0;
}

static bool read_entry_shape(const json_t *entry, struct shape *shape)
{
    const json_t *dims = json_member(entry, "shape");
    *shape = (struct shape){0};
    if (!json_is_array(dims) || json_array_size(dims) > SHAPE_MAX_RANK)
        return false;
    for (; shape->rank < (int)json_array_size(dims); shape->rank++)
        if (!json_whole(json_array_get(dims, (size_t)shape->rank), 1, &shape->dims[shape->rank]))
            return false;
    return shape_is_valid(shape);
}

static char *shard_path(const struct keras_weights *file, int group, size_t index)
{
    const json_t *names = json_member(json_array_get(file->manifest, (size_t)group), "paths");
    return keras_path_beside(file->path, json_string_value(json_array_get(names, index)));
}

static bool check_size(const struct keras_weights *file, int group, size_t wanted,
                       struct error *err)
{
    size_t bytes = 0;
    char *path = NULL;
    for (size_t i = 0; (path = shard_path(file, group, i)); i++) {
        bytes += file_size(path);
        free(path);
    }
    return bytes == wanted ||
           error_input(err,
                       "its manifest needs %zu bytes of shards, and they have %zu; copy or "
                       "download them again",
                       wanted, bytes);
}

bool weights_match_tfjs(struct keras_weights *file, bool plain, struct error *err)
{
    size_t offset = 0;
    for (int g = 0; g < (int)json_array_size(file->manifest); g++) {
        const json_t *entries = json_member(json_array_get(file->manifest, (size_t)g), "weights");
        offset = plain ? offset : 0;
        for (size_t i = 0; i < json_array_size(entries); i++) {
            const json_t *entry = json_array_get(entries, i);
            const char *name = json_text(entry, "name", "");
            size_t bytes = plain ? sizeof(float) : element_bytes(stored_type(entry));
            struct shape shape;
            if (!bytes || !read_entry_shape(entry, &shape))
                return error_input(err, "its weight '%s' is no array of numbers", name);
            /* A model may be saved with its optimizer's state. */
            if (text_equal(json_text(entry, "group", NULL), "optimizer")) {
                offset += plain ? 0 : bytes * shape_elements(&shape);
                continue;
            }
            int array = weights_add_array(file, name, shape, g);
            file->arrays[array].offset = offset;
            file->arrays[array].entry = entry;
            offset += bytes * shape_elements(&shape);
        }
        if (!plain && !check_size(file, g, offset, err))
            return false;
    }
    int count = 0;
    int *weights = weights_by_layer(file, false, &count);
    bool ok = weights_match_by_name(file, weights, count, 0, file->array_count, err);
    free(weights);
    return ok;
}

static bool read_bytes(const struct keras_weights *file, const struct saved_array *array, size_t at,
                       size_t size, char *bytes)
{
    size_t skip = array->offset + at;
    size_t filled = 0;
    char *path = NULL;
    for (size_t i = 0; filled < size && (path = shard_path(file, array->file, i)); i++) {
        size_t length = file_size(path);
        FILE *shard = skip < length ? fopen(path, "rb") : NULL;
        free(path);
        if (skip >= length) {
            skip -= length;
            continue;
        }
        size_t wanted = MIN(size - filled, length - skip);
        bool ok = shard && fseeko(shard, (off_t)skip, SEEK_SET) == 0 &&
                  fread(bytes + filled, 1, wanted, shard) == wanted;
        if (shard)
            fclose(shard);
        if (!ok)
            return false;
        filled += wanted;
        skip = 0;
    }
    return filled == size;
}

bool weights_read_tfjs(const struct keras_weights *file, const struct saved_array *array,
                       size_t first, size_t count, float *values)
{
    const char *type = stored_type(array->entry);
    size_t size = element_bytes(type);
    if (!read_bytes(file, array, size * first, size * count, (char *)values))
        return false;
    const json_t *quantization = json_member(array->entry, "quantization");
    double scale = quantization ? json_number_value(json_member(quantization, "scale")) : 1;
    double least = json_number_value(json_member(quantization, "min"));
    bool half = text_equal(type, "float16");
    /* From the end, so that no element is overwritten before it is widened. */
    for (size_t i = text_equal(type, "float32") ? 0 : count; i-- > 0;) {
        int32_t bits = 0;
        memcpy(&bits, (char *)values + i * size, size);
        values[i] = half ? numbers_from_half((uint16_t)bits) : (float)(bits * scale + least);
    }
    return true;
}

json_t *weights_tfjs_manifest(const struct keras_weights *file, const char *shard)
{
    json_t *entries = json_array();
    for (int a = 0; a < file->array_count; a++)
        json_array_append_new(
            entries, json_pack("{ss sO ss}", "name", file->arrays[a].name, "shape",
                               json_member(file->arrays[a].entry, "shape"), "dtype", "float32"));
    return json_pack("[{s[s] so}]", "paths", shard, "weights", entries);
}
