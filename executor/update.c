#include "executor/update.h"

#include "base/activity.h"
#include "base/stop.h"
#include "executor/sharded_state.h"
#include "graph/rewrites/split.h"
#include "kernels/threads.h"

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
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++)
        if (stage->replica == 0 && counts_weights(stage, *u))
            totals[TOTAL_PENALTY] += spec->samples * engine_penalty(stage->engine, *u);
    totals[TOTAL_STOP] = spec->stop || stop_requested();
    totals[TOTAL_CHECKPOINT] = spec->checkpoint;
    struct error ignored;
    ACTIVITY("checking the samples");
    totals[TOTAL_BAD_SAMPLES] = spec->checked && !feed_check(spec->checked, &ignored);
}

/* A loss that leaves rows out was divided by all of them, and is a mean over the rest. */
static double row_scale(const struct stage *stage, const struct step_spec *spec,
                        const struct step_sums *sums)
{
    if (!stage->counts_rows)
        return 1;
    return sums->totals[TOTAL_ROWS] != 0 ? spec->samples / sums->totals[TOTAL_ROWS] : 0;
}

/* Whether the gradients are completed for a sum of their squares, before the update. */
static bool sums_squares(const struct stage *stage)
{
    return stage->norm_count > 0;
}

/* The sum that the squares of a weight, or of a part of one, belong to. */
static double *squares_of(const struct stage *stage, const struct trained *trained)
{
    return &stage->squares[trained->optimizer->clip_norm > 0 ? trained->weight->original : 0];
}

static void complete(const struct stage *stage, const struct trained *trained, double scale,
                     bool counts)
{
    double squares = optimizer_complete(trained, scale);
    if (trained->optimizer->clip_norm > 0)
        squares = optimizer_squares(trained);
    *squares_of(stage, trained) += counts && !trained->is_copy ? squares : 0;
}

static int trained_count(const struct stage *stage, int u)
{
    const struct unit *unit = &stage->execution.graph->units[u];
    return unit_trains(unit) ? unit->weight_count : 0;
}

static double *sum_squares(const struct stage *stage, double scale)
{
    bool spans_splits = graph_splits_weights(stage->execution.graph);
    memset(stage->squares, 0, stage->norm_count * sizeof(double));
    for (int i = 0; !stage->execution.plan->layout.sharded && i < stage->unit_count; i++)
        for (int w = 0; w < trained_count(stage, stage->units[i]); w++) {
            struct trained trained = engine_trained(stage->engine, stage->units[i], w);
            complete(stage, &trained, scale,
                     !spans_splits || counts_weights(stage, stage->units[i]));
        }
    for (int s = 0; s < stage->shards.count; s++)
        if (stage->shards.items[s].member == stage->member) {
            struct trained trained = sharded_trained(stage, &stage->shards.items[s]);
            complete(stage, &trained, scale, true);
        }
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
    return sum_squares(stage, row_scale(stage, spec, sums));
}

bool update_is_due(const struct step_sums *sums)
{
    return sums->totals[TOTAL_BAD_SAMPLES] == 0;
}

struct update update_prepare(const struct stage *stage, const struct step_spec *spec)
{
    return optimizer_prepare(&stage->execution.recipe->optimizer, spec->step, *stage->squares);
}

static void refresh(const struct stage *stage, int u)
{
    if (stage->execution.graph->units[u].frozen)
        return;
    engine_refresh(stage->engine, u, PASS_FORWARD);
    engine_refresh(stage->engine, u, PASS_BACKWARD);
}

/* Here and below, gradients are completed as late as may be, so that they are in cache to move. */
void update_shards(const struct stage *stage, const struct step_spec *spec,
                   const struct step_sums *sums, const struct update *update, int gather, int *next)
{
    const struct shards *shards = &stage->shards;
    for (; *next < shards->count && shards->items[*next].gather == gather; ++*next) {
        struct trained trained = sharded_trained(stage, &shards->items[*next]);
        if (shards->items[*next].member != stage->member) {
            optimizer_clear(&trained);
            continue;
        }
        if (!sums_squares(stage))
            optimizer_complete(&trained, row_scale(stage, spec, sums));
        optimizer_move(&trained, *update, *squares_of(stage, &trained));
    }
}

void update_finish_shards(const struct stage *stage)
{
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++) {
        const struct unit *unit = &stage->execution.graph->units[*u];
        for (int i = 0; unit_trains(unit) && i < unit->weight_count; i++) {
            struct trained trained = engine_trained(stage->engine, *u, i);
            optimizer_constrain(&trained);
        }
        refresh(stage, *u);
    }
}

static void move_by_squares(const struct stage *stage, int u, const struct update *update)
{
    for (int w = 0; w < trained_count(stage, u); w++) {
        struct trained trained = engine_trained(stage->engine, u, w);
        optimizer_move(&trained, *update, *squares_of(stage, &trained));
        optimizer_constrain(&trained);
    }
}

static bool gradients_are_local(const struct stage *stage)
{
    const struct collectives *collectives = &stage->tables.collectives;
    for (int c = 0; c < collectives->count; c++) {
        int purpose = (int)collectives->items[c].purpose;
        if (purpose != PURPOSE_TOTALS && purpose != PURPOSE_NORM && purpose != PURPOSE_STATISTICS)
            return false;
    }
    return true;
}

/* Whether the unit trains, and one thread updates all its weights. */
static bool is_small(const struct stage *stage, int u)
{
    const struct unit *unit = &stage->execution.graph->units[u];
    bool small = unit_trains(unit);
    for (int i = 0; small && i < unit->weight_count; i++) {
        struct trained trained = engine_trained(stage->engine, u, i);
        small = optimizer_is_serial(&trained);
    }
    return small;
}

/* All threads share each large weight, and then each takes some of the small ones. */
void update_units(const struct stage *stage, const struct step_spec *spec,
                  const struct step_sums *sums, const struct update *update)
{
    struct update own = *update;
    own.is_local = gradients_are_local(stage);
    size_t small_floats = 0;
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++) {
        if (!sums_squares(stage))
            engine_complete(stage->engine, *u, row_scale(stage, spec, sums));
        if (is_small(stage, *u)) {
            small_floats += graph_unit_weight_floats(stage->execution.graph, *u);
            continue;
        }
        if (sums_squares(stage))
            move_by_squares(stage, *u, &own);
        else
            engine_update(stage->engine, *u, &own);
        refresh(stage, *u);
    }
#pragma omp parallel for schedule(dynamic) if (threads_pay_off(small_floats))
    for (int i = 0; i < stage->unit_count; i++)
        if (is_small(stage, stage->units[i]))
            engine_update(stage->engine, stage->units[i], &own);
    for (const int *u = stage->units; u < stage->units + stage->unit_count; u++)
        if (is_small(stage, *u))
            refresh(stage, *u);
}

struct step_result sums_result(const struct stage *stage, const struct step_spec *spec,
                               const struct step_sums *sums)
{
    double *totals = sums->totals;
    for (int port = 0; port < stage->output_count; port++)
        totals[TOTAL_COUNT + port] *= row_scale(stage, spec, sums);
    return (struct step_result){
        .output_losses = totals + TOTAL_COUNT,
        .totals = {.loss =
                       totals[TOTAL_LOSS] * row_scale(stage, spec, sums) + totals[TOTAL_PENALTY],
                   .correct = totals[TOTAL_CORRECT],
                   .judged = totals[TOTAL_JUDGED]},
        .stop = totals[TOTAL_STOP] > 0,
        .checkpoint = totals[TOTAL_CHECKPOINT] > 0,
        .bad_samples = totals[TOTAL_BAD_SAMPLES] > 0};
}
