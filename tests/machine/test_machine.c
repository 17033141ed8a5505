#include "machine/topology.h"
#include "tests/machine/replay.h"
#include "tests/testing.h"

#include <stdlib.h>

static void ranks_stay_within_a_cache_when_all_can(void **state)
{
    (void)state;
    struct machine machine = {.cores = 16, .cores_per_cache = 4, .cores_per_socket = 8};
    assert_int_equal(machine_first_core(&machine, 3, 4, 1), 4);
    assert_int_equal(machine_first_core(&machine, 6, 2, 1), 8);
    assert_int_equal(machine_first_core(&machine, 3, 5, 1), 3);
    for (int threads = 1; threads <= 16; threads++)
        for (int ranks = 1; ranks * threads <= 16; ranks++)
            for (int local = 0, free_from = 0; local < ranks; local++) {
                int first = machine_first_core(&machine, threads, ranks, local);
                assert_between(first, free_from, 16 - threads);
                free_from = first + threads;
            }
}

static void identity_ignores_free_memory_but_not_the_network(void **state)
{
    (void)state;
    struct machine a = {
        .cpu_model = "x", .cores = 4, .network = "ethernet", .network_bytes_per_s = 1.2e8};
    struct machine b = a;
    b.memory_bytes = 5;
    b.network_bytes_per_s = 1.1e8;
    assert_true(machine_matches(&a, &b));
    b.network_bytes_per_s = 3e7;
    assert_false(machine_matches(&a, &b));
    b = a;
    b.cores = 2;
    assert_false(machine_matches(&a, &b));
}

/* hwloc replays another machine: two sockets of two caches of two cores of two threads. */
static void a_mask_selects_cores_and_threads_count_once(void **state)
{
    (void)state;
    struct mask mask = mask_from(8, 12);
    struct topology *topology = replay(
        "HWLOC_SYNTHETIC", "package:2 l3:2(size=8388608) l2:2(size=524288) core:1 pu:2", mask);
    struct machine machine = topology_describe(topology);
    assert_between(machine.cores, 1, 2); /* a CPU quota may leave one */
    assert_int_equal(machine.cores_per_cache, machine.cores);
    assert_int_equal(machine.l3_bytes, 8388608);
    assert_int_equal(machine.l2_bytes, 524288);

    const struct mask masks[] = {mask, mask, mask};
    assert_int_equal(
        topology_binding(topology, masks, machine.cores, machine.cores - 1, 1).first_core,
        machine.cores - 1);
    assert_int_equal(topology_binding(topology, masks, 3, 0, 1).first_core, -1);
    char *text = mask_text(&mask);
    assert_string_equal(text, "8-11");
    free(text);
    topology_free(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_stay_within_a_cache_when_all_can),
        cmocka_unit_test(identity_ignores_free_memory_but_not_the_network),
        cmocka_unit_test(a_mask_selects_cores_and_threads_count_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
