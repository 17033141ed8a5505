/* Runs action lists on a mock arena in which each cache line remembers who wrote it last. */
#include "base/arena.h"
#include "schedule/memory.h"
#include "schedule/narrowing.h"
#include "tests/schedule/random_plan.h"

#include <stdlib.h>

struct mock {
    const struct random_plan *random;
    struct memory memory;
    int64_t *owners;
    const struct placed_chunk *placed;
    int micro;
};

static struct memory place(const struct random_plan *random, int partition)
{
    const struct graph *graph = &random->graph;
    struct kernel_needs *needs = NEW(struct kernel_needs, graph->kind_count);
    for (int kind = 0; kind < graph->kind_count; kind++)
        needs[kind] = (struct kernel_needs){(size_t)kind % 3 * 100, (size_t)kind % 2 * 64, 200};
    struct memory memory = memory_place(&(struct memory_spec){.graph = graph,
                                                              .recipe = &random->recipe,
                                                              .plan = &random->plan,
                                                              .tables = &random->tables,
                                                              .partition = partition,
                                                              .needs = needs});
    free(needs);
    return memory;
}

static void touch(const struct mock *mock, int index, bool writes)
{
    if (index == NO_BUFFER)
        return;
    const struct buffer *buffer = &mock->placed->chunk.program.buffers[index];
    size_t begin = mock->placed->offsets[mock->micro][buffer->region] + buffer->offset;
    int64_t owner = (int64_t)mock->placed->index << 40 | (int64_t)mock->micro << 20 | (index + 1);
    assert_true(begin >= mock->memory.collective_scratch + mock->memory.collective_scratch_bytes &&
                begin + buffer->bytes <= mock->memory.arena_bytes);
    assert_int_equal(begin % ARENA_ALIGNMENT, 0);
    for (size_t at = begin; at < begin + buffer->bytes; at += ARENA_ALIGNMENT) {
        if (writes)
            mock->owners[at / ARENA_ALIGNMENT] = owner;
        assert_int_equal(mock->owners[at / ARENA_ALIGNMENT], owner);
    }
}

/* Everything is written first, so that a result that lands on an operand is noticed too. */
static void run_instruction(const struct mock *mock, const struct program *program,
                            const struct instruction *instruction)
{
    touch(mock, instruction->shared, instruction->type == INSTRUCTION_CLEAR);
    if (!instruction_computes(instruction))
        return;
    bool merges = instruction->type == INSTRUCTION_MERGE;
    const struct operand *operands = &program->operands[instruction->first_operand];
    if (instruction_converts(instruction)) {
        for (int writing = 1; writing >= 0; writing--) {
            touch(mock, operands[0].value, writing);
            touch(mock, instruction->saved, writing && instruction->type == INSTRUCTION_NARROW);
            touch(mock, operands[1].value, false);
        }
        return;
    }
    const struct unit *unit = &mock->random->graph.units[instruction->unit];
    int outputs = merges ? 1 : unit->output_count;
    int count = outputs + (merges ? 1 : unit_operand_count(unit));
    for (int writing = 1; writing >= 0; writing--) {
        touch(mock, instruction->shared, false);
        touch(mock, instruction->saved, writing && instruction->pass == PASS_FORWARD);
        for (int i = 0; i < outputs; i++) {
            touch(mock, operands[i].value, writing && instruction->pass == PASS_FORWARD);
            touch(mock, operands[i].gradient, false);
        }
        for (int i = outputs; i < count; i++) {
            touch(mock, operands[i].value, false);
            touch(mock, operands[i].gradient, writing && !operands[i].adds && !merges);
        }
    }
}

static void run_action(struct mock *mock, const struct action *action)
{
    mock->placed = memory_chunk(&mock->memory, action->chunk);
    mock->micro = action->micro;
    if (action_computes(action)) {
        const struct program *program = &mock->placed->chunk.program;
        for (int s = program->begin[action_pass(action)];
             s < program->begin[action_pass(action) + 1]; s++)
            run_instruction(mock, program, &program->instructions[s]);
    } else if (action_communicates(action)) {
        for (int t = 0; t < mock->random->tables.wiring.channels[action->channel].tensor_count; t++)
            touch(mock, chunk_endpoint(&mock->placed->chunk, action->channel)->buffers[t],
                  action->type == ACTION_POST_RECEIVE);
    }
}

static void no_live_buffers_overlap(void **state)
{
    (void)state;
    for (int g = 0; generator_at(g); g++)
        for (uint64_t seed = 0; seed < 150; seed++) {
            struct random_plan random = random_plan(seed, generator_at(g));
            for (int p = 0; p < random.plan.layout.partitions; p++) {
                struct mock mock = {.random = &random, .memory = place(&random, p)};
                mock.owners = NEW(int64_t, mock.memory.arena_bytes / ARENA_ALIGNMENT);
                for (int i = 0; i < random.plan.schedule.lists[p].count; i++)
                    run_action(&mock, &random.plan.schedule.lists[p].actions[i]);
                const struct breakdown *parts = &mock.memory.breakdown;
                assert_int_equal(breakdown_bytes(parts) - parts->process_bytes,
                                 mock.memory.arena_bytes);
                free(mock.owners);
                memory_free(&mock.memory);
            }
            random_plan_free(&random);
        }
}

static int stash_slots(const struct placed_chunk *placed, int micro_batches)
{
    int slots = 0;
    for (int micro = 0; micro < micro_batches; micro++) {
        int first = 0;
        while (placed->offsets[first][REGION_STASH] != placed->offsets[micro][REGION_STASH])
            first++;
        slots += first == micro;
    }
    return slots;
}

static void there_is_a_slot_for_each_micro_batch_in_flight_and_no_more(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        bool gpipe = seed % 2;
        struct random_plan random = random_plan(seed, generator_find(gpipe ? "gpipe" : "1f1b"));
        const struct layout *layout = &random.plan.layout;
        struct memory memory = place(&random, 0);
        int expected = gpipe || layout->micro_batches < layout->partitions ? layout->micro_batches
                                                                           : layout->partitions;
        if (memory.chunks->chunk.program.region_bytes[REGION_STASH])
            assert_int_equal(stash_slots(memory.chunks, layout->micro_batches), expected);
        memory_free(&memory);
        random_plan_free(&random);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_live_buffers_overlap),
        cmocka_unit_test(there_is_a_slot_for_each_micro_batch_in_flight_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
