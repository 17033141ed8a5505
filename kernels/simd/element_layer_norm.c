/* Layer, RMS and unit normalization. Rows go through each stage a few at a time, so that one's
 * sums and square root overlap with the next one's. */
#include "kernels/simd/element_rows.h"

enum { ROWS_AT_ONCE = 4 };

INLINE bool has_mean(const struct layer_norm_call *call)
{
    return call->kind == ROW_NORM_LAYER || call->kind == ROW_NORM_UNCENTRED;
}

INLINE float sum_squares(const struct layer_norm_call *call, struct row row, float mean)
{
    SUM_OVER_VECTORS(squares, row, {
        vec centred = row_fill(position, row_load(call->x, position) - mean, 0);
        squares.first += centred * centred;
    });
    return vec_sum(squares.first);
}

INLINE float scale_of(const struct layer_norm_call *call, float squares)
{
    if (call->kind == ROW_NORM_UNIT)
        return 1 / MAX(sqrtf(squares), call->epsilon);
    return 1 / sqrtf(squares / (float)call->rows.length + call->epsilon);
}

INLINE vec times_gamma(const struct layer_norm_call *call, struct row row,
                       struct row_position position, vec value)
{
    return call->gamma ? value * vec_load(call->gamma + row.start + position.along, position.width)
                       : value;
}

INLINE void write_output(const struct layer_norm_call *call, struct row row, const float *moments)
{
    float centre = call->kind == ROW_NORM_LAYER ? moments[0] : 0;
    float scale = moments[1];
    FOR_EACH_VECTOR(row, {
        vec y = times_gamma(call, row, position, (row_load(call->x, position) - centre) * scale);
        if (call->beta)
            y += vec_load(call->beta + row.start + position.along, position.width);
        vec_store(call->y + position.at, y, position.width);
    });
}

INLINE void forward_rows(const struct layer_norm_call *call, const struct row *rows, size_t count,
                         float *moments)
{
    for (size_t r = 0; r < count; r++)
        moments[2 * r] = has_mean(call) ? row_sum(rows[r], call->x) / (float)rows[r].length : 0;
    for (size_t r = 0; r < count; r++)
        moments[2 * r + 1] = scale_of(call, sum_squares(call, rows[r], moments[2 * r]));
    for (size_t r = 0; r < count; r++)
        write_output(call, rows[r], moments + 2 * r);
}

/* dx = (dy gamma - offset - (x - mean) slope) scale */
struct correction {
    float offset, slope;
};

/* Returns the sums that the correction follows from. */
INLINE struct correction sum_gradients(const struct layer_norm_call *call, struct row row,
                                       const float *moments, float *sums)
{
    float centre = call->kind == ROW_NORM_LAYER ? moments[0] : 0;
    float scale = moments[1];
    SUM_OVER_VECTORS(along, row, {
        vec dy = row_load(call->dy, position);
        vec normal = (row_load(call->x, position) - centre) * scale;
        vec scaled = times_gamma(call, row, position, dy);
        along.first += scaled;
        along.second += scaled * normal;
        if (sums) {
            vec_store_or_add(sums + row.start + position.along, dy * normal, true, position.width);
            vec_store_or_add(sums + call->rows.length + row.start + position.along, dy, true,
                             position.width);
        }
    });
    return (struct correction){vec_sum(along.first), vec_sum(along.second)};
}

INLINE void write_gradient(const struct layer_norm_call *call, struct row row, const float *moments,
                           struct correction sums)
{
    float mean = moments[0];
    float scale = moments[1];
    float share = 1 / (float)call->rows.length;
    if (call->kind == ROW_NORM_UNIT)
        share = scale < 1 / call->epsilon ? 1 : 0;
    struct correction by = {call->kind == ROW_NORM_LAYER ? sums.offset * share : 0,
                            sums.slope * share * scale};
    FOR_EACH_VECTOR(row, {
        vec dx = times_gamma(call, row, position, row_load(call->dy, position)) - by.offset -
                 (row_load(call->x, position) - mean) * by.slope;
        vec_store_or_add(call->dx + position.at, dx * scale, call->adds, position.width);
    });
}

INLINE void backward_rows(const struct layer_norm_call *call, const struct row *rows, size_t count,
                          const float *moments, float *sums)
{
    struct correction corrections[ROWS_AT_ONCE];
    for (size_t r = 0; r < count; r++)
        corrections[r] = sum_gradients(call, rows[r], moments + 2 * r, sums);
    for (size_t r = 0; call->dx && r < count; r++)
        write_gradient(call, rows[r], moments + 2 * r, corrections[r]);
}

/* The call is a copy, which stores cannot alias. */
static void run_rows(struct layer_norm_call call, size_t first, size_t end, float *sums)
{
    if (sums)
        memset(sums, 0, 2 * call.rows.length * sizeof(float));
    for (; first < end; first += ROWS_AT_ONCE) {
        struct row rows[ROWS_AT_ONCE];
        size_t count = MIN(end - first, ROWS_AT_ONCE);
        for (size_t r = 0; r < count; r++)
            rows[r] = row_at(&call.rows, first + r);
        if (call.dy)
            backward_rows(&call, rows, count, call.moments + 2 * first, sums);
        else
            forward_rows(&call, rows, count, call.moments + 2 * first);
    }
}

static void run_share(const struct layer_norm_call *call, int share)
{
    size_t first = (size_t)share_begin((int64_t)call->rows.count, call->shares, share);
    size_t end = (size_t)share_begin((int64_t)call->rows.count, call->shares, share + 1);
    size_t count = 2 * call->rows.length;
    float *sums = call->sums ? call->sums + (size_t)share * count : NULL;
    if (!sums || !call->totals) {
        run_rows(*call, first, end, sums);
        return;
    }
    double *totals = memset(call->totals + (size_t)share * count, 0, count * sizeof(double));
    for (; first < end; first += SUM_RUN) {
        run_rows(*call, first, MIN(first + SUM_RUN, end), sums);
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            totals[i] += sums[i];
    }
    for (size_t i = 0; i < count; i++)
        sums[i] = (float)totals[i];
}

/* Every thread of the team calls these two, which leave each piece's sums in `first` and `second`.
 */
static void forward_pieces(struct layer_norm_call call, size_t r, float *first, float *second)
{
    struct row row = row_at(&call.rows, r);
    FOR_EACH_PIECE(row, call.pieces, first[p] = has_mean(&call) ? row_sum(piece, call.x) : 0)
    float moments[2] = {sum_of_pieces(first, call.pieces) / (float)row.length};
    FOR_EACH_PIECE(row, call.pieces, second[p] = sum_squares(&call, piece, moments[0]))
    moments[1] = scale_of(&call, sum_of_pieces(second, call.pieces));
    FOR_EACH_PIECE(row, call.pieces, {
        write_output(&call, piece, moments);
        if (p == 0)
            memcpy(call.moments + 2 * r, moments, sizeof moments);
    })
}

static void backward_pieces(struct layer_norm_call call, size_t r, float *first, float *second)
{
    struct row row = row_at(&call.rows, r);
    FOR_EACH_PIECE(row, call.pieces, {
        for (size_t i = 0; call.sums && r == 0 && i < 2; i++)
            memset(call.sums + i * row.length + piece.start, 0, piece.length * sizeof(float));
        struct correction own = sum_gradients(&call, piece, call.moments + 2 * r, call.sums);
        first[p] = own.offset;
        second[p] = own.slope;
    })
    struct correction sums = {sum_of_pieces(first, call.pieces),
                              sum_of_pieces(second, call.pieces)};
    FOR_EACH_PIECE(row, call.pieces, {
        if (call.dx)
            write_gradient(&call, piece, call.moments + 2 * r, sums);
    })
}

void OF_VARIANT(layer_norm)(const struct layer_norm_call *call)
{
    if (call->pieces > 1) {
        float sums[2][call->pieces];
#pragma omp parallel
        for (size_t r = 0; r < call->rows.count; r++)
            (call->dy ? backward_pieces : forward_pieces)(*call, r, sums[0], sums[1]);
    } else {
#pragma omp parallel for if (call->shares > 1)
        for (int share = 0; share < call->shares; share++)
            run_share(call, share);
    }
    size_t length = call->rows.length;
    for (size_t i = 0; call->sums && i < 2; i++)
        if (call->gradients[i])
            add_arrays(call->gradients[i], call->sums + i * length, call->shares, 2 * length,
                       length);
}
