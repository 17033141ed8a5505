/* The files that Keras saves a model in, and what hpf keeps of them to write them again. */
#pragma once

#include "base/file.h"
#include "base/json.h"

enum keras_container {
    KERAS_TEXT,    /* JSON, or anything unknown */
    KERAS_ARCHIVE, /* .keras */
    KERAS_FOLDER,  /* the same unpacked */
    KERAS_HDF5,
};

/* By content, whatever the name. For a folder that holds a TensorFlow.js model, `*file` is that
 * model's JSON; otherwise it is `path`. The caller frees it. */
bool keras_container_of(const char *path, enum keras_container *container, char **file,
                        struct error *err);

struct keras_source {
    json_t *model;    /* with a class name and a config */
    json_t *compile;  /* compile_config, training_config or NULL */
    json_t *manifest; /* of a TensorFlow.js model's weights, or NULL */
    char version[32]; /* of Keras, or empty */
    enum keras_container container;
    bool has_weights;
    char *missing_shard; /* or NULL */
};

/* Free the source even on failure. */
bool keras_source_read(const char *path, struct keras_source *source, struct error *err);
void keras_source_free(struct keras_source *source);

/* The first of a manifest's files that is not beside `path`, for the caller to free, or NULL. */
char *keras_missing_shard(const char *path, const json_t *manifest);

/* The file of that name in the folder of `path`, or NULL for a name that leads elsewhere. */
char *keras_path_beside(const char *path, const char *name);

/* What writing a whole model needs besides its weights. The model stays text, since parsing the
 * largest takes more memory than a rank has planned for. */
struct keras_kept {
    json_t *notes;   /* the compile settings and version, and why a format cannot be written */
    char *model;     /* as it came */
    char *converted; /* for .keras files, where that would not do; or NULL */
};

/* Packs them small. */
struct file_bytes keras_kept_pack(const struct keras_kept *kept);

/* Leaves the texts out unless `whole`. Free the result even on failure. */
bool keras_kept_unpack(const struct file_bytes *packed, bool whole, struct keras_kept *kept,
                       struct error *err);
void keras_kept_free(struct keras_kept *kept);
