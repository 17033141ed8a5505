#include "planner/estimate.h"

#include "base/numbers.h"
#include "schedule/narrowing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Messages above this size wait for the receiver's consent, and so for both sides to poll. */
static const double eager_bytes = 64 * KIB;

struct plan_estimate estimate_start(const struct predictor *predictor, const struct plan *plan)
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
        usage.samples = predict_samples(predictor, &plan->layout, micro);
        if (micro == 0 || usage.samples != estimate.usages[estimate.class_count - 1].samples)
            estimate.usages[estimate.class_count++] = usage;
        estimate.timings.class_of[micro] = estimate.class_count - 1;
    }
    return estimate;
}

void estimate_free(struct plan_estimate *estimate)
{
    plan_tables_free(estimate->tables);
    free(estimate->tables);
    timings_free(&estimate->timings);
    free(estimate->known);
    free(estimate->unit_s);
}

const struct rates *estimate_rates(const struct plan_estimate *estimate, int partition, int unit)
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
    double saving = costs_shard_saving(&estimate->predictor->search->recipe.optimizer,
                                       layout_members(layout), rates->clears);
    timings->update_s[partition] += slowdown * rates->move_s * (1 - saving);
    timings->finish_s[partition] += slowdown * (rates->update_s - rates->move_s);
}

static void time_conversions(struct plan_estimate *estimate, int c, double slowdown)
{
    struct timings *timings = &estimate->timings;
    for (enum pass pass = 0; pass < PASS_COUNT; pass++) {
        double floats = (double)narrowing_floats(estimate->predictor->graph,
                                                 &estimate->tables->programs[c], pass);
        for (int k = 0; k < estimate->class_count; k++) {
            const struct usage *usage = &estimate->usages[k];
            timings->pass_s[k * timings->chunks + c][pass] +=
                slowdown *
                predict_conversion_s(estimate->predictor, usage, floats * usage->samples);
        }
    }
}

static void time_chunk(struct plan_estimate *estimate, int c, double slowdown)
{
    const struct plan_chunk *chunk = &estimate->plan->chunks[c];
    int partition = estimate->plan->schedule.partition_of[c];
    struct timings *timings = &estimate->timings;
    double squares = 0;
    for (int u = chunk->first_unit; u < chunk->first_unit + chunk->unit_count; u++) {
        const struct rates *rates = estimate_rates(estimate, partition, u);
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
    if (chunk->narrows)
        time_conversions(estimate, c, slowdown);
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
void estimate_choose_algorithms(const struct plan_estimate *estimate, struct plan *plan)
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

void estimate_fill_timings(struct plan_estimate *estimate, const double *slowdowns)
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
