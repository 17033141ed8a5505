/* Properties of the shards of seeded random plans. */
#include "schedule/shards.h"
#include "schedule/verify.h"
#include "tests/schedule/random_plan.h"

#include <stdlib.h>

static void for_sharded_plans(int (*check)(struct random_plan *random))
{
    int cases = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random_plan random = random_plan(seed, generator_find(seed % 2 ? "1f1b" : "zb-v"));
        cases += random.plan.layout.sharded ? check(&random) : 0;
        random_plan_free(&random);
    }
    assert_true(cases >= 20);
}

/* Returns the position after the weight's shards. */
static int check_weight(const struct graph *graph, const struct shards *shards, int u, int index)
{
    int w = graph->units[u].first_weight + index;
    int s = shards->first_of[w];
    size_t at = 0;
    for (; at < shape_elements(&graph->weights[w].shape); at += shards->items[s++].count) {
        assert_true(s < shards->count && shards->items[s].count > 0);
        assert_true(shards->items[s].unit == u && shards->items[s].index == index);
        assert_int_equal(shards->items[s].first, at);
    }
    assert_int_equal(at, shape_elements(&graph->weights[w].shape));
    return s;
}

static void check_state(const struct shards *shards, int replica)
{
    size_t end = 0;
    for (const struct shard *shard = shards->items; shard < shards->items + shards->count; shard++)
        if (shard->member == replica) {
            assert_true(shard->state >= end);
            end = shard->state + shard->count;
        }
    assert_true(end <= shards->state_floats);
}

static int check_cover(struct random_plan *random)
{
    const struct graph *graph = &random->graph;
    for (int p = 0; p < random->plan.layout.partitions; p++) {
        struct shards shards = shards_find(graph, &random->tables.collectives, p);
        int end = 0;
        for (int u = 0; u < graph->unit_count; u++) {
            bool trains = unit_trains(&graph->units[u]) && plan_partition_of(&random->plan, u) == p;
            for (int i = 0; trains && i < graph->units[u].weight_count; i++) {
                assert_int_equal(shards.first_of[graph->units[u].first_weight + i], end);
                end = check_weight(graph, &shards, u, i);
            }
        }
        assert_int_equal(end, shards.count);
        for (int replica = 0; replica < random->plan.layout.replicas; replica++)
            check_state(&shards, replica);
        assert_int_equal(shards_state_floats(&random->tables.collectives, p), shards.state_floats);
        shards_free(&shards);
    }
    return 1;
}

static void every_value_that_trains_has_one_replica_and_its_own_state(void **state)
{
    (void)state;
    for_sharded_plans(check_cover);
}

/* "replica:count" for each shard. The caller frees it. */
static char *describe_copy(const struct random_plan *random, const struct tied_copy *copy)
{
    struct shards shards =
        shards_find(&random->graph, &random->tables.collectives, copy->partition);
    struct text text = {0};
    for (const struct shard *shard = shards.items; shard < shards.items + shards.count; shard++)
        if (shard->unit == copy->unit && shard->index == copy->index)
            text_append(&text, " %d:%zu", shard->member, shard->count);
    shards_free(&shards);
    return text.chars;
}

static int check_copies(struct random_plan *random)
{
    const struct ties *ties = &random->tables.collectives.ties;
    int cases = 0;
    for (const struct tie *tie = ties->items; tie < ties->items + ties->count; tie++)
        for (int c = 1; c < tie->copy_count; c++, cases++) {
            char *first = describe_copy(random, &tie->copies[0]);
            char *other = describe_copy(random, &tie->copies[c]);
            assert_string_equal(other, first);
            free(first);
            free(other);
        }
    return cases;
}

static void the_copies_of_a_shared_weight_are_divided_alike(void **state)
{
    (void)state;
    for_sharded_plans(check_copies);
}

static void assert_verdict(const struct random_plan *random, const char *reason)
{
    struct error err;
    assert_false(schedule_verify(&random->plan.schedule, &random->tables, &err));
    assert_contains(err.message, reason);
}

static int damage_the_end(struct random_plan *random)
{
    const struct collectives *collectives = &random->tables.collectives;
    int gather = collectives->count - 1;
    if (collectives->items[gather].purpose != PURPOSE_GATHER)
        return 0;
    struct action_list *list =
        &random->plan.schedule.lists[collectives_group(collectives, gather)->partitions[0]];
    struct action *end = &list->actions[list->count - 2];
    assert_true(end[0].type == ACTION_UPDATE && end[1].type == ACTION_GATHER);
    list->count--;
    assert_verdict(random, "never gathers");
    list->count++;
    end[0].type = ACTION_GATHER;
    assert_verdict(random, "out of order");
    end[0] = (struct action){.type = ACTION_START_COLLECTIVE, .collective = gather};
    assert_verdict(random, "what has not been computed");
    return 1;
}

static void weights_must_be_gathered_and_only_after_the_update(void **state)
{
    (void)state;
    for_sharded_plans(damage_the_end);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_that_trains_has_one_replica_and_its_own_state),
        cmocka_unit_test(the_copies_of_a_shared_weight_are_divided_alike),
        cmocka_unit_test(weights_must_be_gathered_and_only_after_the_update),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
