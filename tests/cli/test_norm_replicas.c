/* Replicas that share norm groups train as one rank does. Each data set has 22 samples. */
#include "base/file.h"
#include "base/numbers.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <stdlib.h>
#include <string.h>

enum { NPY_HEADER = 128 };

/* `pins` ends at a NULL. Whatever the search has chosen, `sharers` replicas share groups. */
static void check_layouts(const char *model, const char *data, const char *recipe, int sharers,
                          const char *const *pins)
{
    char *choose = text_format("UPDATE plan SET norm_replicas = %d WHERE replicas %% %d = 0",
                               sharers, sharers);
    const char *tune = PINNED CROWDED " --partitions 1 --micro-batches 1";
    struct trainings trainings = {.model = model, .data = data};
    command_ok("hpf-tune \"$F/%s.json\" %s %s -o one.db", model, tune, recipe);
    assert_trains_alike(&trainings, "one.db");
    for (; *pins; pins++) {
        command_ok("hpf-tune \"$F/%s.json\" %s %s %s --from one.db -o norm.db", model, tune, recipe,
                   *pins);
        change_database("norm.db", choose);
        assert_trains_alike(&trainings, "norm.db");
    }
    free(choose);
}

#define PINS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void the_whole_batch_trains_as_in_keras(void **state)
{
    (void)state;
    assert_trains_as_keras("resnet", "--replicas 3");
    assert_trains_as_keras("tangled", "--replicas 2 --partitions 2");
}

/* The last batch has two samples, so a replica is empty. */
static void groups_may_begin_within_a_replica(void **state)
{
    (void)state;
    check_layouts("resnet", "resnet", "--batch 20 --norm-group 6", 3,
                  PINS("--replicas 3 --micro-batches 2 --recompute all",
                       "--replicas 3 --micro-batches 2 --partitions 2 --schedule zb-v"));
}

/* The second pair of replicas has a single sample, so one of them never gets any. */
static void each_group_may_have_replicas_of_its_own(void **state)
{
    (void)state;
    check_layouts("resnet", "resnet", "--batch 9 --norm-group 8", 2,
                  PINS("--replicas 4 --micro-batches 1"));
}

static void masked_frozen_and_synchronized_norms_are_shared_too(void **state)
{
    (void)state;
    check_layouts("norms", "tagger", "--batch 20 --norm-group 6", 3,
                  PINS("--replicas 3", "--replicas 3 --recompute all --partitions 2"));
}

/* The replicas take turns within each micro-batch. */
static void predictions_keep_their_order(void **state)
{
    (void)state;
    for (int replicas = 1; replicas <= 3; replicas += 2)
        command_ok("hpf-tune \"$F/resnet.json\"" PINNED CROWDED " -o order.db "
                   "--partitions 1 --micro-batches 2 --batch 20 --norm-group 6 --replicas %d && "
                   "hpf-run order.db --data \"$F/resnet.npz\" --scale --split train --weights "
                   "\"$F/resnet.trained.weights.h5\" --predict %d.npy",
                   replicas, replicas);
    struct error err;
    struct file_bytes one;
    struct file_bytes three;
    assert_ok(file_read(scratch_path("1.npy"), MIB, &one, &err), &err);
    assert_ok(file_read(scratch_path("3.npy"), MIB, &three, &err), &err);
    assert_int_equal(three.size, one.size);
    for (size_t at = NPY_HEADER; at < one.size; at += sizeof(float)) {
        float values[2];
        memcpy(&values[0], one.data + at, sizeof(float));
        memcpy(&values[1], three.data + at, sizeof(float));
        assert_near(values[1], values[0], rounding);
    }
    free(one.data);
    free(three.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_batch_trains_as_in_keras),
        cmocka_unit_test(groups_may_begin_within_a_replica),
        cmocka_unit_test(each_group_may_have_replicas_of_its_own),
        cmocka_unit_test(masked_frozen_and_synchronized_norms_are_shared_too),
        cmocka_unit_test(predictions_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
