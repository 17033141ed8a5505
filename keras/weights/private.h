/* Shared by the readers and writers of weights files. A reader lists a file's arrays and decides
 * which belong to which weight; file.c then reads all formats alike. */
#pragma once

#include "keras/hdf5_file.h"
#include "keras/keep.h"
#include "keras/places.h"
#include "keras/source.h"
#include "keras/weights/file.h"

#include <stdio.h>

struct saved_array {
    char *name; /* within its HDF5 file, or in the manifest */
    struct shape shape;
    int file; /* among the HDF5 files, or the manifest's group */
    int twin; /* an earlier array that is written with the same values, from 1 */

    /* In a manifest: where it lies in its group's bytes, and how it is stored. */
    size_t offset;
    const json_t *entry;
};

/* Where a weight is. Keras 1 kept each gate of a recurrent layer in an array of its own. */
struct weight_place {
    int arrays[4], count;
    int order[SHAPE_MAX_RANK]; /* the array's axis for each of the weight's, if `reordered` */
    bool reordered;
    bool flipped; /* Theano's convolutions mirror their kernels */
};

enum weights_format { FORMAT_KERAS_3, FORMAT_ARCHIVE, FORMAT_FOLDER, FORMAT_KERAS_2, FORMAT_TFJS };

enum { MOST_STATES = 3 };

struct keras_weights {
    struct weights_file common;
    const struct graph *graph;
    struct keras_places keys;
    char *path;
    hid_t *ids;
    int id_count;
    struct saved_array *arrays;
    int array_count;
    struct weight_place *places; /* for each original weight */
    json_t *manifest;
    bool keras_1, theano;
    int (*slots)[MOST_STATES]; /* for each original weight, the arrays of the optimizer's state */
    float *whole;              /* a weight that is stored in another order, while it is read */

    /* Writing. */
    enum weights_format format;
    struct keras_kept kept;
    char *draft;
    FILE *shard;
};

#define CLASS_NAMES_ATTRIBUTE "hpf_class_names"

/* file.c. Even on failure the caller closes the file. */
bool weights_start(const struct graph *graph, struct keras_weights **file, struct error *err);

/* state.c. Naming writes all of the state but the arrays that hpf's optimizer keeps. */
void weights_find_state(struct weights_file *common, const struct optimizer *own);
bool weights_name_state(struct keras_weights *file, const struct optimizer_state *state);

/* target.c */
bool weights_would_be_replaced(const struct weights_file *common, const char *path);

/* write.c */

bool weights_write(struct weights_file *common, struct weight_slice slice, const float *values,
                   struct error *err);
bool weights_publish(struct weights_file *common, struct error *err);

bool weights_format_of(const char *path, enum weights_format *format, struct error *err);

/* The file that holds the arrays, unless they go into an archive. The caller frees its name. */
char *weights_path(const char *path, enum weights_format format);

/* match.c */

int weights_add_array(struct keras_weights *file, const char *name, struct shape shape, int source);

/* Lists the weights in the order of the file's layers: with `copies` all of them, else the first
 * copy of each. The caller frees the list. */
int *weights_by_layer(const struct keras_weights *file, bool copies, int *count);

/* Versions differ in axes of length 1, which leave the elements' order alone. */
bool weights_same_layout(const struct shape *a, const struct shape *b);

/* Gives a weight its array, if the shapes agree. */
bool weights_place(struct keras_weights *file, int weight, int array, struct error *err);

/* Matches a run of arrays to the weights of whole layers: one to one in the order given, or by the
 * layers' names within the arrays' names. */
bool weights_match_in_order(struct keras_weights *file, const int *weights, int weight_count,
                            int first_array, int array_count, struct error *err);
bool weights_match_by_name(struct keras_weights *file, const int *weights, int weight_count,
                           int first_array, int array_count, struct error *err);

/* keras2.c. Naming lists the arrays that will be written, with their groups. */
bool weights_match_keras_2(struct keras_weights *file, struct error *err);
bool weights_name_keras_2(struct keras_weights *file);

/* keras3.c */
bool weights_match_keras_3(struct keras_weights *file, struct error *err);
bool weights_name_keras_3(struct keras_weights *file);
bool weights_alias_keras_3(const struct keras_weights *file);

/* tfjs.c. With `plain`, the arrays are laid out as one group of floats, for writing. */
bool weights_match_tfjs(struct keras_weights *file, bool plain, struct error *err);
bool weights_read_tfjs(const struct keras_weights *file, const struct saved_array *array,
                       size_t first, size_t count, float *values);
json_t *weights_tfjs_manifest(const struct keras_weights *file, const char *shard);
