#include "planner/costs.h"

#include "base/numbers.h"
#include "graph/joint.h"
#include "schedule/joined_update.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct kernel_option *find_option(const struct kernel_options *options, const char *kernel,
                                         int threads)
{
    for (int i = 0; i < options->count; i++)
        if (options->items[i].threads == threads && text_equal(options->items[i].kernel, kernel))
            return &options->items[i];
    return NULL;
}

static void add_cost(struct kernel_options *options, const struct unit_cost *cost,
                     struct parallelism parallelism)
{
    struct kernel_option *option = find_option(options, cost->kernel, cost->threads);
    if (!option) {
        option = APPEND(options->items, options->count);
        TEXT_SET(option->kernel, cost->kernel);
        option->threads = cost->threads;
        option->emulated = text_equal(cost->implementation, KERNEL_EMULATED);
        option->updates = joined_update_has_kernel(cost->kernel);
        option->fused = option->updates || text_equal(cost->implementation, KERNEL_FUSED);
        option->joint = kernel_is_joint(cost->kernel);
        option->parallelism = parallelism;
    }
    /* Work that is done once a step does not depend on the size, so each size measures it again. */
    double share = 1.0 / (option->seconds[0].count + 1);
    option->each_step_s +=
        share *
        ((cost->phase == PHASE_UPDATE ? cost->seconds : cost->each_step_s) - option->each_step_s);
    option->spread += share * (cost->spread - option->spread);
    option->cache_bytes = MAX(option->cache_bytes, cost->needs.cache_bytes);
    curve_add(&option->seconds[0], cost->samples, cost->seconds + cost->accumulate_s);
    curve_add(&option->seconds[1], cost->samples, cost->split_s + cost->accumulate_s);
    curve_add(&option->saved_bytes, cost->samples, (double)cost->needs.saved_bytes);
    curve_add(&option->scratch_bytes, cost->samples, (double)cost->needs.scratch_bytes);
}

static void for_each_option(const struct costs *costs, void (*visit)(struct kernel_option *option))
{
    for (int kind = 0; kind < costs->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            for (int i = 0; i < costs->options[kind][phase].count; i++)
                visit(&costs->options[kind][phase].items[i]);
}

static void fit_option(struct kernel_option *option)
{
    curve_fit(&option->seconds[0], true);
    curve_fit(&option->seconds[1], true);
    curve_fit(&option->saved_bytes, false);
    curve_fit(&option->scratch_bytes, false);
}

static void free_option(struct kernel_option *option)
{
    curve_free(&option->seconds[0]);
    curve_free(&option->seconds[1]);
    curve_free(&option->saved_bytes);
    curve_free(&option->scratch_bytes);
}

static const struct kernel_option *update_option(const struct costs *costs, int kind, int threads)
{
    return find_option(&costs->options[kind][PHASE_UPDATE], costs->update_name.text, threads);
}

static void list_timed(struct costs *costs)
{
    const struct kernel_options *first = &costs->options[0][PHASE_UPDATE];
    for (int i = 0; i < first->count; i++) {
        struct profile_point point = {.threads = first->items[i].threads, .samples = INT_MAX};
        for (int kind = 0; kind < costs->graph->kind_count; kind++) {
            const struct kernel_option *update = update_option(costs, kind, point.threads);
            point.samples = MIN(point.samples, update ? (int)curve_largest(update->seconds) : 0);
        }
        if (point.samples)
            *APPEND(costs->timed, costs->timed_count) = point;
    }
}

struct costs costs_create(const struct graph *graph, const struct search *search,
                          const struct profile *profile)
{
    struct costs costs = {.graph = graph,
                          .search = search,
                          .update_name = profile_update_name(&search->recipe.optimizer),
                          .node = node_create(graph, search, profile)};
    costs.options = heap_zeroed((size_t)graph->kind_count, sizeof *costs.options);
    const char *simd = profile->versions.simd;
    int lanes = text_equal(simd, "avx512") ? 16 : text_equal(simd, "avx2") ? 8 : 4;
    for (int i = 0; i < profile->cost_count; i++) {
        const struct unit_cost *cost = &profile->costs[i];
        add_cost(&costs.options[cost->kind][cost->phase], cost, parallelism_of(graph, cost, lanes));
    }
    for (int kind = 0; kind < graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            costs.options[kind][phase].work = node_work_of(graph, graph->kinds[kind].first_unit,
                                                           phase, &search->recipe.optimizer);
    costs.may_join = NEW(bool, graph->kind_count);
    for (int kind = 0; kind < graph->kind_count; kind++)
        costs.may_join[kind] = joined_update_suits_unit(
            graph, &graph->units[graph->kinds[kind].first_unit], &search->recipe.optimizer);
    for_each_option(&costs, fit_option);
    list_timed(&costs);
    return costs;
}

void costs_free(struct costs *costs)
{
    for_each_option(costs, free_option);
    for (int kind = 0; kind < costs->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            free(costs->options[kind][phase].items);
    free(costs->options);
    free(costs->may_join);
    free(costs->timed);
    *costs = (struct costs){0};
}

static struct profile_point timed_point(const struct costs *costs, int threads)
{
    struct profile_point nearest = {0};
    for (int i = 0; i < costs->timed_count; i++)
        if (costs->timed[i].threads <= threads && costs->timed[i].threads > nearest.threads)
            nearest = costs->timed[i];
    return nearest;
}

int costs_timed_threads(const struct costs *costs, int threads)
{
    return timed_point(costs, threads).threads;
}

int costs_largest_size(const struct costs *costs, int threads)
{
    struct profile_point point = timed_point(costs, threads);
    return (int)MIN((int64_t)point.samples * threads / MAX(point.threads, 1), INT_MAX);
}

/* A call of an option's kernel, but for its time. That is `scale` times the time of the timed call
 * that is most like it, which gives its busiest thread as much work if any does. */
static struct node_call call_of(const struct costs *costs, const struct kernel_option *option,
                                const struct usage *usage, double *scale)
{
    const struct parallelism *parallelism = &option->parallelism;
    struct node_call call = {
        .parallelism = parallelism,
        .team = {usage->threads, usage->samples, usage->busy_cores},
        .timed = {option->threads, usage->samples, costs->node.profiled->cores},
        .share = parallelism_share(parallelism, usage->samples, usage->threads)};
    *scale = call.share / parallelism_share(parallelism, usage->samples, option->threads);
    if (*scale < 1 && !parallelism->divides_weights) {
        double least = fmin(option->seconds[0].sizes[0], usage->samples);
        call.timed.samples = fmax(*scale * usage->samples, least);
        *scale *= usage->samples / call.timed.samples;
    }
    return call;
}

static double pass_seconds(const struct costs *costs, const struct kernel_options *options,
                           const struct kernel_option *option, const struct usage *usage)
{
    double scale = 1;
    struct node_call call = call_of(costs, option, usage, &scale);
    double timed_s = curve_at(&option->seconds[usage->split], call.timed.samples);
    /* What each thread spends on going over all the weights does not shrink with its share. */
    double weights_s = option->parallelism.divides_weights
                           ? 0
                           : fmin(options->work.cold.fixed / NODE_CORE_BYTES_PER_S, timed_s);
    struct node_work work = options->work;
    if (option->joint) {
        const struct footprint *more = &options[PASS_WEIGHT - PASS_BACKWARD].work.cold;
        work.cold = (struct footprint){work.cold.fixed + more->fixed,
                                       work.cold.each_sample + more->each_sample};
        work.sums_gradients = true;
    }
    call.work = &work;
    call.seconds = scale * timed_s + (1 - scale) * weights_s;
    return node_seconds(&costs->node, &call);
}

/* Of work that is done once a step, and divides as the update does. */
static double step_seconds(const struct costs *costs, const struct kernel_option *update,
                           const struct usage *usage, const struct node_work *work, double seconds)
{
    double scale = 1;
    struct node_call call = call_of(costs, update, usage, &scale);
    call.work = work;
    call.seconds = scale * seconds;
    return node_seconds(&costs->node, &call);
}

/* What rules an option out, unless all are: the weightier reasons in the higher bits. */
static int objections(const struct kernel_option *option, const struct usage *usage,
                      struct kernel_policy policy, size_t weight_bytes)
{
    bool foreign = policy.family && !strstr(option->kernel, policy.family) &&
                   !(option->fused && text_equal(policy.family, KERNEL_FUSED));
    /* A cache may be small, about one copy of the weights, or more. */
    int heavy = policy.lean *
                ((option->cache_bytes > weight_bytes / 2) + (option->cache_bytes > weight_bytes));
    bool lost_earlier = curve_largest(&option->seconds[0]) * usage->threads <
                        (double)usage->samples * option->threads;
    return foreign << 4 | option->emulated << 3 | heavy << 1 | lost_earlier;
}

static bool is_joined(const struct costs *costs, int kind, const struct kernel_option *option,
                      const struct usage *usage)
{
    return option->updates && usage->may_join && costs->may_join[kind];
}

/* What choosing an option adds once a step. */
static double once_s(const struct costs *costs, int kind, const struct kernel_option *option,
                     const struct usage *usage)
{
    const struct kernel_option *update = update_option(costs, kind, option->threads);
    if (update && is_joined(costs, kind, option, usage))
        return option->each_step_s - update->each_step_s;
    return option->updates ? 0 : option->each_step_s;
}

struct ranked_option {
    const struct kernel_option *option; /* or NULL */
    int objections;
    double step_s;
};

/* Of a pass's joint kernels, or of the others. */
static struct ranked_option best_option(const struct costs *costs, int kind, enum pass pass,
                                        const struct usage *usage, struct kernel_policy policy,
                                        bool joint)
{
    size_t weight_bytes =
        graph_unit_weight_floats(costs->graph, costs->graph->kinds[kind].first_unit) *
        sizeof(float);
    int threads = costs_timed_threads(costs, usage->threads);
    const struct kernel_options *options = &costs->options[kind][pass];
    struct ranked_option best = {.objections = INT_MAX, .step_s = INFINITY};
    for (const struct kernel_option *option = options->items;
         option < options->items + options->count; option++) {
        if (option->threads != threads || option->joint != joint)
            continue;
        int against = objections(option, usage, policy, weight_bytes);
        double scale = 1;
        double samples = call_of(costs, option, usage, &scale).timed.samples;
        double step_s = usage->micro_batches * scale * curve_at(&option->seconds[0], samples) +
                        once_s(costs, kind, option, usage);
        if (against < best.objections || (against == best.objections && step_s < best.step_s))
            best = (struct ranked_option){option, against, step_s};
    }
    return best;
}

/* A schedule that puts weight gradients off needs them to fill its bubbles. */
static bool takes_joint(struct ranked_option joint, const struct ranked_option best[PASS_COUNT],
                        const struct usage *usage, struct kernel_policy policy)
{
    int against = MAX(best[PASS_BACKWARD].objections, best[PASS_WEIGHT].objections);
    if (!joint.option || joint.objections > against)
        return false;
    if (policy.family && text_equal(policy.family, KERNEL_FUSED))
        return true;
    return !usage->split && joint.step_s < best[PASS_BACKWARD].step_s + best[PASS_WEIGHT].step_s;
}

struct kernel_choice costs_choose(const struct costs *costs, int kind, const struct usage *usage,
                                  struct kernel_policy policy)
{
    struct ranked_option best[PASS_COUNT];
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        best[pass] = best_option(costs, kind, pass, usage, policy, false);
    struct ranked_option joint = best_option(costs, kind, PASS_BACKWARD, usage, policy, true);
    if (takes_joint(joint, best, usage, policy))
        best[PASS_BACKWARD] = best[PASS_WEIGHT] = joint;
    struct kernel_choice choice = {0};
    for (int pass = 0; pass < PASS_COUNT; pass++)
        if (best[pass].option)
            TEXT_SET(choice.name[pass], best[pass].option->kernel);
    return choice;
}

bool costs_cover(const struct costs *costs, int kind, int threads,
                 const struct kernel_choice *choice)
{
    threads = costs_timed_threads(costs, threads);
    for (int pass = 0; pass < PASS_COUNT; pass++)
        if (*choice->name[pass] &&
            !find_option(&costs->options[kind][pass], choice->name[pass], threads))
            return false;
    return threads > 0;
}

/* Each further thread has buffers that fit an L2 cache, and perhaps gradients of its own. In a
 * joint kernel it has all that the others have. */
static struct kernel_needs needs_of(const struct kernel_option *option, const struct usage *usage,
                                    bool own_gradients, size_t weight_bytes)
{
    size_t more = (size_t)(usage->threads - option->threads);
    size_t threads = (size_t)option->threads;
    struct kernel_needs needs = {
        .saved_bytes = (size_t)llround(curve_at(&option->saved_bytes, usage->samples)),
        .cache_bytes = option->cache_bytes + own_gradients * more * option->cache_bytes / threads,
        .scratch_bytes = (size_t)llround(curve_at(&option->scratch_bytes, usage->samples))};
    size_t most = option->joint ? SIZE_MAX : MIB + own_gradients * weight_bytes;
    needs.scratch_bytes += more * MIN(needs.scratch_bytes / threads, most);
    return needs;
}

/* From the kernels' own times in `rates`. A joined update finds the gradient in cache, and in a
 * step of one micro-batch it never leaves that. */
static void price_each_step(const struct costs *costs, int kind, const struct usage *usage,
                            bool joins, struct rates *rates)
{
    const struct kernel_option *update =
        update_option(costs, kind, costs_timed_threads(costs, usage->threads));
    const struct kernel_options *options = costs->options[kind];
    struct node_work moved = options[PHASE_UPDATE].work;
    struct node_work collected = {0};
    if (joins) {
        double saved_passes = usage->micro_batches == 1 ? 4 : 3; /* over the gradient */
        collected.cold.fixed =
            moved.cold.fixed - saved_passes * options[PASS_FORWARD].work.cold.fixed;
        moved = (struct node_work){0};
    }
    double move_s = joins ? 0 : update->each_step_s;
    rates->update_s = step_seconds(costs, update, usage, &moved, move_s + rates->update_s);
    rates->move_s = step_seconds(costs, update, usage, &moved, move_s);
    rates->collect_s = step_seconds(costs, update, usage, &collected, rates->collect_s);
}

struct rates costs_rates(const struct costs *costs, int kind, const struct usage *usage,
                         const struct kernel_choice *choice)
{
    const struct kernel_options *options = costs->options[kind];
    int threads = costs_timed_threads(costs, usage->threads);
    const struct kernel_option *update = update_option(costs, kind, threads);
    if (!update)
        return (struct rates){0};
    size_t weight_bytes = (size_t)options[PASS_FORWARD].work.cold.fixed;
    bool joins = false;
    struct rates rates = {.clears = !text_starts_with(choice->name[PASS_WEIGHT], "gemm-rows")};
    double total_s = 0;
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        const struct kernel_option *option =
            find_option(&options[pass], choice->name[pass], threads);
        if (!option || (option->joint && pass == PASS_WEIGHT))
            continue;
        rates.pass_s[pass] = pass_seconds(costs, &options[pass], option, usage);
        rates.spread += option->spread * rates.pass_s[pass];
        total_s += rates.pass_s[pass];
        bool own_gradients = pass == PASS_WEIGHT && !option->parallelism.divides_weights;
        double copies = own_gradients ? (double)usage->threads / threads : 1;
        joins |= is_joined(costs, kind, option, usage);
        if (joins || !option->updates)
            *(pass == PASS_WEIGHT ? &rates.collect_s : &rates.update_s) +=
                copies * option->each_step_s;
        struct kernel_needs needs = needs_of(option, usage, own_gradients, weight_bytes);
        kernel_needs_join(&rates.needs, &needs);
    }
    price_each_step(costs, kind, usage, joins, &rates);
    rates.spread = total_s > 0 ? rates.spread / total_s : 0;
    return rates;
}

/* Of an update's reads and writes, other replicas' shares may leave one: clearing the gradient. */
double costs_shard_saving(const struct optimizer *optimizer, int replicas, bool clears)
{
    return (1 - 1.0 / replicas) * (1 - 0.5 * clears / (2 + optimizer_state_count(optimizer)));
}

struct unit_fit *costs_fits(const struct costs *costs, int *count)
{
    struct unit_fit *fits = NULL;
    *count = 0;
    for (int kind = 0; kind < costs->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            for (int i = 0; i < costs->options[kind][phase].count; i++) {
                const struct kernel_option *option = &costs->options[kind][phase].items[i];
                struct unit_fit *fit = APPEND(fits, *count);
                *fit = (struct unit_fit){.kind = kind,
                                         .phase = phase,
                                         .threads = option->threads,
                                         .fit = option->seconds[0].fit};
                TEXT_SET(fit->kernel, option->kernel);
                if (phase == PHASE_UPDATE)
                    fit->fit = (struct fit){.fixed_s = option->each_step_s};
            }
    return fits;
}
