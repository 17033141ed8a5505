#include "planner/curve.h"

#include <gsl/gsl_fit.h>
#include <gsl/gsl_interp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void curve_add(struct curve *curve, double size, double value)
{
    int at = 0;
    while (at < curve->count && curve->sizes[at] < size)
        at++;
    if (at == curve->count || curve->sizes[at] != size) {
        size_t later = (size_t)(curve->count - at) * sizeof(double);
        curve->sizes = heap_grow(curve->sizes, (size_t)curve->count, sizeof(double));
        curve->values = heap_grow(curve->values, (size_t)curve->count++, sizeof(double));
        memmove(curve->sizes + at + 1, curve->sizes + at, later);
        memmove(curve->values + at + 1, curve->values + at, later);
    }
    curve->sizes[at] = size;
    curve->values[at] = value;
}

static struct fit fit_line(const struct curve *curve, bool relative)
{
    size_t count = (size_t)curve->count;
    double *weights = NEW(double, count);
    for (size_t i = 0; i < count; i++)
        weights[i] = relative && curve->values[i] > 0 ? 1 / curve->values[i] : 1;
    struct fit fit = {0};
    double unused[4];
    if (count > 1)
        gsl_fit_wlinear(curve->sizes, 1, weights, 1, curve->values, 1, count, &fit.fixed_s,
                        &fit.each_s, unused, unused + 1, unused + 2, unused + 3);
    if (count == 1 || fit.fixed_s < 0) {
        gsl_fit_wmul(curve->sizes, 1, weights, 1, curve->values, 1, count, &fit.each_s, unused,
                     unused + 1);
        fit.fixed_s = 0;
    }
    fit.each_s = fmax(fit.each_s, 0);
    free(weights);
    return fit;
}

static double line_at(const struct fit *fit, double size)
{
    return fit->fixed_s + fit->each_s * size;
}

void curve_fit(struct curve *curve, bool relative)
{
    if (curve->count == 0)
        return;
    curve->fit = fit_line(curve, relative);
    double squares = 0;
    for (int i = 0; i < curve->count; i++)
        if (curve->values[i] > 0)
            squares += pow(line_at(&curve->fit, curve->sizes[i]) / curve->values[i] - 1, 2);
    curve->fit.residual = sqrt(squares / curve->count);
    if (curve->count > 1) {
        curve->interpolation = gsl_interp_alloc(gsl_interp_linear, (size_t)curve->count);
        gsl_interp_init(curve->interpolation, curve->sizes, curve->values, (size_t)curve->count);
    }
}

double curve_at(const struct curve *curve, double size)
{
    if (curve->count == 0)
        return 0;
    int last = curve->count - 1;
    if (size >= curve->sizes[last])
        return curve->values[last] + curve->fit.each_s * (size - curve->sizes[last]);
    if (size >= curve->sizes[0])
        return gsl_interp_eval(curve->interpolation, curve->sizes, curve->values, size, NULL);
    double first = line_at(&curve->fit, curve->sizes[0]);
    return first > 0 ? curve->values[0] * line_at(&curve->fit, size) / first : 0;
}

double curve_largest(const struct curve *curve)
{
    return curve->count ? curve->sizes[curve->count - 1] : 0;
}

void curve_free(struct curve *curve)
{
    gsl_interp_free(curve->interpolation);
    free(curve->sizes);
    free(curve->values);
    *curve = (struct curve){0};
}
