/* An array of samples, kept in its file's element type. A format's reader opens the stream and
 * fills in the header, so that shapes can be checked before anything large is loaded. */
#pragma once

#include "data/element.h"
#include "data/stream.h"

enum { ARRAY_MAX_RANK = 8 };

struct array {
    char *name; /* for messages: the file, and the key within it. NULL if the array is absent */
    struct stream stream;

    const struct element_type *type;
    bool big_endian, fortran_order;
    int64_t samples;
    int rank; /* of one sample */
    int64_t dims[ARRAY_MAX_RANK];

    void *elements; /* in C order and this machine's byte order, or NULL until loaded */
};

/* Takes the file's dimensions, of which the first counts samples, once the type is set and the
 * stream is at the first element. Fails if the stream is too short for them. */
bool array_set_shape(struct array *array, const int64_t *dims, int count, struct error *err);

/* A loaded array of flat samples, which takes over `elements`. */
struct array array_adopt(const struct element_type *type, int64_t samples, size_t width,
                         void *elements);

size_t array_sample_elements(const struct array *array);
bool array_holds_bytes(const struct array *array);

bool array_load(struct array *array, struct error *err);

/* One element of a loaded array, counted across samples. */
double array_value(const struct array *array, size_t index);

void array_sample(const struct array *array, int64_t sample, float divisor, float *values);

void array_free(struct array *array);
