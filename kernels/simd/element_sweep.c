/* Cuts a sweep into runs of terms, and into shares for threads. Those share the loops along which
 * the result moves, so that no two add to one place. Only where those run out do they share the
 * terms of a result. */
#include "kernels/simd/element_lines.h"
#include "kernels/sums.h"

#include <omp.h>

/* The results of a long sum that are worked on at a time. */
enum { HELD_RESULTS = 1024 };

/* The most turns of each loop that a part of a sweep takes. */
struct cut {
    int64_t turns[SWEEP_MAX_RANK];
    int64_t parts;
};

/* Cuts the loops that are summed over, so that a part adds at most so often to each result. Or cuts
 * the others, so that it has at most so many results. Inner loops are the last to be cut. */
static struct cut cut_loops(const struct sweep *sweep, bool summed, int64_t most)
{
    int line = sweep->rank - (runs_down(sweep) ? 2 : 1);
    struct cut cut = {.parts = 1};
    for (int l = sweep->rank - 1; l >= 0; l--) {
        int64_t count = cut.turns[l] = sweep->loops[l].count;
        if ((sweep->loops[l].strides[0] == 0) != summed)
            continue;
        int64_t granularity = summed && l == line ? STRETCH : 1;
        cut.turns[l] = MIN(count, most * granularity);
        cut.parts *= (count + cut.turns[l] - 1) / cut.turns[l];
        most /= (cut.turns[l] + granularity - 1) / granularity;
    }
    return cut;
}

static struct sweep part_at(const struct sweep *sweep, const struct cut *cut, int64_t index)
{
    struct sweep part = *sweep;
    for (int l = sweep->rank - 1; l >= 0; l--) {
        const struct sweep_loop *loop = &sweep->loops[l];
        int64_t parts = (loop->count + cut->turns[l] - 1) / cut->turns[l];
        int64_t first = index % parts * cut->turns[l];
        part.loops[l].count = MIN(loop->count - first, cut->turns[l]);
        move(part.arrays, part.arrays, loop, first);
        index /= parts;
    }
    return part;
}

/* Sends a sweep's results to `held`, and counts them. Returns the sweep that joins those to the
 * real ones. */
static struct sweep hold_results(struct sweep *sweep, float *held, ptrdiff_t *count)
{
    struct sweep join = {.formula = FORMULA_COPY,
                         .join = sweep->join,
                         .rank = sweep->rank,
                         .arrays = {sweep->arrays[0], held, held, held}};
    *count = 1;
    for (int l = sweep->rank - 1; l >= 0; l--) {
        struct sweep_loop *loop = &sweep->loops[l];
        join.loops[l].count = 1;
        if (loop->strides[0] == 0)
            continue;
        join.loops[l] = (struct sweep_loop){loop->count, {loop->strides[0], *count}};
        loop->strides[0] = *count;
        *count *= loop->count;
    }
    sweep->arrays[0] = held;
    return join;
}

/* Each run of terms goes to results on the stack, which start at zero. */
static void sum_in_runs(struct sweep sweep)
{
    float sums[HELD_RESULTS];
    double totals[HELD_RESULTS];
    ptrdiff_t count = 0;
    struct sweep add_totals = hold_results(&sweep, sums, &count);
    memset(totals, 0, (size_t)count * sizeof *totals);
    struct cut runs = cut_loops(&sweep, true, SUM_RUN);
    for (int64_t r = 0; r < runs.parts; r++) {
        struct sweep run = part_at(&sweep, &runs, r);
        memset(sums, 0, (size_t)count * sizeof *sums);
        run_planes(&run);
#pragma omp simd
        for (ptrdiff_t i = 0; i < count; i++)
            totals[i] += sums[i];
    }
    for (ptrdiff_t i = 0; i < count; i++)
        sums[i] = (float)totals[i];
    run_planes(&add_totals);
}

static void run_share(const struct sweep *sweep)
{
    bool sums = sweep->join == JOIN_ADD && turns_of(sweep, sweep->rank) > SUM_RUN;
    if (!sums || cut_loops(sweep, true, SUM_RUN).parts == 1) {
        run_planes(sweep);
        return;
    }
    struct cut results = cut_loops(sweep, false, HELD_RESULTS);
    for (int64_t r = 0; r < results.parts; r++)
        sum_in_runs(part_at(sweep, &results, r));
}

/* The innermost loop is shared by whole cache lines. */
enum { SHARED_COLUMNS = 16 };

static int64_t granularity_of(const struct sweep *sweep, int loop)
{
    return loop == sweep->rank - 1 ? SHARED_COLUMNS : 1;
}

static int64_t block_count(const struct sweep *sweep, int loop)
{
    return (sweep->loops[loop].count + granularity_of(sweep, loop) - 1) /
           granularity_of(sweep, loop);
}

/* Of the loops that are `summed` over, or of the others: the outermost that deals out about evenly,
 * else the longest. -1 if none can be shared. */
static int shared_loop(const struct sweep *sweep, bool summed, int threads)
{
    int best = -1;
    for (int l = 0; l < sweep->rank; l++) {
        int64_t blocks = block_count(sweep, l);
        if ((sweep->loops[l].strides[0] == 0) != summed || blocks == 1)
            continue;
        if (blocks % threads == 0 || blocks >= 8 * threads)
            return l;
        best = best < 0 || blocks > block_count(sweep, best) ? l : best;
    }
    return best;
}

enum sweep_share { SHARE_NONE, SHARE_OF_RESULTS, SHARE_OF_TERMS };

/* Cuts a sweep down to one thread's share. Where a loop is too short for all threads, those that
 * get the same turn go on to share another. */
static enum sweep_share take_share(struct sweep *sweep, int threads, int thread)
{
    enum sweep_share share = SHARE_OF_RESULTS;
    while (threads > 1) {
        int loop = shared_loop(sweep, false, threads);
        loop = loop < 0 ? shared_loop(sweep, true, threads) : loop;
        if (loop < 0)
            return thread ? SHARE_NONE : share;
        share = sweep->loops[loop].strides[0] ? share : SHARE_OF_TERMS;
        int64_t blocks = block_count(sweep, loop);
        int groups = (int)MIN(blocks, threads);
        int group = thread % groups;
        int64_t first = share_begin(blocks, groups, group) * granularity_of(sweep, loop);
        int64_t end = share_begin(blocks, groups, group + 1) * granularity_of(sweep, loop);
        sweep->loops[loop].count = MIN(end, sweep->loops[loop].count) - first;
        move(sweep->arrays, sweep->arrays, &sweep->loops[loop], first);
        threads = divide_up(threads - group, groups);
        thread /= groups;
    }
    return share;
}

/* A thread's own results, where others have more terms for them. No loop divides so few. */
struct held_share {
    _Alignas(SHARED_COLUMNS * sizeof(float)) float results[SHARED_COLUMNS];
    bool is_used;
    struct sweep join;
};

static void run_thread(struct sweep sweep, int threads, int thread, struct held_share *held)
{
    enum sweep_share share = take_share(&sweep, threads, thread);
    held->is_used = share == SHARE_OF_TERMS;
    ptrdiff_t count = 0;
    if (held->is_used)
        held->join = hold_results(&sweep, held->results, &count);
    for (ptrdiff_t i = 0; i < count; i++)
        held->results[i] = identity_of(sweep.join);
    if (share != SHARE_NONE)
        run_share(&sweep);
}

void OF_VARIANT(sweep)(const struct sweep *sweep)
{
    int threads = threads_pay_off((size_t)turns_of(sweep, sweep->rank)) ? omp_get_max_threads() : 1;
    if (threads == 1) {
        run_share(sweep);
        return;
    }
    struct held_share held[threads];
#pragma omp parallel for
    for (int thread = 0; thread < threads; thread++)
        run_thread(*sweep, threads, thread, &held[thread]);
    for (int thread = 0; thread < threads; thread++)
        if (held[thread].is_used)
            run_planes(&held[thread].join);
}
