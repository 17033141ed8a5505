/* Hosts with thousands of CPUs, or with several kinds of core, which hwloc replays. */
#include "machine/limits.h"
#include "machine/topology.h"
#include "tests/machine/replay.h"
#include "tests/testing.h"

#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

enum { KERNEL_CPUS = 4096 };
static struct mask kernel_mask;

/* These two stand in for a kernel with so many CPUs. */
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
    (void)pid;
    if (8 * cpusetsize < KERNEL_CPUS) {
        errno = EINVAL;
        return -1;
    }
    memset(cpuset, 0, cpusetsize);
    memcpy(cpuset, &kernel_mask, KERNEL_CPUS / 8);
    return 0;
}

int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t *cpuset)
{
    (void)pid;
    kernel_mask = (struct mask){0};
    memcpy(&kernel_mask, cpuset, cpusetsize < KERNEL_CPUS / 8 ? cpusetsize : KERNEL_CPUS / 8);
    return 0;
}

static void assert_mask(const struct mask *mask, const char *expected)
{
    char *text = mask_text(mask);
    assert_string_equal(text, expected);
    free(text);
}

static void the_last_rank_of_4096_cpus_gets_the_last_cores(void **state)
{
    (void)state;
    enum { RANKS = 256, THREADS = 8 };
    if (limits_cores() < RANKS * THREADS)
        skip();
    kernel_mask = mask_from(0, KERNEL_CPUS);
    struct topology *topology =
        replay("HWLOC_SYNTHETIC", "package:16 l3:16 core:8 pu:2", mask_of_thread());
    assert_int_equal(topology_describe(topology).cores, 2048);
    assert_int_equal(topology_describe(topology).cores_per_socket, 128);
    char *places = topology_places(topology, THREADS, RANKS, RANKS - 1);
    assert_true(text_starts_with(places, "{4080,4081},") && text_ends_with(places, ",{4078,4079}"));
    free(places);

    struct mask *masks = NEW(struct mask, RANKS);
    for (int r = 0; r < RANKS; r++)
        masks[r] = mask_of_thread();
    struct core_binding binding = topology_binding(topology, masks, RANKS, RANKS - 1, THREADS);
    topology_bind(&binding, 0);
    struct mask bound = mask_of_thread();
    assert_mask(&bound, "4080-4095");
    assert_int_equal(topology_count_cores(topology, &bound), THREADS);
    free(masks);
    topology_free(topology);
}

static void masks_differ_in_their_last_cpus(void **state)
{
    (void)state;
    struct mask a = mask_from(MASK_CPUS - 4, MASK_CPUS - 3);
    struct mask b = mask_from(MASK_CPUS - 2, MASK_CPUS);
    assert_false(mask_equal(&a, &b) || mask_overlaps(&a, &b));
    mask_join(&a, &b);
    assert_true(mask_overlaps(&a, &b));
    assert_mask(&a, "8188,8190-8191");
}

#if HWLOC_API_VERSION >= 0x20400

struct cpu_kind {
    const char *cpus;
    struct hwloc_info_s facts[2];
};

/* Of a host with eight cores of two kinds, under a mask of those from `first` to `end`. */
static void assert_used(struct cpu_kind kinds[2], int first, int end, const char *expected)
{
    hwloc_topology_t tree = NULL;
    hwloc_topology_init(&tree);
    hwloc_topology_set_synthetic(tree, "package:1 l3:1 core:8 pu:1");
    hwloc_topology_load(tree);
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    for (int k = 0; k < 2; k++) {
        hwloc_bitmap_list_sscanf(cpus, kinds[k].cpus);
        assert_int_equal(hwloc_cpukinds_register(tree, cpus, -1, 2, kinds[k].facts, 0), 0);
    }
    assert_int_equal(hwloc_topology_export_xml(tree, scratch_path("host.xml"), 0), 0);
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(tree);

    struct topology *topology =
        replay("HWLOC_XMLFILE", scratch_path("host.xml"), mask_from(first, end));
    assert_mask(topology_mask(topology), expected);
    struct mask all = mask_from(0, 8);
    assert_int_equal(topology_count_cores(topology, &all),
                     topology_count_cores(topology, topology_mask(topology)));
    topology_free(topology);
}

static void efficiency_cores_work_only_where_there_are_no_others(void **state)
{
    (void)state;
    struct cpu_kind intel[] = {{"0-2", {{"CoreType", "IntelCore"}, {"FrequencyMaxMHz", "5000"}}},
                               {"3-7", {{"CoreType", "IntelAtom"}, {"FrequencyMaxMHz", "4600"}}}};
    assert_used(intel, 0, 8, "0-2");
    assert_used(intel, 4, 8, "4-7");
    struct cpu_kind arm[] = {{"0-3", {{"LinuxCapacity", "414"}, {"FrequencyMaxMHz", "1800"}}},
                             {"4-7", {{"LinuxCapacity", "1024"}, {"FrequencyMaxMHz", "2256"}}}};
    assert_used(arm, 0, 8, "4-7");
    struct cpu_kind dense[] = {
        {"0-1", {{"FrequencyBaseMHz", "2000"}, {"FrequencyMaxMHz", "5100"}}},
        {"2-7", {{"FrequencyBaseMHz", "2000"}, {"FrequencyMaxMHz", "3300"}}}};
    assert_used(dense, 0, 8, "0-1");
}

static void cores_that_boost_a_little_less_all_work(void **state)
{
    (void)state;
    struct cpu_kind favoured[] = {
        {"0-1", {{"CoreType", "IntelCore"}, {"FrequencyMaxMHz", "4800"}}},
        {"2-7", {{"CoreType", "IntelCore"}, {"FrequencyMaxMHz", "4500"}}}};
    assert_used(favoured, 0, 8, "0-7");
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_rank_of_4096_cpus_gets_the_last_cores),
        cmocka_unit_test(masks_differ_in_their_last_cpus),
#if HWLOC_API_VERSION >= 0x20400
        cmocka_unit_test(efficiency_cores_work_only_where_there_are_no_others),
        cmocka_unit_test(cores_that_boost_a_little_less_all_work),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
