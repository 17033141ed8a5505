/* A plan changes the time, never the result: every layout against one rank, and that against Keras.
 */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

static void one_rank_matches_keras(void **state)
{
    (void)state;
    assert_trains_as_keras("mlp", "");
    assert_trains_as_keras("cnn", "");
    assert_trains_as_keras("resnet", "");
    assert_trains_as_keras("resnet", "--kernels winograd");
    assert_trains_as_keras("resnet", "--kernels fused");
}

static const struct {
    int partitions, replicas, micro_batches, threads;
    const char *schedule, *recompute;
} layouts[] = {
    {1, 1, 1, 1, "gpipe", "none"}, {1, 1, 3, 2, "1f1b", "all"},  {1, 3, 2, 1, "1f1b", "none"},
    {4, 1, 5, 1, "gpipe", "none"}, {3, 2, 3, 1, "1f1b", "none"}, {2, 1, 5, 1, "interleaved", "all"},
    {3, 1, 6, 1, "zb-h1", "none"}, {2, 2, 3, 1, "zb-v", "none"}, {1, 1, 2, 1, "zb-v", "all"},
};

/* 22 samples in batches of 18 and groups of 3: the last batch has a short group, and leaves
 * micro-batches and replicas empty. */
static void check_layouts(const char *model, const char *data)
{
    struct trainings trainings = {.model = model, .data = data};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        const char *database = i ? "layout.db" : "timed.db";
        command_ok("hpf-tune \"$F/%s.json\"" PINNED CROWDED " -o %s %s --batch 18 --norm-group 3 "
                   "--partitions %d --replicas %d --micro-batches %d --threads %d --schedule %s "
                   "--recompute %s",
                   model, database, i ? "--from timed.db" : "", layouts[i].partitions,
                   layouts[i].replicas, layouts[i].micro_batches, layouts[i].threads,
                   layouts[i].schedule, layouts[i].recompute);
        const json_t *run = assert_trains_alike(&trainings, database);
        assert_near(number_in(run, "partitions") * number_in(run, "replicas"),
                    layouts[i].partitions * layouts[i].replicas, 0);
        assert_near(number_in(run, "threads"), layouts[i].threads, 0);
        assert_string_equal(json_text(run, "recompute", ""), layouts[i].recompute);
    }
}

static void every_layout_matches_one_rank_with_skips_and_batch_norm(void **state)
{
    (void)state;
    check_layouts("resnet", "resnet");
}

static void every_layout_matches_one_rank_with_dropout(void **state)
{
    (void)state;
    check_layouts("dropout", "resnet");
}

/* The cut lies between the split and the readers of two of its three parts. */
static void a_split_with_an_unused_part_trains_alike_across_a_cut(void **state)
{
    (void)state;
    static const char *const pins[] = {"--partitions 1", "--partitions 2 --cuts left",
                                       "--partitions 2 --cuts right --recompute all"};
    struct trainings trainings = {.model = "split", .data = "resnet"};
    for (int i = 0; i < COUNT_OF(pins); i++) {
        command_ok("hpf-tune \"$F/split.json\"" BRIEF CROWDED " -o split.db --batch 8 "
                   "--micro-batches 2 %s",
                   pins[i]);
        assert_trains_alike(&trainings, "split.db");
    }
    assert_near(query_number("split.db", "SELECT count(*) FROM unit WHERE op = 'split'"), 2, 0);
}

static void the_seed_decides_the_result(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/dropout.json\"" PINNED CROWDED
               " -o seed.db --batch 8 --norm-group 4 --replicas 2");
    const int seeds[] = {1, 1, 2};
    for (int i = 0; i < COUNT_OF(seeds); i++)
        command_ok("hpf-run seed.db --data \"$F/resnet.npz\" --scale --epochs 2 --seed %d",
                   seeds[i]);
    const char *first = scratch_path("seed-1.weights.h5");
    assert_near(largest_difference("dropout", first, scratch_path("seed-2.weights.h5")), 0, 0);
    assert_true(largest_difference("dropout", first, scratch_path("seed-3.weights.h5")) > 0.01);
    assert_near(query_number("seed.db", "SELECT sum(steps) FROM runs WHERE kind = 'training'"), 18,
                0);
}

/* Enough weights for more buckets than may be in flight, with a remainder. */
static void many_buckets_reduce_to_the_same_weights(void **state)
{
    (void)state;
    command_ok(
        "sed 's/\"units\": *[0-9][0-9][0-9]*/\"units\": 1201/g' \"$F/mlp.json\" > wide.json");
    double losses[2];
    assert_true(number_in(command_json("hpf-tune wide.json --summary --json"), "parameters") >
                3.2e6);
    for (int i = 0; i < 2; i++) {
        command_ok("hpf-tune wide.json" PINNED CROWDED " --batch 20 --lr 0.02 --micro-batches 1 %s",
                   i ? "-o three.db --from one.db --replicas 3" : "-o one.db");
        losses[i] = number_in(command_json("hpf-run %s.db --data \"$F/mlp.npz\" --epochs 2 --json",
                                           i ? "three" : "one"),
                              "test_loss");
    }
    assert_near(losses[1], losses[0], rounding);
}

static void a_world_from_the_users_mpirun_tunes_and_trains(void **state)
{
    (void)state;
    const char *launch = "\"$MPIRUN\" -np 3 --oversubscribe --bind-to none";
    command_json("%s hpf-tune \"$F/cnn.json\"" PINNED
                 " -o world.db --batch 8 --partitions 2 --replicas 1 "
                 "--oversubscribe --json",
                 launch);
    command_json("%s hpf-run world.db --data \"$F/cnn.npz\" --scale --no-shuffle --weights "
                 "\"$F/cnn.initial.weights.h5\" --json",
                 launch);
    assert_near(largest_difference("cnn", scratch_path("world-1.weights.h5"),
                                   "tests/fixtures/cnn.trained.weights.h5"),
                0, rounding);
    assert_outcome(command_run("\"$MPIRUN\" -np 1 hpf-run world.db"), 2,
                   "needs 2 ranks, 2 to a host, and was launched with 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rank_matches_keras),
        cmocka_unit_test(every_layout_matches_one_rank_with_skips_and_batch_norm),
        cmocka_unit_test(every_layout_matches_one_rank_with_dropout),
        cmocka_unit_test(a_split_with_an_unused_part_trains_alike_across_a_cut),
        cmocka_unit_test(the_seed_decides_the_result),
        cmocka_unit_test(many_buckets_reduce_to_the_same_weights),
        cmocka_unit_test(a_world_from_the_users_mpirun_tunes_and_trains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
