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
#define SHAPE(...)                                                                                 \
    {                                                                                              \
        COUNT_OF(((const int[]){__VA_ARGS__})), (const int[])                                      \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* The list ends at a NULL key. */
const char *stored_npz(const struct stored *arrays, bool compressed);
#define NPZ(...) stored_npz((const struct stored[]){__VA_ARGS__, {NULL}}, true)

/* Writes folder/key, gzipped if the key ends in .gz, and returns its path. */
const char *stored_idx(const char *folder, uint8_t type, const struct stored *array);

/* The file as it is on disk. The caller frees the data. */
struct file_bytes stored_bytes(const char *path);

/* Asks for both inputs and class numbers. */
struct dataset_request request_for(struct sample_shape input, struct sample_shape output);
#define REQUEST(input, output) request_for((struct sample_shape)input, (struct sample_shape)output)

struct dataset *must_open(const char *path, struct dataset_request request);

/* The message has `words`, and names the file. */
void assert_data_refused(const char *path, struct dataset_request request, const char *words);

typedef void sample_reader(const struct dataset *, enum split, int64_t, float *);
void assert_sample(sample_reader *read, const struct dataset *dataset, enum split split,
                   int64_t sample, const float *expected, size_t size);
#define assert_input(dataset, split, sample, ...)                                                  \
    assert_sample(dataset_input, dataset, split, sample, ELEMENTS(float, __VA_ARGS__))
#define assert_target(dataset, split, sample, ...)                                                 \
    assert_sample(dataset_target, dataset, split, sample, ELEMENTS(float, __VA_ARGS__))
