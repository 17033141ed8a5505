#include "planner/draft.h"

#include "planner/cuts.h"
#include "schedule/chunk.h"
#include "schedule/generator.h"
#include "schedule/narrowing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct saving savings[SAVING_COUNT] = {{0},
                                             {.lean = true},
                                             {.narrows = true},
                                             {.lean = true, .narrows = true},
                                             {.recomputes = true},
                                             {.lean = true, .recomputes = true}};

static void count_tensor(struct candidate_builder *builder, const struct tensor *tensor)
{
    const struct unit *units = builder->predictor->graph->units;
    double floats = (double)shape_elements(&tensor->shape);
    bool kept = chunk_keeps_output(&units[tensor->unit]);
    for (int r = 0; r < tensor->reader_count; r++)
        kept |= chunk_keeps_inputs(&units[tensor->readers[r]]);
    builder->kept_floats[tensor->unit + 1] += kept ? floats : 0;
    if (tensor->reader_count) {
        builder->crossing_floats[tensor->unit + 1] += floats;
        builder->crossing_floats[tensor->readers[tensor->reader_count - 1] + 1] -= floats;
        builder->roundable_floats[tensor->unit + 1] += tensor->may_round * floats;
        builder->roundable_floats[tensor->readers[tensor->reader_count - 1] + 1] -=
            tensor->may_round * floats;
    }
}

struct candidate_builder builder_create(const struct predictor *predictor, const struct pins *pins)
{
    const struct graph *graph = predictor->graph;
    struct candidate_builder builder = {.predictor = predictor,
                                        .pins = pins,
                                        .most_effort = INFINITY,
                                        .too_slow_s = INFINITY,
                                        .crossing_floats = NEW(double, graph->unit_count + 1),
                                        .roundable_floats = NEW(double, graph->unit_count + 1),
                                        .kept_floats = NEW(double, graph->unit_count + 1),
                                        .narrow_floats = NEW(double, graph->unit_count + 1)};
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        builder.kept_floats[u + 1] = builder.kept_floats[u];
        builder.narrow_floats[u + 1] = builder.narrow_floats[u];
        for (int i = 0; i < unit->output_count; i++) {
            count_tensor(&builder, &unit->outputs[i]);
            if (unit->outputs[i].may_round &&
                storage_is_narrow(narrowing_storage(graph, unit->first_output + i)))
                builder.narrow_floats[u + 1] += (double)shape_elements(&unit->outputs[i].shape);
        }
    }
    for (int j = 1; j <= graph->unit_count; j++) {
        builder.crossing_floats[j] += builder.crossing_floats[j - 1];
        builder.roundable_floats[j] += builder.roundable_floats[j - 1];
    }
    return builder;
}

void builder_free(struct candidate_builder *builder)
{
    free(builder->crossing_floats);
    free(builder->roundable_floats);
    free(builder->kept_floats);
    free(builder->narrow_floats);
}

struct rounded_message builder_message_at(const struct candidate_builder *builder, int position,
                                          const struct usage *usage)
{
    double bytes = usage->samples * (double)sizeof(float);
    return (struct rounded_message){.bytes = builder->crossing_floats[position] * bytes,
                                    .roundable = builder->roundable_floats[position] * bytes,
                                    .threads = usage->threads};
}

static bool allows(const struct plan_draft *draft, struct saving saving)
{
    enum recompute pin = draft->builder->pins->recompute;
    if (saving.recomputes)
        return pin != RECOMPUTE_NONE;
    bool saves = saving.lean || saving.narrows;
    return pin != RECOMPUTE_ALL && (!saves || saving.narrows == draft->narrows);
}

int saving_next(const struct plan_draft *draft, int saving)
{
    while (++saving < SAVING_COUNT)
        if (allows(draft, savings[saving]))
            return saving;
    return -1;
}

static void count_in_flight(struct plan_draft *draft)
{
    const struct layout *layout = draft->layout;
    struct schedule schedule =
        generator_run(generator_find(layout->schedule), layout->partitions, layout->micro_batches);
    draft->chunks = schedule.chunks;
    draft->in_flight = NEW(double, schedule.chunks);
    int *live = NEW(int, schedule.chunks);
    for (int p = 0; p < schedule.partitions; p++)
        for (int i = 0; i < schedule.lists[p].count; i++) {
            const struct action *action = &schedule.lists[p].actions[i];
            live[action->chunk] +=
                (action->type == ACTION_FORWARD) - (action->type == schedule_last_pass(&schedule));
            draft->in_flight[action->chunk] =
                fmax(draft->in_flight[action->chunk], live[action->chunk]);
        }
    free(live);
    schedule_free(&schedule);
}

/* Each micro-batch costs each side a send and a receive. The delay shows once, in filling and
 * draining the pipeline. */
static void price_boundaries(struct plan_draft *draft)
{
    const struct predictor *predictor = draft->builder->predictor;
    const struct layout *layout = draft->layout;
    int units = predictor->graph->unit_count;
    draft->boundary_s = NEW(double, units + 1);
    draft->wire_s = NEW(double, units + 1);
    struct route route = links_between(&predictor->links, layout, 0, layout->partitions - 1);
    for (int j = 1; draft->chunks > 1 && j < units; j++) {
        struct rounded_message message = builder_message_at(draft->builder, j, &draft->usage);
        message.roundable *= links_rounding_pays(&predictor->links, route, message);
        struct message_cost cost = links_rounded_message(&predictor->links, route, message);
        draft->boundary_s[j] = 2 * cost.cpu_s * layout->micro_batches + cost.delay_s;
        draft->wire_s[j] = cost.wire_s * layout->micro_batches;
    }
}

struct plan_draft draft_start(struct candidate_builder *builder, const struct layout *layout)
{
    const struct predictor *predictor = builder->predictor;
    struct plan_draft draft = {
        .builder = builder, .layout = layout, .usage = predict_usage(predictor, layout)};
    for (int lean = 0; lean < 2; lean++) {
        draft.choices[lean] = NEW(struct kernel_choice, predictor->graph->kind_count);
        for (int kind = 0; kind < predictor->graph->kind_count; kind++)
            draft.choices[lean][kind] =
                costs_choose(&predictor->costs, kind, &draft.usage,
                             (struct kernel_policy){builder->pins->kernels, lean});
    }
    count_in_flight(&draft);
    price_boundaries(&draft);
    return draft;
}

void draft_free(struct plan_draft *draft)
{
    free(draft->choices[0]);
    free(draft->choices[1]);
    free(draft->in_flight);
    free(draft->boundary_s);
    free(draft->wire_s);
}

/* Running sums of a step's time, and of the memory that lasts and that each micro-batch keeps. */
struct running_sums {
    double *work_s, *lasting, *kept;
};

static struct running_sums sum_units(const struct plan_draft *draft, struct saving saving)
{
    const struct predictor *predictor = draft->builder->predictor;
    const struct graph *graph = predictor->graph;
    int count = graph->unit_count + 1;
    struct running_sums sums = {NEW(double, count), NEW(double, count), NEW(double, count)};
    struct rates *rates = NEW(struct rates, graph->kind_count);
    for (int kind = 0; kind < graph->kind_count; kind++)
        rates[kind] =
            costs_rates(&predictor->costs, kind, &draft->usage, &draft->choices[saving.lean][kind]);
    const struct optimizer *optimizer = &predictor->search->recipe.optimizer;
    int sharers = draft->layout->sharded ? layout_members(draft->layout) : 1;
    double copies = 1 + (double)optimizer_state_count(optimizer) / sharers;
    /* Recomputation keeps about the square root, twice: once between segments and once within. */
    double share =
        saving.recomputes ? fmin(4 / sqrt((double)graph->unit_count / draft->chunks), 1) : 1;
    for (int u = 0; u < graph->unit_count; u++) {
        const struct rates *own = &rates[graph->units[u].kind];
        const double *narrow = &draft->builder->narrow_floats[u];
        double converted = saving.narrows * 2 * (narrow[1] - narrow[0]) * draft->usage.samples;
        double micro_s = own->pass_s[PASS_FORWARD] * (1 + saving.recomputes) +
                         own->pass_s[PASS_BACKWARD] + own->pass_s[PASS_WEIGHT] +
                         predict_conversion_s(predictor, &draft->usage, converted);
        double update_s =
            own->update_s - own->move_s * costs_shard_saving(optimizer, sharers, own->clears);
        sums.work_s[u + 1] =
            sums.work_s[u] + draft->usage.micro_batches * micro_s + own->collect_s + update_s;
        double floats = (double)graph_unit_weight_floats(graph, u) +
                        copies * (double)graph_unit_gradient_floats(graph, u);
        sums.lasting[u + 1] =
            sums.lasting[u] + (double)own->needs.cache_bytes + floats * sizeof(float);
        double kept = draft->builder->kept_floats[u + 1] - saving.narrows * narrow[1] / 2;
        sums.kept[u + 1] = share * kept * draft->usage.samples * sizeof(float);
    }
    free(rates);
    return sums;
}

bool draft_find_cuts(const struct plan_draft *draft, int saving, enum cut_goal goal,
                     double capacity, int *positions)
{
    const struct pins *pins = draft->builder->pins;
    int units = draft->builder->predictor->graph->unit_count;
    positions[0] = 0;
    positions[draft->chunks] = units;
    if (pins->cut_count)
        memcpy(positions + 1, pins->cuts, (size_t)pins->cut_count * sizeof(int));
    if (pins->cut_count || draft->chunks == 1)
        return true;

    struct running_sums sums = sum_units(draft, savings[saving]);
    struct cut_problem problem = {.units = units,
                                  .stages = draft->chunks,
                                  .work = sums.work_s,
                                  .boundary = draft->boundary_s,
                                  .wire = draft->wire_s,
                                  .lasting = sums.lasting,
                                  .kept = sums.kept,
                                  .in_flight = draft->in_flight,
                                  .capacity = capacity};
    double *nothing = NEW(double, units + 1);
    if (goal == BALANCE_MEMORY) {
        for (int j = 0; j <= units; j++)
            sums.work_s[j] = sums.lasting[j] + draft->in_flight[draft->chunks / 2] * sums.kept[j];
        problem.boundary = problem.wire = nothing;
    }
    bool found = isfinite(cuts_balance(&problem, positions));
    draft->builder->effort += 8.0 * units;
    free(nothing);
    free(sums.work_s);
    free(sums.lasting);
    free(sums.kept);
    return found;
}
