#include "schedule/layout.h"

#include "base/numbers.h"

#include <stdlib.h>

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
