#include "executor/sums.h"

#include "base/activity.h"
#include "base/stop.h"
#include "executor/sharded_state.h"
#include "executor/weight_work.h"
#include "graph/rewrites/split.h"

#include <math.h>
#include <string.h>

/* A shared batch norm moves its statistics once for each call. This turns one call's value into
 * its part of a single move with the same result. */
static void discount(struct parameter parameter, size_t count, double momentum, int later_calls)
{
    float factor = (float)pow(momentum, later_calls);
    for (size_t i = 0; later_calls && i < count; i++)
        parameter.gradient[i] = factor * (parameter.gradient[i] - parameter.values[i]);
}

/* Into the first of this partition's copies, which it returns. */
static float *sum_own_copies(const struct stage *stage, const struct tie *tie, size_t count)
{
    float *sum = NULL;
    for (int c = 0; c < tie->copy_count; c++) {
        const struct tied_copy *copy = &tie->copies[c];
        if (copy->partition != stage->partition)
            continue;
        struct parameter parameter = engine_parameter(stage->engine, copy->unit, copy->index);
        if (tie->weight->is_statistic)
            discount(parameter, count,
                     stage->execution.graph->units[copy->unit].statistics.momentum,
                     tie->copy_count - 1 - c);
        if (sum)
            simd_store_or_add(stage->simd, sum, parameter.gradient, true, count);
        else
            sum = parameter.gradient;
    }
    return sum;
}

void sums_deliver(const struct stage *stage, const struct collective *collective)
{
    if (collective->purpose != PURPOSE_TIE)
        return;
    const struct tie *tie = &stage->tables.collectives.ties.items[collective->source];
    const float *sum = NULL;
    for (const struct tied_copy *copy = tie->copies; copy < tie->copies + tie->copy_count; copy++) {
        if (copy->partition != stage->partition)
            continue;
        float *gradient = engine_parameter(stage->engine, copy->unit, copy->index).gradient;
        if (sum)
            simd_store_or_add(stage->simd, gradient, sum, false, collective->count);
        else
            sum = gradient;
    }
}

void sums_average_statistics(const struct stage *stage)
{
    const struct graph *graph = stage->execution.graph;
    for (const int *u = stage->units; graph->splits && u < stage->units + stage->unit_count; u++) {
        const struct unit *unit = &graph->units[*u];
        if (!unit_trains(unit) || graph_divides_weights(graph, unit))
            continue;
        for (int w = 0; w < unit->weight_count; w++) {
            struct trained trained = engine_trained(stage->engine, *u, w);
            for (size_t i = 0; trained.weight->is_statistic && i < trained.parameter.count; i++)
                trained.parameter.gradient[i] /= (float)graph->splits;
        }
    }
}

/* Of the ranks that share a replica's samples, the first stands for the weights that all have. */
static bool counts_weights(const struct stage *stage, int u)
{
    const struct graph *graph = stage->execution.graph;
    return stage->split == 0 || graph_divides_weights(graph, &graph->units[u]);
}

struct step_sums sums_start(const struct stage *stage)
{
    memset(stage->totals, 0, (size_t)(TOTAL_COUNT + stage->output_count) * sizeof(double));
    return (struct step_sums){.totals = stage->totals};
}

/* What the work on a stage's units, or on its shards, needs to know. */
struct weights_pass {
    const struct stage *stage;
    double scale;
    bool spans_splits; /* the sum of squares does */
};

static size_t unit_floats(const void *context, int item)
{
    const struct stage *stage = ((const struct weights_pass *)context)->stage;
    return graph_unit_gradient_floats(stage->execution.graph, stage->units[item]);
}

static size_t shard_floats(const void *context, int item)
{
    const struct weights_pass *pass = context;
    return pass->stage->shards.items[item].count;
}

static double unit_penalty(const void *context, int item)
{
    const struct stage *stage = ((const struct weights_pass *)context)->stage;
    int u = stage->units[item];
    return counts_weights(stage, u) ? engine_penalty(stage->engine, u) : 0;
}

static double sum_penalties(const struct stage *stage)
{
    const struct graph *graph = stage->execution.graph;
    bool any = false;
    for (int w = 0; w < graph->weight_count; w++)
        any |= graph->weights[w].rules.l1 != 0 || graph->weights[w].rules.l2 != 0;
    return weight_work_run(&(struct weight_work){.count = any ? stage->unit_count : 0,
                                                 .context = &(struct weights_pass){.stage = stage},
                                                 .floats = unit_floats,
                                                 .run = unit_penalty});
}

static void fill_totals(const struct stage *stage, const struct step_spec *spec,
                        struct step_sums *sums)
{
    double *totals = sums->totals;
    totals[TOTAL_LOSS] = sums->own.loss;
    if (stage->split == 0) {
        totals[TOTAL_CORRECT] = sums->own.correct;
        totals[TOTAL_JUDGED] = sums->own.judged;
        totals[TOTAL_ROWS] = sums->own.counted;
    }
    if (stage->replica == 0)
        totals[TOTAL_PENALTY] = spec->samples * sum_penalties(stage);
    totals[TOTAL_STOP] = spec->stop || stop_requested();
    totals[TOTAL_CHECKPOINT] = spec->checkpoint;
    struct error ignored;
    ACTIVITY("checking the samples");
    totals[TOTAL_BAD_SAMPLES] = spec->checked && !feed_check(spec->checked, &ignored);
}

double sums_row_scale(const struct stage *stage, const struct step_spec *spec,
                      const struct step_sums *sums)
{
    if (!stage->counts_rows)
        return 1;
    return sums->totals[TOTAL_ROWS] != 0 ? spec->samples / sums->totals[TOTAL_ROWS] : 0;
}

bool sums_has_squares(const struct stage *stage)
{
    return stage->norm_count > 0;
}

double *sums_squares_of(const struct stage *stage, const struct trained *trained)
{
    return &stage->squares[trained->optimizer->clip_norm > 0 ? trained->weight->original : 0];
}

/* Returns its part of the global norm's sum. */
static double complete(const struct stage *stage, const struct trained *trained, double scale,
                       bool counts)
{
    double squares = optimizer_complete(trained, scale);
    if (!counts || trained->is_copy)
        return 0;
    if (trained->optimizer->clip_norm == 0)
        return squares;
    *sums_squares_of(stage, trained) += optimizer_squares(trained);
    return 0;
}

static double complete_unit(const void *context, int item)
{
    const struct weights_pass *pass = context;
    const struct stage *stage = pass->stage;
    int u = stage->units[item];
    bool counts = counts_weights(stage, u) || !pass->spans_splits;
    double squares = 0;
    for (int w = 0; w < engine_trained_count(stage->engine, u); w++) {
        struct trained trained = engine_trained(stage->engine, u, w);
        squares += complete(stage, &trained, pass->scale, counts);
    }
    return squares;
}

static double complete_shard(const void *context, int item)
{
    const struct weights_pass *pass = context;
    const struct shard *shard = &pass->stage->shards.items[item];
    if (shard->member != pass->stage->member)
        return 0;
    struct trained trained = sharded_trained(pass->stage, shard);
    return complete(pass->stage, &trained, pass->scale, true);
}

/* Several shards may add to the sum of one weight, and so must take turns. */
static size_t summed_shard_floats(const void *context, int item)
{
    const struct stage *stage = ((const struct weights_pass *)context)->stage;
    return stage->execution.recipe->optimizer.clip_norm > 0 ? SIZE_MAX
                                                            : shard_floats(context, item);
}

static double *sum_squares(const struct stage *stage, double scale)
{
    memset(stage->squares, 0, stage->norm_count * sizeof(double));
    bool sharded = stage->execution.plan->layout.sharded;
    double global = weight_work_run(&(struct weight_work){
        .count = sharded ? stage->shards.count : stage->unit_count,
        .context =
            &(struct weights_pass){.stage = stage,
                                   .scale = scale,
                                   .spans_splits = graph_splits_weights(stage->execution.graph)},
        .floats = sharded ? summed_shard_floats : unit_floats,
        .run = sharded ? complete_shard : complete_unit});
    *stage->squares += global;
    return stage->squares;
}

void *sums_prepare(const struct stage *stage, const struct step_spec *spec,
                   const struct collective *collective, struct step_sums *sums)
{
    if (collective->purpose == PURPOSE_BUCKET)
        return engine_gradients(stage->engine, collective->source) + collective->first;
    if (collective->purpose == PURPOSE_GATHER)
        return engine_trained_values(stage->engine, collective->source) + collective->first;
    if (collective->purpose == PURPOSE_TIE)
        return sum_own_copies(stage, &stage->tables.collectives.ties.items[collective->source],
                              collective->count);
    if (collective->purpose == PURPOSE_TOTALS) {
        fill_totals(stage, spec, sums);
        return sums->totals;
    }
    return sum_squares(stage, sums_row_scale(stage, spec, sums));
}

struct step_result sums_result(const struct stage *stage, const struct step_spec *spec,
                               const struct step_sums *sums)
{
    double *totals = sums->totals;
    for (int port = 0; port < stage->output_count; port++)
        totals[TOTAL_COUNT + port] *= sums_row_scale(stage, spec, sums);
    return (struct step_result){
        .output_losses = totals + TOTAL_COUNT,
        .totals = {.loss = totals[TOTAL_LOSS] * sums_row_scale(stage, spec, sums) +
                           totals[TOTAL_PENALTY],
                   .correct = totals[TOTAL_CORRECT],
                   .judged = totals[TOTAL_JUDGED]},
        .stop = totals[TOTAL_STOP] > 0,
        .checkpoint = totals[TOTAL_CHECKPOINT] > 0,
        .bad_samples = totals[TOTAL_BAD_SAMPLES] > 0};
}
