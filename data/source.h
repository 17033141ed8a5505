/* The arrays of a data set, and the readers that find them. A reader opens each array and reads
 * its header. It gives both training arrays, and both test arrays or neither. Whatever it opened
 * is the caller's to release, also after a failure. */
#pragma once

#include "data/array.h"
#include "data/dataset.h"

enum role { ROLE_INPUTS, ROLE_LABELS, ROLE_COUNT };

struct source {
    struct array arrays[SPLIT_COUNT][ROLE_COUNT];
    struct zip *archive; /* which the arrays' streams read, or NULL */
};

/* `path` is a folder, or a file in it whose name picks one of the folder's sets. */
bool idx_open(const char *path, struct source *source, struct error *err);

bool npz_open(const char *path, struct source *source, struct error *err);

/* Reads the header of NumPy's .npy format from the array's stream. */
bool npy_read_header(struct array *array, struct error *err);
