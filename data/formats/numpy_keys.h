/* How the names of NumPy arrays say what they are for. */
#pragma once

#include "data/common/entries.h"
#include "data/common/request.h"

/* What a key such as "x_train_1", "X_test" or "val_labels" says. */
struct key_parts {
    bool is_target, is_weight; /* a weight is a target too */
    bool numbered;
    enum split split; /* SPLIT_COUNT if it names none */
    int64_t index;
    int distance; /* from the usual spelling: the nearest key wins */
};

/* False for a key that has no such meaning. */
bool numpy_parse_key(const char *key, struct key_parts *parts);
/* Whether a file's name is such a key and ".npy". */
bool numpy_is_array_name(const char *name);

/* The caller frees the key. NULL unless the name ends in .npy, or the entry is one of a folder's
 * arrays. */
char *numpy_key_of(const char *name);
char *numpy_key_of_entry(const struct folder_entry *entry);
