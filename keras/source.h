/* Finds the model in any of the files that Keras saves it in. */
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

/* The first of a manifest's files that is, or is not, beside `path`. The caller frees it. */
char *keras_find_shard(const char *path, const json_t *manifest, bool present);

/* The file of that name in the folder of `path`, or NULL for a name that leads elsewhere. */
char *keras_path_beside(const char *path, const char *name);
