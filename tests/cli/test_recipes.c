/* What reaches across ranks beyond activations and gradients, against Keras. */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

static void shared_layers_and_a_global_norm(void **state)
{
    (void)state;
    assert_trains_as_keras("tangled", "--oversubscribe --partitions 1 --threads 1");
    assert_trains_as_keras(
        "tangled", "--oversubscribe --partitions 4 --threads 1 --schedule zb-v --recompute all");
}

static void a_masked_mean(void **state)
{
    (void)state;
    assert_trains_as_keras(
        "tagger", "--oversubscribe --partitions 2 --replicas 2 --micro-batches 2 --threads 1");
}

static void attention_and_recurrence(void **state)
{
    (void)state;
    assert_trains_as_keras(
        "encoder",
        "--oversubscribe --partitions 3 --replicas 1 --threads 1 --schedule zb-h1 --recompute all");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_layers_and_a_global_norm),
        cmocka_unit_test(a_masked_mean),
        cmocka_unit_test(attention_and_recurrence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
