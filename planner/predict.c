#include "planner/predict.h"

#include "base/numbers.h"
#include "planner/estimate.h"
#include "planner/extrapolation.h"
#include "schedule/generator.h"
#include "schedule/joined_update.h"
#include "schedule/memory.h"

#include <math.h>
#include <stdlib.h>

struct predictor predictor_create(const struct graph *graph, const struct search *search,
                                  const struct profile *profile)
{
    struct link_cost *links = NULL;
    int count = 0;
    bool described[TIER_COUNT] = {0};
    for (int i = 0; i < search->link_count; i++) {
        *APPEND(links, count) = search->links[i];
        described[search->links[i].tier] = true;
    }
    for (int i = 0; i < profile->link_count; i++)
        if (!described[profile->links[i].tier])
            *APPEND(links, count) = profile->links[i];
    struct predictor predictor = {.graph = graph,
                                  .search = search,
                                  .profile = profile,
                                  .costs = costs_create(graph, search, profile),
                                  .links = links_create(&search->machine, links, count),
                                  .group_size = graph_group_size(graph)};
    free(links);
    if (!search->link_count)
        links_add_allreduces(&predictor.links, profile->allreduces, profile->allreduce_count);
    return predictor;
}

void predictor_free(struct predictor *predictor)
{
    costs_free(&predictor->costs);
    links_free(&predictor->links);
}

int predict_samples(const struct predictor *predictor, const struct layout *layout, int micro)
{
    return layout_span(layout, predictor->search->recipe.batch, predictor->group_size, 0, micro)
        .samples;
}

struct usage predict_usage(const struct predictor *predictor, const struct layout *layout)
{
    return (struct usage){.threads = layout->threads,
                          .samples = predict_samples(predictor, layout, 0),
                          .micro_batches = layout->micro_batches,
                          .split = generator_find(layout->schedule)->split,
                          .may_join = joined_update_suits_layout(layout),
                          .busy_cores = layout_ranks_per_host(layout) * layout->threads};
}

struct collective_cost predict_sum(const struct predictor *predictor, const struct layout *layout,
                                   int replicas, double bytes)
{
    const struct links *links = &predictor->links;
    struct rank_group group = {.partitions = (int[]){0},
                               .partition_count = 1,
                               .all_members = true,
                               .run = replicas * layout_splits(layout),
                               .stride = layout->splits};
    struct placement placement = placement_of(links->machine, layout, &group);
    const struct algorithm *algorithm = collective_fastest(
        links, COLLECTIVE_ALLREDUCE, predictor->search->allreduce, &placement, bytes);
    return collective_price(links, algorithm, &placement, bytes);
}

/* On a described node it is no faster than a core's share of memory carries the two bytes. */
double predict_conversion_s(const struct predictor *predictor, const struct usage *usage,
                            double values)
{
    const struct machine *machine = &predictor->search->machine;
    double each_s = predictor->profile->conversion_s / machine->speed;
    if (machine->socket_bytes_per_s > 0)
        each_s = fmax(each_s, 2.0 * MIN(usage->busy_cores, machine->cores_per_socket) /
                                  machine->socket_bytes_per_s);
    return values * each_s / usage->threads;
}

/* A step waits for its slowest core, and for its slowest host, which stays the slowest. Cores may
 * also be shared. A calibration has seen all that grows with the hosts. */
double predict_slowdown(const struct predictor *predictor, const struct layout *layout)
{
    const struct search *search = predictor->search;
    double host_cores = (double)layout_ranks_per_host(layout) * layout->threads;
    double cores = search->calibration.runs ? host_cores : layout_cores(layout);
    double core_spread = node_core_spread(&search->machine, predictor->profile);
    return (1 + core_spread * node_expected_largest(cores)) *
           (1 + search->machine.node_spread * node_expected_largest(layout->hosts)) *
           fmax(host_cores / search->machine.cores, 1);
}

/* Kinds were timed apart, so their errors are independent. The machine's moods add to them. */
static double relative_deviation(const struct plan_estimate *estimate)
{
    const struct predictor *predictor = estimate->predictor;
    double total_s = 0;
    double variance = 0;
    for (int kind = 0; kind < predictor->graph->kind_count; kind++) {
        const struct rates *rates = estimate->known[kind].rates;
        double seconds = predictor->graph->kinds[kind].unit_count *
                         (rates->pass_s[PASS_FORWARD] + rates->pass_s[PASS_BACKWARD] +
                          rates->pass_s[PASS_WEIGHT]);
        total_s += seconds;
        variance += pow(seconds * rates->spread, 2);
    }
    const double spoiled_deviation = 0.25; /* assumed */
    return sqrt((total_s > 0 ? variance / pow(total_s, 2) : 0) +
                (predictor->profile->spoiled_at ? pow(spoiled_deviation, 2) : 0) +
                pow(predictor->profile->round_spread, 2) + pow(predictor->profile->rank_spread, 2));
}

void predict_time(const struct predictor *predictor, struct plan *plan)
{
    const struct layout *layout = &plan->layout;
    schedule_free(&plan->schedule);
    plan->schedule =
        generator_run(generator_find(layout->schedule), layout->partitions, layout->micro_batches);
    double *slowdowns = NEW(double, layout->partitions);
    slowdowns[0] = predict_slowdown(predictor, layout);
    for (int p = 1; p < layout->partitions; p++)
        slowdowns[p] = slowdowns[0];

    struct plan_estimate estimate = estimate_start(predictor, plan);
    estimate_choose_algorithms(&estimate, plan);
    estimate_fill_timings(&estimate, slowdowns);
    plan->predicted_step_s = INFINITY;
    if (messages_insert(&plan->schedule, &estimate.tables->wiring,
                        timings_durations(&estimate.timings))) {
        collectives_insert(&plan->schedule, &estimate.tables->collectives);
        plan->predicted_step_s = simulate(&plan->schedule, &estimate.timings, plan->breakdowns);
    }
    double factor =
        1 + 2 * hypot(relative_deviation(&estimate), extrapolations_find(predictor, plan));
    plan->predicted_low_s = plan->predicted_step_s / factor;
    plan->predicted_high_s = plan->predicted_step_s * factor;
    estimate_free(&estimate);
    free(slowdowns);
}

double predict_adjusted(const struct predictor *predictor, const struct plan *plan,
                        const double *slowdowns)
{
    const struct layout *layout = &plan->layout;
    double *slowest = NEW(double, layout->partitions);
    for (int p = 0; p < layout->partitions; p++) {
        double mean = 0;
        for (int r = 0; r < layout_members(layout); r++) {
            mean += slowdowns[layout_rank(layout, p, r)] / layout_members(layout);
            slowest[p] = fmax(slowest[p], slowdowns[layout_rank(layout, p, r)]);
        }
        /* The usual allowance for the slowest core stands, unless the probe saw worse. */
        slowest[p] = fmax(slowest[p], mean * predict_slowdown(predictor, layout));
    }
    struct schedule copy = schedule_copy(&plan->schedule);
    struct breakdown *breakdowns = NEW(struct breakdown, layout->partitions);

    struct plan_estimate estimate = estimate_start(predictor, plan);
    estimate_fill_timings(&estimate, slowest);
    collectives_insert(&copy, &estimate.tables->collectives);
    double step_s = simulate(&copy, &estimate.timings, breakdowns);
    estimate_free(&estimate);
    schedule_free(&copy);
    free(breakdowns);
    free(slowest);
    return step_s;
}

static void size_partition(const struct plan_estimate *estimate, int partition,
                           struct kernel_needs *needs, struct breakdown *breakdown)
{
    const struct predictor *predictor = estimate->predictor;
    const struct plan *plan = estimate->plan;
    int count = 0;
    int *units = plan_units(plan, partition, &count);
    for (const int *u = units; u < units + count; u++)
        needs[predictor->graph->units[*u].kind] = estimate_rates(estimate, partition, *u)->needs;
    free(units);
    size_t action_bytes = 0;
    for (int p = 0; p < plan->layout.partitions; p++)
        action_bytes += (size_t)plan->schedule.lists[p].count * sizeof(struct action);

    struct memory memory = memory_place(&(struct memory_spec){.graph = predictor->graph,
                                                              .recipe = &predictor->search->recipe,
                                                              .plan = plan,
                                                              .tables = estimate->tables,
                                                              .partition = partition,
                                                              .needs = needs});
    breakdown->weight_bytes = memory.breakdown.weight_bytes;
    breakdown->optimizer_bytes = memory.breakdown.optimizer_bytes;
    breakdown->activation_bytes = memory.breakdown.activation_bytes;
    breakdown->buffer_bytes = memory.breakdown.buffer_bytes;
    breakdown->process_bytes = memory.breakdown.process_bytes + predictor->profile->process_bytes +
                               profile_graph_bytes(predictor->graph) + action_bytes +
                               collectives_outside_bytes(&estimate->tables->collectives, partition);
    memory_free(&memory);
}

void predict_memory(const struct predictor *predictor, struct plan *plan)
{
    const struct layout *layout = &plan->layout;
    struct plan_estimate estimate = estimate_start(predictor, plan);
    struct kernel_needs *needs = NEW(struct kernel_needs, predictor->graph->kind_count);
    plan->predicted_peak_bytes = plan->predicted_host_bytes = 0;
    for (int p = 0; p < layout->partitions; p++) {
        size_partition(&estimate, p, needs, &plan->breakdowns[p]);
        plan->predicted_peak_bytes =
            MAX(plan->predicted_peak_bytes, breakdown_bytes(&plan->breakdowns[p]));
    }
    int per_host = layout_ranks_per_host(layout);
    for (int first = 0; first < layout_ranks(layout); first += per_host) {
        size_t bytes = 0;
        for (int rank = first; rank < MIN(first + per_host, layout_ranks(layout)); rank++)
            bytes += breakdown_bytes(&plan->breakdowns[layout_partition_of(layout, rank)]);
        plan->predicted_host_bytes = MAX(plan->predicted_host_bytes, bytes);
    }
    free(needs);
    estimate_free(&estimate);
}
