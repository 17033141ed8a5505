/* The norm groups that a call's samples belong to. Other replicas may hold parts of the first and
 * of the last, and then each pass has two parts, between which the replicas add up their sums. */
#pragma once

#include "base/numbers.h"
#include "kernels/kernel.h"

/* What a call has of one group. */
struct norm_group {
    int first, samples; /* among the call's */
    int all_samples;    /* on all replicas */
    int row;            /* its place among the pool's groups */
};

/* For a mean and a variance of each channel in each group that a call may have. Its first sample
 * may be the last of its group. */
static inline size_t norm_groups_moments_bytes(const struct kernel_spec *spec)
{
    int size = graph_unit_group(spec->graph, spec->unit);
    size_t groups = size == WHOLE_BATCH ? 1 : 1 + (size_t)divide_up(spec->samples - 1, size);
    return 2 * groups * (size_t)shape_channels(unit_shape(spec->unit)) * sizeof(float);
}

/* The samples of the first group that other replicas hold before the call's. */
static inline int norm_group_lead(const struct kernel_call *call)
{
    return call->batch->before % graph_unit_group(call->graph, call->unit);
}

static inline int norm_group_count(const struct kernel_call *call)
{
    return divide_up(norm_group_lead(call) + call->samples,
                     graph_unit_group(call->graph, call->unit));
}

static inline struct norm_group norm_group_at(const struct kernel_call *call, int index)
{
    const struct batch *batch = call->batch;
    int size = graph_unit_group(call->graph, call->unit);
    int row = batch->before / size + index;
    int begin = row * size - batch->before;
    struct norm_group group = {.first = MAX(begin, 0),
                               .row = row,
                               .all_samples = MIN(size, call->samples + batch->after - begin)};
    group.samples = MIN(begin + group.all_samples, call->samples) - group.first;
    return group;
}

/* In a pass of two parts. */
static inline double *norm_group_sums(const struct kernel_call *call, struct norm_group group)
{
    return (double *)call->shared + (size_t)group.row * call->unit->statistics.sums;
}

/* Each replica measures its values around their own mean, and hands on their sum and the sum of
 * their squares as doubles, `stride` apart. What cancels in the variance is then 2^-53 of the
 * squared mean. The mean must be more exact than a float, or the replicas' rounding errors would
 * count as variance. */
static inline void norm_moments_to_sums(double mean, double variance, double count, double *sums,
                                        size_t stride)
{
    sums[0] = count * mean;
    sums[stride] = count * (mean * mean + variance);
}

static inline void norm_sums_to_moments(const double *sums, size_t stride, double count,
                                        float *mean, float *variance)
{
    double first = sums[0] / count;
    double second = sums[stride] / count - first * first;
    *mean = (float)first;
    *variance = second < 0 ? 0 : (float)second;
}
