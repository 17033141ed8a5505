/* Sharded updates, against Keras and against one rank. */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

/* The model has blocked kernels, a constraint, a regularizer, moving statistics, a frozen layer
 * between trained ones, and a kernel that is longer than a bucket. */
#define TUNE                                                                                       \
    "hpf-tune \"$F/shards.json\"" PINNED CROWDED " -o %s.db --batch 12 --norm-group 2 "            \
    "--optimizer adam:epsilon=1e-3:amsgrad=true --clip-norm 0.3 --json "
#define RUN "hpf-run %s.db --data \"$F/resnet.npz\" --scale --seed 3 --synchronous-sends "

static void tune_as(const char *name, const char *options, bool sharded)
{
    const json_t *plan = command_json(TUNE "%s", name, options);
    assert_true(json_object_get(plan, "sharded") == json_boolean(sharded));
}

static int set_up(void **state)
{
    (void)state;
    tune_as("one", "--partitions 1 --replicas 1 --shard on", false);
    tune_as("three", "--partitions 1 --replicas 3 --micro-batches 2 --shard on --from one.db",
            true);
    tune_as("hybrid", "--partitions 2 --replicas 2 --schedule zb-v --shard on --from one.db", true);
    tune_as("whole", "--partitions 1 --replicas 2 --shard off --from one.db", false);
    command_ok(RUN "--steps 4 --save one.weights.h5", "one");
    return 0;
}

static double difference(const char *a, const char *b)
{
    return largest_difference("shards", scratch_path(a), scratch_path(b));
}

static void shared_layers_a_global_norm_and_a_masked_mean_are_as_in_keras(void **state)
{
    (void)state;
    assert_trains_as_keras("tangled",
                           "--partitions 2 --replicas 2 --schedule interleaved --shard on");
    assert_trains_as_keras("tagger", "--replicas 3 --shard on");
}

static void a_resumed_run_repeats_bit_for_bit(void **state)
{
    (void)state;
    command_ok(RUN "--steps 4 --save straight.weights.h5", "three");
    assert_near(difference("straight.weights.h5", "one.weights.h5"), 0, rounding);
    command_ok(RUN "--steps 1 --checkpoint same --save first.weights.h5", "three");
    command_ok(RUN "--steps 4 --checkpoint same --resume --checkpoint-every 0 "
                   "--save resumed.weights.h5",
               "three");
    assert_near(difference("resumed.weights.h5", "straight.weights.h5"), 0, 0);
}

static void a_checkpoint_resumes_under_any_sharding(void **state)
{
    (void)state;
    static const char *const plans[] = {"whole", "three", "hybrid", "one"};
    for (int i = 0; i < COUNT_OF(plans); i++) {
        const json_t *run = command_json(
            RUN "--steps %d --checkpoint relay --resume --save relay.weights.h5 --json", plans[i],
            i + 1);
        assert_near(number_in(run, "resumed_at"), i, 0);
    }
    assert_near(difference("relay.weights.h5", "one.weights.h5"), 0, rounding);
}

static void the_state_in_a_model_file_goes_both_ways(void **state)
{
    (void)state;
    command_ok(RUN "--steps 2 --save from_one.hpf", "one");
    command_ok(RUN "--steps 2 --save from_hybrid.hpf", "hybrid");
    command_ok(RUN "--steps 1 --weights from_one.hpf --save a.weights.h5", "hybrid");
    command_ok(RUN "--steps 1 --weights from_hybrid.hpf --save b.weights.h5", "one");
    assert_near(difference("a.weights.h5", "b.weights.h5"), 0, rounding);
}

static void copies_of_a_shared_weight_are_clipped_by_one_norm(void **state)
{
    (void)state;
    static const char *const layouts[] = {"--partitions 1 --replicas 1",
                                          "--partitions 2 --replicas 2 --schedule zb-v --shard on"};
    for (int i = 0; i < COUNT_OF(layouts); i++)
        command_ok("hpf-tune \"$F/tangled.json\"" PINNED CROWDED " -o tied.db --batch 8 "
                   "--norm-group 4 --optimizer sgd --lr 0.5 --clip-norm 0.05 %s && "
                   "hpf-run tied.db --data \"$F/tangled.npz\" --seed 3 --save tied%d.weights.h5",
                   layouts[i], i);
    assert_near(largest_difference("tangled", scratch_path("tied1.weights.h5"),
                                   scratch_path("tied0.weights.h5")),
                0, rounding);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_layers_a_global_norm_and_a_masked_mean_are_as_in_keras),
        cmocka_unit_test(a_resumed_run_repeats_bit_for_bit),
        cmocka_unit_test(a_checkpoint_resumes_under_any_sharding),
        cmocka_unit_test(the_state_in_a_model_file_goes_both_ways),
        cmocka_unit_test(copies_of_a_shared_weight_are_clipped_by_one_norm),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
