/* Walks along one row of a tensor, in either layout. */
#pragma once

#include "kernels/simd/element.h"
#include "kernels/simd/sums.h"

struct row {
    size_t offset, step, length; /* the step goes from vector to vector */
    size_t start;                /* of a piece, along its whole row */
};

INLINE struct row row_at(const struct rows *rows, size_t index)
{
    if (rows->pixels == 1)
        return (struct row){index * rows->length, LANES, rows->length};
    size_t pixel = index % rows->pixels;
    return (struct row){(index - pixel) * rows->length + pixel * LANES, rows->pixels * LANES,
                        rows->length};
}

INLINE struct row row_piece(struct row row, int pieces, int piece)
{
    int64_t vectors = (int64_t)((row.length + LANES - 1) / LANES);
    size_t first = (size_t)share_begin(vectors, pieces, piece);
    size_t end = MIN((size_t)share_begin(vectors, pieces, piece + 1) * LANES, row.length);
    return (struct row){row.offset + first * row.step, row.step, end - MIN(first * LANES, end),
                        first * LANES};
}

INLINE float sum_of_pieces(const float *sums, int pieces)
{
    double total = 0;
    for (int piece = 0; piece < pieces; piece++)
        total += sums[piece];
    return (float)total;
}

/* Runs the statement for each `piece` of a row, number `p`, on the threads of the enclosing
 * parallel region, which then wait for each other. */
#define FOR_EACH_PIECE(row, pieces, ...)                                                           \
    _Pragma("omp for schedule(static)") for (int p = 0; p < (pieces); p++)                         \
    {                                                                                              \
        struct row piece = row_piece(row, pieces, p);                                              \
        __VA_ARGS__;                                                                               \
    }

/* One vector of a row: where it lies in the tensor and along the row. */
struct row_position {
    size_t at, along, width;
};

INLINE vec row_load(const float *tensor, struct row_position position)
{
    return vec_load(tensor + position.at, position.width);
}

/* `value` in the row's own lanes, and `fill` in those past its end. */
INLINE vec row_fill(struct row_position position, vec value, float fill)
{
    if (position.width == LANES)
        return value;
    return vec_select(vec_lanes() < (int32_t)position.width, value, vec_all(fill));
}

/* Runs the statements at the `position` of each vector of a row. They are compiled twice, so that
 * whole vectors have a constant width. */
#define FOR_EACH_VECTOR(row, ...)                                                                  \
    do {                                                                                           \
        struct row_position position = {(row).offset, 0, LANES};                                   \
        for (; position.along + LANES <= (row).length;                                             \
             position.along += LANES, position.at += (row).step) {                                 \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        position.width = (row).length % LANES;                                                     \
        if (position.width) {                                                                      \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Two sums along a row. */
struct row_sums {
    vec first, second;
};

INLINE void row_sums_restart(struct row_sums *sums, vec_double totals[2])
{
    total_add(&totals[0], sums->first);
    total_add(&totals[1], sums->second);
    sums->first = sums->second = (vec){0};
}

/* As FOR_EACH_VECTOR, for statements that add to `sums.first` or `sums.second`, which it declares.
 * Each lane of those ends with its sum over the row. Most rows are one run, and pay one test. */
#define SUM_OVER_VECTORS(sums, row, ...)                                                           \
    struct row_sums sums = {0};                                                                    \
    do {                                                                                           \
        if (__builtin_expect((row).length <= SUM_RUN * LANES, 1)) {                                \
            FOR_EACH_VECTOR(row, __VA_ARGS__);                                                     \
            break;                                                                                 \
        }                                                                                          \
        vec_double totals[2] = {0};                                                                \
        FOR_EACH_VECTOR(row, {                                                                     \
            if (position.along % (SUM_RUN * LANES) == 0)                                           \
                row_sums_restart(&(sums), totals);                                                 \
            __VA_ARGS__;                                                                           \
        });                                                                                        \
        row_sums_restart(&(sums), totals);                                                         \
        (sums) = (struct row_sums){total_rounded(&totals[0]), total_rounded(&totals[1])};          \
    } while (0)

INLINE float row_sum(struct row row, const float *tensor)
{
    SUM_OVER_VECTORS(sums, row, sums.first += row_load(tensor, position));
    return vec_sum(sums.first);
}
