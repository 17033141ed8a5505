#include "base/arena.h"
#include "base/numbers.h"
#include "schedule/chunk.h"
#include "schedule/narrowing.h"
#include "schedule/verify.h"
#include "tests/keras/model_files.h"
#include "tests/schedule/random_plan.h"

#include <stdlib.h>

#define DENSE(reads) CALL("Dense", "'units': 64", reads)
#define CONV(reads) CALL("Conv2D", "'filters': 16, 'kernel_size': 1", reads)

static struct graph graph_of(const char *const *layers, enum precision precision)
{
    struct graph graph = model_read(model_file(layers, "'loss': 'mse'"), &no_overrides).graph;
    graph.precision = precision;
    graph_finish(&graph, 0);
    return graph;
}

/* A letter for each tensor that is kept: in bfloat16, centred, or in float32. */
static void assert_storage(const char *const *layers, enum precision precision,
                           const char *expected)
{
    static const char *const letters[] = {"", "b", "c", "f"};
    struct graph graph = graph_of(layers, precision);
    struct text found = {0};
    for (int t = 0; t < graph.tensor_count; t++)
        text_append(&found, "%s", letters[narrowing_storage(&graph, t)]);
    assert_string_equal(found.chars, expected);
    free(found.chars);
    graph_free(&graph);
}

/* The data comes first. A norm in stages also keeps its moments and coefficients. */
static void only_what_the_backward_pass_tolerates_is_rounded(void **state)
{
    (void)state;
    static const struct {
        const char *layers[6], *storage;
    } cases[] = {
        {{INPUT("4"), DENSE("0"), CALL("ReLU", "", "1"), DENSE("2")}, "fb"},
        {{INPUT("4"), DENSE("0"), CALL("BatchNormalization", "", "1"), DENSE("2")}, "fcb"},
        {{INPUT("4"), DENSE("0"), CALL("LayerNormalization", "", "1"), DENSE("2")}, "ffb"},
        {{INPUT("4"), DENSE("0"), CALL("Softmax", "", "1"), DENSE("2")}, "ff"},
        {{INPUT("4, 4, 3"), CONV("0"), CALL("GroupNormalization", "'groups': 2", "1"), CONV("2")},
         "ffb"},
        {{INPUT("8, 8, 16"), CONV("0"), CALL("BatchNormalization", "", "1"), CONV("2")}, "fcff"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_storage(cases[i].layers, PRECISION_BF16, cases[i].storage);
    assert_storage(cases[1].layers, PRECISION_FLOAT32, "fff");
}

enum { SAMPLES = 32, TENSOR_BYTES = SAMPLES * 64 * 4 };

static struct chunk compile(const struct graph *graph, bool narrows, bool split)
{
    static const struct kernel_needs needs[16];
    int units[16];
    for (int u = 0; u < COUNT_OF(units); u++)
        units[u] = u;
    struct wiring wiring = wiring_empty(1);
    struct chunk chunk = chunk_compile(&(struct chunk_spec){.graph = graph,
                                                            .wiring = &wiring,
                                                            .units = units,
                                                            .unit_count = graph->unit_count,
                                                            .samples = SAMPLES,
                                                            .split = split,
                                                            .narrows = narrows,
                                                            .needs = needs});
    wiring_free(&wiring);
    return chunk;
}

static void a_kept_tensor_takes_half_the_stash_and_nothing_else_that_waits(void **state)
{
    (void)state;
    const char *layers[] = {INPUT("64"), DENSE("0"), DENSE("1"), DENSE("2"), DENSE("3"), NULL};
    struct graph graph = graph_of(layers, PRECISION_BF16);
    for (int split = 0; split < 2; split++) {
        struct chunk whole = compile(&graph, false, split);
        struct chunk narrow = compile(&graph, true, split);
        const size_t *before = whole.program.region_bytes;
        const size_t *after = narrow.program.region_bytes;
        assert_int_equal(before[REGION_STASH] - after[REGION_STASH],
                         3 * (TENSOR_BYTES / 2 - ARENA_ALIGNMENT));
        assert_int_equal(after[REGION_DEFERRED], before[REGION_DEFERRED]);
        assert_true(after[REGION_WORK] <= before[REGION_WORK] + 2 * (size_t)TENSOR_BYTES);
        assert_int_equal(narrowing_floats(&graph, &narrow.program, PASS_FORWARD), 3 * 64);
        assert_int_equal(
            narrowing_floats(&graph, &narrow.program, split ? PASS_WEIGHT : PASS_BACKWARD), 3 * 64);
        chunk_free(&whole);
        chunk_free(&narrow);
    }
    graph_free(&graph);
}

/* Makes each conversion in turn one of another tensor, and then leaves it out. */
static int break_conversions(struct random_plan *random, struct program *program)
{
    int count = 0;
    for (int i = 0; i < program->instruction_count; i++) {
        struct instruction *own = &program->instructions[i];
        struct instruction sound = *own;
        for (int way = 0; way < 2 && instruction_converts(&sound); way++, count++) {
            struct error err;
            own->tensor += way == 0;
            own->type = way ? INSTRUCTION_MERGE : own->type;
            assert_false(schedule_verify(&random->plan.schedule, &random->tables, &err));
            assert_contains(err.message, "in bfloat16");
            *own = sound;
        }
    }
    return count;
}

static void the_verifier_follows_the_conversions(void **state)
{
    (void)state;
    int broken = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random_plan random = random_plan(seed, generator_find(seed % 2 ? "zb-h1" : "1f1b"));
        struct error err;
        assert_ok(schedule_verify(&random.plan.schedule, &random.tables, &err), &err);
        for (int c = 0; c < random.plan.schedule.chunks; c++)
            broken += break_conversions(&random, &random.tables.programs[c]);
        random_plan_free(&random);
    }
    assert_true(broken > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_the_backward_pass_tolerates_is_rounded),
        cmocka_unit_test(a_kept_tensor_takes_half_the_stash_and_nothing_else_that_waits),
        cmocka_unit_test(the_verifier_follows_the_conversions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
