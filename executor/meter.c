#include "executor/meter.h"

#include "base/numbers.h"
#include "executor/metric_sums.h"
#include "graph/ops/end.h"
#include "kernels/threads.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gauge {
    struct metric metric;
    bool is_loss; /* and then the metric stands for any mean */
    int port, first_sum;
    char name[sizeof((struct run_metric){0}).name];
};

/* The units are NULL where the output has no targets, or no loss. */
struct metered_output {
    const struct unit *unit, *target, *loss;
    struct metric_row row; /* its form alone */
    size_t mask_values;    /* of a sample */
    bool weighs;
    float *targets, *weights; /* of a micro-batch, or NULL if no metric reads them */
};

struct meter {
    const struct comm *world;
    struct metered_output *outputs;
    struct gauge *gauges;
    int output_count, gauge_count, sum_count;
    bool watches;
    struct exchange feed;
    double *batch, *tallies[TALLY_COUNT];
};

static struct metered_output find_output(const struct graph *graph, int port)
{
    int target = graph_port_target(graph, port);
    int loss = graph_port_loss(graph, port);
    struct metered_output output = {.unit = &graph->units[graph_port_unit(graph, true, port)],
                                    .target = target == NO_UNIT ? NULL : &graph->units[target],
                                    .loss = loss == NO_UNIT ? NULL : &graph->units[loss]};
    const struct shape *shape = unit_shape(output.unit);
    size_t floats = output.target ? unit_target_floats(output.target) : 0;
    output.row = (struct metric_row){.width = (size_t)shape_channels(shape),
                                     .has_class = floats != shape_elements(shape)};
    if (output.unit->input_count > 1)
        output.mask_values = shape_elements(graph_shape(graph, output.unit->inputs[1]));
    if (output.row.has_class && floats != shape_pixels(shape))
        output.target = NULL;
    return output;
}

/* False if the name is taken. */
static bool add_gauge(struct meter *meter, int port, const struct metric *metric, bool is_loss)
{
    struct gauge gauge = {
        .metric = *metric, .is_loss = is_loss, .port = port, .first_sum = meter->sum_count};
    const char *output = unit_loss(meter->outputs[port].unit)->name;
    if (meter->output_count == 1)
        TEXT_SET(gauge.name, metric->name);
    else if (*output)
        snprintf(gauge.name, sizeof gauge.name, "%s_%s", output, metric->name);
    else
        snprintf(gauge.name, sizeof gauge.name, "output_%d_%s", port, metric->name);
    bool taken = text_equal(gauge.name, "loss");
    for (int g = 0; g < meter->gauge_count; g++)
        taken |= text_equal(meter->gauges[g].name, gauge.name);
    if (taken)
        return false;
    *APPEND(meter->gauges, meter->gauge_count) = gauge;
    meter->sum_count += metric_sum_count(metric);
    meter->outputs[port].weighs |= metric->weighted;
    return true;
}

static bool suits(const struct meter *meter, int port, const struct metric *metric)
{
    return meter->outputs[port].target && metric_suits(metric, &meter->outputs[port].row);
}

static bool add_own_metrics(struct meter *meter, int port, struct error *err)
{
    struct metric *metrics = NULL;
    int count = 0;
    bool ok = metrics_parse(unit_loss(meter->outputs[port].unit)->metrics, &metrics, &count, err);
    for (int m = 0; ok && m < count; m++)
        if (suits(meter, port, &metrics[m]))
            add_gauge(meter, port, &metrics[m], false);
    free(metrics);
    return ok;
}

static bool add_chosen_metric(struct meter *meter, const struct metric *metric, struct error *err)
{
    bool used = false;
    for (int port = 0; port < meter->output_count; port++) {
        if (!suits(meter, port, metric))
            continue;
        if (!add_gauge(meter, port, metric, false))
            return error_input(err,
                               "the metric's name '%s' is taken; give it another, as in "
                               "%s:name=other",
                               metric->name, metric_kind_names[metric->kind]);
        used = true;
    }
    return used ||
           error_input(err, "the metric %s needs an output with %s", metric->name,
                       metric->kind == METRIC_TOP_K      ? "targets and several classes"
                       : metric->kind == METRIC_ACCURACY ? "targets"
                                                         : "a target for each of its values");
}

static bool add_gauges(struct meter *meter, const char *list, struct error *err)
{
    bool ok = true;
    for (int port = 0; meter->output_count > 1 && port < meter->output_count; port++)
        if (meter->outputs[port].loss)
            add_gauge(meter, port, &(struct metric){.name = "loss"}, true);
    for (int port = 0; ok && !*list && port < meter->output_count; port++)
        ok = add_own_metrics(meter, port, err);
    struct metric *metrics = NULL;
    int count = 0;
    ok = ok && (text_equal(list, "none") || metrics_parse(list, &metrics, &count, err));
    for (int m = 0; ok && m < count; m++)
        ok = add_chosen_metric(meter, &metrics[m], err);
    free(metrics);
    return ok;
}

static void make_room(struct meter *meter, const struct execution *execution)
{
    const struct layout *layout = &execution->plan->layout;
    size_t samples = (size_t)layout_span(layout, execution->recipe->batch,
                                         graph_group_size(execution->graph), 0, 0)
                         .samples;
    for (const struct gauge *gauge = meter->gauges; gauge < meter->gauges + meter->gauge_count;
         gauge++) {
        struct metered_output *output = &meter->outputs[gauge->port];
        if (gauge->is_loss || output->targets)
            continue;
        meter->watches = true;
        output->targets = heap_zeroed(samples * unit_target_floats(output->target), sizeof(float));
        if (output->weighs && output->loss)
            output->weights = heap_zeroed(samples * unit_loss_rows(output->loss), sizeof(float));
    }
    meter->batch = NEW(double, meter->sum_count + 1);
    for (enum tally tally = 0; tally < TALLY_COUNT; tally++)
        meter->tallies[tally] = NEW(double, meter->sum_count + 1);
}

struct meter *meter_create(const struct execution *execution, struct error *err)
{
    struct meter *meter = NEW(struct meter, 1);
    meter->world = execution->world;
    for (int port = 0, count = graph_port_count(execution->graph, true); port < count; port++)
        *APPEND(meter->outputs, meter->output_count) = find_output(execution->graph, port);
    if (execution->metrics && !add_gauges(meter, execution->metrics, err)) {
        meter_destroy(meter);
        return NULL;
    }
    make_room(meter, execution);
    return meter;
}

void meter_destroy(struct meter *meter)
{
    if (!meter)
        return;
    for (int port = 0; port < meter->output_count; port++) {
        free(meter->outputs[port].targets);
        free(meter->outputs[port].weights);
    }
    for (enum tally tally = 0; tally < TALLY_COUNT; tally++)
        free(meter->tallies[tally]);
    free(meter->batch);
    free(meter->gauges);
    free(meter->outputs);
    free(meter);
}

bool meter_knows(const struct execution *execution, const char *name, bool *rises)
{
    struct error unused;
    struct meter *meter = meter_create(execution, &unused);
    bool known = false;
    for (int g = 0; meter && g < meter->gauge_count && !known; g++) {
        const struct gauge *gauge = &meter->gauges[g];
        known = text_equal(gauge->name, name);
        if (known)
            *rises = !gauge->is_loss && gauge->metric.kind != METRIC_ABSOLUTE_ERROR &&
                     gauge->metric.kind != METRIC_SQUARED_ERROR;
    }
    meter_destroy(meter);
    return known;
}

static struct batch unwrapped(const struct batch *batch)
{
    struct batch fed = *batch;
    fed.exchange = ((const struct meter *)batch->exchange.context)->feed;
    return fed;
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    struct batch fed = unwrapped(batch);
    fed.exchange.fetch(&fed, unit, values);
}

static size_t weigh(const struct batch *batch, const struct unit *loss, float *weights)
{
    struct batch fed = unwrapped(batch);
    return fed.exchange.weigh ? fed.exchange.weigh(&fed, loss, weights) : 0;
}

/* Those of one output in a micro-batch. */
struct metered_rows {
    const struct metered_output *output;
    const float *values, *mask;
    size_t weights; /* of a sample */
    size_t count;
};

static void add_share(const struct metric *metric, const struct metered_rows *rows, size_t first,
                      size_t end, double *sums)
{
    const struct metered_output *output = rows->output;
    size_t each = unit_loss_rows(output->unit);
    struct metric_row row = output->row;
    for (size_t r = first; r < end; r++) {
        if (rows->mask && !metric->unmasked && rows->mask[r * output->mask_values / each] == 0)
            continue;
        row.outputs = rows->values + r * row.width;
        row.targets = output->targets + r * (row.has_class ? 1 : row.width);
        row.weight =
            metric->weighted && rows->weights ? output->weights[r * rows->weights / each] : 1;
        metric_add(metric, &row, sums);
    }
}

static void add_rows(const struct metric *metric, const struct metered_rows *rows, double *sums)
{
    size_t shares =
        threads_pay_off(rows->count * rows->output->row.width) ? (size_t)omp_get_max_threads() : 1;
    int count = metric_sum_count(metric);
#pragma omp parallel for ordered if (shares > 1)
    for (size_t share = 0; share < shares; share++) {
        double own[count];
        memset(own, 0, sizeof own);
        add_share(metric, rows, rows->count * share / shares, rows->count * (share + 1) / shares,
                  own);
#pragma omp ordered
        for (int i = 0; i < count; i++)
            sums[i] += own[i];
    }
}

static void observe(const struct batch *batch, const struct unit *unit, const float *values,
                    const float *mask)
{
    if (batch->split)
        return; /* the first split has the same */
    const struct meter *meter = batch->exchange.context;
    const struct metered_output *output = &meter->outputs[unit_port(unit)];
    if (!output->targets)
        return;
    fetch(batch, output->target, output->targets);
    struct metered_rows rows = {
        .output = output,
        .values = values,
        .mask = mask,
        .weights = output->weights ? weigh(batch, output->loss, output->weights) : 0,
        .count = (size_t)batch->samples * unit_loss_rows(unit)};
    for (const struct gauge *gauge = meter->gauges; gauge < meter->gauges + meter->gauge_count;
         gauge++)
        if (!gauge->is_loss && gauge->port == unit_port(unit))
            add_rows(&gauge->metric, &rows, meter->batch + gauge->first_sum);
}

struct exchange meter_watch(struct meter *meter, struct exchange feed)
{
    memset(meter->batch, 0, (size_t)meter->sum_count * sizeof(double));
    meter->feed = feed;
    if (!meter->watches)
        return feed;
    return (struct exchange){.fetch = fetch, .weigh = weigh, .observe = observe, .context = meter};
}

void meter_add(struct meter *meter, enum tally tally, const struct step_result *result, int samples)
{
    for (const struct gauge *gauge = meter->gauges; gauge < meter->gauges + meter->gauge_count;
         gauge++)
        if (gauge->is_loss && comm_rank(meter->world) == 0) {
            meter->batch[gauge->first_sum] = result->output_losses[gauge->port];
            meter->batch[gauge->first_sum + 1] = samples;
        }
    for (int i = 0; i < meter->sum_count; i++)
        meter->tallies[tally][i] += meter->batch[i];
}

void meter_clear(struct meter *meter, enum tally tally)
{
    memset(meter->tallies[tally], 0, (size_t)meter->sum_count * sizeof(double));
}

/* In the batch's place, which is free between steps. */
static const double *sum_over_ranks(const struct meter *meter, enum tally tally)
{
    memcpy(meter->batch, meter->tallies[tally], (size_t)meter->sum_count * sizeof(double));
    if (meter->sum_count)
        comm_sum(meter->world, meter->batch, meter->sum_count);
    return meter->batch;
}

void meter_read(const struct meter *meter, enum tally tally, struct run_metric like,
                struct run_metric **values, int *count)
{
    const double *sums = sum_over_ranks(meter, tally);
    for (const struct gauge *gauge = meter->gauges; gauge < meter->gauges + meter->gauge_count;
         gauge++) {
        TEXT_SET(like.name, gauge->name);
        like.value = metric_value(&gauge->metric, sums + gauge->first_sum);
        run_metrics_set(values, count, like);
    }
}

/* All that decides what a gauge's sums mean. The caller frees it. */
static char *key_of(const struct gauge *gauge)
{
    const struct metric *metric = &gauge->metric;
    return text_format("%d %s %d %d%d%d", gauge->port,
                       gauge->is_loss ? "loss" : metric_kind_names[metric->kind], metric->k,
                       metric->from_logits, metric->weighted, metric->unmasked);
}

json_t *meter_save(const struct meter *meter)
{
    const double *sums = sum_over_ranks(meter, TALLY_EPOCH);
    json_t *saved = json_object();
    for (const struct gauge *gauge = meter->gauges; gauge < meter->gauges + meter->gauge_count;
         gauge++) {
        json_t *list = json_array();
        for (int i = 0; i < metric_sum_count(&gauge->metric); i++)
            json_array_append_new(list, event_real(sums[gauge->first_sum + i]));
        char *key = key_of(gauge);
        json_object_set_new(saved, key, list);
        free(key);
    }
    return saved;
}

void meter_restore(struct meter *meter, const json_t *saved)
{
    for (const struct gauge *gauge = meter->gauges; gauge < meter->gauges + meter->gauge_count;
         gauge++) {
        char *key = key_of(gauge);
        for (int i = 0; i < metric_sum_count(&gauge->metric); i++) {
            const json_t *sum = json_array_get(json_object_get(saved, key), (size_t)i);
            meter->tallies[TALLY_EPOCH][gauge->first_sum + i] =
                json_is_number(sum) ? json_number_value(sum) : NAN;
        }
        free(key);
    }
}
