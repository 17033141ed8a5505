/* Initial values of weights. */
#pragma once

#include "base/field.h"
#include "graph/shape.h"

struct initializer {
    /* With its parameters: "constant" (the value), "uniform" (least and most), "normal" and
     * "truncated_normal" (mean, and standard deviation before truncation at twice that),
     * "orthogonal" and "identity" (the gain). With "+forget" after the name, the second quarter is
     * ones: the forget gate of an LSTM. With "+cudnn" it is the sixth eighth, as that has two
     * biases. */
    char distribution[24];
    double parameters[2];
};

extern const struct field initializer_fields[];

/* Fills a weight, row by row. The values depend on the key alone. */
void initializer_fill(const struct initializer *initializer, const struct shape *shape,
                      uint64_t key, float *values);

/* The `count` values from `first` of those that initializer_fill gives, for weights that no
 * process holds whole. */
void initializer_fill_part(const struct initializer *initializer, const struct shape *shape,
                           uint64_t key, size_t first, size_t count, float *values);

/* Whether any part takes the time and memory of the whole weight, as of an orthogonal matrix. */
bool initializer_needs_whole(const struct initializer *initializer);
