/* What hpf keeps of a model's file to write it again: the config and the compile settings, in the
 * forms that .keras and .h5 files want. Databases store the packed form. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "graph/recipe.h"

/* The model stays text, since parsing the
 * largest takes more memory than a rank has planned for. */
struct keras_kept {
    json_t *notes;   /* the compile settings and version, and why a format cannot be written */
    char *model;     /* as it came */
    char *converted; /* for .keras files, where that would not do; or NULL */
};

/* Where the compile settings name another optimizer, puts this one in its place. A schedule that
 * Keras lacks becomes the rate of `step`. */
void keras_kept_set_optimizer(struct keras_kept *kept, const struct optimizer *optimizer,
                              int64_t step);

/* Packs them small. */
struct file_bytes keras_kept_pack(const struct keras_kept *kept);

/* Leaves the texts out unless `whole`. Free the result even on failure. */
bool keras_kept_unpack(const struct file_bytes *packed, bool whole, struct keras_kept *kept,
                       struct error *err);
void keras_kept_free(struct keras_kept *kept);
