/* The loss of one output, row by row. The forward pass saves the gradient. A second input, if there
 * is one, masks rows. */
#include "base/numbers.h"
#include "graph/ops/end.h"
#include "kernels/element/loops.h"
#include "kernels/kernel.h"
#include "kernels/loss_functions.h"
#include "kernels/threads.h"

#include <math.h>
#include <omp.h>
#include <string.h>

/* The usual loss over a large vocabulary, for which the softmax writes nearly all the gradient. */
static bool joins_softmax(const struct loss_settings *settings)
{
    return settings->takes_classes && loss_function_needs_softmax(settings);
}

/* The scratch has the targets, then the sample weights, and then any softmax_row for each row. */
static size_t softmax_rows_offset(const struct unit *unit, size_t samples)
{
    return round_up(samples * (shape_elements(unit_shape(unit)) + unit_loss_rows(unit)) *
                        sizeof(float),
                    sizeof(struct softmax_row));
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)state;
    size_t samples = (size_t)spec->samples;
    size_t bytes = samples * shape_elements(unit_shape(spec->unit)) * sizeof(float);
    bool is_none = spec->unit->stops_gradient;
    traits->plain = true;
    size_t joined = joins_softmax(unit_loss(spec->unit)) ? samples * unit_loss_rows(spec->unit) : 0;
    traits->needs =
        (struct kernel_needs){.saved_bytes = is_none ? 0 : bytes,
                              .scratch_bytes = softmax_rows_offset(spec->unit, samples) +
                                               joined * sizeof(struct softmax_row)};
    return is_none || loss_function_find(unit_loss(spec->unit)->function);
}

static void softmax(const struct kernel_call *call, size_t rows, size_t count, float *y,
                    struct softmax_row *each)
{
    call->simd->element->softmax(&(struct softmax_call){SOFTMAX_PLAIN,
                                                        {rows, count, 1},
                                                        .x = call->in[0].x,
                                                        .y = y,
                                                        .threads = omp_get_max_threads(),
                                                        .each = each});
}

static float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

/* The model's output, with the activation that the loss took from it. */
static const float *activated(const struct kernel_call *call)
{
    const char *activation = unit_loss(call->unit)->activation;
    size_t count = (size_t)shape_channels(unit_shape(call->unit));
    size_t floats = kernel_floats(call);
    const float *x = call->in[0].x;
    float *y = call->scratch;
    if (text_equal(activation, "softmax"))
        softmax(call, floats / count, count, y, NULL);
    else if (*activation)
#pragma omp parallel for if (threads_pay_off(floats))
        for (size_t i = 0; i < floats; i++)
            y[i] = sigmoid(x[i]);
    return *activation ? y : x;
}

/* Sigmoids that round to the same are a tie, which the first wins. */
static size_t guess_of(const struct loss_row *row, size_t guess)
{
    if (!text_equal(row->settings->activation, "sigmoid"))
        return guess;
    float largest = sigmoid(row->outputs[guess]);
    for (size_t i = 0; i < guess; i++)
        if (sigmoid(row->outputs[i]) == largest)
            return i;
    return guess;
}

/* Keras's "accuracy" goes by the model's output, whatever the loss. A single value, even a logit,
 * stands for 1 above a half, and a soft target matches neither answer. */
static bool is_right(const struct loss_row *row, size_t largest_at)
{
    const char *activation = row->settings->activation;
    if (row->count == 1) {
        float y = *activation ? sigmoid(row->outputs[0]) : row->outputs[0];
        return row->targets[0] == (float)(y > 0.5F || text_equal(activation, "softmax"));
    }
    if (row->settings->takes_classes)
        return row->targets[0] == (float)guess_of(row, largest_at);
    return loss_largest_at(row->targets, row->count) == guess_of(row, largest_at);
}

static void smooth(float *targets, size_t count, double smoothing, size_t classes)
{
    for (size_t i = 0; i < count; i++)
        targets[i] = (float)(targets[i] * (1 - smoothing) + smoothing / (double)classes);
}

/* Values of which each holds for a run of rows. */
struct row_factors {
    const float *values; /* NULL stands for ones */
    size_t run;
};

static float factor_at(struct row_factors factors, size_t row)
{
    return factors.values ? factors.values[row / factors.run] : 1;
}

/* A micro-batch's rows, each of `width` outputs. */
struct loss_rows {
    const struct loss_settings *settings;
    size_t count, width;
    float *targets;
    struct row_factors mask, weights;
};

static struct loss_rows fetch_rows(const struct kernel_call *call)
{
    const struct exchange *exchange = &call->batch->exchange;
    const struct unit *unit = call->unit;
    size_t each = unit_loss_rows(unit);
    struct loss_rows rows = {.settings = unit_loss(unit),
                             .count = (size_t)call->samples * each,
                             .width = shape_elements(unit_shape(unit)) / each,
                             .targets = call->scratch};
    if (unit_is_output(unit))
        exchange->fetch(call->batch, unit, rows.targets);
    if (unit->input_count > 1)
        rows.mask = (struct row_factors){call->in[1].x, each / shape_elements(call->in[1].shape)};
    float *weights = rows.targets + kernel_floats(call);
    size_t given = exchange->weigh && rows.settings->port != NO_PORT
                       ? exchange->weigh(call->batch, unit, weights)
                       : 0;
    if (given)
        rows.weights = (struct row_factors){weights, each / given};
    return rows;
}

static bool is_left_out(const struct loss_rows *rows, size_t r)
{
    return factor_at(rows->mask, r) == 0 ||
           (rows->settings->ignores && rows->targets[r] == (float)rows->settings->ignored_class);
}

/* These rows' part of the mean's divisor. Keras adds up the weights as they were given, so one for
 * several rows counts once, unless a mask has spread it over them. */
static double count_rows(const struct loss_rows *rows)
{
    bool weighs = rows->settings->by_weights && rows->weights.values;
    double count = 0;
    for (size_t r = 0; r < rows->count; r++)
        if (!is_left_out(rows, r))
            count += weighs ? factor_at(rows->weights, r) : 1;
    bool spread = rows->mask.values || rows->settings->ignores;
    return weighs && !spread ? count / (double)rows->weights.run : count;
}

/* Sums over rows, as does the next function. */
static struct totals run_with_softmax(const struct kernel_call *call, const struct loss_rows *rows,
                                      float scale)
{
    struct softmax_row *each =
        (void *)((char *)call->scratch + softmax_rows_offset(call->unit, (size_t)call->samples));
    for (size_t r = 0; r < rows->count; r++)
        each[r].factor = scale * factor_at(rows->weights, r);
    softmax(call, rows->count, rows->width, call->saved, each);
    bool judges = rows->settings->classifies || rows->settings->judged;
    double loss = 0;
    double correct = 0;
    double judged = 0;
#pragma omp parallel for reduction(+ : loss, correct, judged) if (threads_pay_off(kernel_floats(call)))
    for (size_t r = 0; r < rows->count; r++) {
        struct loss_row row = {rows->settings, call->in[0].x + r * rows->width, rows->targets + r,
                               (float *)call->saved + r * rows->width, rows->width};
        if (judges && factor_at(rows->mask, r) != 0) {
            judged++;
            correct += is_right(&row, each[r].largest_at);
        }
        if (is_left_out(rows, r)) {
            memset(row.gradient, 0, row.count * sizeof(float));
            continue;
        }
        size_t label = (size_t)*row.targets;
        row.gradient[label] -= each[r].factor;
        loss += factor_at(rows->weights, r) * ((double)row.outputs[each[r].largest_at] -
                                               row.outputs[label] + log((double)each[r].sum));
    }
    return (struct totals){.loss = loss, .correct = correct, .judged = judged};
}

/* Long rows of a loss that is a mean of terms are cut into pieces, if there are few of them. */
static struct totals run_rows(const struct kernel_call *call, const struct loss_rows *rows,
                              float scale)
{
    const struct loss_settings *settings = rows->settings;
    const struct loss_function *function = loss_function_find(settings->function);
    size_t width = rows->width;
    bool binary = text_starts_with(settings->function, "binary");
    bool judges = settings->classifies || settings->judged;
    if (loss_function_needs_softmax(settings))
        softmax(call, rows->count, width, call->saved, NULL);
    int pieces = loss_function_is_mean(function) && !(judges && settings->smoothing > 0)
                     ? rows_pieces(&(struct rows){rows->count, width}, omp_get_max_threads())
                     : 1;
    double loss = 0;
    double correct = 0;
    double judged = 0;
#pragma omp parallel for collapse(2) reduction(+ : loss, correct, judged) if (threads_pay_off(rows->count * width))
    for (size_t r = 0; r < rows->count; r++)
        for (int piece = 0; piece < pieces; piece++) {
            size_t first = (size_t)share_begin((int64_t)width, pieces, piece);
            size_t count = (size_t)share_begin((int64_t)width, pieces, piece + 1) - first;
            float *targets = rows->targets + (settings->takes_classes ? r : r * width + first);
            struct loss_row row = {settings, call->in[0].x + r * width + first, targets,
                                   (float *)call->saved + r * width + first, width};
            /* The accuracy knows nothing of weights, or of a class that the loss ignores. */
            if (judges && piece == 0 && factor_at(rows->mask, r) != 0) {
                judged++;
                correct += is_right(&row, loss_largest_at(row.outputs, width));
            }
            row.count = count;
            if (is_left_out(rows, r)) {
                memset(row.gradient, 0, count * sizeof(float));
                continue;
            }
            if (settings->smoothing > 0)
                smooth(targets, count, settings->smoothing, binary ? 2 : width);
            double weight = factor_at(rows->weights, r) * (double)count / (double)width;
            loss += weight * loss_function_run(function, &row);
#pragma omp simd
            for (size_t i = 0; i < count; i++)
                row.gradient[i] *= scale * (float)weight;
        }
    return (struct totals){.loss = loss, .correct = correct, .judged = judged};
}

/* What the sum over the global batch's rows is divided by. A loss that counts rows, and does not do
 * so first, takes them all, and the update makes up for that. */
static double divisor_of(const struct kernel_call *call, const struct loss_rows *rows)
{
    if (rows->settings->sums)
        return 1;
    if (!call->unit->statistics.always)
        return (double)call->batch->global_samples * (double)unit_loss_rows(call->unit);
    return call->part == PART_AFTER ? *(const double *)call->shared : count_rows(rows);
}

static void add_loss(const struct kernel_call *call, const struct loss_rows *rows)
{
    const struct batch *batch = call->batch;
    const struct loss_settings *settings = rows->settings;
    double divisor = divisor_of(call, rows);
    double scale = divisor != 0 ? 1 / divisor : 0;
    double share = 1 / (double)unit_loss_rows(call->unit);
    if (call->unit->statistics.counts_rows)
        batch->totals->counted += share * count_rows(rows);
    struct totals sums = (joins_softmax(settings) ? run_with_softmax : run_rows)(
        call, rows, (float)(settings->weight * scale));
    /* Totals are later divided by the batch's samples. */
    double loss = sums.loss * scale * batch->global_samples;
    batch->totals->loss += settings->weight * loss;
    batch->totals->correct += share * sums.correct;
    batch->totals->judged += share * sums.judged;
    if (batch->output_losses && settings->port != NO_PORT)
        batch->output_losses[settings->port] += loss;
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct exchange *exchange = &call->batch->exchange;
    const struct unit *unit = call->unit;
    bool shows = unit_is_output(unit) && call->part != PART_BEFORE;
    if (shows && exchange->emit)
        exchange->emit(call->batch, unit, activated(call));
    else if (shows && exchange->observe)
        exchange->observe(call->batch, unit, activated(call),
                          unit->input_count > 1 ? call->in[1].x : NULL);
    if (exchange->emit || unit->stops_gradient)
        return;
    struct loss_rows rows = fetch_rows(call);
    if (call->part == PART_BEFORE)
        *(double *)call->shared = count_rows(&rows);
    else
        add_loss(call, &rows);
}

static void target_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    if (call->batch->exchange.emit)
        memset(call->y, 0, kernel_floats(call) * sizeof(float));
    else
        call->batch->exchange.fetch(call->batch, call->unit, call->y);
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    if (call->in[0].dx)
        simd_store_or_add(call->simd, call->in[0].dx, call->saved, false, kernel_floats(call));
}

const struct kernel loss_kernels[] = {
    {.op = "target", .name = "hpf", .create = kernel_create_plain, .run = {target_forward}},
    {.op = "loss", .name = "hpf", .create = create, .run = {forward, backward}},
    {0},
};
