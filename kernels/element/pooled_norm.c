/* Group norm, and batch norm over masked or separate steps. Both sum each channel of each step of
 * each sample over its pixels, and then pool these cells: over a group of channels, or over a norm
 * group of samples. The steps are the axes before `axis`. The weights are as batch norm's. */
#include "graph/ops/norm.h"
#include "kernels/element/norm_groups.h"
#include "kernels/element/sweep.h"

#include <math.h>

static const struct norm_settings *settings_of(const struct unit *unit)
{
    return unit->settings;
}

/* Arrays of one value for each cell. The first two are saved. */
enum { MEAN, INVERSE, SUM, MOMENT, COUNT, GAIN, SAVED_ARRAYS = SUM, ARRAY_COUNT = GAIN + 1 };

struct cells {
    const struct kernel_call *call;
    struct shape shape; /* of one sample's */
    size_t channels, per_sample, count;
    bool over_batch;
    float *arrays[ARRAY_COUNT];
    struct view x, mask;
};

static struct shape cell_shape(const struct unit *unit)
{
    struct shape shape = *unit_shape(unit);
    for (int i = settings_of(unit)->axis; i < shape.rank - 1; i++)
        shape.dims[i] = 1;
    return shape;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct shape shape = cell_shape(spec->unit);
    size_t bytes = (size_t)spec->samples * shape_elements(&shape) * sizeof(float);
    traits->needs.saved_bytes = SAVED_ARRAYS * bytes;
    traits->needs.scratch_bytes = (ARRAY_COUNT - SAVED_ARRAYS) * bytes;
    if (spec->unit->input_count > 1)
        traits->needs.scratch_bytes +=
            (size_t)spec->samples * shape_elements(unit_shape(spec->unit)) * sizeof(float);
    return sweep_create(spec, traits, state);
}

static struct cells cells_of(const struct kernel_call *call)
{
    static const float one = 1;
    const struct unit *unit = call->unit;
    struct cells cells = {call, cell_shape(unit), (size_t)shape_channels(unit_shape(unit))};
    cells.per_sample = shape_elements(&cells.shape);
    cells.count = (size_t)call->samples * cells.per_sample;
    cells.over_batch = unit->op->uses_groups;
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        cells.arrays[i] = i < SAVED_ARRAYS
                              ? (float *)call->saved + i * cells.count
                              : (float *)call->scratch + (i - SAVED_ARRAYS) * cells.count;
    cells.x = view_native(call, unit_shape(unit), call->in[0].x);
    cells.mask = unit->input_count > 1 ? view_native(call, call->in[1].shape, call->in[1].x)
                                       : view_scalar(&one);
    return cells;
}

static struct view view_of(const struct cells *cells, int array)
{
    return view_plain(&cells->shape, cells->arrays[array]);
}

static void sum_pixels(const struct cells *cells, int array, const struct expression *expression)
{
    sweep_into(cells->call, unit_shape(cells->call->unit), view_of(cells, array), false,
               expression);
}

static void share_total(float *values, size_t count, size_t stride)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i * stride];
    for (size_t i = 0; i < count; i++)
        values[i * stride] = (float)total;
}

/* Gives each cell the total of its pool. */
static void pool(const struct cells *cells, int array)
{
    const struct kernel_call *call = cells->call;
    float *values = cells->arrays[array];
    if (!cells->over_batch) {
        const struct group_norm_settings *settings = call->unit->settings;
        size_t width = cells->channels / (size_t)settings->groups;
        for (size_t first = 0; first < cells->count; first += width)
            share_total(values + first, width, 1);
        return;
    }
    for (int g = 0; g < norm_group_count(call); g++) {
        struct norm_group group = norm_group_at(call, g);
        for (size_t i = 0; i < cells->per_sample; i++)
            share_total(values + (size_t)group.first * cells->per_sample + i, (size_t)group.samples,
                        cells->per_sample);
    }
}

/* Keras keeps an empty pool from dividing by zero. */
static const float least_count = 1e-7F;

/* How many values each cell's pool has. */
static void count_values(const struct cells *cells)
{
    const struct unit *unit = cells->call->unit;
    float *counts = cells->arrays[COUNT];
    size_t pixels = shape_elements(unit_shape(unit)) / cells->per_sample;
    for (size_t i = 0; i < cells->count; i++)
        counts[i] = (float)pixels;
    if (unit->input_count > 1)
        sum_pixels(cells, COUNT, EXPRESSION(COPY, cells->mask));
    pool(cells, COUNT);
    for (size_t i = 0; i < cells->count; i++)
        counts[i] = MAX(counts[i], least_count);
}

static void average(const struct cells *cells, int array)
{
    pool(cells, array);
    for (size_t i = 0; i < cells->count; i++)
        cells->arrays[array][i] /= cells->arrays[COUNT][i];
}

/* Ends a pass's first part. A group's sums are three arrays: two from the averages in `first` and
 * in MOMENT, and the counts. */
static void give_averages(const struct cells *cells, int first)
{
    float *const *at = cells->arrays;
    size_t width = cells->per_sample;
    for (int g = 0; g < norm_group_count(cells->call); g++) {
        struct norm_group group = norm_group_at(cells->call, g);
        for (size_t i = 0, cell = (size_t)group.first * width; i < width; i++, cell++) {
            double *sums = norm_group_sums(cells->call, group) + i;
            double count = at[COUNT][cell];
            sums[2 * width] = count > least_count ? count : 0;
            if (first == MEAN) {
                double remainder = at[SUM][cell];
                norm_moments_to_sums(at[MEAN][cell] + remainder,
                                     at[MOMENT][cell] - remainder * remainder, sums[2 * width],
                                     sums, width);
            } else {
                sums[0] = count * at[first][cell];
                sums[width] = count * at[MOMENT][cell];
            }
        }
    }
}

/* Begins the second part, with the same averages over all replicas. */
static void take_averages(const struct cells *cells, int first)
{
    float *const *at = cells->arrays;
    size_t width = cells->per_sample;
    for (int g = 0; g < norm_group_count(cells->call); g++) {
        struct norm_group group = norm_group_at(cells->call, g);
        for (size_t i = 0; i < (size_t)group.samples * width; i++) {
            size_t cell = (size_t)group.first * width + i;
            const double *sums = norm_group_sums(cells->call, group) + i % width;
            double count = MAX(sums[2 * width], least_count);
            if (first == MEAN) {
                norm_sums_to_moments(sums, width, count, &at[MEAN][cell], &at[MOMENT][cell]);
            } else {
                at[first][cell] = (float)(sums[0] / count);
                at[MOMENT][cell] = (float)(sums[width] / count);
            }
        }
    }
}

/* Keras moves the statistics once for each step, with the momentum `a`. One move with the unit's
 * momentum does the same, towards a mean in which later steps count for more. */
static void report_statistics(const struct cells *cells)
{
    const struct kernel_call *call = cells->call;
    float *const *gradients = &call->gradients[call->unit->weight_count - 2];
    double decay = ((const struct batch_norm_settings *)call->unit->settings)->momentum;
    size_t steps = cells->per_sample / cells->channels;
    double total = 0;
    for (size_t step = 0; step < steps; step++)
        total = total * decay + 1;
    for (int i = 0; i < 2; i++)
        for (size_t c = 0; c < cells->channels; c++) {
            const float *values = cells->arrays[i ? MOMENT : MEAN] + c;
            double sum = 0;
            for (size_t step = 0; step < steps; step++) {
                sum *= decay;
                for (size_t at = step * cells->channels; at < cells->count; at += cells->per_sample)
                    sum += values[at];
            }
            gradients[i][c] += (float)(sum / total / call->batch->global_samples);
        }
}

static void measure(const struct cells *cells)
{
    count_values(cells);
    sum_pixels(cells, MEAN, EXPRESSION(MULTIPLY, cells->x, cells->mask));
    average(cells, MEAN);
    sum_pixels(cells, MOMENT,
               EXPRESSION(CENTRED_SQUARE, cells->x, view_of(cells, MEAN), cells->mask));
    average(cells, MOMENT);
}

static bool uses_moving_statistics(const struct cells *cells)
{
    const struct unit *unit = cells->call->unit;
    return cells->over_batch &&
           (unit->frozen || !(cells->call->batch->training || unit->statistics.always));
}

static void find_moments(const struct cells *cells)
{
    const struct kernel_call *call = cells->call;
    if (uses_moving_statistics(cells)) {
        float *const *moving = &call->weights[call->unit->weight_count - 2];
        for (size_t i = 0; i < cells->count; i++) {
            cells->arrays[MEAN][i] = moving[0][i % cells->channels];
            cells->arrays[MOMENT][i] = moving[1][i % cells->channels];
        }
        return;
    }
    if (call->part == PART_AFTER)
        take_averages(cells, MEAN);
    else
        measure(cells);
    if (cells->over_batch && call->batch->training && !call->replay)
        report_statistics(cells);
}

static float gamma_of(const struct cells *cells, size_t cell)
{
    return settings_of(cells->call->unit)->scale ? cells->call->weights[0][cell % cells->channels]
                                                 : 1;
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct norm_settings *settings = call->unit->settings;
    const struct shape *shape = unit_shape(call->unit);
    struct cells cells = cells_of(call);
    float **at = cells.arrays;
    if (call->part == PART_BEFORE) {
        measure(&cells);
        /* What rounding took from the mean. */
        sum_pixels(&cells, SUM,
                   EXPRESSION(CENTRED_PRODUCT, cells.x, view_of(&cells, MEAN), cells.mask));
        average(&cells, SUM);
        give_averages(&cells, MEAN);
        return;
    }
    find_moments(&cells);
    for (size_t i = 0; i < cells.count; i++) {
        float beta = settings->bias ? call->weights[settings->scale][i % cells.channels] : 0;
        at[INVERSE][i] = 1 / sqrtf(at[MOMENT][i] + (float)settings->epsilon);
        at[GAIN][i] = at[INVERSE][i] * gamma_of(&cells, i);
        at[SUM][i] = beta - at[MEAN][i] * at[GAIN][i];
    }
    sweep_into(call, shape, view_native(call, shape, call->y), false,
               EXPRESSION(MULTIPLY_ADD, cells.x, view_of(&cells, GAIN), view_of(&cells, SUM)));
}

/* dx = dy GAIN + mask (x MOMENT + SUM), once the arrays hold those terms. */
static void write_input_gradient(const struct cells *cells, struct view dy)
{
    const struct kernel_call *call = cells->call;
    const struct shape *shape = unit_shape(call->unit);
    bool masked = call->unit->input_count > 1;
    struct view dx = view_native(call, shape, call->in->dx);
    struct view unmasked = view_native(call, shape, cells->arrays[GAIN] + cells->count);
    sweep_into(call, shape, masked ? unmasked : dx, !masked && call->in->adds,
               EXPRESSION(MULTIPLY_ADD, cells->x, view_of(cells, MOMENT), view_of(cells, SUM)));
    if (masked)
        sweep_into(call, shape, dx, call->in->adds, EXPRESSION(MULTIPLY, unmasked, cells->mask));
    sweep_into(call, shape, dx, true, EXPRESSION(MULTIPLY, dy, view_of(cells, GAIN)));
}

static void add_weight_gradients(const struct cells *cells)
{
    const struct kernel_call *call = cells->call;
    const struct norm_settings *settings = call->unit->settings;
    for (size_t c = 0; c < cells->channels; c++) {
        double gamma = 0;
        double beta = 0;
        for (size_t i = c; i < cells->count; i += cells->channels) {
            gamma += cells->arrays[MOMENT][i] * cells->arrays[INVERSE][i];
            beta += cells->arrays[SUM][i];
        }
        if (settings->scale)
            call->gradients[0][c] += (float)gamma;
        if (settings->bias)
            call->gradients[settings->scale][c] += (float)beta;
    }
}

/* Leaves in SUM and MOMENT what each cell's gradient passes to its pool's mean and variance. */
static void sum_gradients(const struct cells *cells, struct view dy)
{
    float *const *at = cells->arrays;
    sum_pixels(cells, SUM, EXPRESSION(COPY, dy));
    sum_pixels(cells, MOMENT, EXPRESSION(CENTRED_PRODUCT, cells->x, view_of(cells, MEAN), dy));
    if (unit_trains(cells->call->unit))
        add_weight_gradients(cells);
    bool fixed = uses_moving_statistics(cells);
    for (size_t i = 0; i < cells->count; i++) {
        float gain = fixed ? 0 : at[GAIN][i];
        at[SUM][i] *= gain;
        at[MOMENT][i] *= gain * at[INVERSE][i] * at[INVERSE][i];
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    const float zero = 0;
    struct cells cells = cells_of(call);
    float **at = cells.arrays;
    struct view dy = view_native(call, unit_shape(call->unit), call->dy);
    for (size_t i = 0; i < cells.count; i++)
        at[GAIN][i] = at[INVERSE][i] * gamma_of(&cells, i);
    if (call->part == PART_AFTER) {
        take_averages(&cells, SUM);
    } else {
        sum_gradients(&cells, dy);
        count_values(&cells);
        average(&cells, SUM);
        average(&cells, MOMENT);
    }
    if (call->part == PART_BEFORE)
        give_averages(&cells, SUM);
    const struct kernel_input *mask = &call->in[1];
    if (call->unit->input_count > 1 && mask->dx)
        sweep_into(call, mask->shape, view_native(call, mask->shape, mask->dx), mask->adds,
                   EXPRESSION(COPY, view_scalar(&zero)));
    if (!call->in->dx)
        return;
    for (size_t i = 0; i < cells.count; i++) {
        at[SUM][i] = at[MEAN][i] * at[MOMENT][i] - at[SUM][i];
        at[MOMENT][i] = -at[MOMENT][i];
    }
    write_input_gradient(&cells, dy);
}

const struct kernel pooled_norm_kernels[] = {
    {.op = "group_norm", .name = "hpf", .create = create, .run = {forward, backward}},
    {.op = "sequence_batch_norm", .name = "hpf", .create = create, .run = {forward, backward}},
    {0},
};
