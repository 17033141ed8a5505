#include "executor/metric_sums.h"

#include "kernels/loss_functions.h"

#include <math.h>

/* Keras's 200 thresholds have so many intervals between them. The AUC sums the weights of the
 * negatives and of the positives in each. Any other metric sums its values and their weights. */
enum { INTERVALS = 199 };

bool metric_suits(const struct metric *metric, const struct metric_row *row)
{
    if (metric->kind == METRIC_TOP_K)
        return row->width > 1;
    return metric->kind == METRIC_ACCURACY || !row->has_class;
}

int metric_sum_count(const struct metric *metric)
{
    return metric->kind == METRIC_AUC ? 2 * INTERVALS : 2;
}

static double class_of(const struct metric_row *row)
{
    return row->has_class ? *row->targets : (double)loss_largest_at(row->targets, row->width);
}

static bool is_right(const struct metric_row *row)
{
    if (row->width == 1)
        return *row->targets == (float)(*row->outputs > 0.5F);
    return class_of(row) == (double)loss_largest_at(row->outputs, row->width);
}

/* A tie counts in the label's favour. */
static bool is_in_top(const struct metric_row *row, int k)
{
    double class = class_of(row);
    if (!(class >= 0 && class < (double)row->width))
        return false;
    float own = row->outputs[(size_t) class];
    int above = 0;
#pragma omp simd reduction(+ : above)
    for (size_t i = 0; i < row->width; i++)
        above += row->outputs[i] > own;
    return isfinite(own) && above < k;
}

static double mean_error(const struct metric_row *row, bool squares)
{
    double sum = 0;
    for (size_t i = 0; i < row->width; i++) {
        double error = fabs((double)row->outputs[i] - row->targets[i]);
        sum += squares ? error * error : error;
    }
    return sum / (double)row->width;
}

static void add_to_intervals(const struct metric *metric, const struct metric_row *row,
                             double *sums)
{
    for (size_t i = 0; i < row->width; i++) {
        float y = metric->from_logits ? 1 / (1 + expf(-row->outputs[i])) : row->outputs[i];
        int interval = y > 0 ? (int)ceilf((y < 1 ? y : 1) * INTERVALS) - 1 : 0;
        sums[2 * interval + (row->targets[i] != 0)] += row->weight;
    }
}

void metric_add(const struct metric *metric, const struct metric_row *row, double *sums)
{
    if (metric->kind == METRIC_AUC) {
        add_to_intervals(metric, row, sums);
        return;
    }
    double value = metric->kind == METRIC_ACCURACY ? is_right(row)
                   : metric->kind == METRIC_TOP_K
                       ? is_in_top(row, metric->k)
                       : mean_error(row, metric->kind == METRIC_SQUARED_ERROR);
    sums[0] += row->weight * value;
    sums[1] += row->weight;
}

/* The share of pairs in which the positive lies above the negative. Within an interval, half do. */
static double area_under_curve(const double *sums)
{
    double negatives = 0;
    double positives = 0;
    double ordered = 0;
    for (const double *pair = sums; pair < sums + 2 * (size_t)INTERVALS; pair += 2) {
        ordered += pair[1] * (negatives + pair[0] / 2);
        negatives += pair[0];
        positives += pair[1];
    }
    return negatives * positives != 0 ? ordered / (negatives * positives) : 0;
}

double metric_value(const struct metric *metric, const double *sums)
{
    if (metric->kind == METRIC_AUC)
        return area_under_curve(sums);
    return sums[1] != 0 ? sums[0] / sums[1] : 0;
}
