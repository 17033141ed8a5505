#include "schedule/buckets.h"

#include "base/numbers.h"

struct bucket_cutter {
    struct collectives *collectives;
    struct collective bucket; /* its source is the unit that has been reached */
    size_t below;             /* floats of that unit that have not been */
    size_t pending;           /* floats above those that are in no bucket yet */
};

/* Cuts the full buckets from the top of what is pending, and the rest too if `all`. */
static void cut(struct bucket_cutter *cutter, bool all)
{
    struct collectives *collectives = cutter->collectives;
    int ranks =
        rank_group_members(&collectives->groups[cutter->bucket.group], collectives->members, 0)
            .count;
    size_t most = algorithm_bucket_values(ranks);
    if (ranks == 1)
        cutter->pending = 0;
    while (cutter->pending >= (all ? 1 : most)) {
        cutter->bucket.count = MIN(cutter->pending, most);
        cutter->pending -= cutter->bucket.count;
        cutter->bucket.first = cutter->below + cutter->pending;
        *APPEND(collectives->items, collectives->count) = cutter->bucket;
    }
}

/* Of weights that splits divide, each slab is summed over its own replicas. */
static void choose_group(struct bucket_cutter *cutter, struct rank_group group, int stride)
{
    group.stride = stride;
    int index = collectives_add_group(cutter->collectives, group);
    cut(cutter, index != cutter->bucket.group);
    cutter->bucket.group = index;
}

void buckets_add(struct collectives *collectives, const struct graph *graph,
                 const struct plan *plan, int chunk)
{
    const struct plan_chunk *own = &plan->chunks[chunk];
    bool sharded = plan->layout.sharded;
    struct rank_group group = {.partitions = &plan->schedule.partition_of[chunk],
                               .partition_count = 1,
                               .all_members = true};
    struct bucket_cutter cutter = {
        .collectives = collectives,
        .bucket = {.purpose = PURPOSE_BUCKET,
                   .algorithm = algorithm_find(
                       sharded ? COLLECTIVE_REDUCE_SCATTER : COLLECTIVE_ALLREDUCE, "ring"),
                   .group = collectives_add_group(collectives, group)}};
    for (int u = own->first_unit + own->unit_count - 1; u >= own->first_unit; u--) {
        if (unit_trains(&graph->units[u]))
            choose_group(&cutter, group,
                         graph_divides_weights(graph, &graph->units[u]) ? plan->layout.splits : 0);
        cutter.bucket.source = u;
        cutter.below = graph_unit_gradient_floats(graph, u);
        for (int w = graph->units[u].first_weight + graph->units[u].weight_count - 1; cutter.below;
             w--) {
            /* The copies of a shared weight are added up within each replica. Buckets of their own
             * give a replica the same shards of every copy, and of each array of a table's slices.
             */
            const struct weight *weight = &graph->weights[w];
            bool alone =
                sharded && (collectives->ties.is_tied[weight->original] || weight->slices.arrays);
            cut(&cutter, alone);
            for (int array = 0; array <= weight->slices.arrays; array++) {
                cutter.below -= weight_array_floats(weight);
                cutter.pending += weight_array_floats(weight);
                cut(&cutter, alone);
            }
        }
    }
    cut(&cutter, true);
}

void buckets_add_gathers(struct collectives *collectives, int chunk)
{
    const struct chunk_collectives *own = &collectives->chunks[chunk];
    for (int c = own->first + own->count - 1; c >= own->first; c--) {
        struct collective gather = collectives->items[c];
        gather.purpose = PURPOSE_GATHER;
        gather.algorithm = algorithm_find(COLLECTIVE_ALLGATHER, "ring");
        *APPEND(collectives->items, collectives->count) = gather;
    }
}
