/* The sums of batch norms whose groups replicas share, in the programs of seeded random plans. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/movement.h"
#include "graph/ops/norm.h"
#include "schedule/verify.h"
#include "tests/schedule/random_plan.h"

#include <stdlib.h>

/* `check` returns how many cases it found in a chunk, so that none passes on nothing. */
static void for_shared_chunks(int (*check)(struct random_plan *random, int chunk))
{
    int cases = 0;
    for (int g = 0; generator_at(g); g++)
        for (uint64_t seed = 1; seed < 300; seed += 2) {
            struct random_plan random = random_plan(seed, generator_at(g));
            for (int c = 0; c < random.plan.schedule.chunks; c++)
                if (random.tables.collectives.chunks[c].waves.count)
                    cases += check(&random, c);
            random_plan_free(&random);
        }
    assert_true(cases >= 20);
}

static bool starts_sum(const struct instruction *instruction)
{
    return instruction->repeats && instruction->type == INSTRUCTION_START;
}

/* The most norms on one path through the chunk, which no order can go below. */
static int longest_chain(const struct graph *graph, const struct plan_chunk *chunk)
{
    int *chains = NEW(int, graph->unit_count);
    int longest = 0;
    for (int u = chunk->first_unit; u < chunk->first_unit + chunk->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        for (int i = 0; i < unit_operand_count(unit); i++)
            chains[u] = MAX(chains[u], chains[graph->tensors[unit_operand(unit, i)]->unit]);
        chains[u] += unit_uses_groups(unit);
        longest = MAX(longest, chains[u]);
    }
    free(chains);
    return longest;
}

static int count_forward_sums(struct random_plan *random, int c)
{
    const struct program *program = &random->tables.programs[c];
    int sums = 0;
    for (int i = 0; i < program->instruction_count; i++)
        sums +=
            starts_sum(&program->instructions[i]) && program->instructions[i].pass == PASS_FORWARD;
    assert_int_equal(sums, longest_chain(&random->graph, &random->plan.chunks[c]));
    return random->plan.chunks[c].segments > 0;
}

static void recomputation_adds_no_sum(void **state)
{
    (void)state;
    for_shared_chunks(count_forward_sums);
}

static void independent_norms_share_a_sum(void **state)
{
    (void)state;
    const struct batch_norm_settings norm = {.norm.epsilon = 1e-3, .momentum = 0.9};
    const struct dense_settings dense = {.units = 4};
    struct graph graph = {0};
    graph_begin_layer(&graph, "only", "Dense");
    int x = graph_input(&graph, &(struct input_settings){.shape = {4}});
    int a = graph_batch_norm(&graph, graph_dense(&graph, x, &dense), NO_TENSOR, &norm);
    int b = graph_batch_norm(&graph, graph_dense(&graph, a, &dense), NO_TENSOR, &norm);
    int c = graph_batch_norm(&graph, graph_dense(&graph, x, &dense), NO_TENSOR, &norm);
    graph_concatenate(&graph, (int[]){b, c}, 2, 0);
    graph_finish(&graph, 4);

    struct waves waves = waves_find(&(struct waves_spec){.graph = &graph,
                                                         .unit_count = graph.unit_count,
                                                         .pool_samples = 10,
                                                         .samples = 5,
                                                         .shares_groups = true});
    const int order[] = {0, 1, 5, 2, 6, 3, 4, 7};
    for (int i = 0; i < COUNT_OF(order); i++)
        assert_int_equal(waves.places[i].unit, order[i]);
    const size_t sums = 24; /* two for each of four channels, in each of three groups */
    assert_int_equal(waves.count, 2);
    assert_int_equal(waves.items[0].bytes, 2 * sums * sizeof(double));
    assert_int_equal(waves.places[4].first_sum, sums);
    assert_int_equal(waves.items[1].bytes, sums * sizeof(double));
    waves_free(&waves);
    graph_free(&graph);
}

/* A weight pass that runs late must find the gradient as its unit's backward pass left it. */
static int count_hidden_sums(struct random_plan *random, int c)
{
    const struct program *program = &random->tables.programs[c];
    int *last_user = NEW(int, program->buffer_count);
    int hidden = 0;
    for (int i = program->begin[PASS_BACKWARD]; i < program->begin[PASS_WEIGHT]; i++) {
        const struct instruction *instruction = &program->instructions[i];
        const struct operand *operands = &program->operands[instruction->first_operand];
        const struct unit *unit = &random->graph.units[instruction->unit];
        if (instruction->type != INSTRUCTION_KERNEL)
            continue;
        if (instruction->pass == PASS_WEIGHT) {
            assert_int_equal(last_user[operands->gradient], instruction->unit);
            hidden += starts_sum(instruction - 1);
        }
        for (int o = 0; o < unit->output_count + unit_operand_count(unit); o++)
            if (operands[o].gradient != NO_BUFFER)
                last_user[operands[o].gradient] = instruction->unit;
    }
    free(last_user);
    return hidden;
}

static void weight_passes_run_during_the_backward_sums(void **state)
{
    (void)state;
    for_shared_chunks(count_hidden_sums);
}

static bool is_accepted(const struct random_plan *random)
{
    struct error err;
    return schedule_verify(&random->plan.schedule, &random->tables, &err);
}

static void swap_with_next(struct instruction *instruction)
{
    struct instruction first = instruction[0];
    instruction[0] = instruction[1];
    instruction[1] = first;
}

/* The forward pass has them in a row: clear, first parts, start, wait, second parts. */
static int damage_first_sum(struct random_plan *random, int c)
{
    struct instruction *start = random->tables.programs[c].instructions;
    while (!starts_sum(start))
        start++;
    assert_true(is_accepted(random));
    for (struct instruction *moved = start - 1; moved <= start + 1; moved++) {
        swap_with_next(moved);
        assert_false(is_accepted(random));
        swap_with_next(moved);
    }
    start[1].collective++;
    assert_false(is_accepted(random));
    start[1].collective--;
    return 1;
}

static void the_verifier_follows_each_sum(void **state)
{
    (void)state;
    for_shared_chunks(damage_first_sum);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recomputation_adds_no_sum),
        cmocka_unit_test(independent_norms_share_a_sum),
        cmocka_unit_test(weight_passes_run_during_the_backward_sums),
        cmocka_unit_test(the_verifier_follows_each_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
