/* Both backward passes of a depthwise convolution in one walk, with the stages of the batch norms
 * on either side. A pixel of x meets the same pixels of dy in both gradients, so each is loaded
 * once, and neither z nor its gradient leaves the registers. */
#include "kernels/simd/element.h"
#include "kernels/simd/spatial_bands.h"

enum { TILE = 4 };

/* What is constant in the usual copies of the loops. */
struct joint_variant {
    enum curve_name curve;
    size_t width;
};

/* Some positions of a band, after which the sums go on as doubles. */
struct joint_run {
    struct range rows, columns;
    struct line line;
    struct activation activation;
    bool adds;
    vec plain, weighted; /* the normalizer's sums */
};

/* One phase of a row of positions, from its next tile on. */
struct joint_row {
    const float *dy, *x;
    float *dx;
    ptrdiff_t step;
    const size_t *offsets;
    const vec_unaligned *weights;
    vec_unaligned *gradients;
    int taps;
};

INLINE void joint_tile(struct joint_run *run, struct joint_row *row, int count,
                       struct joint_variant variant)
{
    vec z[TILE];
    vec dz[TILE] = {0};
    UNROLLED
    for (int i = 0; i < count; i++)
        z[i] = stage_activate(variant.curve, &run->activation,
                              line_at(&run->line, vec_load(row->x + i * row->step, variant.width)));
    for (int tap = 0; tap < row->taps; tap++) {
        const float *from = row->dy + row->offsets[tap];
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
    /* Where these curves have a slope, they are the identity. */
    bool is_clip = variant.curve == CURVE_RELU || variant.curve == CURVE_RELU6;
    vec plain = {0};
    vec weighted = {0};
    UNROLLED
    for (int i = 0; i < count; i++, row->x += row->step, row->dx += row->step) {
        vec centred = vec_load(row->x, variant.width) - run->line.mean;
        vec normal = is_clip ? z[i] : centred * run->line.scale + run->line.shift;
        vec gradient = stage_gradient(variant.curve, &run->activation, normal, dz[i]);
        plain = i ? plain + gradient : gradient;
        weighted += gradient * centred;
        vec_store_or_add(row->dx, gradient * run->line.scale, run->adds, variant.width);
    }
    run->plain += plain;
    run->weighted += weighted;
    row->dy += count * LANES;
}

INLINE void joint_phase(struct depthwise_task *task, struct joint_run *run,
                        const struct depthwise_phase *phase, struct joint_variant variant)
{
    const struct depthwise_plan *plan = task->plan;
    ptrdiff_t pixel_step = images_step(&task->linear->out);
    int count =
        MIN(divide_up(plan->out[1] - phase->first[1], plan->out_stride[1]), run->columns.end) -
        run->columns.first;
    const float *x = task->x + (task->out - task->linear->out.values);
    struct joint_row row = {.step = pixel_step * plan->out_stride[1],
                            .offsets = plan->offsets + phase->first_tap,
                            .weights = task->vectors + phase->first_tap,
                            .gradients = task->vectors + plan->tap_count + phase->first_tap,
                            .taps = phase->tap_count};
    for (int i = run->rows.first; i < run->rows.end; i++) {
        ptrdiff_t top = (ptrdiff_t)(task->band.first + i) * plan->out_stride[0] + phase->first[0];
        if (top >= plan->out[0])
            break;
        ptrdiff_t at =
            (top * plan->out[1] + phase->first[1]) * pixel_step + run->columns.first * row.step;
        row.dy = task->packed + (size_t)i * plan->row_floats + run->columns.first * LANES;
        row.x = x + at;
        row.dx = task->out + at;
        int left = count;
        for (; variant.width == LANES && left >= TILE; left -= TILE) {
            if (left / TILE % 2)
                prefetch_round(&task->prefetch);
            joint_tile(run, &row, TILE, variant);
        }
        if (variant.width == LANES && left == 3)
            joint_tile(run, &row, 3, variant);
        else if (variant.width == LANES && left == 2)
            joint_tile(run, &row, 2, variant);
        else
            for (; left > 0; left--)
                joint_tile(run, &row, 1, variant);
    }
}

INLINE void joint_run_as(struct depthwise_task *task, struct joint_run run,
                         struct joint_variant variant)
{
    const struct depthwise_plan *plan = task->plan;
    const struct normalizer *normalizer = task->linear->normalizer;
    for (int p = 0; p < plan->phase_count; p++)
        joint_phase(task, &run, &plan->phases[p], variant);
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

static void joint_run(struct depthwise_task *task, const struct joint_run *run)
{
    enum curve_name curve = run->activation.curve;
    if (task->width < LANES)
        joint_run_as(task, *run, (struct joint_variant){curve, task->width});
    else if (curve == CURVE_RELU)
        joint_run_as(task, *run, (struct joint_variant){CURVE_RELU, LANES});
    else if (curve == CURVE_RELU6)
        joint_run_as(task, *run, (struct joint_variant){CURVE_RELU6, LANES});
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
    pack_band(task, (size_t)plan->band * (size_t)plan->phase_count *
                        (size_t)divide_up(MAX(plan->positions[1] / TILE, 1), 2));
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
