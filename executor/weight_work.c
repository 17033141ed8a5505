#include "executor/weight_work.h"

#include "base/numbers.h"
#include "kernels/threads.h"

/* Runs of consecutive items, each with a sum of its own. */
enum { MOST_RUNS = 256 };

static double run_small(const struct weight_work *work, int first, int end)
{
    double sum = 0;
    for (int i = first; i < end; i++)
        if (!threads_pay_off(work->floats(work->context, i)))
            sum += work->run(work->context, i);
    return sum;
}

double weight_work_run(const struct weight_work *work)
{
    double sum = 0;
    size_t small_floats = 0;
    for (int i = 0; i < work->count; i++) {
        size_t floats = work->floats(work->context, i);
        if (threads_pay_off(floats))
            sum += work->run(work->context, i);
        else
            small_floats += floats;
    }
    double sums[MOST_RUNS];
    int runs = MIN(work->count, MOST_RUNS);
#pragma omp parallel for schedule(dynamic) if (threads_pay_off(small_floats))
    for (int r = 0; r < runs; r++)
        sums[r] = run_small(work, (int)share_begin(work->count, runs, r),
                            (int)share_begin(work->count, runs, r + 1));
    for (int r = 0; r < runs; r++)
        sum += sums[r];
    return sum;
}
