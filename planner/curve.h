/* A cost as a function of size. Between measurements it is interpolated, since caches bend it.
 * Beyond them it follows a line fitted by least squares. */
#pragma once

#include "schedule/search.h"

struct curve {
    double *sizes, *values;
    int count;
    struct fit fit;
    void *interpolation;
};

/* Zero-initialize, add points in any order, and fit. A repeated size replaces the earlier one. */
void curve_add(struct curve *curve, double size, double value);

/* With `relative`, each point weighs in the fit by 1 / value. Otherwise the large ones decide. */
void curve_fit(struct curve *curve, bool relative);

/* Zero for a curve with no points. */
double curve_at(const struct curve *curve, double size);
double curve_largest(const struct curve *curve);
void curve_free(struct curve *curve);
