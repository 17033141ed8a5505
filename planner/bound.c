#include "planner/bound.h"

#include "base/numbers.h"
#include "schedule/generator.h"
#include "schedule/joined_update.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The whole model's time for one micro-batch, with the kernels that are fastest per call. */
struct model_time {
    int64_t key;
    double forward_s, backward_s, each_step_s, move_s;
    double longest_unit_s; /* in all its passes */
};

struct known_placement {
    struct layout layout;
    double slowdown, shard_saving;
    bool may_fit, priced;
    struct collective_cost cost; /* of the allreduce of an equal stage */
    int norm_replicas;           /* for which the next was priced */
    struct collective_cost statistics;
};

struct bounds bounds_create(const struct predictor *predictor, const struct pins *pins)
{
    struct bounds bounds = {.predictor = predictor, .pins = pins};
    for (int u = 0; u < predictor->graph->unit_count; u++)
        bounds.gradient_bytes +=
            (double)(graph_unit_gradient_floats(predictor->graph, u) * sizeof(float));
    struct waves waves = waves_find(&(struct waves_spec){.graph = predictor->graph,
                                                         .unit_count = predictor->graph->unit_count,
                                                         .pool_samples = 1,
                                                         .samples = 1,
                                                         .shares_groups = true});
    bounds.least_sum_bytes = SIZE_MAX;
    for (const struct wave *wave = waves.items; wave < waves.items + waves.count; wave++) {
        if (wave->motion)
            continue;
        bounds.forward_sums++;
        bounds.backward_sums += wave->backward;
        bounds.least_sum_bytes = MIN(bounds.least_sum_bytes, wave->bytes);
    }
    waves_free(&waves);
    return bounds;
}

void bounds_free(struct bounds *bounds)
{
    free(bounds->times);
    free(bounds->placements);
}

static struct model_time time_model(const struct bounds *bounds, struct usage usage)
{
    const struct predictor *predictor = bounds->predictor;
    struct model_time time = {0};
    struct kernel_policy policy = {.family = bounds->pins->kernels};
    usage.split = false;
    for (int kind = 0; kind < predictor->graph->kind_count; kind++) {
        double units = predictor->graph->kinds[kind].unit_count;
        usage.micro_batches = 1;
        struct kernel_choice choice = costs_choose(&predictor->costs, kind, &usage, policy);
        struct rates once = costs_rates(&predictor->costs, kind, &usage, &choice);
        usage.micro_batches = predictor->search->recipe.batch;
        choice = costs_choose(&predictor->costs, kind, &usage, policy);
        struct rates often = costs_rates(&predictor->costs, kind, &usage, &choice);
        double backward_s = often.pass_s[PASS_BACKWARD] + often.pass_s[PASS_WEIGHT];
        time.forward_s += units * often.pass_s[PASS_FORWARD];
        time.backward_s += units * backward_s;
        time.longest_unit_s = fmax(time.longest_unit_s, often.pass_s[PASS_FORWARD] + backward_s);
        time.each_step_s +=
            units * fmin(once.update_s + once.collect_s, often.update_s + often.collect_s);
        time.move_s += units * once.move_s;
    }
    return time;
}

/* Rounding down to a multiple of this leaves three significant bits, and few cases to time. */
static int coarse_step(int number)
{
    int step = 1;
    while (number / step >= 8)
        step *= 2;
    return step;
}

static struct model_time model_time_of(struct bounds *bounds, struct usage usage)
{
    int socket = bounds->predictor->search->machine.cores_per_socket;
    int busy = usage.busy_cores;
    usage.busy_cores = busy >= socket ? socket : busy - busy % coarse_step(busy);
    int64_t key = (((int64_t)usage.threads << 16 | usage.busy_cores) << 31 | usage.samples) << 1 |
                  usage.may_join;
    int at = 0;
    for (int end = bounds->time_count; at < end;)
        if (bounds->times[(at + end) / 2].key < key)
            at = (at + end) / 2 + 1;
        else
            end = (at + end) / 2;
    if (at < bounds->time_count && bounds->times[at].key == key)
        return bounds->times[at];
    APPEND(bounds->times, bounds->time_count);
    struct model_time *time = &bounds->times[at];
    memmove(time + 1, time, (size_t)(bounds->time_count - 1 - at) * sizeof *time);
    *time = time_model(bounds, usage);
    time->key = key;
    return *time;
}

static int share_of(const struct bounds *bounds, const struct layout *layout)
{
    return divide_up(bounds->predictor->search->recipe.batch, layout->replicas);
}

/* One micro-batch's way there and back, without the weights' gradients. */
static double path_s(const struct model_time *time)
{
    return time->forward_s + time->backward_s / 2;
}

/* On the fewest hosts or on the most, whichever waits less for its slowest. */
static double least_slowdown(const struct bounds *bounds, struct layout layout)
{
    const struct search *search = bounds->predictor->search;
    layout.hosts = MIN(layout_ranks(&layout), search->hosts);
    double spread = predict_slowdown(bounds->predictor, &layout);
    layout.hosts = MIN(divide_up(layout_cores(&layout), search->machine.cores), layout.hosts);
    return fmin(spread, predict_slowdown(bounds->predictor, &layout));
}

/* The work and the least that a schedule takes to fill, on the emptiest hosts and at the best size
 * of micro-batch. A size between two powers of two gets the better of each. */
double bound_shape_s(struct bounds *bounds, const struct layout *shape)
{
    int share = share_of(bounds, shape);
    int ranks_per_host = divide_up(layout_ranks(shape), bounds->predictor->search->hosts);
    struct usage usage = {.threads = shape->threads,
                          .samples = 1,
                          .may_join = joined_update_suits_layout(shape),
                          .busy_cores = ranks_per_host * shape->threads};
    double stages = shape->partitions;
    struct model_time small = model_time_of(bounds, usage);
    double least_s = INFINITY;
    for (int64_t size = 1; size <= share; size *= 2) {
        usage.samples = (int)MIN(2 * size, INT_MAX);
        struct model_time large = size < share ? model_time_of(bounds, usage) : small;
        double passes = (double)share / (double)size;
        double halving = size < share ? 0.5 : 1;
        double work_s = passes * fmin(small.forward_s + small.backward_s,
                                      halving * (large.forward_s + large.backward_s));
        double unit_s = passes * fmin(small.longest_unit_s, halving * large.longest_unit_s);
        double fill_s = small.forward_s * (stages - 1) / MAX_CHUNKS_PER_PARTITION;
        least_s = fmin(least_s, fmax(fmax((work_s + fill_s) / stages, unit_s), path_s(&small)));
        small = large;
    }
    return least_slowdown(bounds, *shape) * least_s;
}

/* The most replicas that may share the optimizer's work and state. */
static int sharers_of(const struct bounds *bounds, const struct layout *layout)
{
    return candidate_may_shard(bounds->pins, layout) ? layout_members(layout) : 1;
}

/* Processes, weights, gradients and optimizer state alone, on the average host. */
static bool may_fit(const struct bounds *bounds, const struct layout *layout)
{
    const struct search *search = bounds->predictor->search;
    double copies =
        2 + (double)optimizer_state_count(&search->recipe.optimizer) / sharers_of(bounds, layout);
    double processes = (double)bounds->predictor->profile->process_bytes * layout->partitions;
    return (copies * bounds->gradient_bytes + processes) * layout_members(layout) / layout->hosts <=
           (double)search->machine.memory_bytes;
}

static struct known_placement *placement_known(struct bounds *bounds, const struct layout *layout)
{
    const struct layout *last = bounds->placement_count ? &bounds->placements->layout : layout;
    if (last->threads != layout->threads || last->partitions != layout->partitions ||
        last->replicas != layout->replicas)
        bounds->placement_count = 0;
    for (struct known_placement *known = bounds->placements;
         known < bounds->placements + bounds->placement_count; known++)
        if (known->layout.hosts == layout->hosts &&
            known->layout.replicas_together == layout->replicas_together)
            return known;
    struct known_placement *known = APPEND(bounds->placements, bounds->placement_count);
    *known = (struct known_placement){
        .layout = *layout,
        .slowdown = predict_slowdown(bounds->predictor, layout),
        .shard_saving = costs_shard_saving(&bounds->predictor->search->recipe.optimizer,
                                           sharers_of(bounds, layout), false),
        .may_fit = may_fit(bounds, layout)};
    return known;
}

/* With free transfers: the longest of equal stages after the pipeline has filled, the stage of the
 * longest unit, and one micro-batch's way there and back. */
static double compute_s(const struct model_time *time, const struct layout *layout, double passes)
{
    const struct generator *generator = generator_find(layout->schedule);
    double stages = layout->partitions;
    double micro_s = time->forward_s + time->backward_s;
    double fill_s = (generator->split ? time->forward_s : micro_s) * (stages - 1) /
                    generator->chunks_per_partition;
    return fmax(fmax((passes * micro_s + fill_s) / stages, passes * time->longest_unit_s),
                generator->split ? path_s(time) : micro_s);
}

/* An equal stage's waits for batch norm's statistics. A weight pass may hide a backward sum. */
static double statistics_s(const struct bounds *bounds, struct known_placement *known,
                           const struct layout *layout)
{
    if (layout->norm_replicas < 2 || !bounds->forward_sums)
        return 0;
    if (known->norm_replicas != layout->norm_replicas)
        known->statistics = predict_sum(bounds->predictor, layout, layout->norm_replicas,
                                        (double)bounds->least_sum_bytes);
    known->norm_replicas = layout->norm_replicas;
    const struct collective_cost *sum = &known->statistics;
    double backward_s = isfinite(sum->overlapped_s) ? sum->cpu_s : sum->seconds;
    return (bounds->forward_sums * sum->seconds + bounds->backward_sums * backward_s) *
           layout->micro_batches / layout->partitions;
}

double bound_layout_s(struct bounds *bounds, const struct layout *layout, double enough_s)
{
    const struct predictor *predictor = bounds->predictor;
    struct known_placement *known = placement_known(bounds, layout);
    if (!known->may_fit)
        return INFINITY;
    struct usage usage = predict_usage(predictor, layout);
    struct model_time time = model_time_of(bounds, usage);
    double passes = fmax((double)share_of(bounds, layout) / usage.samples, 1);
    double update_s = (time.each_step_s - time.move_s * known->shard_saving) / layout->partitions;
    double busy_s = known->slowdown * (compute_s(&time, layout, passes) + update_s);
    if (busy_s >= enough_s || layout->replicas == 1)
        return busy_s;
    /* Waits may fall into the time in which a pipeline fills, or a stage of little work rests. */
    double work_s = passes * (time.forward_s + time.backward_s) / layout->partitions + update_s;
    busy_s = fmax(busy_s, known->slowdown * work_s + statistics_s(bounds, known, layout));
    if (!known->priced)
        known->cost = predict_sum(predictor, layout, layout->replicas,
                                  bounds->gradient_bytes / layout->partitions);
    known->priced = true;

    /* The allreduce may overlap the last backward pass. In a pipeline, later stages finish early,
     * and reduce while the first ones still compute. */
    bool hidden = isfinite(known->cost.overlapped_s) || layout->partitions > 1;
    return busy_s + fmax(known->cost.seconds - (hidden ? known->slowdown * time.backward_s : 0), 0);
}
