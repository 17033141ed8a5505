/* Embedding: each id picks a row of the weight. */
#include "base/numbers.h"
#include "graph/ops/mask.h"
#include "kernels/kernel.h"
#include "kernels/sums.h"
#include "kernels/threads.h"

#include <math.h>
#include <string.h>

enum { NOWHERE = -1 };

/* The weight gradient links the places of each row's id. The scratch holds the next place for each
 * place, and then the first for each row. The cache has the table's `used_rows` (optimizer.h). */
static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    size_t ids = (size_t)spec->samples * shape_elements(kernel_input_shape(spec, 0));
    size_t rows = (size_t)((const struct embedding_settings *)spec->unit->settings)->vocabulary;
    if (spec->pass == PASS_WEIGHT)
        traits->needs = (struct kernel_needs){.cache_bytes = rows,
                                              .scratch_bytes = (ids + rows) * sizeof(int32_t)};
    return ids <= INT32_MAX && kernel_create_plain(spec, traits, state);
}

/* Drops a fraction, as Keras does. Negative if the table has no such row. */
static ptrdiff_t row_of(float id, int rows)
{
    return id > -1 && (double)id < rows ? (ptrdiff_t)id : -1;
}

/* Ids from the data set have been checked. One that the model computed may still be out of range,
 * and then its NaN reaches the loss. */
static void look_up(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct embedding_settings *table = call->unit->settings;
    size_t width = (size_t)table->width;
    size_t ids = kernel_floats(call) / width;
#pragma omp parallel for if (threads_pay_off(ids * width))
    for (size_t i = 0; i < ids; i++) {
        ptrdiff_t row = row_of(call->in[0].x[i], table->vocabulary);
        float *y = call->y + i * width;
        if (row >= 0)
            memcpy(y, call->weights[0] + (size_t)row * width, width * sizeof(float));
        for (size_t c = 0; row < 0 && c < width; c++)
            y[c] = NAN;
    }
}

/* Leaves the rows that no id names as they were. */
static void link_places(const float *x, int32_t ids, int rows, int32_t *next, int32_t *first)
{
    for (int32_t i = 0; i < ids; i++)
        if (row_of(x[i], rows) >= 0)
            first[row_of(x[i], rows)] = NOWHERE;
    for (int32_t i = ids - 1; i >= 0; i--) {
        ptrdiff_t row = row_of(x[i], rows);
        if (row >= 0) {
            next[i] = first[row];
            first[row] = i;
        }
    }
}

/* Adds so many places at most, and returns the one after them. */
static int32_t add_places(const float *dy, size_t stride, const int32_t *next, int32_t place,
                          int most, float *to, size_t width)
{
    for (; most > 0 && place != NOWHERE; most--, place = next[place]) {
        const float *from = dy + (size_t)place * stride;
#pragma omp simd
        for (size_t c = 0; c < width; c++)
            to[c] += from[c];
    }
    return place;
}

/* For a frequent id, such as that of padding. */
static void add_in_runs(const float *dy, const int32_t *next, int32_t first, float *gradient,
                        size_t width)
{
    enum { COLUMNS = 256 };
    for (size_t column = 0; column < width; column += COLUMNS) {
        size_t count = MIN(width - column, COLUMNS);
        double totals[COLUMNS] = {0};
        for (int32_t place = first; place != NOWHERE;) {
            float sums[COLUMNS] = {0};
            place = add_places(dy + column, width, next, place, SUM_RUN, sums, count);
            for (size_t c = 0; c < count; c++)
                totals[c] += sums[c];
        }
        for (size_t c = 0; c < count; c++)
            gradient[column + c] += (float)totals[c];
    }
}

/* Clips each place's slice apart, and adds its square and its magnitude too (graph/slices.h). */
static void add_slices(const struct kernel_call *call, const int32_t *next, int32_t first,
                       float *gradient, size_t width)
{
    enum { COLUMNS = 64 };
    const struct weight *table = &call->graph->weights[call->unit->first_weight];
    const struct embedding_settings *settings = call->unit->settings;
    double parts = settings->shared ? call->batch->global_samples : 1; /* of one slice */
    double limit = table->slices.limit > 0 ? table->slices.limit / parts : INFINITY;
    for (size_t column = 0; column < width; column += COLUMNS) {
        size_t count = MIN(width - column, COLUMNS);
        double sums[3][COLUMNS] = {0};
        for (int32_t place = first; place != NOWHERE; place = next[place]) {
            const float *from = call->dy + (size_t)place * width + column;
#pragma omp simd
            for (size_t c = 0; c < count; c++) {
                double above = from[c] < -limit ? -limit : from[c];
                double term = above > limit ? limit : above;
                sums[0][c] += term;
                sums[1][c] += term * term * parts;
                sums[2][c] += fabs(term);
            }
        }
        for (size_t c = 0; table->slices.lazy && c < count; c++)
            sums[1][c] += 1e-30; /* marks the row as used */
        for (int array = 0; array <= table->slices.arrays; array++) {
            float *to = gradient + (size_t)array * weight_array_floats(table) + column;
            for (size_t c = 0; c < count; c++)
                to[c] += (float)sums[array][c];
        }
    }
}

/* One thread adds all of a row's terms, in the order of their places. */
static void add_to_rows(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct embedding_settings *table = call->unit->settings;
    size_t width = (size_t)table->width;
    int32_t ids = (int32_t)(kernel_floats(call) / width);
    int32_t *next = call->scratch;
    int32_t *first = next + ids;
    const struct slices *slices = &call->graph->weights[call->unit->first_weight].slices;
    link_places(call->in[0].x, ids, table->vocabulary, next, first);
#pragma omp parallel for schedule(static, 1) if (threads_pay_off(kernel_floats(call)))
    for (int32_t i = 0; i < ids; i++) {
        ptrdiff_t row = row_of(call->in[0].x[i], table->vocabulary);
        if (row < 0 || first[row] != i)
            continue;
        ((uint8_t *)call->cache)[row] = true;
        float *gradient = call->gradients[0] + (size_t)row * width;
        if (slices->arrays || slices->limit > 0) {
            add_slices(call, next, i, gradient, width);
            continue;
        }
        int32_t rest = add_places(call->dy, width, next, i, SUM_DIRECT, gradient, width);
        if (rest != NOWHERE)
            add_in_runs(call->dy, next, rest, gradient, width);
    }
}

/* The output does not change with a small change in an id. */
static void clear_gradient(void *state, const struct kernel_call *call)
{
    (void)state;
    memset(call->in[0].dx, 0,
           (size_t)call->samples * shape_elements(call->in[0].shape) * sizeof(float));
}

const struct kernel embedding_kernels[] = {
    {.op = "embedding",
     .name = "hpf",
     .create = create,
     .run = {look_up, clear_gradient, add_to_rows}},
    {0},
};
