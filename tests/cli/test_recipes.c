/* What reaches across ranks beyond activations and gradients, against Keras. */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

static void shared_layers_and_a_global_norm(void **state)
{
    (void)state;
    assert_trains_as_keras("tangled", "--replicas 2");
    assert_trains_as_keras("tangled", "--partitions 4 --schedule zb-v --recompute all");
}

static void a_masked_mean(void **state)
{
    (void)state;
    assert_trains_as_keras("tagger", "--partitions 2 --replicas 2 --micro-batches 2");
}

static void attention_and_recurrence(void **state)
{
    (void)state;
    assert_trains_as_keras("encoder",
                           "--partitions 3 --replicas 1 --schedule zb-h1 --recompute all");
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
