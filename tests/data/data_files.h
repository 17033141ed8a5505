/* Writes data files for tests, and opens them. Paths are in the scratch folder. */
#pragma once

#include "base/file.h"
#include "data/dataset.h"
#include "tests/testing.h"

/* A member of an .npz file, or an IDX file. */
struct stored {
    const char *key, *dtype; /* "x_train", "<f4" */
    const char *shape;       /* "2, 3" */
    const void *bytes;
    size_t size;
    bool fortran_order;
    int version; /* of the .npy format, or 0 for 1 */
};

#define ELEMENTS(type, ...) (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__})
#define SHAPE(...) ((struct dims){COUNT_OF(((const int[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The list ends at a NULL key. */
const char *stored_npz(const struct stored *arrays, bool compressed);
#define NPZ(...) stored_npz((const struct stored[]){__VA_ARGS__, {NULL}}, true)

/* Writes folder/key.npy, and returns its path. */
const char *stored_npy(const char *folder, const struct stored *array);

/* Writes folder/key, gzipped if the key ends in .gz, and returns its path. */
const char *stored_idx(const char *folder, uint8_t type, const struct stored *array);

/* The file as it is on disk. The caller frees the data. */
struct file_bytes stored_bytes(const char *path);

/* A request with room for its ports, so that it can be passed by value. */
struct asking {
    struct dataset_request request;
    struct data_port ports[4];
};

/* To train a classifier that takes class numbers. */
struct asking asking_for(struct dims input, struct dims output);

/* `held_bytes` decides whether arrays are held in memory or read from files. */
struct dataset *try_open(const char *path, struct asking asking, size_t held_bytes,
                         struct error *err);

/* From now on no system call gets a byte of the array. */
struct data_array;
void close_descriptors(const struct data_array *array);

/* These try both, which must agree. So must mapped files, without a system call. The result reads
 * from files that are not mapped. */
struct dataset *must_open(const char *path, struct asking asking);

/* The message has `words`, and names the file. */
void assert_data_refused(const char *path, struct asking asking, const char *words);

void assert_described(const struct dataset *dataset, const char *words);

void read_sample(const struct dataset *dataset, int port, struct pick pick, float *values);
void assert_sample(const struct dataset *dataset, int port, struct pick pick, const float *expected,
                   size_t size);
#define assert_port(dataset, port, split, sample, ...)                                             \
    assert_sample(dataset, port, (struct pick){split, sample}, ELEMENTS(float, __VA_ARGS__))
#define assert_input(dataset, ...) assert_port(dataset, 0, __VA_ARGS__)
#define assert_target(dataset, ...) assert_port(dataset, 1, __VA_ARGS__)
