#include "schedule/shards.h"

#include "base/numbers.h"

#include <stdlib.h>

static size_t share_floats(const struct collectives *collectives, int gather)
{
    return algorithm_share(collectives->items[gather].count, collectives->members, 0).count;
}

/* The weight's `count` values begin at `at`, which counts from where the gather's source does. */
static void add_weight(struct shards *shards, const struct collectives *collectives,
                       struct shard shard, size_t at, size_t count)
{
    const struct collective *gather = &collectives->items[shard.gather];
    size_t end = MIN(at + count, gather->first + gather->count);
    for (size_t next = MAX(at, gather->first); next < end; next += shard.count) {
        shard.member = (int)((next - gather->first) / share_floats(collectives, shard.gather));
        struct share share = algorithm_share(gather->count, collectives->members, shard.member);
        size_t within = next - gather->first - share.first;
        shard.first = next - at;
        shard.count = MIN(share.count - within, end - next);
        shard.state = shards->state_floats + within;
        *APPEND(shards->items, shards->count) = shard;
    }
}

static void add_gather(struct shards *shards, const struct graph *graph,
                       const struct collectives *collectives, int c)
{
    const struct collective *gather = &collectives->items[c];
    size_t at = 0;
    for (int u = gather->source; at < gather->first + gather->count; u++) {
        const struct unit *unit = &graph->units[u];
        for (int i = 0; unit_trains(unit) && i < unit->weight_count; i++) {
            const struct weight *weight = &graph->weights[unit->first_weight + i];
            add_weight(shards, collectives, (struct shard){.unit = u, .index = i, .gather = c}, at,
                       shape_elements(&weight->shape));
            at += weight_stride(weight);
        }
    }
    shards->state_floats += share_floats(collectives, c);
}

struct shards shards_find(const struct graph *graph, const struct collectives *collectives,
                          int partition)
{
    struct shards shards = {.first_of = NEW(int, graph->weight_count)};
    for (int c = 0; c < collectives->count; c++)
        if (collectives_is_gather_of(collectives, c, partition))
            add_gather(&shards, graph, collectives, c);
    for (int s = shards.count - 1; s >= 0; s--)
        shards.first_of[graph->units[shards.items[s].unit].first_weight + shards.items[s].index] =
            s;
    return shards;
}

void shards_free(struct shards *shards)
{
    free(shards->items);
    free(shards->first_of);
    *shards = (struct shards){0};
}

size_t shards_state_floats(const struct collectives *collectives, int partition)
{
    size_t floats = 0;
    for (int c = 0; c < collectives->count; c++)
        if (collectives_is_gather_of(collectives, c, partition))
            floats += share_floats(collectives, c);
    return floats;
}
