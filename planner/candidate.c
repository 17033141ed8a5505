#include "planner/candidate.h"

#include "base/numbers.h"
#include "planner/cuts.h"
#include "schedule/chunk.h"
#include "schedule/generator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Ways for a partition to save memory, from the one that usually costs the least time. */
static const struct thrift {
    bool lean, recomputes;
} thrifts[] = {{false, false}, {true, false}, {false, true}, {true, true}};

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
                                        .kept_floats = NEW(double, graph->unit_count + 1)};
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        builder.kept_floats[u + 1] = builder.kept_floats[u];
        for (int i = 0; i < unit->output_count; i++)
            count_tensor(&builder, &unit->outputs[i]);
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
}

/* What a micro-batch sends across a position between units. */
static struct rounded_message message_at(const struct candidate_builder *builder, int position,
                                         const struct usage *usage)
{
    double bytes = usage->samples * (double)sizeof(float);
    return (struct rounded_message){.bytes = builder->crossing_floats[position] * bytes,
                                    .roundable = builder->roundable_floats[position] * bytes,
                                    .threads = usage->threads};
}

/* The work on one layout. */
struct plan_draft {
    struct candidate_builder *builder;
    const struct layout *layout;
    struct usage usage;
    struct kernel_choice *choices[2]; /* fastest and lean, for each kind */
    int chunks;
    double *in_flight; /* for each chunk */
    double *boundary_s, *wire_s;
};

static bool allows(const struct pins *pins, int thrift)
{
    return pins->recompute != (thrifts[thrift].recomputes ? RECOMPUTE_NONE : RECOMPUTE_ALL);
}

/* The next way after `thrift` that the pins allow, or -1. */
static int next_thrift(const struct pins *pins, int thrift)
{
    while (++thrift < COUNT_OF(thrifts))
        if (allows(pins, thrift))
            return thrift;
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
        struct rounded_message message = message_at(draft->builder, j, &draft->usage);
        message.roundable *= links_rounding_pays(&predictor->links, route, message);
        struct message_cost cost = links_rounded_message(&predictor->links, route, message);
        draft->boundary_s[j] = 2 * cost.cpu_s * layout->micro_batches + cost.delay_s;
        draft->wire_s[j] = cost.wire_s * layout->micro_batches;
    }
}

static struct plan_draft draft_start(struct candidate_builder *builder, const struct layout *layout)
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

static void draft_free(struct plan_draft *draft)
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

static struct running_sums sum_units(const struct plan_draft *draft, struct thrift thrift)
{
    const struct predictor *predictor = draft->builder->predictor;
    const struct graph *graph = predictor->graph;
    int count = graph->unit_count + 1;
    struct running_sums sums = {NEW(double, count), NEW(double, count), NEW(double, count)};
    struct rates *rates = NEW(struct rates, graph->kind_count);
    for (int kind = 0; kind < graph->kind_count; kind++)
        rates[kind] =
            costs_rates(&predictor->costs, kind, &draft->usage, &draft->choices[thrift.lean][kind]);
    const struct optimizer *optimizer = &predictor->search->recipe.optimizer;
    int sharers = draft->layout->sharded ? layout_members(draft->layout) : 1;
    double copies = 1 + (double)optimizer_state_count(optimizer) / sharers;
    /* Recomputation keeps about the square root, twice: once between segments and once within. */
    double share =
        thrift.recomputes ? fmin(4 / sqrt((double)graph->unit_count / draft->chunks), 1) : 1;
    for (int u = 0; u < graph->unit_count; u++) {
        const struct rates *own = &rates[graph->units[u].kind];
        double micro_s = own->pass_s[PASS_FORWARD] * (1 + thrift.recomputes) +
                         own->pass_s[PASS_BACKWARD] + own->pass_s[PASS_WEIGHT];
        double update_s = own->update_s - own->move_s * costs_shard_saving(optimizer, sharers);
        sums.work_s[u + 1] =
            sums.work_s[u] + draft->usage.micro_batches * micro_s + own->collect_s + update_s;
        double floats = (double)graph_unit_weight_floats(graph, u) +
                        copies * (double)graph_unit_gradient_floats(graph, u);
        sums.lasting[u + 1] =
            sums.lasting[u] + (double)own->needs.cache_bytes + floats * sizeof(float);
        sums.kept[u + 1] =
            share * draft->builder->kept_floats[u + 1] * draft->usage.samples * sizeof(float);
    }
    free(rates);
    return sums;
}

enum goal { BALANCE_TIME, BALANCE_MEMORY };

/* With `capacity` for each chunk, by an estimate that the exact layout then checks. */
static bool find_cuts(const struct plan_draft *draft, int thrift, enum goal goal, double capacity,
                      int *positions)
{
    const struct pins *pins = draft->builder->pins;
    int units = draft->builder->predictor->graph->unit_count;
    positions[0] = 0;
    positions[draft->chunks] = units;
    if (pins->cut_count)
        memcpy(positions + 1, pins->cuts, (size_t)pins->cut_count * sizeof(int));
    if (pins->cut_count || draft->chunks == 1)
        return true;

    struct running_sums sums = sum_units(draft, thrifts[thrift]);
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

static double handled_in(const struct candidate_builder *builder, const struct plan *plan)
{
    double handled = builder->predictor->graph->unit_count;
    for (int p = 0; p < plan->layout.partitions; p++)
        handled += plan->schedule.lists[p].count;
    return handled;
}

static void choose_rounding(const struct candidate_builder *builder, struct plan *plan)
{
    const struct predictor *predictor = builder->predictor;
    if (predictor->graph->precision != PRECISION_BF16)
        return;
    struct usage usage = predict_usage(predictor, &plan->layout);
    const int *partition_of = plan->schedule.partition_of;
    for (int c = 0; c + 1 < plan->schedule.chunks; c++)
        plan->chunks[c].rounds = links_rounding_pays(
            &predictor->links,
            links_between(&predictor->links, &plan->layout, partition_of[c], partition_of[c + 1]),
            message_at(builder, plan->chunks[c + 1].first_unit, &usage));
}

/* Sizing costs more than timing, and is left out from `too_slow_s` on. Returns whether it was done.
 */
static bool assess(struct candidate_builder *builder, struct plan *plan, double too_slow_s)
{
    choose_rounding(builder, plan);
    predict_time(builder->predictor, plan);
    bool sized = plan->predicted_step_s < too_slow_s || isinf(too_slow_s);
    plan->predicted_host_bytes = SIZE_MAX;
    if (sized)
        predict_memory(builder->predictor, plan);
    /* Batch norm's sums must be found, compiled and priced one by one. */
    int timing = plan->layout.norm_replicas > 1 || plan->layout.splits > 1 ? 3 : 1;
    builder->effort += handled_in(builder, plan) * (timing + (sized ? 3 : 0));
    return sized;
}

static bool fits(const struct candidate_builder *builder, const struct plan *plan)
{
    return plan->predicted_host_bytes <= builder->predictor->search->machine.memory_bytes;
}

static double rank_limit(const struct plan_draft *draft)
{
    return (double)draft->builder->predictor->search->machine.memory_bytes /
           layout_ranks_per_host(draft->layout);
}

static void apply_thrifts(const struct plan_draft *draft, const int *chosen, struct plan *plan)
{
    int kinds = draft->builder->predictor->graph->kind_count;
    for (int p = 0; p < plan->layout.partitions; p++)
        memcpy(&plan->kernels[p * kinds], draft->choices[thrifts[chosen[p]].lean],
               (size_t)kinds * sizeof *plan->kernels);
    /* S segments of N units keep about 2 S tensors for each micro-batch in flight, and N / S more
     * while one is repeated. */
    for (int c = 0; c < draft->chunks; c++) {
        double best = sqrt(plan->chunks[c].unit_count / (2 * draft->in_flight[c]));
        plan->chunks[c].segments =
            thrifts[chosen[plan->schedule.partition_of[c]]].recomputes ? (int)ceil(best) : 0;
    }
}

/* Partitions over their share of a host save first, and the others only when those cannot. */
static bool save_more(const struct plan_draft *draft, const struct plan *plan, int *chosen)
{
    bool changed = false;
    for (int anyone = 0; anyone < 2 && !changed; anyone++)
        for (int p = 0; p < plan->layout.partitions; p++) {
            int next = next_thrift(draft->builder->pins, chosen[p]);
            if (next >= 0 &&
                (anyone || (double)breakdown_bytes(&plan->breakdowns[p]) > rank_limit(draft))) {
                chosen[p] = next;
                changed = true;
            }
        }
    return changed;
}

/* Frees the other. */
static void keep_better(const struct candidate_builder *builder, struct plan *best,
                        struct plan plan)
{
    bool better = !best->chunks ||
                  (fits(builder, best)
                       ? fits(builder, &plan) && plan.predicted_step_s < best->predicted_step_s
                       : plan.predicted_host_bytes < best->predicted_host_bytes);
    plan_free(better ? best : &plan);
    if (better)
        *best = plan;
}

/* Replaces `best` if these cuts do better. Returns whether saving memory has nothing to offer: they
 * fit without it, or are too slow anyway. */
static bool try_cuts(const struct plan_draft *draft, const int *positions, struct plan *best)
{
    struct candidate_builder *builder = draft->builder;
    const struct layout *layout = draft->layout;
    struct plan plan = {.layout = *layout, .chunks = NEW(struct plan_chunk, draft->chunks)};
    plan.oversubscribed = layout_cores(layout) > builder->predictor->search->cores ||
                          draft->usage.busy_cores > builder->predictor->search->machine.cores;
    plan.schedule = generator_frame(generator_find(layout->schedule), layout->partitions,
                                    layout->micro_batches);
    plan.breakdowns = NEW(struct breakdown, layout->partitions);
    plan.kernels =
        NEW(struct kernel_choice, layout->partitions * builder->predictor->graph->kind_count);
    for (int c = 0; c < draft->chunks; c++)
        plan.chunks[c] = (struct plan_chunk){.first_unit = positions[c],
                                             .unit_count = positions[c + 1] - positions[c]};

    int *chosen = NEW(int, layout->partitions);
    for (int p = 0; p < layout->partitions; p++)
        chosen[p] = next_thrift(builder->pins, -1);
    int attempts = 0;
    bool sized = false;
    do {
        apply_thrifts(draft, chosen, &plan);
        sized = assess(builder, &plan, builder->too_slow_s);
        attempts++;
    } while (sized && !fits(builder, &plan) && save_more(draft, &plan, chosen));
    free(chosen);

    bool at_once = attempts == 1 && (!sized || fits(builder, &plan));
    keep_better(builder, best, plan);
    return at_once;
}

static void try_within_memory(const struct plan_draft *draft, int *positions, struct plan *plan)
{
    /* The estimate leaves out work areas and messages, so a margin is tried as well. */
    const double margins[] = {0.98, 0.85};
    const struct candidate_builder *builder = draft->builder;
    double room = (rank_limit(draft) - (double)plan->breakdowns[0].process_bytes) *
                  draft->layout->partitions / draft->chunks;
    int last = 0;
    for (int thrift = next_thrift(builder->pins, -1); thrift >= 0;
         thrift = next_thrift(builder->pins, thrift)) {
        for (int i = 0; i < COUNT_OF(margins) && builder->effort < builder->most_effort; i++)
            if (find_cuts(draft, thrift, BALANCE_TIME, margins[i] * room, positions))
                try_cuts(draft, positions, plan);
        last = thrift;
    }
    if (!fits(builder, plan) && find_cuts(draft, last, BALANCE_MEMORY, INFINITY, positions))
        try_cuts(draft, positions, plan);
}

static struct plan build(struct candidate_builder *builder, const struct layout *layout)
{
    struct plan plan = {0};
    struct plan_draft draft = draft_start(builder, layout);
    int *positions = NEW(int, draft.chunks + 1);
    find_cuts(&draft, next_thrift(builder->pins, -1), BALANCE_TIME, INFINITY, positions);
    if (!try_cuts(&draft, positions, &plan) && draft.chunks > 1 && !builder->pins->cut_count)
        try_within_memory(&draft, positions, &plan);
    free(positions);
    draft_free(&draft);
    return plan;
}

bool candidate_may_shard(const struct pins *pins, const struct layout *layout)
{
    return layout_members(layout) > 1 && pins->shard != SHARD_OFF;
}

bool candidate_build(struct candidate_builder *builder, const struct layout *layout,
                     struct plan *plan)
{
    struct layout own = *layout;
    bool may_shard = candidate_may_shard(builder->pins, layout);
    own.sharded = may_shard && builder->pins->shard == SHARD_ON;
    *plan = build(builder, &own);
    if (may_shard && !own.sharded) {
        own.sharded = true;
        keep_better(builder, plan, build(builder, &own));
    }
    return fits(builder, plan);
}

static void move_cut(struct plan *plan, int chunk, int by)
{
    plan->chunks[chunk - 1].unit_count += by;
    plan->chunks[chunk].first_unit += by;
    plan->chunks[chunk].unit_count -= by;
}

/* Keeps the move if it gains on `*best_s`. Otherwise the plan's predictions are left stale. */
static bool try_move(struct candidate_builder *builder, struct plan *plan, int chunk, int by,
                     double *best_s)
{
    if (plan->chunks[chunk - 1].unit_count + by < 1 || plan->chunks[chunk].unit_count - by < 1)
        return false;
    move_cut(plan, chunk, by);
    if (assess(builder, plan, *best_s * (1 - 1e-4)) && fits(builder, plan)) {
        *best_s = plan->predicted_step_s;
        return true;
    }
    move_cut(plan, chunk, -by);
    return false;
}

void candidate_refine(struct candidate_builder *builder, struct plan *plan)
{
    int chunks = plan->schedule.chunks;
    if (chunks == 1 || builder->pins->cut_count)
        return;
    double limit = builder->most_effort;
    double best_s = plan->predicted_step_s;
    /* Long strides first. Then every short one, since crossing bytes vary from unit to unit. */
    int stride = MAX(builder->predictor->graph->unit_count / chunks / 4, 4);
    while (stride > 0 && builder->effort < limit) {
        bool moved = false;
        for (int c = 1; c < chunks && builder->effort < limit; c++)
            moved |= try_move(builder, plan, c, stride, &best_s) ||
                     try_move(builder, plan, c, -stride, &best_s);
        if (!moved)
            stride = stride > 8 ? stride / 2 : stride - 1;
    }
    assess(builder, plan, INFINITY);
}
