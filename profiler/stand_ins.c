#include "profiler/stand_ins.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "base/random.h"
#include "graph/ops/end.h"
#include "kernels/threads.h"

#include <stdlib.h>
#include <string.h>

static void repeat(float *values, size_t period, size_t count)
{
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t at = period; at < count; at += period)
        memcpy(values + at, values, MIN(count - at, period) * sizeof(float));
}

void stand_in_fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    enum { PERIOD = 256 };
    size_t floats = (size_t)batch->samples * (unit->op->is_input ? shape_elements(unit_shape(unit))
                                                                 : unit_target_floats(unit));
    size_t vocabulary = (size_t)unit_input(unit)->vocabulary;
    for (size_t i = 0; i < MIN(floats, PERIOD); i++)
        values[i] = !unit->op->is_input ? 0
                    : vocabulary        ? (float)(random_bits(0, i) % vocabulary)
                                        : (float)i / 255;
    repeat(values, PERIOD, floats);
}

void stand_in_fill(float *values, size_t count, float low, float high)
{
    enum { PERIOD = 4099 };
    for (size_t i = 0; i < MIN(count, PERIOD); i++)
        values[i] = low + (high - low) * (float)random_uniform(0, i);
    repeat(values, PERIOD, count);
}

void stand_in_touch(volatile float *values, size_t count, bool dirty)
{
    const size_t line = ARENA_ALIGNMENT / sizeof(float);
#pragma omp parallel for
    for (size_t i = 0; i < count; i += line) {
        float value = values[i];
        if (dirty)
            values[i] = value;
    }
}

void stand_in_fill_buffers(const struct graph *graph, const bool *chosen,
                           const struct program *program, char *const regions[REGION_COUNT])
{
    bool *used = NEW(bool, 1 + program->buffer_count); /* from NO_BUFFER on */
    for (int s = 0; s < program->instruction_count; s++) {
        const struct instruction *instruction = &program->instructions[s];
        if (!chosen[instruction->unit] && !graph->units[instruction->unit].op->is_input)
            continue;
        int end = s + 1 < program->instruction_count ? instruction[1].first_operand
                                                     : program->operand_count;
        used[1 + instruction->saved] = true;
        for (int i = instruction->first_operand; i < end; i++)
            used[1 + program->operands[i].value] = used[1 + program->operands[i].gradient] = true;
    }
    for (int b = 0; b < program->buffer_count; b++)
        if (used[1 + b] && program->buffers[b].region != REGION_WORK)
            stand_in_fill(program_address(program, b, regions),
                          program->buffers[b].bytes / sizeof(float), -1, 1);
    free(used);
}

/* The work area holds what other buffers have left there, and gets values that suit any tensor. */
void stand_in_produce(const struct graph *graph, const struct program *program,
                      const struct instruction *instruction, char *const regions[REGION_COUNT],
                      size_t cache_bytes)
{
    const struct unit *unit = &graph->units[instruction->unit];
    const struct operand *outputs = &program->operands[instruction->first_operand];
    bool forward = instruction->pass == PASS_FORWARD;
    for (int i = 0; i < (forward ? unit_operand_count(unit) : unit->output_count); i++) {
        int b = forward ? outputs[unit->output_count + i].value : outputs[i].gradient;
        if (b == NO_BUFFER)
            continue;
        float *values = program_address(program, b, regions);
        size_t bytes = program->buffers[b].bytes;
        if (program->buffers[b].region == REGION_WORK)
            stand_in_fill(values, bytes / sizeof(float), 0, 1);
        else if (bytes <= cache_bytes)
            stand_in_touch(values, bytes / sizeof(float), true);
    }
}
