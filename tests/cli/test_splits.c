/* Plans that split each sample, against Keras and against one rank. */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

/* With more ranks than cores, all is split that can be. */
#define TUNE                                                                                       \
    "hpf-tune \"$F/shards.json\"" PINNED CROWDED " -o %s.db --batch 12 --norm-group 2 "            \
    "--optimizer adam:epsilon=1e-3:amsgrad=true --clip-norm 0.3 --json "
#define RUN "hpf-run %s.db --data \"$F/resnet.npz\" --scale --seed 3 --synchronous-sends "

static void tune_as(const char *name, const char *options, int splits, int cores)
{
    command_ok("test ! -e one.db || cp one.db %s.db", name);
    const json_t *plan = command_json(TUNE "%s", name, options);
    assert_near(number_in(plan, "splits"), splits, 0);
    assert_near(number_in(plan, "cores"), cores, 0);
}

static int set_up(void **state)
{
    (void)state;
    tune_as("one", "", 1, 1);
    tune_as("three", "--splits 3", 3, 3);
    tune_as("hybrid", "--splits 2 --partitions 2 --from one.db", 2, 4);
    command_ok(RUN "--steps 3 --save one.weights.h5", "one");
    return 0;
}

static void models_train_as_in_keras(void **state)
{
    (void)state;
    assert_trains_as_keras("cnn", "--splits 3");
    assert_trains_as_keras("encoder", "--splits 2 --replicas 2");
    assert_trains_as_keras("tangled", "--splits 2 --partitions 2");
}

static void a_checkpoint_resumes_under_any_split(void **state)
{
    (void)state;
    static const char *const plans[] = {"three", "one", "hybrid"};
    for (int i = 0; i < COUNT_OF(plans); i++) {
        const json_t *run = command_json(
            RUN "--steps %d --checkpoint relay --resume --save relay.weights.h5 --json", plans[i],
            i + 1);
        assert_near(number_in(run, "resumed_at"), i, 0);
    }
    assert_near(largest_difference("shards", scratch_path("relay.weights.h5"),
                                   scratch_path("one.weights.h5")),
                0, rounding);
}

static void each_sample_counts_once_in_the_metrics(void **state)
{
    (void)state;
    static const char *const plans[] = {"one", "three"};
    double totals[2];
    for (int i = 0; i < COUNT_OF(plans); i++) {
        command_ok(RUN "--weights one.weights.h5 --evaluate --metrics top_k_accuracy:k=2",
                   plans[i]);
        totals[i] = query_number(i ? "three.db" : "one.db",
                                 "SELECT sum(value) FROM metrics "
                                 "WHERE run_id = (SELECT max(run_id) FROM runs)");
    }
    assert_true(totals[0] > 0);
    assert_near(totals[1], totals[0], rounding);
}

static void slabs_are_timed_unless_the_costs_are_given(void **state)
{
    (void)state;
    static const char scaled[] =
        "SELECT instr(extrapolations, 'splits') > 0 FROM plans WHERE splits > 1 AND is_default";
    assert_near(query_number("three.db", scaled), 0, 0);
    assert_near(query_number("hybrid.db", scaled), 1, 0);
    assert_true(query_number("three.db", "SELECT count(*) FROM plan_units WHERE op = 'slab_halo'") >
                0);
    assert_true(number_in(command_json("hpf-run hybrid.db --steps 1 --no-baselines --json"),
                          "images_per_s") > 0);
}

/* Three splits leave two spare rows and two spare units. The first layer gives the batch norm a
 * mean of thousands of deviations. */
static const char uneven[] =
    "{\"class_name\": \"Sequential\", \"config\": {\"name\": \"uneven\", \"layers\": ["
    "{\"class_name\": \"InputLayer\", "
    " \"config\": {\"name\": \"x\", \"batch_shape\": [null, 10, 9, 2]}}, "
    "{\"class_name\": \"Rescaling\", "
    " \"config\": {\"name\": \"shift\", \"scale\": 1, \"offset\": 3000}}, "
    "{\"class_name\": \"BatchNormalization\", "
    " \"config\": {\"name\": \"norm\", \"axis\": -1}}, "
    "{\"class_name\": \"Conv2D\", "
    " \"config\": {\"name\": \"conv\", \"filters\": 4, \"kernel_size\": [1, 1]}}, "
    "{\"class_name\": \"Flatten\", "
    " \"config\": {\"name\": \"flat\"}}, "
    "{\"class_name\": \"Dense\", "
    " \"config\": {\"name\": \"y\", \"units\": 10, \"activation\": \"softmax\"}}]}}";

static const json_t *tune_uneven(const char *options)
{
    command_ok("rm -f uneven.db; echo '%s' > uneven.json", uneven);
    return command_json("hpf-tune uneven.json" BRIEF CROWDED " -o uneven.db --batch 4 "
                        "--optimizer adam:epsilon=0 --json %s",
                        options);
}

static double uneven_loss(const char *options)
{
    tune_uneven(options);
    return number_in(command_json("hpf-run uneven.db --data \"$F/cnn.npz\" --scale --json"),
                     "loss");
}

static void spare_rows_and_units_change_nothing(void **state)
{
    (void)state;
    double whole = uneven_loss("--splits 1");
    assert_near(uneven_loss("--splits 3") / whole, 1, 1e-3);
    assert_near(uneven_loss("--splits 3 --kernels fused") / whole, 1, 1e-3);
}

static void pinned_shards_keep_the_weights_whole(void **state)
{
    (void)state;
    const json_t *plan = tune_uneven("--splits 2 --replicas 2 --shard on");
    assert_true(json_is_true(json_object_get(plan, "sharded")));
}

static void splits_count_among_the_ranks(void **state)
{
    (void)state;
    assert_outcome(command_run("hpf-tune \"$F/shards.json\" -o none.db --cores 1 --splits 2"), 2,
                   "2 ranks x 1 thread do not fit on 1 core");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_train_as_in_keras),
        cmocka_unit_test(a_checkpoint_resumes_under_any_split),
        cmocka_unit_test(each_sample_counts_once_in_the_metrics),
        cmocka_unit_test(slabs_are_timed_unless_the_costs_are_given),
        cmocka_unit_test(spare_rows_and_units_change_nothing),
        cmocka_unit_test(pinned_shards_keep_the_weights_whole),
        cmocka_unit_test(splits_count_among_the_ranks),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
