/* The arrays of a data set, and the readers that find them. A reader opens each array and reads
 * its header. For each split it gives an array for every port that is read, or none. Whatever it
 * opened is released by source_free, also after a failure. */
#pragma once

#include "base/text.h"
#include "data/common/crew.h"
#include "data/formats/array.h"

struct data_source {
    const struct dataset_request *request;
    const struct crew *crew;
    struct data_array *arrays[SPLIT_COUNT]; /* one for each port */
    struct archive *archive;                /* which the arrays' streams may read */
    enum split named; /* the split that the path singles out, or SPLIT_COUNT */
    char **class_names;
    int class_count;
    struct text notes; /* for the user, each ending its line */
};

void source_start(struct data_source *source, const struct dataset_request *request,
                  const struct crew *crew);
void source_free(struct data_source *source);

/* Collective. Finds out what the request's path is, and runs its reader. */
bool source_open(struct data_source *source, struct error *err);

/* Fails unless the model has one input and one output, which is all that `format` can feed. */
bool source_check_one_pair(const struct data_source *source, const char *format, struct error *err);

/* The folder that `path` is or lies in, which the caller frees. `*name` is NULL for a folder. */
char *source_folder(const char *path, const char **name);

/* The readers. A path is a folder, or a file in it that singles out a set
 * or a split. Each has_file is dataset_has_file for its format. */
bool idx_recognizes(const char *name);
bool idx_has_file(const char *data_path, const char *path);
bool idx_open(const char *path, struct data_source *source, struct error *err);

bool cifar_recognizes(const char *name);
bool cifar_has_file(const char *data_path, const char *path);
bool cifar_open(const char *path, struct data_source *source, struct error *err);

bool numpy_recognizes(const char *name);
bool numpy_has_file(const char *data_path, const char *path);
bool numpy_open_files(const char *path, struct data_source *source, struct error *err);
bool numpy_open_archive(const char *path, struct data_source *source, struct error *err);

bool image_folder_has_file(const char *data_path, const char *path);
bool image_folder_takes_for_class(const char *data_path, const char *path);
/* Collective. */
bool image_folder_open(const char *path, struct data_source *source, struct error *err);

/* A few random samples that suit each needed port. */
void synthetic_open(struct data_source *source);

/* Reads the header of NumPy's .npy format from the array's stream. */
bool npy_read_header(struct data_array *array, struct error *err);
