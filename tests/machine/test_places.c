/* Threads keep their cores when teams shrink and grow, with the real runtime and real masks. */
#include "kernels/threads.h"
#include "machine/topology.h"
#include "tests/machine/replay.h"
#include "tests/testing.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char *places_of_a_described_host(int threads, int ranks, int local)
{
    struct topology *topology =
        replay("HWLOC_SYNTHETIC", "package:1 l3:2 core:3 pu:2", mask_from(0, 12));
    bool has_quota = topology_describe(topology).cores < 6;
    char *places = topology_places(topology, threads, ranks, local);
    topology_free(topology);
    if (has_quota)
        skip();
    return places;
}

static void places_begin_at_the_ranks_own_cores(void **state)
{
    (void)state;
    char *places = places_of_a_described_host(2, 2, 1);
    assert_string_equal(places, "{6,7},{8,9},{10,11},{0,1},{2,3},{4,5}");
    free(places);
    assert_null(places_of_a_described_host(4, 2, 1));
}

/* The runtime has the places A, B, B. The exit status counts the threads that are elsewhere. */
static int count_strays(void)
{
    struct mask mask = mask_of_place(0);
    struct mask second = mask_of_place(1);
    mask_join(&mask, &second);
    struct error err;
    struct topology *topology = topology_load(&mask, &err);
    struct core_binding binding = topology_binding(topology, &mask, 1, 0, 3);
    threads_start(3, topology_bind, &binding);
    int strays = omp_get_num_places() != 3;
    for (int team = 2; team <= 3; team++) {
#pragma omp parallel num_threads(team) reduction(+ : strays)
        {
            struct mask own = mask_of_thread();
            struct mask place = mask_of_place(omp_get_thread_num());
            strays += !mask_equal(&own, &place);
        }
    }
    struct mask used = mask_of_team();
    topology_free(topology);
    return strays + !mask_equal(&used, &mask);
}

static void a_replaced_thread_returns_to_its_place(void **state)
{
    (void)state;
    struct mask mask = mask_of_thread();
    int cpus[2];
    int found = 0;
    for (int cpu = 0; cpu < MASK_CPUS && found < 2; cpu++)
        if (mask_has(&mask, cpu))
            cpus[found++] = cpu;
    if (found < 2)
        skip();
    char places[64];
    snprintf(places, sizeof places, "{%d},{%d},{%d}", cpus[0], cpus[1], cpus[1]);
    pid_t child = fork();
    if (child == 0) {
        setenv("OMP_PLACES", places, 1);
        setenv("OMP_PROC_BIND", "close", 1);
        execl("/proc/self/exe", "test_places", "team", NULL);
        _exit(9);
    }
    int status = 1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(int argc, char **argv)
{
    if (argc > 1 && text_equal(argv[1], "team"))
        return count_strays();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_begin_at_the_ranks_own_cores),
        cmocka_unit_test(a_replaced_thread_returns_to_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
