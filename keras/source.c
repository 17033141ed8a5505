#include "keras/source.h"

#include "base/archive.h"
#include "base/numbers.h"
#include "base/text.h"
#include "keras/hdf5_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool folder_has(const char *folder, const char *name)
{
    return file_exists(file_within(folder, name).text);
}

static bool classify_folder(const char *path, enum keras_container *container, char **file,
                            struct error *err)
{
    bool keras = folder_has(path, "config.json") || folder_has(path, "model.weights.h5");
    if (folder_has(path, "saved_model.pb") && !keras)
        return error_input(err,
                           "%s: a SavedModel holds a TensorFlow graph; load it with tf_keras, and "
                           "save it again with model.save('model.h5')",
                           path);
    if (!keras && !folder_has(path, "model.json"))
        return error_input(err, "%s: this folder has no config.json and no model.json", path);
    bool unpacked = folder_has(path, "model.weights.h5") || !folder_has(path, "model.json");
    *container = unpacked ? KERAS_FOLDER : KERAS_TEXT;
    *file = unpacked ? heap_string(path) : text_format("%s/model.json", path);
    return true;
}

bool keras_container_of(const char *path, enum keras_container *container, char **file,
                        struct error *err)
{
    /* By how they begin. */
    static const char *const foreign[][2] = {
        {"version https://git-lfs", "a Git LFS pointer; fetch the file itself with git lfs pull"},
        {"\x80", "a Python pickle; save the model with model.save('model.keras')"},
        {"<", "a web page; download the file itself, with the Raw link"},
    };
    *file = NULL;
    if (file_is_folder(path))
        return classify_folder(path, container, file, err);
    if (!file_check_readable(path, err))
        return false;
    char start[32] = "";
    /* A pipe has no size, and can be read only once. */
    FILE *stream = file_size(path) > 0 ? fopen(path, "rb") : NULL;
    if (stream) {
        start[fread(start, 1, sizeof start - 1, stream)] = '\0';
        fclose(stream);
    }
    for (int i = 0; i < COUNT_OF(foreign); i++)
        if (text_starts_with(start + strspn(start, "\n"), foreign[i][0]))
            return error_input(err, "%s: this is %s", path, foreign[i][1]);
    if (memcmp(start + 4, "TFL3", 4) == 0)
        return error_input(err,
                           "%s: this is a TensorFlow Lite graph; give the Keras model that it "
                           "was converted from",
                           path);
    *container = text_starts_with(start, "PK")          ? KERAS_ARCHIVE
                 : text_starts_with(start, "\x89HDF\r") ? KERAS_HDF5
                                                        : KERAS_TEXT;
    *file = heap_string(path);
    return true;
}

char *keras_path_beside(const char *path, const char *name)
{
    if (!name || !*name || *name == '/' || text_starts_with(name, "../") || strstr(name, "/../"))
        return NULL;
    const char *slash = strrchr(path, '/');
    return text_format("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

char *keras_find_shard(const char *path, const json_t *manifest, bool present)
{
    for (size_t g = 0; g < json_array_size(manifest); g++) {
        const json_t *names = json_member(json_array_get(manifest, g), "paths");
        for (size_t i = 0; i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_get(names, i));
            char *shard = keras_path_beside(path, name);
            bool there = shard && file_exists(shard);
            free(shard);
            if (there == present)
                return heap_string(name ? name : "?");
        }
    }
    return NULL;
}

/* json.dump(model.to_json()) saves the JSON as a string. Takes over `json`. */
static json_t *unquote(json_t *json, struct error *err)
{
    for (int times = 0; times < 3 && json_is_string(json); times++) {
        json_t *inner = json_parse(json_string_value(json), json_string_length(json), err);
        json_decref(json);
        json = inner;
    }
    return json;
}

static json_t *parse_bytes(struct file_bytes bytes, struct error *err)
{
    json_t *json = json_parse(bytes.data, bytes.size, err);
    free(bytes.data);
    return unquote(json, err);
}

static void take_version(struct keras_source *source, const json_t *holder)
{
    if (!*source->version)
        TEXT_SET(source->version, json_text(holder, "keras_version", ""));
}

/* Keras 1 put them beside the config. */
static json_t *loose_compile_settings(const json_t *root)
{
    if (!json_member(root, "loss") && !json_member(root, "optimizer"))
        return NULL;
    return json_pack("{sO* sO* sO*}", "loss", json_member(root, "loss"), "optimizer",
                     json_member(root, "optimizer"), "loss_weights",
                     json_member(root, "loss_weights"));
}

/* get_config() gives a model's config without its class. */
static json_t *with_class(json_t *root, struct error *err)
{
    if (json_text(root, "class_name", NULL) && json_member(root, "config"))
        return json_copy(root);
    if (json_member(root, "node") || json_member(root, "graph_def")) {
        error_set(err, STATUS_BAD_INPUT,
                  "this is a graph model, which has no layers to train; give the Keras model that "
                  "it came from, or convert that with --output_format tfjs_layers_model");
    } else if (text_equal(json_text(root, "name", NULL), "Graph") && json_member(root, "nodes")) {
        error_set(err, STATUS_BAD_INPUT,
                  "this is a Graph model of Keras 0; rebuild it as keras.Model(inputs, outputs)");
    } else if (json_is_array(json_member(root, "layers")) ||
               json_member(json_array_get(root, 0), "class_name")) {
        return json_pack("{ss sO}", "class_name",
                         json_member(root, "output_layers") ? "Functional" : "Sequential", "config",
                         root);
    } else {
        error_set(err, STATUS_BAD_INPUT,
                  "this is not a Keras model; write one with model.save('model.keras') or "
                  "model.to_json()");
    }
    return NULL;
}

/* Finds the model within whatever surrounds it. Takes over `document`, which may be NULL. */
static bool take_document(json_t *document, struct keras_source *source, struct error *err)
{
    static const char *const wrappers[] = {"modelTopology", "model_topology", "model_config"};
    static const char *const keys[] = {"compile_config", "training_config", "trainingConfig"};
    json_t *root = json_incref(document);
    for (int i = 0; root && i <= COUNT_OF(wrappers); i++) {
        take_version(source, root);

        for (int k = 0; k < COUNT_OF(keys) && !source->compile; k++)
            if (json_object_size(json_member(root, keys[k])) > 0)
                source->compile = json_incref(json_member(root, keys[k]));
        json_t *inner = i < COUNT_OF(wrappers) ? json_member(root, wrappers[i]) : NULL;
        if (inner) {
            inner = unquote(json_incref(inner), err);
            json_decref(root);
            root = inner;
        }
    }
    source->manifest = json_incref(json_member(document, "weightsManifest"));
    source->model = root ? with_class(root, err) : NULL;
    if (!source->compile)
        source->compile = loose_compile_settings(root);
    json_object_del(source->model, "compile_config");
    json_decref(root);
    json_decref(document);
    return source->model != NULL;
}

static bool read_text(const char *path, struct keras_source *source, struct error *err)
{
    json_t *document = json_read_file(path, err);
    if (!document)
        return false;
    if (!take_document(unquote(document, err), source, err))
        return error_within(err, "%s", path);
    source->missing_shard = keras_find_shard(path, source->manifest, false);
    source->has_weights = json_array_size(source->manifest) > 0 && !source->missing_shard;
    char *present = source->missing_shard ? keras_find_shard(path, source->manifest, true) : NULL;
    bool ok = !present || error_input(err, "%s: the shard '%s' is beside it, but '%s' is missing",
                                      path, present, source->missing_shard);
    free(present);
    return ok;
}

static bool read_folder(const char *path, struct keras_source *source, struct error *err)
{
    struct error ignored;
    json_t *notes = json_read_file(file_within(path, "metadata.json").text, &ignored);
    take_version(source, notes);
    json_decref(notes);
    bool ok = read_text(file_within(path, "config.json").text, source, err);
    source->has_weights = folder_has(path, "model.weights.h5");
    return ok;
}

static bool read_archive(const char *path, struct keras_source *source, struct error *err)
{
    struct archive *archive = archive_open(path, err);
    struct file_bytes bytes;
    struct error ignored;
    if (archive && archive_read(archive, "metadata.json", MIB, &bytes, &ignored)) {
        json_t *notes = parse_bytes(bytes, &ignored);
        take_version(source, notes);
        json_decref(notes);
    }
    bool ok = archive && archive_read(archive, "config.json", JSON_MAX_BYTES, &bytes, err) &&
              take_document(parse_bytes(bytes, err), source, err);
    source->has_weights = ok && (archive_has(archive, "model.weights.h5") ||
                                 archive_has(archive, "model.weights.npz"));
    archive_close(archive);
    return ok || error_within(err, "%s", path);
}

static bool read_hdf5(const char *path, struct keras_source *source, struct error *err)
{
    hid_t file = hdf5_open(path, err);
    if (file < 0)
        return error_within(err, "%s", path);
    char *model = hdf5_read_text(file, "model_config");
    char *training = hdf5_read_text(file, "training_config");
    char *version = hdf5_read_text(file, "keras_version");
    source->has_weights = hdf5_has(file, "model_weights");
    H5Fclose(file);
    TEXT_SET(source->version, version ? version : "");
    bool ok = model || error_input_coded(err, "only_weights",
                                         "this HDF5 file holds no model, perhaps only weights");
    if (ok && training && *training) {
        source->compile = json_parse(training, strlen(training), err);
        ok = source->compile || error_within(err, "its training_config");
    }
    ok = ok && take_document(unquote(json_parse(model, strlen(model), err), err), source, err);
    free(model);
    free(training);
    free(version);
    return ok || error_within(err, "%s", path);
}

bool keras_source_read(const char *path, struct keras_source *source, struct error *err)
{
    static bool (*const readers[])(const char *, struct keras_source *,
                                   struct error *) = {[KERAS_TEXT] = read_text,
                                                      [KERAS_ARCHIVE] = read_archive,
                                                      [KERAS_FOLDER] = read_folder,
                                                      [KERAS_HDF5] = read_hdf5};
    *source = (struct keras_source){0};
    char *file = NULL;
    bool ok = keras_container_of(path, &source->container, &file, err) &&
              readers[source->container](file, source, err);
    free(file);
    return ok;
}

void keras_source_free(struct keras_source *source)
{
    json_decref(source->model);
    json_decref(source->compile);
    json_decref(source->manifest);
    free(source->missing_shard);
}
