#include "base/numbers.h"
#include "planner/collective_cost.h"
#include "tests/testing.h"

static const struct machine machine = {
    .cores = 4, .cores_per_cache = 4, .cores_per_socket = 4, .oversubscription = 1};

/* A network of 1 us and 1 GB/s, and a cache tier of 0.1 us and 10 GB/s. */
static const struct link_cost costs[] = {
    {TIER_NETWORK, LINK_TRANSFER, 2, 1, 1.001e-6, 0},
    {TIER_NETWORK, LINK_TRANSFER, 2, 1000000, 1001e-6, 0},
    {TIER_CACHE, LINK_TRANSFER, 2, 1, 0.1001e-6, 0},
    {TIER_CACHE, LINK_TRANSFER, 2, 1000000, 100.1e-6, 0},
};

static const double add_s_per_byte = 1e-10;

static double price_s(const struct links *links, const char *name, struct placement placement,
                      double bytes)
{
    struct collective_cost cost =
        collective_price(links, algorithm_find(COLLECTIVE_ALLREDUCE, name), &placement, bytes);
    assert_true(isinf(cost.overlapped_s)); /* it was not measured, so it gets no credit */
    return cost.seconds;
}

static const char *fastest(const struct links *links, int hosts, int ranks_per_host, double bytes)
{
    struct placement placement = placement_even(links->machine, hosts, ranks_per_host);
    return collective_fastest(links, COLLECTIVE_ALLREDUCE, NULL, &placement, bytes)->name;
}

static void one_rank_a_host_gives_the_textbook_times(void **state)
{
    (void)state;
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    const double bytes = 3e5;
    for (int hosts = 2; hosts <= 70; hosts++) {
        struct placement placement = placement_even(&machine, hosts, 1);
        double shares_s = bytes * (hosts - 1) / hosts * (2e-9 + add_s_per_byte);
        assert_near(price_s(&links, "ring", placement, bytes), 2e-6 * (hosts - 1) + shares_s,
                    1e-12);
        assert_near(price_s(&links, "halving", placement, bytes),
                    2e-6 * ceil(log2(hosts)) + shares_s, 1e-12);
        double folds = log2(hosts) > floor(log2(hosts));
        double hop_s = 1e-6 + bytes * 1e-9;
        assert_near(price_s(&links, "doubling", placement, bytes),
                    (floor(log2(hosts)) + folds) * (hop_s + bytes * add_s_per_byte) + folds * hop_s,
                    1e-12);
    }
    links_free(&links);
}

static void groups_and_their_ranks_share_the_network_card(void **state)
{
    (void)state;
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    struct layout layout = {.partitions = 4, .replicas = 2, .threads = 1, .hosts = 2};
    struct rank_group group = {.partitions = (int[]){1}, .partition_count = 1, .all_members = true};
    assert_near(price_s(&links, "ring", placement_of(&machine, &layout, &group), 2e5),
                2 * (1e-6 + 4 * 100e-6) + 1e5 * add_s_per_byte, 1e-12);
    /* Two hops stay within the hosts, and in the third all four ranks send everything across. */
    assert_near(price_s(&links, "doubling", placement_even(&machine, 2, 4), 1e5),
                2 * 1.5 * 10.1e-6 + (1e-6 + 4 * 100e-6) + 3e5 * add_s_per_byte, 1e-12);
    links_free(&links);
}

static void short_messages_meet_the_network_once_a_host_round_a_ring(void **state)
{
    (void)state;
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    struct placement placement = placement_even(&machine, 2, 4);
    double hop_s = (3 * 1.5 * 0.11e-6 + 1.1e-6) / 4 + 50 * add_s_per_byte;
    assert_near(price_s(&links, "ring", placement, 8 * 100), 14 * hop_s, 1e-12);
    /* Longer ones wait for the network's rate, and the longest for its latency too. */
    assert_near(price_s(&links, "ring", placement, 8 * 8000), 14 * 8e-6, 1e-12);
    assert_near(price_s(&links, "ring", placement, 8 * 1e4), 14 * (11e-6 + 5e3 * add_s_per_byte),
                1e-12);
    links_free(&links);
}

static void a_burst_does_not_carry_over_to_more_hosts_or_bytes(void **state)
{
    (void)state;
    const struct allreduce_cost timed[] = {
        {.algorithm = "ring", .hosts = 2, .ranks = 2, .bytes = 1000, .seconds = 1e-7},
        {.algorithm = "ring", .hosts = 2, .ranks = 2, .bytes = 100000, .seconds = 1e-5}};
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    links_add_allreduces(&links, timed, COUNT_OF(timed));
    assert_near(price_s(&links, "ring", placement_even(&machine, 2, 1), 1e5), 1e-5, 1e-12);
    assert_near(price_s(&links, "ring", placement_even(&machine, 2, 1), 1e6), 1e-3, 1e-12);
    assert_near(price_s(&links, "ring", placement_even(&machine, 8, 1), 1e5), 1.75e-4, 1e-12);
    links_free(&links);
}

static void a_placement_counts_the_ranks_on_each_host(void **state)
{
    (void)state;
    struct dice dice = {.seed = 1};
    for (int trial = 0; trial < 500; trial++) {
        struct layout layout = {.partitions = dice_roll(&dice, 1, 9),
                                .replicas = dice_roll(&dice, 2, 12),
                                .threads = 1,
                                .hosts = dice_roll(&dice, 1, 9),
                                .replicas_together = trial % 2};
        int partition = dice_roll(&dice, 0, layout.partitions - 1);
        int on_host[9] = {0};
        for (int r = 0; r < layout.replicas; r++)
            on_host[layout_rank(&layout, partition, r) / layout_ranks_per_host(&layout)]++;
        struct placement placement =
            placement_of(&machine, &layout,
                         &(struct rank_group){
                             .partitions = &partition, .partition_count = 1, .all_members = true});
        int hosts = 0;
        for (int host = 0; host < layout.hosts; host++) {
            hosts += on_host[host] > 0;
            if (on_host[host])
                assert_between(on_host[host], placement.fewest, placement.most);
        }
        assert_int_equal(placement.hosts, hosts);
    }
}

static void a_full_host_is_bound_by_its_memory(void **state)
{
    (void)state;
    struct machine slow = machine;
    slow.socket_bytes_per_s = 1e8;
    struct links links = links_create(&slow, costs, COUNT_OF(costs));
    /* Each of four ranks reads its buffer and writes it, at the least. */
    for (int a = 0; a < ALGORITHM_COUNT; a++)
        assert_true(price_s(&links, algorithm_at(COLLECTIVE_ALLREDUCE, a)->name,
                            placement_even(&slow, 1, 4), 1e6) > 4 * 2 * 1e6 / 1e8);
    links_free(&links);
}

static void the_fastest_depends_on_the_size_and_the_group(void **state)
{
    (void)state;
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    assert_string_equal(fastest(&links, 512, 1, 64), "doubling");
    assert_string_equal(fastest(&links, 512, 1, 1e6), "halving");
    assert_string_equal(fastest(&links, 1, 4, 64), "node");
    assert_string_not_equal(fastest(&links, 4096, 4, 1e6), "ring");
    links_free(&links);
}

static void timed_algorithms_keep_their_times_and_untimed_ones_cannot_run(void **state)
{
    (void)state;
    struct allreduce_cost timed[2 * ALGORITHM_COUNT];
    int count = 0;
    for (int a = 0; a < ALGORITHM_COUNT; a++) {
        const char *name = algorithm_at(COLLECTIVE_ALLREDUCE, a)->name;
        for (size_t bytes = KIB; bytes <= MIB && !text_equal(name, "node"); bytes *= KIB) {
            timed[count] = (struct allreduce_cost){
                .hosts = 4, .ranks = 4, .bytes = bytes, .seconds = (double)bytes * 1e-8 / (a + 1)};
            TEXT_SET(timed[count].algorithm, name);
            count++;
        }
    }
    struct links links = links_create(&machine, costs, COUNT_OF(costs));
    double untimed_s = price_s(&links, "halving", placement_even(&machine, 1, 4), 1e5);
    double growth = price_s(&links, "halving", placement_even(&machine, 64, 1), 1e5) /
                    price_s(&links, "halving", placement_even(&machine, 4, 1), 1e5);
    links_add_allreduces(&links, timed, count);
    assert_near(price_s(&links, "ring", placement_even(&machine, 4, 1), 1e5), 1e-3, 1e-12);
    assert_near(price_s(&links, "halving", placement_even(&machine, 64, 1), 1e5), growth * 5e-4,
                1e-12);
    assert_near(price_s(&links, "halving", placement_even(&machine, 1, 4), 1e5), untimed_s, 1e-12);
    assert_string_equal(fastest(&links, 4, 1, 1e5), "mpi");
    assert_string_not_equal(fastest(&links, 1, 4, 64), "node");
    links_free(&links);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rank_a_host_gives_the_textbook_times),
        cmocka_unit_test(groups_and_their_ranks_share_the_network_card),
        cmocka_unit_test(short_messages_meet_the_network_once_a_host_round_a_ring),
        cmocka_unit_test(a_burst_does_not_carry_over_to_more_hosts_or_bytes),
        cmocka_unit_test(a_placement_counts_the_ranks_on_each_host),
        cmocka_unit_test(a_full_host_is_bound_by_its_memory),
        cmocka_unit_test(the_fastest_depends_on_the_size_and_the_group),
        cmocka_unit_test(timed_algorithms_keep_their_times_and_untimed_ones_cannot_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
