/* Where a bundle of sequences finds its values. A plane holds one number for each of its sequences
 * and units, as [block][sequence][lane], so that products read and write planes as they lie. */
#pragma once

#include "kernels/simd/sequence.h"
#include "kernels/simd/sequence_cells.h"
#include "kernels/simd/sums.h"

struct bundle {
    _Alignas(ARENA_ALIGNMENT) const struct recurrent_plan *plan;
    const struct kernel_call *call;
    const struct recurrent_settings *settings;
    const struct recurrent_arrays *arrays;
    struct range sequences; /* of the subteam */
    struct range blocks;    /* this thread's, of every plane */
    size_t first;
    int items;
    size_t plane;   /* in floats */
    float *records; /* the first holds only the initial states */
    float *scratch, *subteam_scratch;
    vec_double *sums;
    struct prefetch prefetch;
};

/* With the blocks of the whole subteam. */
static inline struct matrix planes_at(const struct bundle *b, const float *planes, int first,
                                      int count)
{
    return (struct matrix){(float *)planes + (size_t)first * b->plane, (size_t)b->items * LANES,
                           count * b->plan->blocks};
}

static inline struct matrix plane_at(const struct bundle *b, const float *planes, int index)
{
    struct matrix whole = planes_at(b, planes, index, 1);
    return (struct matrix){matrix_at(whole, b->blocks.first, 0), whole.stride,
                           range_length(b->blocks)};
}

static inline size_t floats_in(struct matrix plane)
{
    return (size_t)plane.blocks * plane.stride;
}

static inline void clear(struct matrix plane)
{
    memset(plane.values, 0, floats_in(plane) * sizeof(float));
}

static inline size_t record_floats(const struct bundle *b)
{
    return (size_t)(b->plan->planes + b->plan->states) * b->plane;
}

static inline struct cell_step cell_step_at(const struct bundle *b, int step)
{
    float *before = b->records + (size_t)step * record_floats(b);
    return (struct cell_step){.plan = b->plan,
                              .resets_after = b->settings->resets_after,
                              .plane = b->plane,
                              .first = (size_t)(b->blocks.first * b->items) * LANES,
                              .end = (size_t)(b->blocks.end * b->items) * LANES,
                              .now = before + record_floats(b),
                              .before = before,
                              .gradient =
                                  planes_at(b, b->subteam_scratch, GRADIENT_PLANES, 1).values};
}

/* The thread's part of a tensor that lies as [sequence][length][width][unit]. */
static inline struct strided_rows rows_at(const struct bundle *b, const float *tensor, int length,
                                          int row, int width, int column)
{
    size_t units = (size_t)b->plan->units;
    size_t stride = (size_t)length * (size_t)width * units;
    size_t at = b->first * stride + ((size_t)row * (size_t)width + (size_t)column) * units;
    int first = b->blocks.first * LANES;
    return (struct strided_rows){tensor ? (float *)tensor + at + first : NULL, stride, b->items,
                                 MIN(b->blocks.end * LANES, b->plan->units) - first};
}

/* The same for a tensor with a row for each step, in the order of the input. */
static inline struct strided_rows step_rows(const struct bundle *b, const float *tensor, int step,
                                            int width, int column)
{
    int steps = b->plan->steps;
    return rows_at(b, tensor, steps, b->settings->backwards ? steps - 1 - step : step, width,
                   column);
}

/* Rows without values if the step has no output. */
static inline struct strided_rows output_rows(const struct bundle *b, const float *tensor, int step)
{
    int last = b->plan->steps - 1;
    if (!b->settings->returns_steps)
        return rows_at(b, step == last ? tensor : NULL, b->plan->output_rows, 0, 1, 0);
    return rows_at(b, tensor, b->plan->output_rows, b->settings->flips ? last - step : step, 1, 0);
}

static inline struct strided_rows final_state_rows(const struct bundle *b, const float *tensor,
                                                   int state)
{
    int rows = b->plan->output_rows;
    return rows_at(b, tensor, rows, rows - b->plan->states + state, 1, 0);
}

/* NULL if the states start at zero. */
static inline const struct kernel_input *initial_state(const struct bundle *b, int state)
{
    int input = 1 + b->settings->masked + state;
    return input < b->call->unit->input_count ? &b->call->in[input] : NULL;
}

static inline bool has_step_flag(const struct bundle *b, int item, int step, int flag)
{
    const uint8_t *step_flags = b->arrays->step_flags;
    return !step_flags ||
           step_flags[(b->first + (size_t)item) * (size_t)b->plan->steps + (size_t)step] & flag;
}

static inline bool resets_first(const struct bundle *b)
{
    return b->plan->cell == CELL_GRU && !b->settings->resets_after;
}

static inline size_t weight_stride_of(const struct recurrent_plan *plan)
{
    return caches_odd_lines((size_t)plan->blocks * LANES * LANES);
}

/* The cached weights from one gate on. Backward, the gates follow each other within each block. */
static inline struct matrix cached_weights(const struct recurrent_plan *plan, float *cache,
                                           enum pass pass, int gate)
{
    size_t stride = weight_stride_of(plan);
    size_t blocks = (size_t)gate * (size_t)plan->blocks;
    if (pass == PASS_FORWARD)
        return (struct matrix){cache + blocks * stride, stride};
    return (struct matrix){cache + blocks * LANES * LANES, (size_t)plan->gates * stride};
}
