/* HDF5 as h5py uses it. Files are never locked: locks fail or hang on some cluster file systems,
 * and nothing here writes in place. Nothing follows a link into another file. What is written
 * holds no times, so the same calls give the same bytes. */
#pragma once

#include "graph/shape.h"

#include <hdf5.h>

/* Each is negative on failure. The error does not name the file. */
hid_t hdf5_open(const char *path, struct error *err);
hid_t hdf5_create(const char *path);

bool hdf5_has(hid_t parent, const char *name);

/* A group or dataset, for H5Oclose. */
hid_t hdf5_open_object(hid_t parent, const char *name);

/* With the groups above it. */
bool hdf5_create_group(hid_t parent, const char *name);

/* An attribute's strings. Free them with hdf5_texts_free. */
struct hdf5_texts {
    char **items;
    int count;
};

/* Also joins NAME0, NAME1 and so on, into which Keras splits a long list. False if it is absent. */
bool hdf5_read_texts(hid_t object, const char *name, struct hdf5_texts *texts);
void hdf5_texts_free(struct hdf5_texts *texts);
bool hdf5_write_texts(hid_t object, const char *name, const struct hdf5_texts *texts);

/* An attribute of one string, which the caller frees, or NULL. */
char *hdf5_read_text(hid_t object, const char *name);
bool hdf5_write_text(hid_t object, const char *name, const char *text);

/* False unless this is an array of numbers that lies in the file itself. */
bool hdf5_array_shape(hid_t parent, const char *name, struct shape *shape);
/* A run of its elements, counted row by row. */
bool hdf5_read_run(hid_t parent, const char *name, size_t first, size_t count, float *values);
/* An array of one whole number, which a float might round. */
bool hdf5_read_count(hid_t parent, const char *name, int64_t *count);
bool hdf5_write_count(hid_t parent, const char *name, int64_t count);

/* The run that begins at 0 creates the array. */
bool hdf5_write_run(hid_t parent, const char *name, const struct shape *shape, hid_t type,
                    size_t first, size_t count, const float *values);
