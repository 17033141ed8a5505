#include "base/numbers.h"

#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

double numbers_quantile(const double *values, int count, double q)
{
    if (count == 0)
        return 0;
    double *sorted = COPY(values, count);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_doubles);
    double at = q * (count - 1);
    int below = (int)at;
    int above = MIN(below + 1, count - 1);
    double value = sorted[below] + (at - below) * (sorted[above] - sorted[below]);
    free(sorted);
    return value;
}

double numbers_median(const double *values, int count)
{
    return numbers_quantile(values, count, 0.5);
}

double numbers_spread(const double *values, int count)
{
    const double normal_quartile_range = 1.349;
    double median = numbers_median(values, count);
    double range = numbers_quantile(values, count, 0.75) - numbers_quantile(values, count, 0.25);
    return median > 0 ? range / normal_quartile_range / median : 0;
}

int numbers_compare_int64(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

void numbers_insert(int **set, int *count, int value)
{
    int at = *count;
    while (at > 0 && (*set)[at - 1] > value)
        at--;
    if (at > 0 && (*set)[at - 1] == value)
        return;
    *set = heap_grow(*set, (size_t)*count, sizeof **set);
    memmove(*set + at + 1, *set + at, (size_t)(*count - at) * sizeof **set);
    (*set)[at] = value;
    ++*count;
}

void series_add(struct series *series, double value)
{
    *APPEND(series->values, series->count) = value;
}

double series_median(struct series series)
{
    return numbers_median(series.values, series.count);
}
