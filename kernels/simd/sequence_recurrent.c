/* Runs the bundles of a recurrent layer on threads, and packs its weights. */
#include "kernels/simd/sequence_steps.h"

/* In place, for one part's product. */
static void pair_weights(const struct recurrent_plan *plan, float *cache, enum pass pass,
                         const struct recurrent_part *part)
{
    struct matrix weights = cached_weights(plan, cache, pass, part->first_gate);
    int columns = plan->blocks * (pass == PASS_FORWARD ? part->gates : 1);
    int depth = plan->blocks * (pass == PASS_FORWARD ? 1 : part->gates);
#pragma omp parallel for if (threads_pay_off((size_t)columns * (size_t)depth * LANES * LANES))
    for (int column = 0; column < columns; column++)
        plan->bf16->pair_weights(matrix_at(weights, column, 0), depth,
                                 matrix_at(weights, column, 0));
}

void OF_VARIANT(recurrent_prepare)(const struct recurrent_plan *plan,
                                   const struct kernel_call *call, enum pass pass)
{
    size_t units = (size_t)plan->units;
    size_t stride = (size_t)plan->gates * units;
    const struct recurrent_settings *settings = call->unit->settings;
#pragma omp parallel for collapse(2) if (threads_pay_off(units * stride))
    for (int gate = 0; gate < plan->gates; gate++)
        for (int block = 0; block < plan->blocks; block++) {
            struct strided_rows rows = {call->weights[0] + (size_t)block * LANES * stride +
                                            (size_t)gate * units,
                                        stride, (int)block_width(plan->units, block), plan->units};
            struct matrix to = cached_weights(plan, call->cache, pass, gate);
            if ((pass == PASS_FORWARD) == settings->cudnn)
                rows_gather_columns(rows, (struct matrix){matrix_at(to, block, 0), to.stride});
            else
                rows_gather(rows, matrix_from(to, block * LANES), LANES);
        }
    for (int part = 0; plan->bf16 && part < plan->part_count; part++)
        pair_weights(plan, call->cache, pass, &plan->parts[part]);
}

/* A pass is `begin`, the stages of each step, and `end`. Each may read what the whole subteam has
 * written in those before it. */
struct recurrent_pass {
    void (*begin)(struct bundle *b), (*end)(struct bundle *b);
    void (*stages[4])(struct bundle *b, int step); /* up to NULL */
    bool reversed;
};

/* By pass, and whether a GRU resets first. */
static const struct recurrent_pass passes[][2] = {
    [PASS_FORWARD] = {{forward_begin, forward_end, {forward_step}},
                      {forward_begin, forward_end, {forward_gates, forward_states}}},
    [PASS_BACKWARD] = {
        {backward_begin, backward_end, {backward_gates, backward_states}, true},
        {backward_begin, backward_end, {backward_gates, backward_reset, backward_states}, true}}};

/* Makes it the bundle that starts so far into the subteam's sequences. False if there is none. */
static bool take_bundle(struct bundle *b, int offset)
{
    const struct recurrent_plan *plan = b->plan;
    size_t width = (size_t)plan->blocks * LANES;
    struct range sequences = subrange(b->sequences, b->sequences.first + offset, plan->bundle);
    b->items = MAX(range_length(sequences), 0);
    if (!b->items)
        return false;
    b->first = (size_t)sequences.first;
    b->plane = (size_t)b->items * width;
    b->records = (float *)b->call->saved + b->first * ((size_t)plan->steps + 1) *
                                               (size_t)(plan->planes + plan->states) * width;
    struct bundle whole = *b;
    whole.blocks = (struct range){0, plan->blocks};
    for (int gate = 0; b->arrays->factors && gate < plan->gates; gate++)
        rows_gather(rows_at(&whole, b->arrays->factors, 1, 0, plan->gates, gate),
                    plane_at(&whole, b->scratch, FACTOR_PLANES + gate), 0);
    return true;
}

static int step_in_turn(const struct recurrent_plan *plan, const struct recurrent_pass *pass,
                        int turn)
{
    return pass->reversed ? plan->steps - 1 - turn : turn;
}

static void run_alone(struct bundle *b, const struct recurrent_pass *pass)
{
    for (int offset = 0; take_bundle(b, offset); offset += b->plan->bundle) {
        pass->begin(b);
        for (int turn = 0; turn < b->plan->steps; turn++)
            for (int stage = 0; pass->stages[stage]; stage++)
                pass->stages[stage](b, step_in_turn(b->plan, pass, turn));
        pass->end(b);
    }
}

/* All subteams advance together, since the end of each loop over the threads is the team's barrier.
 */
static void run_in_subteams(struct bundle *bundles, const struct recurrent_pass *pass)
{
    const struct recurrent_plan *plan = bundles->plan;
    int threads = plan->threads;
#pragma omp parallel
    for (int offset = 0; offset < range_length(bundles->sequences); offset += plan->bundle) {
#pragma omp for schedule(static)
        for (int t = 0; t < threads; t++)
            if (take_bundle(&bundles[t], offset))
                pass->begin(&bundles[t]);
        for (int turn = 0; turn < plan->steps; turn++)
            for (int stage = 0; pass->stages[stage]; stage++) {
#pragma omp for schedule(static)
                for (int t = 0; t < threads; t++)
                    if (bundles[t].items)
                        pass->stages[stage](&bundles[t], step_in_turn(plan, pass, turn));
            }
#pragma omp for schedule(static)
        for (int t = 0; t < threads; t++)
            if (bundles[t].items)
                pass->end(&bundles[t]);
    }
}

void OF_VARIANT(recurrent_run)(const struct recurrent_plan *plan, const struct kernel_call *call,
                               const struct recurrent_arrays *arrays, enum pass pass)
{
    struct bundle bundles[plan->threads];
    for (int thread = 0; thread < plan->threads; thread++) {
        int subteam = thread / plan->subteam;
        float *scratch = call->scratch;
        bundles[thread] = (struct bundle){
            .plan = plan,
            .call = call,
            .settings = call->unit->settings,
            .arrays = arrays,
            .sequences = range_share(plan->sequences, plan->threads / plan->subteam, subteam),
            .blocks = range_share(plan->blocks, plan->subteam, thread % plan->subteam),
            .scratch = scratch + (size_t)thread * plan->thread_floats,
            .subteam_scratch = scratch + (size_t)(subteam * plan->subteam) * plan->thread_floats,
            .sums = arrays->sums
                        ? (vec_double *)arrays->sums + subteam * plan->planes * plan->blocks
                        : NULL};
    }
    const struct recurrent_pass *stages = &passes[pass][resets_first(bundles)];
    if (plan->subteam > 1) {
        run_in_subteams(bundles, stages);
        return;
    }
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++)
        run_alone(&bundles[thread], stages);
}
