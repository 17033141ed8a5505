/* An array of samples, kept in its file's element type. A format's reader opens the stream and
 * fills in the header, so that shapes can be checked before anything large is read. */
#pragma once

#include "data/common/request.h"
#include "data/common/stream.h"
#include "data/formats/dtype.h"

enum { ARRAY_MAX_PARTS = 5 };

/* Consecutive samples. */
struct array_part {
    struct blob blob;
    int64_t samples;
    char *path; /* for messages, where the array's name does not give the file */
};

struct data_array {
    char *name; /* for messages: the file, and the key within it. NULL if the array is absent */
    const struct dtype *type;
    bool big_endian, fortran_order;
    bool planar;        /* `dims` has the channels last, but they are stored one after another */
    bool holds_classes; /* the format says so, whatever the loss */
    bool is_generic;    /* the format is for any numbers, so bytes need not be pixels */
    int64_t samples;
    struct dims dims;

    struct stream stream; /* until the array is loaded */
    struct array_part parts[ARRAY_MAX_PARTS];
    int part_count;
    size_t stride; /* in bytes, from one sample to the next */
    bool has_crc;  /* that nothing has verified yet */
    uint32_t crc;  /* of all the samples. The survey finds it, if the file does not give it */

    struct image_list *images; /* in place of parts: a file for each sample */
};

/* Takes the file's dimensions, of which the first counts samples, once the type is set and the
 * stream is at the first element. Fails if the stream is too short for them. */
bool array_set_shape(struct data_array *array, const int64_t *dims, int count, struct error *err);

/* An array in memory, which takes over `name` and `elements`. */
struct data_array array_adopt(char *name, const struct dtype *type, int64_t samples,
                              struct dims dims, void *elements);

size_t array_sample_bytes(const struct data_array *array);
bool array_holds_bytes(const struct data_array *array);

/* Maps a loaded array's first samples, as far as `*room_bytes` go, and takes them from those. */
void array_map(struct data_array *array, size_t *room_bytes);

/* Samples of a loaded array, as they are stored. */
bool array_read(const struct data_array *array, int64_t first, int64_t count, void *bytes,
                struct error *err);

/* A run of one sample's elements, likewise. */
bool array_read_run(const struct data_array *array, int64_t sample, struct data_run run,
                    void *bytes, struct error *err);

/* Stored elements as floats: of a planar array, one whole sample. It may change `bytes`. */
void array_convert(const struct data_array *array, void *bytes, size_t count, float divisor,
                   float *values);

/* Brings a run of a sample's elements into the page cache, or all of an image. */
void array_warm(const struct data_array *array, int64_t sample, struct data_run run);

void array_free(struct data_array *array);
