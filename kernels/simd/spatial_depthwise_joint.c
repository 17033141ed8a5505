/* Both backward passes of a depthwise convolution in one walk, with the stages of the batch norms
 * on either side. A pixel of x meets the same pixels of dy in both gradients, so each is loaded
 * once, and neither z nor its gradient leaves the registers. */
#include "kernels/simd/element.h"
#include "kernels/simd/spatial_bands.h"

enum { TILE = 4, USUAL_TAPS = 9 };

/* What is constant in the usual copies of the loops. */
struct joint_variant {
    enum curve_name curve;
    size_t width;
    bool is_bare; /* its tensors are blocked, and it does not add */
    int taps;     /* of its only phase, or 0 */
};

/* Some positions of a band, after which the sums go on as doubles. */
struct joint_run {
    struct range rows, columns;
    struct line line;
    struct activation activation;
    bool adds;
    vec plain, weighted; /* the normalizer's sums */
    struct band_lookahead ahead;
};

/* One phase of a row of positions, from its next tile on. */
struct joint_row {
    const float *dy;
    float *dx;
    ptrdiff_t x, ahead; /* from dx to x, and to what it prefetches */
    ptrdiff_t step, pitch;
    const size_t *offsets;
    vec_unaligned *weights, *gradients;
    int taps;
};

INLINE void joint_tap(const struct joint_row *row, int tap, const float *from, int count,
                      const vec *z, vec *dz)
{
    vec weight = row->weights[tap];
    vec gradient = row->gradients[tap];
    UNROLLED
    for (int i = 0; i < count; i++) {
        vec dy = vec_load(from + i * LANES, LANES);
        dz[i] += weight * dy;
        gradient += z[i] * dy;
    }
    row->gradients[tap] = gradient;
}

INLINE void joint_tile(struct joint_run *run, struct joint_row *row, int count,
                       struct joint_variant variant)
{
    ptrdiff_t step = variant.taps ? LANES : row->step;
    const float *x = row->dx + row->x;
    vec z[TILE];
    vec dz[TILE] = {0};
    lookahead_step(&run->ahead, true);
    prefetch_pixels(x + row->ahead, count, step);
    prefetch_pixels(row->dx + row->ahead, count, step);
    UNROLLED
    for (int i = 0; i < count; i++)
        z[i] = stage_activate(variant.curve, &run->activation,
                              line_at(&run->line, vec_load(x + i * step, variant.width)));
    for (int tap = 0; !variant.taps && tap < row->taps; tap++)
        joint_tap(row, tap, row->dy + row->offsets[tap], count, z, dz);
    const float *from = row->dy + 2 * (row->pitch + LANES);
#pragma GCC unroll 1
    for (int tap = 0; tap < variant.taps; tap += 3, from -= row->pitch) {
        UNROLLED
        for (int j = 0; j < 3; j++)
            joint_tap(row, tap + j, from - j * LANES, count, z, dz);
    }
    /* Where these curves have a slope, they are the identity. */
    bool is_clip = variant.curve == CURVE_RELU || variant.curve == CURVE_RELU6;
    vec plain = {0};
    vec weighted = {0};
    UNROLLED
    for (int i = 0; i < count; i++) {
        vec centred = vec_load(x + i * step, variant.width) - run->line.mean;
        vec normal = is_clip ? z[i] : centred * run->line.scale + run->line.shift;
        vec gradient = stage_gradient(variant.curve, &run->activation, normal, dz[i]);
        plain = i ? plain + gradient : gradient;
        weighted += gradient * centred;
        vec_store_or_add(row->dx + i * step, gradient * run->line.scale,
                         !variant.is_bare && run->adds, variant.width);
    }
    run->plain += plain;
    run->weighted += weighted;
    row->dy += count * LANES;
    row->dx += count * step;
}

INLINE void joint_tiles(struct joint_run *run, struct joint_row row, int left,
                        struct joint_variant variant)
{
    for (; variant.width == LANES && left >= TILE; left -= TILE)
        joint_tile(run, &row, TILE, variant);
    if (variant.is_bare && left == 3)
        joint_tile(run, &row, 3, variant);
    else if (variant.is_bare && left == 2)
        joint_tile(run, &row, 2, variant);
    else
        for (; left > 0; left--)
            joint_tile(run, &row, 1, variant);
}

INLINE void joint_phase(const struct depthwise_task *task, struct joint_run *run,
                        const struct depthwise_phase *phase, struct joint_variant variant)
{
    const struct depthwise_plan *plan = task->plan;
    ptrdiff_t pixel_step = images_step(&task->linear->out);
    int count = MIN(phase->positions[1], run->columns.end) - run->columns.first;
    int rows = MIN(phase->positions[0] - task->band.first, run->rows.end) - run->rows.first;
    struct joint_row row = {.x = task->x - task->linear->out.values,
                            .step = pixel_step * plan->out_stride[1],
                            .pitch = (ptrdiff_t)plan->row_floats,
                            .offsets = plan->offsets + phase->first_tap,
                            .weights = task->vectors + phase->first_tap,
                            .gradients = task->vectors + plan->tap_count + phase->first_tap,
                            .taps = phase->tap_count};
    ptrdiff_t top =
        (ptrdiff_t)(task->band.first + run->rows.first) * plan->out_stride[0] + phase->first[0];
    ptrdiff_t down = (ptrdiff_t)plan->out_stride[0] * plan->out[1] * pixel_step;
    row.ahead = run->ahead.out + phase->first[1] * row.step;
    row.dy = task->packed + run->rows.first * row.pitch + run->columns.first * LANES;
    row.dx = task->out + (top * plan->out[1] + phase->first[1]) * pixel_step +
             run->columns.first * row.step;
    for (; rows > 0; rows--, row.dy += row.pitch, row.dx += down)
        joint_tiles(run, row, count, variant);
}

INLINE void joint_run_as(struct depthwise_task *task, struct joint_run run,
                         struct joint_variant variant)
{
    const struct depthwise_plan *plan = task->plan;
    const struct normalizer *normalizer = task->linear->normalizer;
    run.ahead = task->ahead;
    for (int p = 0; p < plan->phase_count; p++)
        joint_phase(task, &run, &plan->phases[p], variant);
    task->ahead = run.ahead;
    vec_double *totals = totals_of(plan, task->packed, task->block);
    vec_unaligned *gradients = task->vectors + plan->tap_count;
    for (int tap = 0; tap < plan->tap_count; tap++) {
        total_add(&totals[plan->weights[tap]], gradients[tap]);
        gradients[tap] = (vec){0};
    }
    if (!normalizer)
        return;
    totals = sample_sums_at(&normalizer->sums, normalizer->x.channels, task->thread, task->sample,
                            task->block);
    total_add(&totals[0], run.plain);
    total_add(&totals[1], run.weighted);
}

INLINE void joint_run_bare(struct depthwise_task *task, const struct joint_run *run,
                           enum curve_name curve)
{
    if (task->plan->is_usual)
        joint_run_as(task, *run, (struct joint_variant){curve, LANES, true, USUAL_TAPS});
    else
        joint_run_as(task, *run, (struct joint_variant){curve, LANES, true});
}

static void joint_run(struct depthwise_task *task, const struct joint_run *run)
{
    enum curve_name curve = run->activation.curve;
    bool is_bare = task->linear->out.blocked && !run->adds;
    if (task->width < LANES)
        joint_run_as(task, *run, (struct joint_variant){curve, task->width});
    else if (is_bare && curve == CURVE_RELU)
        joint_run_bare(task, run, CURVE_RELU);
    else if (is_bare && curve == CURVE_RELU6)
        joint_run_bare(task, run, CURVE_RELU6);
    else
        joint_run_as(task, *run, (struct joint_variant){curve, LANES});
}

/* The bands divide the rows of dy among them. Over a sample, the correction sums to the gradient of
 * the mean. */
static void gather_bias(const struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    const struct linear *linear = task->linear;
    int top = task->step * plan->in[0];
    int first = top + (int)share_begin(plan->in[0], plan->positions[0], task->band.first);
    int end = top + (int)share_begin(plan->in[0], plan->positions[0], task->band.end);
    struct patch dy = patch_in(&linear->in, linear->in.values, task->sample, task->block,
                               (struct range){first * plan->in[1], end * plan->in[1]});
    vec_double *total = totals_of(plan, task->packed, task->block) + plan->filter_taps;
    total_add_all(total, dy.values, dy.length, dy.step, task->width);
    if (linear->measurer && task->step == 0 && task->band.first == 0)
        total_add(total, vec_load(linear->measurer->d_moments +
                                      stage_offset(linear->in.channels, task->sample, task->block),
                                  task->width));
}

static void joint_band(struct depthwise_task *task)
{
    const struct depthwise_plan *plan = task->plan;
    const struct normalizer *normalizer = task->linear->normalizer;
    struct joint_run run = {.line.scale = vec_all(1), .adds = task->linear->finish.addend != NULL};
    if (normalizer)
        run =
            (struct joint_run){.line = line_of(normalizer, task->sample, task->block, task->width),
                               .activation = normalizer->activation,
                               .adds = normalizer->adds};
    load_weights(task);
    pack_band(task,
              range_length(task->band) * plan->phase_count * divide_up(plan->positions[1], TILE));
    if (task->linear->bias_gradient)
        gather_bias(task);
    struct range rows = {0, range_length(task->band)};
    struct range columns = {0, plan->positions[1]};
    int run_rows = divide_up(SUM_RUN, columns.end);
    for (int top = 0; top < rows.end; top += run_rows)
        for (int left = 0; left < columns.end; left += SUM_RUN) {
            run.rows = subrange(rows, top, run_rows);
            run.columns = subrange(columns, left, SUM_RUN);
            joint_run(task, &run);
        }
}

void OF_VARIANT(spatial_depthwise_joint)(const struct depthwise_plan *plan,
                                         const struct linear *linear, const float *x,
                                         float *gradients)
{
#pragma omp parallel
    {
#pragma omp for
        for (int thread = 0; thread < plan->threads; thread++) {
            struct depthwise_task task = task_of(plan, linear, thread);
            task.x = x;
            run_bands(task, joint_band);
        }
        if (gradients)
            add_totals(plan, linear, gradients);
    }
}
