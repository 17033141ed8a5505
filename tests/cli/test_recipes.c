/* What reaches across ranks beyond activations and gradients, against Keras. */
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"

#include <stdlib.h>

static void check(const char *name, const char *pins)
{
    struct error err;
    json_t *expected = json_read_file("tests/fixtures/expected.json", &err);
    command_ok("hpf-tune \"$F/%s.json\" -o %s.db --batch 8 --norm-group 8 --oversubscribe %s", name,
               name, pins);
    const json_t *run = command_json(
        "hpf-run %s.db --data \"$F/%s.npz\" --no-shuffle --json --synchronous-sends --weights "
        "\"$F/%s.initial.weights.h5\" --save own.weights.h5",
        name, name, name);
    const char *const keys[] = {"loss", "test_loss", "test_accuracy"};
    for (int k = 0; k < COUNT_OF(keys); k++)
        assert_near(number_in(run, keys[k]), number_in(json_object_get(expected, name), keys[k]),
                    rounding);
    char *trained = text_format("tests/fixtures/%s.trained.weights.h5", name);
    assert_near(largest_difference(name, scratch_path("own.weights.h5"), trained), 0, rounding);
    free(trained);
    json_decref(expected);
}

static void shared_layers_and_a_global_norm(void **state)
{
    (void)state;
    check("tangled", "--partitions 1 --threads 1");
    check("tangled", "--partitions 4 --threads 1 --schedule zb-v --recompute all");
}

static void a_masked_mean(void **state)
{
    (void)state;
    check("tagger", "--partitions 2 --replicas 2 --micro-batches 2 --threads 1");
}

static void attention_and_recurrence(void **state)
{
    (void)state;
    check("encoder", "--partitions 3 --replicas 1 --threads 1 --schedule zb-h1 --recompute all");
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
