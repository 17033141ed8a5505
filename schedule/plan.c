#include "schedule/plan.h"

#include "base/numbers.h"

#include <stdlib.h>

void plan_free(struct plan *plan)
{
    schedule_free(&plan->schedule);
    free(plan->chunks);
    free(plan->breakdowns);
    free(plan->kernels);
    free(plan->algorithms);
    *plan = (struct plan){0};
}

const char *plan_recompute(const struct plan *plan)
{
    int recomputing = 0;
    for (int c = 0; c < plan->schedule.chunks; c++)
        recomputing += plan->chunks[c].segments > 0;
    if (recomputing == 0)
        return "none";
    return recomputing == plan->schedule.chunks ? "all" : "some";
}

bool plan_narrows(const struct plan *plan)
{
    bool narrows = false;
    for (int c = 0; c < plan->schedule.chunks; c++)
        narrows |= plan->chunks[c].narrows;
    return narrows;
}

const struct algorithm *plan_algorithm(const struct plan *plan, struct algorithm_choice wanted)
{
    for (int i = 0; i < plan->algorithm_count; i++) {
        const struct algorithm_choice *own = &plan->algorithms[i];
        if (own->kind == wanted.kind && own->partitions == wanted.partitions &&
            own->ranks == wanted.ranks && own->urgent == wanted.urgent &&
            own->most_bytes == wanted.most_bytes)
            return own->algorithm;
    }
    return NULL;
}

const char *plan_allreduce(const struct plan *plan)
{
    const struct algorithm_choice *longest = plan->algorithms;
    for (int i = 1; i < plan->algorithm_count; i++)
        if (plan->algorithms[i].most_bytes > longest->most_bytes &&
            plan->algorithms[i].kind != COLLECTIVE_HALO)
            longest = &plan->algorithms[i];
    if (plan->algorithm_count)
        return longest->algorithm->name;
    return layout_ranks(&plan->layout) > 1 ? "ring" : NULL; /* stored in format 1 */
}

int plan_partition_of(const struct plan *plan, int unit)
{
    int chunk = plan->schedule.chunks - 1;
    while (plan->chunks[chunk].first_unit > unit)
        chunk--;
    return plan->schedule.partition_of[chunk];
}

struct wiring plan_wiring(const struct plan *plan, const struct graph *graph)
{
    int *chunk_of = NEW(int, graph->unit_count);
    for (int c = 0; c < plan->schedule.chunks; c++)
        for (int i = 0; i < plan->chunks[c].unit_count; i++)
            chunk_of[plan->chunks[c].first_unit + i] = c;
    struct wiring wiring = wiring_find(graph, chunk_of, plan->schedule.chunks);
    for (struct channel *own = wiring.channels; own < wiring.channels + wiring.channel_count; own++)
        own->rounds = plan->chunks[own->gradients ? own->to : own->from].rounds;
    free(chunk_of);
    return wiring;
}

int *plan_units(const struct plan *plan, int partition, int *count)
{
    int *units = NULL;
    *count = 0;
    for (int c = 0; c < plan->schedule.chunks; c++) {
        if (plan->schedule.partition_of[c] != partition)
            continue;
        for (int i = 0; i < plan->chunks[c].unit_count; i++)
            *APPEND(units, *count) = plan->chunks[c].first_unit + i;
    }
    return units;
}

size_t breakdown_bytes(const struct breakdown *breakdown)
{
    return breakdown->weight_bytes + breakdown->optimizer_bytes + breakdown->activation_bytes +
           breakdown->buffer_bytes + breakdown->process_bytes;
}

int layout_ranks(const struct layout *layout)
{
    return layout->partitions * layout_members(layout);
}

int layout_splits(const struct layout *layout)
{
    return MAX(layout->splits, 1);
}

int layout_members(const struct layout *layout)
{
    return layout->replicas * layout_splits(layout);
}

int layout_norm_replicas(const struct layout *layout)
{
    return MAX(layout->norm_replicas, 1);
}

int layout_cores(const struct layout *layout)
{
    return layout_ranks(layout) * layout->threads;
}

int layout_ranks_per_host(const struct layout *layout)
{
    return divide_up(layout_ranks(layout), layout->hosts);
}

int layout_rank(const struct layout *layout, int partition, int member)
{
    return layout->replicas_together ? partition * layout_members(layout) + member
                                     : member * layout->partitions + partition;
}

int layout_partition_of(const struct layout *layout, int rank)
{
    return layout->replicas_together ? rank / layout_members(layout) : rank % layout->partitions;
}

int layout_member_of(const struct layout *layout, int rank)
{
    return layout->replicas_together ? rank % layout_members(layout) : rank / layout->partitions;
}

int layout_replica_of(const struct layout *layout, int rank)
{
    return layout_member_of(layout, rank) / layout_splits(layout);
}

int layout_split_of(const struct layout *layout, int rank)
{
    return layout_member_of(layout, rank) % layout_splits(layout);
}

enum tier layout_tier(const struct layout *layout, const struct machine *machine, int rank_a,
                      int rank_b)
{
    int per_host = layout_ranks_per_host(layout);
    if (rank_a / per_host != rank_b / per_host)
        return TIER_NETWORK;
    return machine_tier(machine,
                        machine_first_core(machine, layout->threads, per_host, rank_a % per_host),
                        machine_first_core(machine, layout->threads, per_host, rank_b % per_host));
}

const char *layout_strategy(const struct layout *layout)
{
    if (layout->partitions == 1 && layout_splits(layout) == 1)
        return layout->replicas == 1 ? "sequential" : "data";
    return layout->replicas == 1 ? "model" : "hybrid";
}

struct phrase layout_text(const struct layout *layout)
{
    struct text text = {0};
    text_append(&text, "%s x %s", text_count(layout->partitions, "partition", "partitions").text,
                text_count(layout->replicas, "replica", "replicas").text);
    if (layout->splits > 1)
        text_append(&text, " x %d splits", layout->splits);
    text_append(&text, " x %s, %s, %s%s", text_count(layout->threads, "thread", "threads").text,
                text_count(layout->micro_batches, "micro-batch", "micro-batches").text,
                layout->schedule, layout->sharded ? ", sharded" : "");
    struct phrase phrase;
    TEXT_SET(phrase.text, text.chars);
    free(text.chars);
    return phrase;
}

struct span layout_pool(const struct layout *layout, int samples, int group_size, int replica,
                        int micro)
{
    int groups = divide_up(samples, group_size);
    int runs = layout->replicas / layout_norm_replicas(layout);
    int run = replica / layout_norm_replicas(layout);
    int64_t base = share_begin(groups, runs, run);
    int64_t own = share_begin(groups, runs, run + 1) - base;
    int64_t begin =
        MIN((base + share_begin(own, layout->micro_batches, micro)) * group_size, samples);
    int64_t end =
        MIN((base + share_begin(own, layout->micro_batches, micro + 1)) * group_size, samples);
    return (struct span){(int)begin, (int)(end - begin)};
}

struct span layout_span(const struct layout *layout, int samples, int group_size, int replica,
                        int micro)
{
    struct span pool = layout_pool(layout, samples, group_size, replica, micro);
    int sharers = layout_norm_replicas(layout);
    int begin = (int)share_begin(pool.samples, sharers, replica % sharers);
    int end = (int)share_begin(pool.samples, sharers, replica % sharers + 1);
    return (struct span){pool.first + begin, end - begin};
}
