/* The passes of a depthwise convolution, each on its own. */
#include "kernels/simd/spatial_bands.h"

/* The sums that stay in registers: of so many pixels of a row, or of so many taps' gradients. */
enum { TILE = 8, GROUP = 9, SMALL_GROUP = 3 };

/* One row of one phase. */
struct phase_row {
    const float *from;
    float *to;
    ptrdiff_t to_step;
    const size_t *offsets;
    const vec_unaligned *weights;
    int taps;
    vec bias;
    bool stores_plainly;
    struct band_lookahead ahead;
    ptrdiff_t to_ahead;
};

static void finish_tile(const struct depthwise_task *task, const vec *sums, int count, float *to,
                        ptrdiff_t step)
{
    const struct linear *linear = task->linear;
    for (int i = 0; i < count; i++, to += step) {
        vec value = sums[i];
        if (linear->finish.addend)
            value += vec_load(linear->finish.addend + (to - linear->out.values), task->width);
        vec_store(to, linear->finish.relu ? vec_relu(value) : value, task->width);
    }
}

INLINE void run_tile(struct depthwise_task *task, struct phase_row *run, int first, int count,
                     ptrdiff_t step)
{
    vec sums[TILE];
    UNROLLED
    for (int i = 0; i < count; i++)
        sums[i] = run->bias;
    lookahead_step(&run->ahead, false);
    prefetch_pixels(run->to + first * run->to_step + run->to_ahead, count, run->to_step);
    for (int tap = 0; tap < run->taps; tap++) {
        const float *from = run->from + first * step + run->offsets[tap];
        vec weight = run->weights[tap];
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] += weight * vec_load(from + i * step, LANES);
    }
    float *to = run->to + first * run->to_step;
    if (run->stores_plainly) {
        UNROLLED
        for (int i = 0; i < count; i++)
            vec_store(to + i * run->to_step, sums[i], LANES);
        return;
    }
    vec copies[TILE]; /* so that the sums have no address */
    UNROLLED
    for (int i = 0; i < count; i++)
        copies[i] = sums[i];
    finish_tile(task, copies, count, to, run->to_step);
}

/* The last tile is as long as it can be, as short ones wait for their own sums. */
INLINE void run_row(struct depthwise_task *task, struct phase_row *run, int count, ptrdiff_t step)
{
    int first = 0;
    for (; first + TILE <= count; first += TILE)
        run_tile(task, run, first, TILE, step);
    int left = count - first;
    if (left == 7)
        run_tile(task, run, first, 7, step);
    else if (left == 6)
        run_tile(task, run, first, 6, step);
    else if (left >= 4)
        run_tile(task, run, first, 4, step);
    else if (left >= 2)
        run_tile(task, run, first, 2, step);
    if (left % 2 && left != 7)
        run_tile(task, run, count - 1, 1, step);
}

static void run_phase(struct depthwise_task *task, const struct depthwise_phase *phase)
{
    const struct depthwise_plan *plan = task->plan;
    const struct finish *finish = &task->linear->finish;
    ptrdiff_t pixel_step = images_step(&task->linear->out);
    struct phase_row run = {
        .to_step = pixel_step * plan->out_stride[1],
        .offsets = plan->offsets + phase->first_tap,
        .weights = task->vectors + phase->first_tap,
        .taps = phase->tap_count,
        .bias = finish->bias ? vec_load(finish->bias + task->block * LANES, task->width) : (vec){0},
        .stores_plainly = task->width == LANES && !finish->addend && !finish->relu,
        .ahead = task->ahead,
    };
    run.to_ahead = run.ahead.out + phase->first[1] * run.to_step;
    int count = phase->positions[1];
    for (int i = 0; i < range_length(task->band); i++) {
        ptrdiff_t row = (ptrdiff_t)(task->band.first + i) * plan->out_stride[0] + phase->first[0];
        if (row >= plan->out[0])
            break;
        run.from = task->packed + (size_t)i * (size_t)plan->in_stride[0] * plan->row_floats;
        run.to = task->out + (row * plan->out[1] + phase->first[1]) * pixel_step;
        if (plan->in_stride[1] == 1)
            run_row(task, &run, count, LANES);
        else if (plan->in_stride[1] == 2)
            run_row(task, &run, count, 2 * LANES);
        else
            run_row(task, &run, count, (ptrdiff_t)plan->in_stride[1] * LANES);
    }
    task->ahead = run.ahead;
}

static void convolve_band(struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    const struct linear *linear = task->linear;
    load_weights(task);
    pack_band(task,
              range_length(task->band) * plan->phase_count * divide_up(plan->positions[1], TILE));
    for (int p = 0; p < plan->phase_count; p++)
        run_phase(task, &plan->phases[p]);
    if (!linear->measurer)
        return;
    struct patch patch =
        patch_in(&linear->out, linear->out.values, task->sample, task->block, band_pixels(task));
    patch_measure(linear->measurer, &patch, task->thread);
}

/* Over some rows of the band. A group that is not full repeats its last tap. */
INLINE void gather_group(struct depthwise_task *task, struct range rows, struct range columns,
                         int first, int count, size_t width)
{
    const struct depthwise_plan *plan = task->plan;
    size_t step = (size_t)plan->in_stride[1] * LANES;
    ptrdiff_t dy_step = images_step(&task->linear->out);
    const float *dy =
        task->out +
        ((ptrdiff_t)(task->band.first + rows.first) * plan->out[1] + columns.first) * dy_step;
    const float *taps[GROUP];
    vec sums[GROUP] = {0};
    vec bias = {0};
    UNROLLED
    for (int i = 0; i < count; i++)
        taps[i] = task->packed + (size_t)columns.first * step +
                  plan->offsets[MIN(first + i, plan->tap_count - 1)];
    for (size_t row = (size_t)rows.first; row < (size_t)rows.end; row++) {
        size_t at = row * (size_t)plan->in_stride[0] * plan->row_floats;
        lookahead_step(&task->ahead, false);
        for (size_t end = at + (size_t)range_length(columns) * step; at < end;
             at += step, dy += dy_step) {
            vec gradient = vec_load(dy, width);
            bias += gradient;
            UNROLLED
            for (int i = 0; i < count; i++)
                sums[i] += gradient * vec_load(taps[i] + at, LANES);
        }
    }
    vec_double *totals = totals_of(plan, task->packed, task->block);
    UNROLLED
    for (int i = 0; i < count; i++)
        if (first + i < plan->tap_count)
            total_add(&totals[plan->weights[first + i]], sums[i]);
    if (first == 0)
        total_add(&totals[plan->filter_taps], bias);
}

/* A run is whole rows, or a part of one. */
static void gather_run(struct depthwise_task *task, struct range rows, struct range columns)
{
    int taps = task->plan->tap_count;
    for (int tap = 0; tap < taps; tap += GROUP) {
        if (task->width < LANES)
            gather_group(task, rows, columns, tap, GROUP, task->width);
        else if (taps - tap > SMALL_GROUP)
            gather_group(task, rows, columns, tap, GROUP, LANES);
        else
            gather_group(task, rows, columns, tap, SMALL_GROUP, LANES);
    }
}

static void gather_band(struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    struct range rows = {0, range_length(task->band)};
    struct range columns = {0, plan->out[1]};
    int run_rows = divide_up(SUM_RUN, columns.end);
    pack_band(task, rows.end * divide_up(columns.end, SUM_RUN) *
                        divide_up(MAX(plan->tap_count, 1), GROUP));
    for (int top = 0; top < rows.end; top += run_rows)
        for (int left = 0; left < columns.end; left += SUM_RUN)
            gather_run(task, subrange(rows, top, run_rows), subrange(columns, left, SUM_RUN));
}

void OF_VARIANT(spatial_depthwise)(const struct depthwise_plan *plan, const struct linear *linear)
{
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++)
        run_bands(task_of(plan, linear, thread), convolve_band);
}

void OF_VARIANT(spatial_depthwise_weight_gradient)(const struct depthwise_plan *plan,
                                                   const struct linear *linear)
{
#pragma omp parallel
    {
#pragma omp for
        for (int thread = 0; thread < plan->threads; thread++)
            run_bands(task_of(plan, linear, thread), gather_band);
        add_totals(plan, linear, linear->filter.values);
    }
}
