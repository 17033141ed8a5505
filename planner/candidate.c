#include "planner/candidate.h"

#include "base/numbers.h"
#include "schedule/generator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
            builder_message_at(builder, plan->chunks[c + 1].first_unit, &usage));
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

static void apply_savings(const struct plan_draft *draft, const int *chosen, struct plan *plan)
{
    int kinds = draft->builder->predictor->graph->kind_count;
    for (int p = 0; p < plan->layout.partitions; p++)
        memcpy(&plan->kernels[p * kinds], draft->choices[savings[chosen[p]].lean],
               (size_t)kinds * sizeof *plan->kernels);
    /* S segments of N units keep about 2 S tensors for each micro-batch in flight, and N / S more
     * while one is repeated. */
    for (int c = 0; c < draft->chunks; c++) {
        double best = sqrt(plan->chunks[c].unit_count / (2 * draft->in_flight[c]));
        struct saving saving = savings[chosen[plan->schedule.partition_of[c]]];
        plan->chunks[c].segments = saving.recomputes ? (int)ceil(best) : 0;
        plan->chunks[c].narrows = saving.narrows;
    }
}

/* Partitions over their share of a host save first, and the others only when those cannot. */
static bool save_more(const struct plan_draft *draft, const struct plan *plan, int *chosen)
{
    bool changed = false;
    for (int anyone = 0; anyone < 2 && !changed; anyone++)
        for (int p = 0; p < plan->layout.partitions; p++) {
            int next = saving_next(draft, chosen[p]);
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
        chosen[p] = saving_next(draft, -1);
    int attempts = 0;
    bool sized = false;
    do {
        apply_savings(draft, chosen, &plan);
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
    for (int saving = saving_next(draft, -1); saving >= 0; saving = saving_next(draft, saving)) {
        for (int i = 0; i < COUNT_OF(margins) && builder->effort < builder->most_effort; i++)
            if (draft_find_cuts(draft, saving, BALANCE_TIME, margins[i] * room, positions))
                try_cuts(draft, positions, plan);
        last = saving;
    }
    if (!fits(builder, plan) && draft_find_cuts(draft, last, BALANCE_MEMORY, INFINITY, positions))
        try_cuts(draft, positions, plan);
}

/* Returns as try_cuts does. */
static bool try_draft(const struct plan_draft *draft, struct plan *best)
{
    int *positions = NEW(int, draft->chunks + 1);
    draft_find_cuts(draft, saving_next(draft, -1), BALANCE_TIME, INFINITY, positions);
    bool at_once = try_cuts(draft, positions, best);
    if (!at_once && draft->chunks > 1 && !draft->builder->pins->cut_count)
        try_within_memory(draft, positions, best);
    free(positions);
    return at_once;
}

/* Where memory binds, the plan that keeps tensors in bfloat16 competes with the one that does not.
 */
static struct plan build(struct candidate_builder *builder, const struct layout *layout)
{
    struct plan plan = {0};
    struct plan_draft draft = draft_start(builder, layout);
    if (!try_draft(&draft, &plan) && builder->pins->recompute != RECOMPUTE_ALL &&
        builder->narrow_floats[builder->predictor->graph->unit_count] > 0) {
        draft.narrows = true;
        try_draft(&draft, &plan);
    }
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
