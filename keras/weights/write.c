/* Writing weights, and whole models with the config that keras/keep.c kept. */
#include "base/archive.h"
#include "keras/weights/private.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool weights_format_of(const char *path, enum weights_format *format, struct error *err)
{
    static const struct {
        const char *ending;
        enum weights_format format;
    } endings[] = {{".weights.h5", FORMAT_KERAS_3}, {".keras", FORMAT_ARCHIVE},
                   {".h5", FORMAT_KERAS_2},         {".hdf5", FORMAT_KERAS_2},
                   {".json", FORMAT_TFJS},          {"/", FORMAT_FOLDER}};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(path, endings[i].ending)) {
            *format = endings[i].format;
            return true;
        }
    return error_input(err,
                       "cannot save to %s: the name must end in .weights.h5 for the weights, or in "
                       ".keras, .h5, .hpf or / for the whole model",
                       path);
}

/* Free `kept` even on failure. */
static bool prepare(const char *path, const struct file_bytes *config, bool whole,
                    enum weights_format *format, struct keras_kept *kept, struct error *err)
{
    *kept = (struct keras_kept){0};
    if (!weights_format_of(path, format, err))
        return false;
    struct error no_config;
    if (*format == FORMAT_KERAS_3) { /* of which the notes only say which Keras will read it */
        keras_kept_unpack(config, false, kept, &no_config);
        return true;
    }
    if (!keras_kept_unpack(config, whole, kept, err))
        return error_within(err, "cannot save to %s", path);
    bool newer = *format == FORMAT_ARCHIVE || *format == FORMAT_FOLDER;
    const char *refusal = json_text(kept->notes, newer ? "no_keras" : "no_h5", NULL);
    if (*format == FORMAT_TFJS && json_array_size(json_member(kept->notes, "manifest")) == 0)
        refusal = "only a model that came from TensorFlow.js is saved for it";
    return !refusal || error_input(err, "cannot save to %s: %s; save to NAME%s", path, refusal,
                                   json_member(kept->notes, "no_h5") ? ".weights.h5" : ".h5");
}

bool keras_weights_check_name(const char *path, const struct graph *graph,
                              const struct file_bytes *config, struct error *err)
{
    enum weights_format format = FORMAT_KERAS_3;
    struct keras_kept kept = {0};
    struct keras_places places;
    bool ok =
        (keras_places_read(graph, &places, err) || error_within(err, "cannot save to %s", path)) &&
        prepare(path, config, false, &format, &kept, err);
    keras_places_free(&places);
    keras_kept_free(&kept);
    return ok;
}

static bool write_failed(const struct keras_weights *file, struct error *err)
{
    return error_failed(err, "cannot write %s; check the free space and your quota", file->path);
}

char *weights_path(const char *path, enum weights_format format)
{
    if (format == FORMAT_TFJS)
        return text_format("%.*s.weights.bin", (int)(strlen(path) - strlen(".json")), path);
    return text_format(format == FORMAT_FOLDER ? "%smodel.weights.h5" : "%s", path);
}

static bool write_attribute(const struct keras_weights *file, const char *name, const json_t *value)
{
    char *text = json_dumps(value, JSON_ENSURE_ASCII);
    bool ok = !text || hdf5_write_text(file->ids[0], name, text);
    free(text);
    return ok;
}

static bool start_draft(struct keras_weights *file, const struct optimizer_state *state,
                        struct error *err)
{
    if (state)
        keras_kept_set_optimizer(&file->kept, &state->optimizer, state->steps);
    if (file->format == FORMAT_TFJS) {
        file->manifest = json_incref(json_member(file->kept.notes, "manifest"));
        file->shard = fopen(file->draft, "wb");
        return weights_match_tfjs(file, true, err) && (file->shard || write_failed(file, err));
    }
    hid_t id = hdf5_create(file->draft);
    if (id >= 0)
        *APPEND(file->ids, file->id_count) = id;
    bool ok = id >= 0;
    if (file->format == FORMAT_KERAS_2)
        ok = ok && weights_name_keras_2(file) &&
             hdf5_write_text(id, "model_config", file->kept.model) &&
             write_attribute(file, "training_config",
                             json_member(file->kept.notes, "training_config"));
    else
        ok = ok && weights_name_keras_3(file);
    return (ok && (!state || weights_name_state(file, state))) || write_failed(file, err);
}

struct weights_file *keras_weights_create(const char *path, const struct graph *graph,
                                          const struct file_bytes *config, const char *class_names,
                                          const struct optimizer_state *state, struct error *err)
{
    struct keras_weights *file = NULL;
    bool ok = weights_start(graph, &file, err) &&
              prepare(path, config, true, &file->format, &file->kept, err) &&
              (file->format != FORMAT_FOLDER || file_make_folder(path, err));
    file->path = heap_string(path);
    char *target = weights_path(file->path, file->format);
    file->draft = ok ? file_create_beside(target, "draft", err) : NULL;
    free(target);
    if (file->draft && start_draft(file, state, err) &&
        (!*class_names || !file->id_count ||
         hdf5_write_text(file->ids[0], CLASS_NAMES_ATTRIBUTE, class_names) ||
         write_failed(file, err)))
        return &file->common;
    weights_file_close(&file->common);
    return NULL;
}

static bool write_values(const struct keras_weights *file, struct weight_slice slice,
                         const float *values)
{
    const struct saved_array *array = &file->arrays[file->places[slice.weight].arrays[0]];
    /* Normalization counts the samples that it was adapted to. */
    bool counts = text_equal(file->graph->weights[slice.weight].name, "count");
    off_t at = (off_t)(array->offset + slice.first * sizeof(float));
    if (file->shard)
        return fseeko(file->shard, at, SEEK_SET) == 0 &&
               fwrite(values, sizeof(float), slice.count, file->shard) == slice.count;
    bool ok = true;
    for (; ok && array; array = array->twin ? &file->arrays[array->twin - 1] : NULL)
        ok = hdf5_write_run(file->ids[0], array->name, &array->shape,
                            counts ? H5T_STD_I64LE : H5T_IEEE_F32LE, slice.first, slice.count,
                            values);
    return ok;
}

static bool write_state(const struct keras_weights *file, struct weight_slice slice,
                        const float *values)
{
    const struct saved_array *array = &file->arrays[file->slots[slice.weight][slice.array - 1]];
    float *stored = NEW(float, slice.count);
    for (size_t i = 0; i < slice.count; i++)
        stored[i] = values[i] + (float)file->common.state.optimizer.initial_accumulator;
    bool ok = hdf5_write_run(file->ids[0], array->name, &array->shape, H5T_IEEE_F32LE, slice.first,
                             slice.count, stored);
    free(stored);
    return ok;
}

bool weights_write(struct weights_file *common, struct weight_slice slice, const float *values,
                   struct error *err)
{
    const struct keras_weights *file = (struct keras_weights *)common;
    return (slice.array ? write_state : write_values)(file, slice, values) ||
           write_failed(file, err);
}

/* The model's JSON with more members, which this takes over. */
static char *model_with(const char *model, json_t *members)
{
    char *more = json_dumps(members, JSON_ENSURE_ASCII);
    char *text = json_object_size(members) > 0
                     ? text_format("%.*s, %s", (int)strlen(model) - 1, model, more + 1)
                     : heap_string(model);
    free(more);
    json_decref(members);
    return text;
}

/* A date would make equal models differ, but Keras's file editor needs the key. */
static char *metadata_text(const struct keras_kept *kept)
{
    json_t *metadata = json_pack("{ss ss}", "keras_version",
                                 kept->converted ? "3.0.0" : json_text(kept->notes, "version", ""),
                                 "date_saved", "not recorded");
    char *text = json_dumps(metadata, JSON_ENSURE_ASCII);
    json_decref(metadata);
    return text;
}

static bool publish_members(struct keras_weights *file, const struct archive_entry *members,
                            int count, struct error *err)
{
    if (file->format == FORMAT_FOLDER) {
        bool ok = true;
        for (int i = 0; ok && i < count; i++) {
            char *path = text_format("%s%s", file->path, members[i].name);
            ok = members[i].text ? file_write(path, members[i].text, err)
                                 : file_publish(members[i].path, path, err);
            free(path);
        }
        return ok;
    }
    char *draft = file_create_beside(file->path, "draft", err);
    bool ok = draft && (archive_write(draft, members, count) ? file_publish(draft, file->path, err)
                                                             : write_failed(file, err));
    if (draft && !ok)
        unlink(draft);
    free(draft);
    return ok;
}

static bool publish_keras(struct keras_weights *file, struct error *err)
{
    const json_t *notes = file->kept.notes;
    char *config = model_with(file->kept.converted ? file->kept.converted : file->kept.model,
                              json_pack("{sO* sO*}", "module", json_member(notes, "module"),
                                        "compile_config", json_member(notes, "compile_config")));
    char *metadata = metadata_text(&file->kept);
    const struct archive_entry members[] = {{"metadata.json", metadata},
                                            {"config.json", config},
                                            {"model.weights.h5", NULL, file->draft}};
    bool ok = publish_members(file, members, COUNT_OF(members), err);
    free(config);
    free(metadata);
    return ok;
}

static bool publish_tfjs(struct keras_weights *file, struct error *err)
{
    bool closed = fclose(file->shard) == 0;
    file->shard = NULL;
    char *shard = weights_path(file->path, file->format);
    const char *slash = strrchr(shard, '/');
    json_t *rest =
        json_pack("{ss ss sO* so*}", "format", "layers-model", "generatedBy", "hpf",
                  "trainingConfig", json_member(file->kept.notes, "training_config"),
                  "weightsManifest", weights_tfjs_manifest(file, slash ? slash + 1 : shard));
    char *more = json_dumps(rest, JSON_ENSURE_ASCII);
    char *text = text_format("{\"modelTopology\": %s, %s\n", file->kept.model, more + 1);
    bool ok = (closed || write_failed(file, err)) && file_publish(file->draft, shard, err) &&
              file_write(file->path, text, err);
    json_decref(rest);
    free(more);
    free(text);
    free(shard);
    return ok;
}

bool weights_publish(struct weights_file *common, struct error *err)
{
    struct keras_weights *file = (struct keras_weights *)common;
    if (file->format == FORMAT_TFJS)
        return publish_tfjs(file, err);
    bool ok = file->format == FORMAT_KERAS_2 || weights_alias_keras_3(file);
    ok &= H5Fclose(file->ids[--file->id_count]) >= 0;
    if (!ok)
        return write_failed(file, err);
    return file->format == FORMAT_ARCHIVE || file->format == FORMAT_FOLDER
               ? publish_keras(file, err)
               : file_publish(file->draft, file->path, err);
}
