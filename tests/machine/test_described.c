#include "machine/described.h"
#include "tests/testing.h"

#include <stdlib.h>
#include <string.h>

static const char *write_text(const char *name, const char *text)
{
    return scratch_write(name, text, strlen(text));
}

static bool read_with(const char *members, struct described *described, struct error *err)
{
    char *text = text_format(
        "{\"cores_per_socket\": 4, \"l2\": \"1M\", \"l3\": \"8M\", \"memory\": \"16G\", "
        "\"socket_bandwidth_gb_per_s\": 50, %s}",
        members);
    const char *path = write_text("machine.json", text);
    free(text);
    return described_read(path, described, err);
}

static void the_built_in_clusters_read(void **state)
{
    (void)state;
    const char *const names[] = {"Frontera", "stampede2"};
    const int cores[] = {56, 48};
    for (int i = 0; i < 2; i++) {
        struct described described;
        struct error err;
        assert_ok(described_read(names[i], &described, &err), &err);
        assert_int_equal(described.machine.cores, cores[i]);
        assert_int_equal(described.machine.cores_per_cache, cores[i] / 2);
        assert_int_equal(described.machine.memory_bytes, 192000000000);
        assert_int_equal(described.links[described.link_count - 1].tier, TIER_NETWORK);
        free(described.links);
    }
}

static void links_come_from_osu_output_beside_the_file(void **state)
{
    (void)state;
    write_text("lat.txt", "\r\n# OSU MPI Latency Test v7.0\r\n# Size  Latency (us)\r\n0 2.00\r\n8 "
                          "2.50\r\n1024\t4.00\r\n");
    write_text("bw.txt",
               "# OSU MPI Bandwidth Test\n# Size Bandwidth (MB/s)\n1000 500.0\n4000 1000.0");
    struct described described;
    struct error err;
    assert_ok(
        read_with(
            "\"links\": {\"network\": {\"osu_latency\": \"lat.txt\", \"osu_bw\": \"bw.txt\"}}",
            &described, &err),
        &err);
    assert_int_equal(described.link_count, 4);
    assert_int_equal(described.links[1].bytes, 1024);
    assert_near(described.links[1].seconds, 4e-6, 1e-15);
    assert_int_equal(described.links[2].operation, LINK_STREAM);
    assert_near(described.links[2].seconds, 2e-6, 1e-15);
    free(described.links);

    assert_refused(
        read_with(
            "\"links\": {\"network\": {\"osu_latency\": \"bw.txt\", \"osu_bw\": \"lat.txt\"}}",
            &described, &err),
        &err, "not the output of one run of osu_latency");

    /* osu_bibw counts both directions, which would pass for a link twice as fast. */
    write_text("bw.txt", "# OSU MPI Bi-Directional Bandwidth Test\n1000 1000.0\n4000 2000.0\n");
    assert_refused(
        read_with(
            "\"links\": {\"network\": {\"osu_latency\": \"lat.txt\", \"osu_bw\": \"bw.txt\"}}",
            &described, &err),
        &err, "not the output of one run of osu_bw");
}

static void mistakes_are_named(void **state)
{
    (void)state;
    struct described described;
    struct error err;
    assert_refused(described_read("summit", &described, &err), &err, "nor frontera or stampede2");
    assert_refused(read_with("\"sokets\": 2", &described, &err), &err, "'sokets' is unknown");
    assert_refused(read_with("\"links\": {}", &described, &err), &err,
                   "must describe the 'network'");
    assert_refused(read_with("\"links\": {\"network\": {\"latency_us\": 1}}", &described, &err),
                   &err, "'bandwidth_gb_per_s' must be a positive number");
    assert_refused(read_with("\"speed\": 0", &described, &err), &err,
                   "'speed' must be a positive number");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_clusters_read),
        cmocka_unit_test(links_come_from_osu_output_beside_the_file),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
