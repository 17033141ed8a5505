#include "planner/predict.h"

#include "base/numbers.h"
#include "planner/extrapolation.h"
#include "planner/simulate.h"
#include "schedule/generator.h"
#include "schedule/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Micro-batches differ by a group, and the last may have a short group too. */
enum { MAX_CLASSES = 4 };

/* Messages above this size wait for the receiver's consent, and so for both sides to poll. */
static const double eager_bytes = 64 * KIB;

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

static int samples_of(const struct predictor *predictor, const struct layout *layout, int micro)
{
    return layout_span(layout, predictor->search->recipe.batch, predictor->group_size, 0, micro)
        .samples;
}

struct usage predict_usage(const struct predictor *predictor, const struct layout *layout)
{
    return (struct usage){.threads = layout->threads,
                          .samples = samples_of(predictor, layout, 0),
                          .micro_batches = layout->micro_batches,
                          .split = generator_find(layout->schedule)->split,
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

/* The work of turning one plan into timings. */
struct plan_estimate {
    const struct predictor *predictor;
    const struct plan *plan;
    struct usage usages[MAX_CLASSES];
    int class_count;
    /* Most partitions use the same kernels, so each kind's latest rates are kept. */
    struct known {
        const struct kernel_choice *choice;
        int partition;
        struct rates rates[MAX_CLASSES];
    } * known;
    struct plan_tables *tables;
    struct timings timings;
    double *unit_s; /* for each chunk: how long a unit runs, as a random moment finds it */
};

static struct plan_estimate estimate_start(const struct predictor *predictor,
                                           const struct plan *plan)
{
    struct plan_estimate estimate = {.predictor = predictor, .plan = plan};
    estimate.tables = NEW(struct plan_tables, 1);
    *estimate.tables = plan_tables_create(predictor->graph, &predictor->search->recipe, plan);
    estimate.known = NEW(struct known, predictor->graph->kind_count);
    estimate.unit_s = NEW(double, plan->schedule.chunks);
    estimate.timings =
        timings_create(&plan->schedule, estimate.tables, predictor->graph->unit_count, MAX_CLASSES);

    struct usage usage = predict_usage(predictor, &plan->layout);
    for (int micro = 0; micro < plan->layout.micro_batches; micro++) {
        usage.samples = samples_of(predictor, &plan->layout, micro);
        if (micro == 0 || usage.samples != estimate.usages[estimate.class_count - 1].samples)
            estimate.usages[estimate.class_count++] = usage;
        estimate.timings.class_of[micro] = estimate.class_count - 1;
    }
    return estimate;
}

static void estimate_free(struct plan_estimate *estimate)
{
    plan_tables_free(estimate->tables);
    free(estimate->tables);
    timings_free(&estimate->timings);
    free(estimate->known);
    free(estimate->unit_s);
}

/* For each class. */
static const struct rates *rates_of(const struct plan_estimate *estimate, int partition, int unit)
{
    const struct graph *graph = estimate->predictor->graph;
    int kind = graph->units[unit].kind;
    struct known *known = &estimate->known[kind];
    if (known->choice && known->partition == partition)
        return known->rates;
    const struct kernel_choice *choice =
        &estimate->plan->kernels[partition * graph->kind_count + kind];
    if (!known->choice || memcmp(known->choice, choice, sizeof *choice) != 0)
        for (int c = 0; c < estimate->class_count; c++)
            known->rates[c] =
                costs_rates(&estimate->predictor->costs, kind, &estimate->usages[c], choice);
    known->choice = choice;
    known->partition = partition;
    return known->rates;
}

static void time_update(struct plan_estimate *estimate, int partition, const struct rates *rates,
                        double slowdown)
{
    const struct layout *layout = &estimate->plan->layout;
    struct timings *timings = &estimate->timings;
    if (!layout->sharded) {
        timings->update_s[partition] += slowdown * rates->update_s;
        return;
    }
    double saving =
        costs_shard_saving(&estimate->predictor->search->recipe.optimizer, layout_members(layout));
    timings->update_s[partition] += slowdown * rates->move_s * (1 - saving);
    timings->finish_s[partition] += slowdown * (rates->update_s - rates->move_s);
}

static void time_chunk(struct plan_estimate *estimate, int c, double slowdown)
{
    const struct plan_chunk *chunk = &estimate->plan->chunks[c];
    int partition = estimate->plan->schedule.partition_of[c];
    struct timings *timings = &estimate->timings;
    double squares = 0;
    for (int u = chunk->first_unit; u < chunk->first_unit + chunk->unit_count; u++) {
        const struct rates *rates = rates_of(estimate, partition, u);
        for (int k = 0; k < estimate->class_count; k++)
            for (int pass = 0; pass < PASS_COUNT; pass++)
                timings->pass_s[k * timings->chunks + c][pass] += slowdown * rates[k].pass_s[pass];
        for (int pass = 0; pass < PASS_COUNT; pass++)
            timings->unit_s[u][pass] = slowdown * rates[estimate->class_count - 1].pass_s[pass];
        timings->collect_s[c] += slowdown * rates->collect_s;
        time_update(estimate, partition, rates, slowdown);
        squares += pow(slowdown * rates->pass_s[PASS_FORWARD], 2);
    }
    double forward_s = timings->pass_s[c][PASS_FORWARD];
    estimate->unit_s[c] = forward_s > 0 ? squares / forward_s : 0;
    for (int k = 0; chunk->segments && k < estimate->class_count; k++) {
        double *pass_s = timings->pass_s[k * timings->chunks + c];
        pass_s[PASS_BACKWARD] += pass_s[PASS_FORWARD];
    }
}

static void time_channel(struct plan_estimate *estimate, int c)
{
    const struct plan *plan = estimate->plan;
    const struct channel *channel = &estimate->tables->wiring.channels[c];
    const struct links *links = &estimate->predictor->links;
    struct route route =
        links_between(links, &plan->layout, plan->schedule.partition_of[channel->from],
                      plan->schedule.partition_of[channel->to]);
    for (int k = 0; k < estimate->class_count; k++) {
        double samples = estimate->usages[k].samples;
        struct rounded_message message = {
            .bytes = samples * (double)(channel->floats * sizeof(float)),
            .roundable =
                channel->rounds ? samples * (double)(channel->roundable * sizeof(float)) : 0,
            .threads = plan->layout.threads};
        struct message_cost cost = links_rounded_message(links, route, message);
        double bytes = samples * (double)channel_sample_bytes(channel);
        if (route.uses[TIER_NETWORK] && bytes > eager_bytes && plan->layout.micro_batches > 1)
            cost.delay_s += estimate->unit_s[channel->from];
        estimate->timings.messages[k * estimate->timings.channels + c] = cost;
    }
}

static double bytes_of(const struct collective *collective)
{
    return (double)(collective->count * collective_value_bytes(collective));
}

static struct placement placement_at(const struct plan_estimate *estimate, int collective)
{
    return placement_of(estimate->predictor->links.machine, &estimate->plan->layout,
                        collectives_group(&estimate->tables->collectives, collective));
}

/* The first collective of each sort and size decides for the others. */
static void choose_algorithms(const struct plan_estimate *estimate, struct plan *plan)
{
    const struct predictor *predictor = estimate->predictor;
    struct collectives *collectives = &estimate->tables->collectives;
    struct plan before = {.algorithms = plan->algorithms, .algorithm_count = plan->algorithm_count};
    plan->algorithms = NULL;
    plan->algorithm_count = 0;
    for (int c = 0; c < collectives->count; c++) {
        struct algorithm_choice choice = collectives_choice(collectives, c);
        if (choice.ranks == 1 || plan_algorithm(plan, choice))
            continue;
        if (!plan_algorithm(&before, choice)) {
            struct placement placement = placement_at(estimate, c);
            choice.algorithm =
                collective_fastest(&predictor->links, choice.kind, predictor->search->allreduce,
                                   &placement, bytes_of(&collectives->items[c]));
        }
        *APPEND(plan->algorithms, plan->algorithm_count) = choice;
    }
    free(before.algorithms);
    collectives_choose(collectives, plan);
}

static int joint_of(const struct collective *collective)
{
    int use = collective->group * PURPOSE_COUNT + (int)collective->purpose;
    return (use * COLLECTIVE_KIND_COUNT + (int)collective->algorithm->kind) * ALGORITHM_COUNT +
           algorithm_index(collective->algorithm);
}

/* Collectives of one purpose, group and algorithm are under way together, and hide each other's
 * latency. So they are priced as one, and share its cost by their sizes. Those that repeat run
 * alone. */
static void time_collectives(struct plan_estimate *estimate)
{
    const struct collectives *collectives = &estimate->tables->collectives;
    const struct links *links = &estimate->predictor->links;
    struct joint_cost {
        double bytes;
        bool priced;
        struct collective_cost cost;
    } *joints = NEW(struct joint_cost, collectives->group_count * PURPOSE_COUNT *
                                           COLLECTIVE_KIND_COUNT * ALGORITHM_COUNT);
    for (const struct collective *own = collectives->items;
         own < collectives->items + collectives->count; own++)
        joints[joint_of(own)].bytes += bytes_of(own);
    for (int c = 0; c < collectives->count; c++) {
        const struct collective *own = &collectives->items[c];
        struct joint_cost *joint = &joints[joint_of(own)];
        if (own->repeats && joint->bytes != bytes_of(own))
            *joint = (struct joint_cost){.bytes = bytes_of(own)};
        if (!joint->priced) {
            struct placement placement = placement_at(estimate, c);
            joint->cost = collective_price(links, own->algorithm, &placement, joint->bytes);
        }
        joint->priced = true;
        double share = bytes_of(own) / joint->bytes;
        estimate->timings.collectives[c] =
            (struct collective_cost){.seconds = share * joint->cost.seconds,
                                     .overlapped_s = share * joint->cost.overlapped_s,
                                     .cpu_s = share * joint->cost.cpu_s,
                                     .wire_s = share * joint->cost.wire_s,
                                     .polls = share * joint->cost.polls};
    }
    free(joints);
}

/* Ranks that share norm groups or samples meet at every other layer, as a rank's threads do. */
static double lockstep(const struct layout *layout)
{
    return node_slowest_in_pass((double)layout->threads * layout_norm_replicas(layout) *
                                layout_splits(layout)) /
           node_slowest_in_pass(layout->threads);
}

static void fill_timings(struct plan_estimate *estimate, const double *slowdowns)
{
    const struct schedule *schedule = &estimate->plan->schedule;
    for (int c = 0; c < schedule->chunks; c++)
        time_chunk(estimate, c,
                   lockstep(&estimate->plan->layout) * slowdowns[schedule->partition_of[c]]);
    for (int c = 0; c < estimate->tables->wiring.channel_count; c++)
        time_channel(estimate, c);
    time_collectives(estimate);
    timings_add_repeated(&estimate->timings);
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
    choose_algorithms(&estimate, plan);
    fill_timings(&estimate, slowdowns);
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
    fill_timings(&estimate, slowest);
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
        needs[predictor->graph->units[*u].kind] = rates_of(estimate, partition, *u)->needs;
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
