#include "kernels/constraint.h"

#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/threads.h"

#include <math.h>
#include <omp.h>

/* A weight is rows along its innermost axis. Some of the other axes lie within a norm, and the
 * rest tell norms apart. A walk visits the rows along one of those two sets. */
struct axis_walk {
    int rank;
    size_t sizes[WEIGHT_MAX_AXES], strides[WEIGHT_MAX_AXES], count;
};

/* Norms side by side in a row are taken at most so many at a time. */
enum { TILE = 256 };

static size_t walk_offset(const struct axis_walk *walk, size_t index)
{
    size_t offset = 0;
    for (int i = 0; i < walk->rank; index /= walk->sizes[i++])
        offset += index % walk->sizes[i] * walk->strides[i];
    return offset;
}

static float factor_for(const struct weight_rules *rules, double norm)
{
    const double epsilon = 1e-7;
    double wanted =
        rules->rate * fmin(fmax(norm, rules->least), rules->most) + (1 - rules->rate) * norm;
    return (float)((text_equal(rules->constraint, "unit_norm") ? 1 : wanted) / (epsilon + norm));
}

/* Each column has a norm of its own. */
static void limit_columns(const struct weight_rules *rules, const struct axis_walk *within,
                          float *values, size_t width)
{
    double squares[TILE] = {0};
    float factors[TILE] = {0};
    for (size_t r = 0; r < within->count; r++) {
        const float *row = values + walk_offset(within, r);
        for (size_t i = 0; i < width; i++)
            squares[i] += row[i] * row[i];
    }
    for (size_t i = 0; i < width; i++)
        factors[i] = factor_for(rules, sqrt(squares[i]));
    for (size_t r = 0; r < within->count; r++) {
        float *row = values + walk_offset(within, r);
        for (size_t i = 0; i < width; i++)
            row[i] *= factors[i];
    }
}

static double sum_squares(const struct axis_walk *within, const float *values, size_t width,
                          size_t first, size_t end)
{
    double squares = 0;
    for (size_t r = first; r < end; r++) {
        const float *row = values + walk_offset(within, r);
        for (size_t i = 0; i < width; i++)
            squares += row[i] * row[i];
    }
    return squares;
}

static void scale_row(float *row, size_t width, float factor)
{
    for (size_t i = 0; i < width; i++)
        row[i] *= factor;
}

/* All the rows have one norm together. */
static void limit_rows(const struct weight_rules *rules, const struct axis_walk *within,
                       float *values, size_t width)
{
    float factor = factor_for(rules, sqrt(sum_squares(within, values, width, 0, within->count)));
    for (size_t r = 0; r < within->count; r++)
        scale_row(values + walk_offset(within, r), width, factor);
}

/* The same on all threads. */
static void limit_many_rows(const struct weight_rules *rules, const struct axis_walk *within,
                            float *values, size_t width)
{
    size_t shares = (size_t)omp_get_max_threads();
    double sums[shares];
#pragma omp parallel for
    for (size_t s = 0; s < shares; s++)
        sums[s] = sum_squares(within, values, width, within->count * s / shares,
                              within->count * (s + 1) / shares);
    double squares = 0;
    for (size_t s = 0; s < shares; s++)
        squares += sums[s];
    float factor = factor_for(rules, sqrt(squares));
#pragma omp parallel for
    for (size_t r = 0; r < within->count; r++)
        scale_row(values + walk_offset(within, r), width, factor);
}

static void limit_norms(const struct weight_rules *rules, const struct axis_walk *across,
                        const struct axis_walk *within, bool apart, float *values, size_t columns)
{
    size_t threads = (size_t)omp_get_max_threads();
    if (!apart && across->count < threads && threads_pay_off(within->count * columns)) {
        for (size_t norm = 0; norm < across->count; norm++)
            limit_many_rows(rules, within, values + walk_offset(across, norm), columns);
        return;
    }
    size_t width =
        apart ? MIN(round_up(1 + (across->count * columns - 1) / threads, LINE_FLOATS), TILE)
              : columns;
#pragma omp parallel for collapse(2) if (threads_pay_off(across->count * within->count * columns))
    for (size_t norm = 0; norm < across->count; norm++)
        for (size_t first = 0; first < columns; first += width)
            (apart ? limit_columns : limit_rows)(rules, within,
                                                 values + walk_offset(across, norm) + first,
                                                 MIN(width, columns - first));
}

void constraint_apply(const struct weight_rules *rules, struct weight_axes axes, float *values)
{
    int last = axes.count - 1;
    size_t columns = axes.sizes[last];
    size_t floats = columns;
    struct axis_walk walks[2] = {{.count = 1}, {.count = 1}}; /* across norms, and within one */
    for (int i = last - 1; i >= 0; floats *= axes.sizes[i--]) {
        struct axis_walk *walk = &walks[rules->axes >> axes.keras_axes[i] & 1];
        walk->sizes[walk->rank] = axes.sizes[i];
        walk->strides[walk->rank++] = floats;
        walk->count *= axes.sizes[i];
    }
    if (text_equal(rules->constraint, "non_neg")) {
#pragma omp parallel for if (threads_pay_off(floats))
        for (size_t i = 0; i < floats; i++)
            values[i] = values[i] < 0 ? 0 : values[i];
        return;
    }
    bool apart = !(rules->axes >> axes.keras_axes[last] & 1);
    limit_norms(rules, &walks[0], &walks[1], apart, values, columns);
}
