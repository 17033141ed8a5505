#include "planner/links.h"
#include "tests/testing.h"

#include <math.h>

static const struct machine machine = {
    .cores = 4, .cores_per_cache = 4, .cores_per_socket = 4, .oversubscription = 1};

/* A network of 1 us and 1 GB/s, and a cache tier of 2 GB/s. */
static const struct link_cost costs[] = {
    {TIER_NETWORK, LINK_TRANSFER, 2, 1000, 2e-6, 0},
    {TIER_NETWORK, LINK_TRANSFER, 2, 1000000, 1001e-6, 0},
    {TIER_CACHE, LINK_TRANSFER, 2, 1000, 0.5e-6, 0},
    {TIER_CACHE, LINK_TRANSFER, 2, 1000000, 500e-6, 0},
};

static void curves_pass_through_their_points_and_extend_along_the_fit(void **state)
{
    (void)state;
    struct curve curve = {0};
    for (int size = 16; size >= 4; size /= 2)
        curve_add(&curve, size, 3 + 2 * size);
    curve_fit(&curve, true);
    assert_near(curve.fit.fixed_s, 3, 1e-9);
    assert_near(curve.fit.each_s, 2, 1e-9);
    for (int size = 1; size < 40; size++)
        assert_near(curve_at(&curve, size), 3 + 2 * size, 1e-9);
    curve_free(&curve);
}

static void ranks_share_the_network_card(void **state)
{
    (void)state;
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    struct layout layout = {
        .partitions = 2, .replicas = 4, .threads = 1, .hosts = 2, .replicas_together = true};
    struct message_cost cost = links_message(&links, links_between(&links, &layout, 0, 1), 1e5);
    assert_near(cost.wire_s, 400e-6, 1e-12);
    assert_near(cost.delay_s, 401e-6, 1e-12);
    links_free(&links);
}

static void only_flows_that_leave_a_leaf_are_oversubscribed(void **state)
{
    (void)state;
    struct machine tree = machine;
    tree.oversubscription = 4;
    struct links links = links_create(&tree, costs, COUNT_OF(costs));
    assert_near(links_crowding(&links, 2, 8, 1), 8, 0);
    tree.hosts_per_leaf = 16;
    assert_near(links_crowding(&links, 2, 16, 8), 2, 0);
    assert_near(links_crowding(&links, 2, 64, 1), 2, 0);
    assert_near(links_crowding(&links, 2, 64, 8), 4, 0);
    assert_near(links_crowding(&links, 2, 64, 32), 8, 0);
    links_free(&links);
}

static void a_table_of_bandwidths_is_followed(void **state)
{
    (void)state;
    const struct link_cost table[] = {costs[0],
                                      costs[1],
                                      {TIER_NETWORK, LINK_STREAM, 2, 500, 1.5e-6, 0},
                                      {TIER_NETWORK, LINK_STREAM, 2, 1000000, 1000e-6, 0}};
    struct links links = links_create(&machine, table, COUNT_OF(table));
    struct route route = {.uses[TIER_NETWORK] = true, .crowding = 1};
    assert_near(links_message(&links, route, 500).wire_s, 1.5e-6, 1e-12);
    links_free(&links);
}

static void rounding_pays_where_the_network_is_slower_than_converting(void **state)
{
    (void)state;
    struct machine described = machine;
    described.socket_bytes_per_s = 12e9;
    struct links links = links_create(&described, costs, COUNT_OF(costs));
    struct route far = {.uses[TIER_NETWORK] = true, .crowding = 1};
    struct route near = {.uses[TIER_CACHE] = true, .crowding = 1};
    struct rounded_message message = {.bytes = 1e6, .roundable = 8e5, .threads = 1};
    assert_false(links_rounding_pays(&links, far, message));
    message.threads = 8;
    assert_true(links_rounding_pays(&links, far, message));
    assert_false(links_rounding_pays(&links, near, message));
    struct message_cost cost = links_rounded_message(&links, far, message);
    assert_near(cost.wire_s, 600e-6, 1e-9);
    assert_near(cost.cpu_s, 50e-6, 1e-9);
    assert_near(cost.delay_s, 701e-6, 1e-9);
    links_free(&links);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curves_pass_through_their_points_and_extend_along_the_fit),
        cmocka_unit_test(ranks_share_the_network_card),
        cmocka_unit_test(only_flows_that_leave_a_leaf_are_oversubscribed),
        cmocka_unit_test(a_table_of_bandwidths_is_followed),
        cmocka_unit_test(rounding_pays_where_the_network_is_slower_than_converting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
