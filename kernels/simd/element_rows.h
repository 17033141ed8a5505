/* Walks along one row of a tensor, in either layout. */
#pragma once

#include "kernels/simd/element.h"

struct row {
    size_t offset, step, length; /* the step goes from vector to vector */
};

INLINE struct row row_at(const struct rows *rows, size_t index)
{
    if (rows->pixels == 1)
        return (struct row){index * rows->length, LANES, rows->length};
    size_t pixel = index % rows->pixels;
    return (struct row){(index - pixel) * rows->length + pixel * LANES, rows->pixels * LANES,
                        rows->length};
}

/* One vector of a row: where it lies in the tensor and along the row. */
struct spot {
    size_t at, along, width;
};

INLINE vec spot_load(const float *tensor, struct spot spot)
{
    return vec_load(tensor + spot.at, spot.width);
}

/* `value` in the row's own lanes, and `fill` in those past its end. */
INLINE vec spot_fill(struct spot spot, vec value, float fill)
{
    if (spot.width == LANES)
        return value;
    return vec_select(vec_lanes() < (int32_t)spot.width, value, vec_all(fill));
}

/* Runs the statements for each `spot` of a row. They are compiled twice, so that whole vectors have
 * a constant width. */
#define FOR_EACH_SPOT(row, ...)                                                                    \
    do {                                                                                           \
        struct spot spot = {(row).offset, 0, LANES};                                               \
        for (; spot.along + LANES <= (row).length; spot.along += LANES, spot.at += (row).step) {   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        spot.width = (row).length % LANES;                                                         \
        if (spot.width) {                                                                          \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

INLINE float row_sum(struct row row, const float *tensor)
{
    vec sum = {0};
    FOR_EACH_SPOT(row, sum += spot_load(tensor, spot));
    return vec_sum(sum);
}
