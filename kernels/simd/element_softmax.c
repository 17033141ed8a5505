/* Softmax, its logarithm and sparsemax. Calls are passed as copies, which stores cannot alias. */
#include "kernels/simd/element_rows.h"

static float row_largest(struct row row, const float *x)
{
    vec top = vec_all(-INFINITY);
    FOR_EACH_VECTOR(row, top = vec_max(top, row_fill(position, row_load(x, position), -INFINITY)));
    return vec_largest(top);
}

/* Along the whole row, or SIZE_MAX if this piece has no such value. */
static size_t row_find(struct row row, const float *x, float value)
{
    FOR_EACH_VECTOR(row, {
        vec equal = vec_if(row_fill(position, row_load(x, position), NAN) == value, vec_all(1));
        for (size_t lane = 0; !vec_is_zero(equal); lane++)
            if (equal[lane] != 0)
                return row.start + position.along + lane;
    });
    return SIZE_MAX;
}

/* Leaves them in y, and returns their sum. */
static float store_powers(struct softmax_call call, struct row row, float top)
{
    SUM_OVER_VECTORS(sums, row, {
        vec power = row_fill(position, vec_exp(row_load(call.x, position) - top), 0);
        vec_store(call.y + position.at, power, position.width);
        sums.first += power;
    });
    return vec_sum(sums.first);
}

static void write_output(struct softmax_call call, struct row row, float top, float sum)
{
    if (call.kind == SOFTMAX_LOG) {
        float log_sum = logf(sum);
        FOR_EACH_VECTOR(row, vec_store(call.y + position.at,
                                       row_load(call.x, position) - top - log_sum, position.width));
    } else {
        float scale = (call.each ? call.each->factor : 1) / sum;
        FOR_EACH_VECTOR(row, vec_store(call.y + position.at, row_load(call.y, position) * scale,
                                       position.width));
    }
}

static void summarize(struct softmax_row *each, float sum, size_t largest_at)
{
    each->sum = sum;
    each->largest_at = largest_at == SIZE_MAX ? 0 : largest_at;
}

static void softmax_forward(struct softmax_call call, struct row row)
{
    float top = row_largest(row, call.x);
    float sum = store_powers(call, row, top);
    write_output(call, row, top, sum);
    if (call.each)
        summarize(call.each, sum, row_find(row, call.x, top));
}

static float sum_gradients(struct softmax_call call, struct row row)
{
    if (call.kind == SOFTMAX_LOG)
        return row_sum(row, call.dy);
    SUM_OVER_VECTORS(sums, row,
                     sums.first += row_load(call.y, position) * row_load(call.dy, position));
    return vec_sum(sums.first);
}

static void write_gradient(struct softmax_call call, struct row row, float sum)
{
    FOR_EACH_VECTOR(row, {
        vec y = row_load(call.y, position);
        vec dy = row_load(call.dy, position);
        vec dx = call.kind == SOFTMAX_LOG ? dy - vec_exp(y) * sum : y * (dy - sum);
        vec_store_or_add(call.dx + position.at, dx, call.adds, position.width);
    });
}

static void softmax_backward(struct softmax_call call, struct row row)
{
    write_gradient(call, row, sum_gradients(call, row));
}

/* Every thread of the team calls this. It leaves each piece's results in `tops` and `sums`. */
static void softmax_in_pieces(struct softmax_call call, struct row row, float *tops, float *sums)
{
    int pieces = call.threads;
    if (call.dy) {
        FOR_EACH_PIECE(row, pieces, sums[p] = sum_gradients(call, piece))
        FOR_EACH_PIECE(row, pieces, write_gradient(call, piece, sum_of_pieces(sums, pieces)))
        return;
    }
    FOR_EACH_PIECE(row, pieces, tops[p] = row_largest(piece, call.x))
    int best = 0;
    for (int p = 1; p < pieces; p++)
        best = tops[p] > tops[best] ? p : best;
    FOR_EACH_PIECE(row, pieces, sums[p] = store_powers(call, piece, tops[best]))
    float sum = sum_of_pieces(sums, pieces);
    FOR_EACH_PIECE(row, pieces, {
        write_output(call, piece, tops[best], sum);
        if (call.each && p == best)
            summarize(call.each, sum, row_find(piece, call.x, tops[best]));
    })
}

/* The largest values of a row: those that stand above a level by one in all. */
struct support {
    float top, level; /* the level counts from the top */
    float count;
};

/* Each round raises the level, and drops some values for good. */
static struct support support_of(struct row row, const float *x)
{
    struct support support = {row_largest(row, x), -1};
    for (;;) {
        SUM_OVER_VECTORS(sums, row, {
            vec value = row_fill(position, row_load(x, position) - support.top, -1);
            sums.first += vec_if(value > support.level, value);
            sums.second += vec_if(value > support.level, vec_all(1));
        });
        support.count = vec_sum(sums.second);
        float next = (vec_sum(sums.first) - 1) / support.count;
        if (!(next > support.level))
            return support;
        support.level = next;
    }
}

/* Each value's rank in the support, from 1 for the least, or else 0. Ties take their mean rank. */
static vec ranks_at(struct row row, const float *x, struct support support,
                    struct row_position position)
{
    vec own = row_load(x, position);
    vec inside = row_fill(position, vec_if(own - support.top > support.level, vec_all(1)), 0);
    vec ranks = vec_all(0.5F);
    if (vec_sum(inside) == 0)
        return inside;
    for (size_t i = 0; i < row.length; i++) {
        float other = x[row.offset + i / LANES * row.step + i % LANES];
        if (other - support.top > support.level)
            ranks += vec_if(own > other, vec_all(1)) + vec_if(own == other, vec_all(0.5F));
    }
    return ranks * inside;
}

/* Keras's threshold adds up the support's running sums, where the published one takes the last. */
static void sparsemax_forward(struct softmax_call call, struct row row)
{
    struct support support = support_of(row, call.x);
    SUM_OVER_VECTORS(sums, row,
                     sums.first +=
                     ranks_at(row, call.x, support, position) * row_load(call.x, position));
    float threshold = (vec_sum(sums.first) - 1) / support.count;
    FOR_EACH_VECTOR(row,
                    vec_store(call.y + position.at,
                              vec_relu(row_load(call.x, position) - threshold), position.width));
}

INLINE vec passed_at(const struct softmax_call *call, struct row_position position)
{
    return vec_where_positive(row_load(call->y, position), row_load(call->dy, position));
}

static void sparsemax_backward(struct softmax_call call, struct row row)
{
    struct support support = support_of(row, call.x);
    SUM_OVER_VECTORS(sums, row, sums.first += passed_at(&call, position));
    float share = vec_sum(sums.first) / support.count;
    FOR_EACH_VECTOR(row, {
        vec dx = passed_at(&call, position) - ranks_at(row, call.x, support, position) * share;
        vec_store_or_add(call.dx + position.at, dx, call.adds, position.width);
    });
}

static struct softmax_call call_for_row(struct softmax_call call, size_t r)
{
    call.each = call.each ? call.each + r : NULL;
    return call;
}

void OF_VARIANT(softmax)(const struct softmax_call *call)
{
    static void (*const passes[][2])(struct softmax_call, struct row) = {
        [SOFTMAX_PLAIN] = {softmax_forward, softmax_backward},
        [SOFTMAX_LOG] = {softmax_forward, softmax_backward},
        [SOFTMAX_SPARSE] = {sparsemax_forward, sparsemax_backward},
    };
    if (call->kind != SOFTMAX_SPARSE && rows_pieces(&call->rows, call->threads) > 1) {
        float results[2][call->threads];
#pragma omp parallel
        for (size_t r = 0; r < call->rows.count; r++)
            softmax_in_pieces(call_for_row(*call, r), row_at(&call->rows, r), results[0],
                              results[1]);
        return;
    }
#pragma omp parallel for if (threads_pay_off(call->rows.count * call->rows.length))
    for (size_t r = 0; r < call->rows.count; r++)
        passes[call->kind][call->dy != NULL](call_for_row(*call, r), row_at(&call->rows, r));
}
