#include "profiler/conversion.h"

#include "base/activity.h"
#include "base/arena.h"
#include "base/numbers.h"
#include "base/process.h"
#include "kernels/element/loops.h"
#include "kernels/engine/registry.h"

#include <math.h>

/* As in a step, the float32 values stay in cache, and the rounded tensors together do not. */
enum { REPEATS = 3, TENSORS = 12, TENSORS_IN_CACHE = 4 };

static double time_both_ways(float *values, size_t count)
{
    double start_s = process_now_s();
    for (size_t i = 0; i < 2 * (size_t)TENSORS; i++)
        simd_select(0)->element->conversion(
            &(struct conversion_call){.widens = i >= TENSORS,
                                      .values = values,
                                      .words = values + count + i % TENSORS * count / 2,
                                      .count = count});
    return process_now_s() - start_s;
}

bool profiler_time_conversion(const struct comm *team, int threads, size_t cache_bytes,
                              double *seconds, struct error *err)
{
    ACTIVITY("timing conversions");
    size_t count = round_up(cache_bytes / TENSORS_IN_CACHE / sizeof(float), KIB);
    struct arena arena = {0};
    bool ok = arena_create(&arena, (1 + TENSORS / 2) * count * sizeof(float), err);
    ok = comm_agree(team, ok, err);
    double best_s = INFINITY;
    for (int i = 0; ok && i < REPEATS; i++) {
        comm_barrier(team);
        best_s = fmin(best_s, comm_max(team, time_both_ways((float *)arena.base, count)));
    }
    if (ok)
        *seconds = best_s * threads / (2.0 * TENSORS * (double)count);
    arena_destroy(&arena);
    return ok;
}
