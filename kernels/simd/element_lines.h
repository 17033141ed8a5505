/* A sweep on one thread. Its two innermost loops are cut into lines, of vectors where every array
 * allows that, and else of single values. */
#pragma once

#include "kernels/simd/element.h"

/* A line whose terms fall on one result adds to it after so many. */
enum { STRETCH = 128 };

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
