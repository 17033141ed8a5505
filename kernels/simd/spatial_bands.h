/* What the passes of a depthwise convolution share (see `struct depthwise_plan`). Each thread takes
 * a run of bands in the order in which they lie, and fetches the next while it multiplies. */
#pragma once

#include "kernels/simd/prefetch.h"
#include "kernels/simd/spatial.h"
#include "kernels/simd/spatial_patch.h"

/* The next band, which is fetched in steps during this one. A tile has too little work to pay for a
 * `struct prefetch`. */
struct band_lookahead {
    const float *in;
    ptrdiff_t step;
    ptrdiff_t y, out; /* from dy to y, and from a pixel of `out` to that of the next band */
};

struct depthwise_task {
    const struct depthwise_plan *plan;
    const struct linear *linear;
    const float *x; /* in a joint pass */
    int thread;
    float *packed;
    vec_unaligned *vectors; /* what follows that in the thread's scratch */
    struct band_lookahead ahead;

    int sample, block, step;
    size_t width;
    float *out; /* the plane */
    struct range band;
};

INLINE int block_count(const struct linear *linear)
{
    return divide_up(linear->in.channels, LANES);
}

INLINE struct depthwise_task task_of(const struct depthwise_plan *plan, const struct linear *linear,
                                     int thread)
{
    float *scratch = linear->scratch + (size_t)thread * plan->thread_floats;
    return (struct depthwise_task){.plan = plan,
                                   .linear = linear,
                                   .thread = thread,
                                   .packed = scratch,
                                   .vectors = (vec_unaligned *)(scratch + plan->packed_floats)};
}

static void next_band(struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    struct range rows = {0, plan->positions[0]};
    bool ends_plane = task->band.end == rows.end;
    task->band = subrange(rows, ends_plane ? 0 : task->band.end, plan->band);
    if (!ends_plane || ++task->step < plan->steps)
        return;
    task->step = 0;
    if (++task->block < block_count(task->linear))
        return;
    task->block = 0;
    task->sample++;
}

/* The scratch starts as zeros, and the columns around a band stay so. */
static void run_bands(struct depthwise_task task, void (*run_band)(struct depthwise_task *task))
{
    const struct depthwise_plan *plan = task.plan;
    const struct images *out = &task.linear->out;
    int bands = divide_up(plan->positions[0], plan->band);
    int64_t in_sample = (int64_t)block_count(task.linear) * plan->steps * bands;
    int64_t first = share_begin(task.linear->samples * in_sample, plan->threads, task.thread);
    int64_t end = share_begin(task.linear->samples * in_sample, plan->threads, task.thread + 1);
    task.sample = (int)(first / in_sample);
    task.block = (int)(first % in_sample / bands / plan->steps);
    task.step = (int)(first / bands % plan->steps);
    task.band = subrange((struct range){0, plan->positions[0]}, (int)(first % bands) * plan->band,
                         plan->band);
    memset(task.packed, 0, plan->thread_floats * sizeof(float));
    for (; first < end; first++, next_band(&task)) {
        task.width = block_width(out->channels, task.block);
        task.out = out->values + images_offset(out, task.sample, task.block) +
                   (ptrdiff_t)task.step * plan->out[0] * plan->out[1] * images_step(out);
        run_band(&task);
    }
}

/* Those of `out`, among all steps'. */
INLINE struct range band_pixels(const struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    int top = task->step * plan->out[0];
    int end = (int)MIN((int64_t)task->band.end * plan->out_stride[0], plan->out[0]);
    return (struct range){(top + task->band.first * plan->out_stride[0]) * plan->out[1],
                          (top + end) * plan->out[1]};
}

/* In a blocked tensor, what comes next is what lies next. `last` is the band's end in `in`, and
 * the caller will make so many steps. */
static struct band_lookahead look_ahead(const struct depthwise_task *task, int last, int steps)
{
    const struct depthwise_plan *plan = task->plan;
    const struct linear *linear = task->linear;
    if (!linear->in.blocked)
        return (struct band_lookahead){0};
    bool is_last = task->band.end == plan->positions[0];
    int rows = plan->band * plan->in_stride[0] + (is_last ? plan->reach[0] - 1 : 0);
    int pixels = MIN(rows, plan->in[0]) * plan->in[1];
    rows = MIN(plan->band * plan->out_stride[0], plan->out[0]);
    struct band_lookahead ahead = {.in = linear->in.values +
                                         images_offset(&linear->in, task->sample, task->block) +
                                         (ptrdiff_t)last * LANES,
                                   .step = (ptrdiff_t)divide_up(pixels, MAX(steps, 1)) * LANES,
                                   .out = (ptrdiff_t)rows * plan->out[1] * LANES};
    if (linear->filter.mirrored && linear->measurer)
        ahead.y = linear->measurer->y.values - linear->in.values;
    return ahead;
}

INLINE void lookahead_step(struct band_lookahead *ahead, bool with_y)
{
    for (ptrdiff_t at = 0; at < ahead->step; at += LINE_FLOATS) {
        prefetch_line(ahead->in + at);
        if (with_y)
            prefetch_line(ahead->in + ahead->y + at);
    }
    ahead->in += ahead->step;
}

/* Under so many pixels from `at`, which are `step` apart. Phases that share lines take turns. */
INLINE void prefetch_pixels(const float *at, int count, ptrdiff_t step)
{
    UNROLLED
    for (int i = 0; i < count; i += LINE_FLOATS / LANES)
        prefetch_line(at + i * step);
}

static void pack_rows(const struct linear *linear, const struct patch *patch)
{
    if (!linear->filter.mirrored && linear->normalizer)
        patch_normalize(linear->normalizer, patch, false);
    else if (linear->filter.mirrored && linear->measurer)
        patch_correct(linear->measurer, patch);
    else
        patch_load(&linear->in, patch);
}

/* `steps` are those of the lookahead that the caller will make before the next band. */
static void pack_band(struct depthwise_task *task, int steps)
{
    const struct depthwise_plan *plan = task->plan;
    int top = task->band.first * plan->in_stride[0] - plan->before[0];
    int height = (range_length(task->band) - 1) * plan->in_stride[0] + plan->reach[0];
    int first = MIN(MAX(-top, 0), height);
    int end = MAX(MIN(plan->in[0] - top, height), first);
    size_t row_bytes = plan->row_floats * sizeof(float);
    if (plan->band < plan->positions[0]) {
        memset(task->packed, 0, (size_t)first * row_bytes);
        memset(task->packed + (size_t)end * plan->row_floats, 0,
               (size_t)(height - end) * row_bytes);
    }
    top += task->step * plan->in[0];
    task->ahead = look_ahead(task, (top + end) * plan->in[1], steps);
    if (first < end)
        pack_rows(task->linear,
                  &(struct patch){.sample = task->sample,
                                  .block = task->block,
                                  .first = (top + first) * plan->in[1],
                                  .length = plan->in[1],
                                  .rows = end - first,
                                  .values = task->packed + (size_t)first * plan->row_floats +
                                            plan->before[1] * LANES,
                                  .step = LANES,
                                  .pitch = (ptrdiff_t)plan->row_floats});
}

/* In the order of the phases' taps. */
static inline void load_weights(const struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    const struct linear *linear = task->linear;
    const float *weights = linear->filter.values + task->block * LANES;
    for (int tap = 0; tap < plan->tap_count; tap++)
        task->vectors[tap] =
            vec_load(weights + (ptrdiff_t)plan->weights[tap] * linear->in.channels, task->width);
}

/* In a thread's scratch: the gradients of a block's taps, and then of its bias. */
INLINE vec_double *totals_of(const struct depthwise_plan *plan, float *scratch, int block)
{
    return (vec_double *)(scratch + plan->totals_offset) +
           (size_t)block * (size_t)(plan->filter_taps + 1);
}

/* Adds all threads' totals to the gradients. Shares the work among the enclosing team. */
static void add_totals(const struct depthwise_plan *plan, const struct linear *linear,
                       float *gradients)
{
#pragma omp for nowait
    for (int block = 0; block < block_count(linear); block++) {
        size_t width = block_width(linear->in.channels, block);
        for (int tap = 0; tap < plan->filter_taps + (linear->bias_gradient != NULL); tap++) {
            float *to = tap < plan->filter_taps ? gradients + (ptrdiff_t)tap * linear->in.channels
                                                : linear->bias_gradient;
            to += block * LANES;
            vec_double total = {0};
            for (int thread = 0; thread < plan->threads; thread++)
                total += totals_of(plan, task_of(plan, linear, thread).packed, block)[tap];
            vec_store(to, vec_load(to, width) + total_rounded(&total), width);
        }
    }
}
