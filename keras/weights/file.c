/* Opening and reading weights files of every format. */
#include "base/archive.h"

#include "base/file.h"
#include "keras/weights/private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool add_hdf5(struct keras_weights *file, const char *path, struct error *err)
{
    hid_t id = file_check_readable(path, err) ? hdf5_open(path, err) : -1;
    if (id >= 0)
        *APPEND(file->ids, file->id_count) = id;
    return id >= 0;
}

static bool for_another_model(struct error *err)
{
    return error_within(err, "these weights are for another model");
}

static bool open_hdf5(struct keras_weights *file, const char *path, struct error *err)
{
    if (!add_hdf5(file, path, err))
        return false;
    hid_t root = file->ids[0];
    if (hdf5_has(root, "model_weights") || hdf5_has(root, "layer_0") ||
        H5Aexists(root, "layer_names") > 0 || H5Aexists(root, "layer_names0") > 0)
        return weights_match_keras_2(file, err) || for_another_model(err);
    if (!hdf5_has(root, "layers") && !hdf5_has(root, "vars"))
        return error_input(err,
                           "this HDF5 file is not from Keras's model.save() or save_weights()");
    return weights_match_keras_3(file, err) || for_another_model(err);
}

/* HDF5 reads only real files. The copy lives on, nameless, while it is open. */
static bool open_archive(struct keras_weights *file, const char *path, struct error *err)
{
    struct archive *archive = archive_open(path, err);
    char *copy = archive ? archive_extract(archive, "model.weights.h5", err) : NULL;
    archive_close(archive);
    bool ok = copy && add_hdf5(file, copy, err);
    if (copy)
        unlink(copy);
    free(copy);
    return ok && (weights_match_keras_3(file, err) || for_another_model(err));
}

static bool open_folder(struct keras_weights *file, const char *path, struct error *err)
{
    return open_hdf5(file, file_within(path, "model.weights.h5").text, err);
}

/* save_weights(max_shard_size=...) writes a map from groups to files, or to lists of them. */
static bool open_shards(struct keras_weights *file, json_t *map, struct error *err)
{
    json_t *opened = json_object();
    const char *key = NULL;
    json_t *names = NULL;
    bool ok = true;
    json_object_foreach(map, key, names)
    {
        for (size_t i = 0; ok && i < keras_item_count(names); i++) {
            const char *name = json_string_value(keras_item(names, i));
            char *path = keras_path_beside(file->path, name);
            ok = path ? json_object_get(opened, name) || add_hdf5(file, path, err)
                      : error_input(err, "the shard of '%s' is not in its folder", key);
            json_object_set_new(opened, name, json_true());
            free(path);
        }
    }
    json_decref(opened);
    return ok && (weights_match_keras_3(file, err) || for_another_model(err));
}

static bool open_text(struct keras_weights *file, const char *path, struct error *err)
{
    struct error ignored;
    json_t *document = json_read_file(path, &ignored);
    json_t *map = json_member(document, "weight_map");
    file->manifest = json_incref(json_member(document, "weightsManifest"));
    char *missing = keras_find_shard(path, file->manifest, false);
    bool ok = false;
    if (missing)
        error_set(err, STATUS_BAD_INPUT, "its shard '%s' is not beside it", missing);
    else if (file->manifest || map)
        ok = map ? open_shards(file, map, err) : weights_match_tfjs(file, false, err);
    else
        error_set(err, STATUS_BAD_INPUT,
                  "this is not an HDF5 file, a .keras file or a TensorFlow.js model with weights; "
                  "write one with model.save_weights('NAME.weights.h5')");
    free(missing);
    json_decref(document);
    return ok;
}

struct weights_file *keras_weights_open(const char *path, const struct graph *graph,
                                        struct error *err)
{
    static bool (*const openers[])(struct keras_weights *, const char *,
                                   struct error *) = {[KERAS_TEXT] = open_text,
                                                      [KERAS_ARCHIVE] = open_archive,
                                                      [KERAS_FOLDER] = open_folder,
                                                      [KERAS_HDF5] = open_hdf5};
    enum keras_container container = KERAS_TEXT;
    struct keras_weights *file = NULL;
    if (!(weights_start(graph, &file, err) || error_within(err, "%s", path)) ||
        !keras_container_of(path, &container, &file->path, err) ||
        !(openers[container](file, file->path, err) || error_within(err, "%s", path))) {
        weights_file_close(&file->common);
        return NULL;
    }
    char *names = file->id_count ? hdf5_read_text(file->ids[0], CLASS_NAMES_ATTRIBUTE) : NULL;
    file->common.class_names = names ? names : heap_string("");
    return &file->common;
}

static bool read_array(const struct keras_weights *file, int index, size_t first, size_t count,
                       float *values)
{
    const struct saved_array *array = &file->arrays[index];
    return array->entry ? weights_read_tfjs(file, array, first, count, values)
                        : hdf5_read_run(file->ids[array->file], array->name, first, count, values);
}

static void reorder(const struct shape *saved, const struct weight_place *place, const float *from,
                    float *to)
{
    size_t strides[SHAPE_MAX_RANK];
    for (int i = saved->rank - 1; i >= 0; i--)
        strides[i] = i == saved->rank - 1 ? 1 : strides[i + 1] * (size_t)saved->dims[i + 1];
    for (size_t e = 0, count = shape_elements(saved); e < count; e++) {
        size_t rest = e;
        size_t source = 0;
        for (int i = saved->rank - 1; i >= 0; i--) {
            int axis = place->reordered ? place->order[i] : i;
            size_t length = (size_t)saved->dims[axis];
            bool mirrored = place->flipped && i < saved->rank - 2;
            source += (mirrored ? length - 1 - rest % length : rest % length) * strides[axis];
            rest /= length;
        }
        to[e] = from[source];
    }
}

static bool read_converted(const struct keras_weights *file, const struct weight_place *place,
                           float *values)
{
    const struct shape *saved = &file->arrays[place->arrays[0]].shape;
    size_t width = (size_t)shape_channels(saved);
    float *part = NEW(float, shape_elements(saved));
    bool ok = true;
    for (size_t p = 0; ok && p < (size_t)place->count; p++) {
        ok = read_array(file, place->arrays[p], 0, shape_elements(saved), part);
        if (place->count == 1)
            reorder(saved, place, part, values);
        for (size_t row = 0; place->count > 1 && row < shape_pixels(saved); row++)
            memcpy(values + (row * (size_t)place->count + p) * width, part + row * width,
                   width * sizeof(float));
    }
    free(part);
    return ok;
}

static bool read_converted_slice(struct keras_weights *file, const struct weight_place *place,
                                 struct weight_slice slice, float *values)
{
    size_t floats = weight_values(file->graph, slice.weight).count;
    if (slice.first == 0) {
        file->whole = heap_resize(file->whole, floats, sizeof(float));
        if (!read_converted(file, place, file->whole))
            return false;
    }
    memcpy(values, file->whole + slice.first, slice.count * sizeof *values);
    if (slice.first + slice.count == floats) {
        free(file->whole);
        file->whole = NULL;
    }
    return true;
}

static bool read_slice(struct keras_weights *file, struct weight_slice slice, float *values)
{
    int w = file->graph->weights[slice.weight].original;
    const struct weight_place *place = &file->places[w];
    if (slice.array == 0)
        return place->count > 1 || place->reordered || place->flipped
                   ? read_converted_slice(file, place, slice, values)
                   : read_array(file, place->arrays[0], slice.first, slice.count, values);
    if (!read_array(file, file->slots[w][slice.array - 1], slice.first, slice.count, values))
        return false;
    for (size_t i = 0; i < slice.count; i++)
        values[i] -= (float)file->common.state.optimizer.initial_accumulator;
    return true;
}

static bool read_weight(struct weights_file *common, struct weight_slice slice, float *values,
                        struct error *err)
{
    struct keras_weights *file = (struct keras_weights *)common;
    const struct weight *which = &file->graph->weights[slice.weight];
    errno = 0;
    bool ok = read_slice(file, slice, values);
    if (!ok && !file_check_errno(err))
        return error_within(err, "%s", file->path);
    return ok || error_input(err, "%s: the %s of layer '%s' is damaged", file->path, which->name,
                             file->graph->layers[which->layer].name);
}

static void close_file(struct weights_file *common)
{
    struct keras_weights *file = (struct keras_weights *)common;
    free(common->class_names);
    for (int i = 0; i < file->id_count; i++)
        H5Fclose(file->ids[i]);
    for (int i = 0; i < file->array_count; i++)
        free(file->arrays[i].name);
    if (file->shard)
        fclose(file->shard);
    if (file->draft)
        unlink(file->draft);
    json_decref(file->manifest);
    keras_places_free(&file->keys);
    keras_kept_free(&file->kept);
    free(file->ids);
    free(file->arrays);
    free(file->places);
    free(file->slots);
    free(file->whole);
    free(file->draft);
    free(file->path);
    free(file);
}

bool weights_start(const struct graph *graph, struct keras_weights **file, struct error *err)
{
    static const struct weights_file_calls calls = {.read = read_weight,
                                                    .write = weights_write,
                                                    .find_state = weights_find_state,
                                                    .publish = weights_publish,
                                                    .would_be_replaced = weights_would_be_replaced,
                                                    .close = close_file};
    *file = NEW(struct keras_weights, 1);
    **file = (struct keras_weights){.common = {.calls = &calls, .graph = graph},
                                    .graph = graph,
                                    .places = NEW(struct weight_place, graph->weight_count)};
    (*file)->slots = heap_zeroed((size_t)graph->weight_count, sizeof *(*file)->slots);
    return keras_places_read(graph, &(*file)->keys, err);
}
