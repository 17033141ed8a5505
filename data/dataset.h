/* A data set, checked against a model and read by sample index. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum split { SPLIT_TRAIN, SPLIT_TEST, SPLIT_COUNT, SPLIT_VALIDATION };
enum byte_scaling { SCALE_BYTES_AUTO, SCALE_BYTES_NEVER };

/* One sample of what the model takes or gives, channels last. */
struct sample_shape {
    int rank;
    const int *dims;
};

struct dataset_request {
    struct sample_shape input;
    struct sample_shape output; /* the last dimension counts the classes */
    bool one_hot;               /* the loss takes distributions, not class numbers */
    enum byte_scaling scaling;
    /* What this process will fetch. The rest is checked from its header alone, and not loaded. */
    bool needs_inputs, needs_targets;
};

struct dataset;

/* `path` is an .npz file, a folder of IDX files or one file of such a folder. Data that does not
 * fit the request is bad input. */
struct dataset *dataset_open(const char *path, const struct dataset_request *request,
                             struct error *err);

/* `samples` random training samples for benchmarks, as bytes and class numbers. It holds only a
 * few distinct ones, so it takes next to no memory. */
struct dataset *dataset_synthetic(const struct dataset_request *request, int64_t samples);

/* Accepts NULL. */
void dataset_close(struct dataset *dataset);

/* Zero where there is no test set. */
int64_t dataset_samples(const struct dataset *dataset, enum split split);

/* Whether inputs are bytes that dataset_input divides by 255. */
bool dataset_scales_bytes(const struct dataset *dataset);

/* One sample as floats. A target is a class number for each output row, or a distribution if the
 * request says `one_hot`, whichever the file holds. These never allocate or fail. */
void dataset_input(const struct dataset *dataset, enum split split, int64_t sample, float *values);
void dataset_target(const struct dataset *dataset, enum split split, int64_t sample, float *values);
