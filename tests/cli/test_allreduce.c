/* The choice of allreduce algorithms, through the commands. */
#include "base/algorithm.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <stdlib.h>
#include <string.h>

#define REPLICAS "--oversubscribe --partitions 1 --replicas 3 --threads 1 --micro-batches 1"
#define LATEST " WHERE plan_id = (SELECT default_plan_id FROM search ORDER BY id DESC LIMIT 1)"

/* The three replicas share batch norm's statistics as well as the gradients. */
static void every_algorithm_trains_as_keras(void **state)
{
    (void)state;
    for (int a = 0; a < ALGORITHM_COUNT; a++) {
        const char *name = algorithm_at(COLLECTIVE_ALLREDUCE, a)->name;
        char *options = text_format("--replicas 3 --allreduce %s", name);
        char *sql = text_format("SELECT min(algorithm = '%s') * count(DISTINCT urgent) "
                                "FROM plan_algorithms" LATEST,
                                name);
        assert_trains_as_keras("resnet", options);
        assert_near(query_number("keras.db", sql), 2, 0);
        free(options);
        free(sql);
    }
}

static const json_t *tune_with_fastest(const char *short_name, const char *long_name)
{
    char *sql = text_format("UPDATE allreduce_cost SET seconds = (1 + bytes) * 1e-9 * "
                            "iif(algorithm = iif(bytes <= 1024, '%s', '%s'), 1, 1000)",
                            short_name, long_name);
    change_database("timed.db", sql);
    free(sql);
    return command_json("hpf-tune \"$F/resnet.json\" -o timed.db --batch 8 --json " REPLICAS BRIEF);
}

static void a_plan_takes_the_fastest_that_was_timed_for_each_size(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/resnet.json\" -o timed.db --batch 8 " REPLICAS BRIEF);
    if (query_number("timed.db", "SELECT max(cores) FROM machine") < 2)
        skip();
    assert_near(query_number("timed.db", "SELECT count(DISTINCT algorithm) FROM allreduce_costs"),
                ALGORITHM_COUNT, 0);
    assert_string_equal(json_text(tune_with_fastest("halving", "mpi"), "allreduce", ""), "mpi");
    assert_near(query_number("timed.db",
                             "SELECT min(algorithm = 'halving') FROM plan_algorithms" LATEST
                             " AND most_bytes <= 512"),
                1, 0);

    /* Its own algorithms, whatever has been timed since, make a resumed run repeat. */
    const char *run = "hpf-run timed.db --plan 1 --data \"$F/resnet.npz\" --scale --seed 3";
    command_ok("%s --steps 5 --save straight.weights.h5", run);
    command_ok("%s --steps 2 --checkpoint kept --save part.weights.h5", run);
    assert_string_equal(json_text(tune_with_fastest("mpi", "ring"), "allreduce", ""), "ring");
    command_ok("%s --steps 5 --checkpoint kept --resume --save resumed.weights.h5", run);
    assert_near(largest_difference("resnet", scratch_path("straight.weights.h5"),
                                   scratch_path("resumed.weights.h5")),
                0, 0);
}

static void a_described_machine_prints_its_times(void **state)
{
    (void)state;
    const char *lines =
        command_ok("hpf-tune --collectives --machine frontera --nodes 2048 --json").out;
    double seconds[ALGORITHM_COUNT] = {0};
    int count = 0;
    for (const char *end = NULL; (end = strchr(lines, '\n')); lines = end + 1, count++) {
        json_t *row = json_loadb(lines, (size_t)(end - lines), 0, NULL);
        int a =
            algorithm_index(algorithm_find(COLLECTIVE_ALLREDUCE, json_text(row, "algorithm", "")));
        assert_near(number_in(row, "bytes"), 8 << count % 27, 0);
        assert_true(number_in(row, "predicted_s") > 0);
        seconds[a] += number_in(row, "bytes") == 1 << 20 ? number_in(row, "predicted_s") : 0;
        json_decref(row);
    }
    assert_int_equal(count, 27 * ALGORITHM_COUNT);
    assert_true(seconds[algorithm_index(algorithm_find(COLLECTIVE_ALLREDUCE, "ring"))] >
                10 * seconds[algorithm_index(algorithm_find(COLLECTIVE_ALLREDUCE, "node"))]);
    assert_contains(command_ok("hpf-tune --collectives --machine frontera --ranks-per-node 2").out,
                    "Simulated microseconds of one allreduce on 1 node of frontera, with 2 ranks");

    static const char *const refused[][2] = {
        {"--collectives", "needs a --machine"},
        {"--collectives --machine frontera m.json", "takes no MODEL"},
        {"--collectives --machine frontera --nodes 1,2", "one positive whole number"},
        {"--collectives --machine frontera --nodes 99999999", "at most 2^24 ranks"},
        {"--collectives --machine frontera --ranks-per-node 57", "has 56 cores"},
        {"--ranks-per-node 2 m.json", "goes with --collectives"}};
    for (int i = 0; i < COUNT_OF(refused); i++)
        assert_outcome(command_run("hpf-tune %s", refused[i][0]), 2, refused[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_algorithm_trains_as_keras),
        cmocka_unit_test(a_plan_takes_the_fastest_that_was_timed_for_each_size),
        cmocka_unit_test(a_described_machine_prints_its_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
