/* Runs a sweep. Its two innermost loops are cut into lines, of vectors where every array allows
 * that, and else of single values. Threads share the loops along which the result moves, so that
 * no two add to one place. Only where those run out do they share the terms of a result. */
#include "kernels/simd/element.h"
#include "kernels/sums.h"

#include <omp.h>

/* A line whose terms fall on one result adds to it after so many. */
enum { STRETCH = 128 };

/* The results of a long sum that are worked on at a time. */
enum { HELD_RESULTS = 1024 };

struct sweep_line {
    enum formula formula;
    enum join join;
    int64_t count;
    float *at[SWEEP_ARRAYS];
    ptrdiff_t steps[SWEEP_ARRAYS];
    bool single[SWEEP_ARRAYS]; /* one value stands for all lanes */
};

INLINE vec evaluate(enum formula formula, vec a, vec b, vec c)
{
    switch (formula) {
    case FORMULA_COPY:
        return a;
    case FORMULA_ADD:
        return a + b;
    case FORMULA_SUBTRACT:
        return a - b;
    case FORMULA_MULTIPLY:
        return a * b;
    case FORMULA_DIVIDE:
        return a / b;
    case FORMULA_MAXIMUM:
        return vec_select(a != a, a, vec_max(a, b)); // NOLINT(misc-redundant-expression): NaN
    case FORMULA_MINIMUM:
        return vec_select(a != a, a, vec_min(a, b)); // NOLINT(misc-redundant-expression): NaN
    case FORMULA_MULTIPLY_ADD:
        return a * b + c;
    case FORMULA_CENTRED_PRODUCT:
        return (a - b) * c;
    case FORMULA_CENTRED_SQUARE:
        return (a - b) * (a - b) * c;
    case FORMULA_DIVISOR_SLOPE:
        return -a * (b / c / c);
    case FORMULA_IF_ABOVE:
        return vec_if(b > c, a);
    case FORMULA_IF_AT_LEAST:
        return vec_if(b >= c, a);
    case FORMULA_IF_EQUAL:
        return vec_if(b == c, a);
    case FORMULA_CHOOSE:
        return vec_select(a != 0, b, c);
    case FORMULA_LEAK:
        return vec_select(b <= 0, vec_if(b < 0, a * c), a);
    case FORMULA_NEGATIVE_PRODUCT:
        return vec_if(b < 0, a * b);
    case FORMULA_PENALTY:
        return vec_abs(a) * b + a * a * c;
    case FORMULA_PENALTY_SLOPE:
        return vec_if(a != 0, vec_signed_as(vec_all(1), a) * b) + 2 * a * c;
    }
    __builtin_unreachable();
}

INLINE vec joined(enum join join, vec held, vec value)
{
    if (join == JOIN_ADD)
        return held + value;
    if (join == JOIN_MAXIMUM)
        return evaluate(FORMULA_MAXIMUM, held, value, value);
    return join == JOIN_MINIMUM ? evaluate(FORMULA_MINIMUM, held, value, value) : value;
}

INLINE float identity_of(enum join join)
{
    return join == JOIN_ADD ? 0 : join == JOIN_MAXIMUM ? -INFINITY : INFINITY;
}

INLINE vec operand_at(const struct sweep_line *line, bool wide, int array, int64_t i)
{
    const float *at = line->at[array] + i * line->steps[array];
    return wide && !line->single[array] ? vec_load(at, LANES) : vec_all(*at);
}

INLINE vec value_at(const struct sweep_line *line, enum formula formula, bool wide, int64_t i)
{
    return evaluate(formula, operand_at(line, wide, 1, i), operand_at(line, wide, 2, i),
                    operand_at(line, wide, 3, i));
}

INLINE void put(const struct sweep_line *line, bool wide, int64_t i, vec value)
{
    float *at = line->at[0] + i * line->steps[0];
    if (wide && line->single[0]) {
        UNROLLED
        for (int round = 0; round < __builtin_ctz(LANES); round++)
            value = joined(line->join, value, vec_pick(value, value, vec_lanes() ^ (1 << round)));
    }
    if (line->join != JOIN_SET)
        value = joined(line->join, operand_at(line, wide, 0, i), value);
    if (wide && !line->single[0])
        vec_store(at, value, LANES);
    else
        *at = value[0];
}

INLINE void run_line_as(const struct sweep_line *original, enum formula formula, bool wide)
{
    const struct sweep_line line = *original; /* which stores cannot alias */
    if (line.steps[0] != 0 || line.join == JOIN_SET) {
        for (int64_t i = 0; i < line.count; i++)
            put(&line, wide, i, value_at(&line, formula, wide, i));
        return;
    }
    for (int64_t first = 0; first < line.count; first += STRETCH) {
        vec total = vec_all(identity_of(line.join));
        for (int64_t i = first; i < MIN(first + STRETCH, line.count); i++)
            total = joined(line.join, total, value_at(&line, formula, wide, i));
        put(&line, wide, 0, total);
    }
}

/* The commonest formulas have loops of their own. */
static void run_wide_line(const struct sweep_line *line)
{
    if (line->formula == FORMULA_COPY)
        run_line_as(line, FORMULA_COPY, true);
    else if (line->formula == FORMULA_MULTIPLY)
        run_line_as(line, FORMULA_MULTIPLY, true);
    else
        run_line_as(line, line->formula, true);
}

static void run_narrow_line(const struct sweep_line *line)
{
    if (line->formula == FORMULA_COPY)
        run_line_as(line, FORMULA_COPY, false);
    else
        run_line_as(line, line->formula, false);
}

INLINE void move(float *at[SWEEP_ARRAYS], float *const from[SWEEP_ARRAYS],
                 const struct sweep_loop *loop, int64_t turns)
{
    for (int k = 0; k < SWEEP_ARRAYS; k++)
        at[k] = from[k] + turns * loop->strides[k];
}

static struct sweep_line line_along(const struct sweep *sweep, const struct sweep_loop *loop,
                                    int64_t count, ptrdiff_t turns)
{
    struct sweep_line line = {sweep->formula, sweep->join, count};
    for (int k = 0; k < SWEEP_ARRAYS; k++) {
        line.steps[k] = turns * loop->strides[k];
        line.single[k] = sweep->loops[sweep->rank - 1].strides[k] == 0;
    }
    return line;
}

/* The columns that can be taken as vectors. */
INLINE int64_t whole_of(const struct sweep_loop *columns)
{
    int64_t whole = columns->count - columns->count % LANES;
    for (int k = 0; k < SWEEP_ARRAYS; k++)
        whole = columns->strides[k] == 0 || columns->strides[k] == 1 ? whole : 0;
    return whole;
}

/* Whether lines run along the rows' loop, rather than the columns'. */
INLINE bool runs_down(const struct sweep *sweep)
{
    const struct sweep_loop *columns = &sweep->loops[sweep->rank - 1];
    return columns->count <= LANES && (whole_of(columns) || columns[-1].count > columns->count);
}

static void run_plane(const struct sweep *sweep, float *const corner[SWEEP_ARRAYS])
{
    const struct sweep_loop *rows = &sweep->loops[sweep->rank - 2];
    const struct sweep_loop *columns = rows + 1;
    int64_t whole = whole_of(columns);
    if (runs_down(sweep)) {
        struct sweep_line down = line_along(sweep, rows, rows->count, 1);
        for (int64_t c = 0; c < columns->count; c += whole ? LANES : 1) {
            move(down.at, corner, columns, c);
            (whole ? run_wide_line : run_narrow_line)(&down);
        }
        return;
    }
    struct sweep_line wide = line_along(sweep, columns, whole / LANES, LANES);
    struct sweep_line rest = line_along(sweep, columns, columns->count - whole, 1);
    for (int64_t r = 0; r < rows->count; r++) {
        move(wide.at, corner, rows, r);
        if (wide.count)
            run_wide_line(&wide);
        if (rest.count) {
            move(rest.at, wide.at, columns, whole);
            run_narrow_line(&rest);
        }
    }
}

static int64_t turns_of(const struct sweep *sweep, int loops)
{
    int64_t turns = 1;
    for (int l = 0; l < loops; l++)
        turns *= sweep->loops[l].count;
    return turns;
}

static void run_planes(const struct sweep *sweep)
{
    int64_t planes = turns_of(sweep, sweep->rank - 2);
    for (int64_t plane = 0; plane < planes; plane++) {
        float *corner[SWEEP_ARRAYS];
        memcpy(corner, sweep->arrays, sizeof corner);
        int64_t rest = plane;
        for (int l = sweep->rank - 3; l >= 0; l--) {
            move(corner, corner, &sweep->loops[l], rest % sweep->loops[l].count);
            rest /= sweep->loops[l].count;
        }
        run_plane(sweep, corner);
    }
}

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
