#include "schedule/narrowing.h"

#include "base/heap.h"
#include "base/numbers.h"
#include "graph/ops/norm_stages.h"

#include <stdlib.h>

/* Products round their operands under bf16 anyway, and a slope is then that of a point nearby. The
 * other ops look for the largest value again, or subtract the mean of a row. */
static enum storage storage_as_operand(const struct unit *unit)
{
    if (unit_stages(unit)->normalizes || text_has_word("batch_norm moments", unit->op->name))
        return STORAGE_CENTRED;
    bool tolerates = unit->op->has_weight_pass ||
                     text_has_word("attention activation multiply prelu", unit->op->name);
    return tolerates ? STORAGE_BF16 : STORAGE_FLOAT32;
}

/* A ReLU reads only the sign. */
static enum storage storage_as_output(const struct unit *unit, int output)
{
    if (unit->op->keeps_output)
        return STORAGE_FLOAT32;
    return output == 0 && unit_stages(unit)->measures ? STORAGE_CENTRED : STORAGE_BF16;
}

static bool runs(const struct unit *unit, enum pass pass)
{
    return unit->needs_gradient && (pass == PASS_BACKWARD || unit_has_weight_pass(unit));
}

static enum storage storage_for(const struct graph *graph, int t, enum pass pass)
{
    const struct unit *writer = graph_writer(graph, t);
    enum storage storage = STORAGE_NONE;
    if (runs(writer, pass) && unit_keeps_output(writer, t - writer->first_output, pass))
        storage = storage_as_output(writer, t - writer->first_output);
    for (int r = 0; r < graph->tensors[t]->reader_count; r++) {
        const struct unit *reader = &graph->units[graph->tensors[t]->readers[r]];
        for (int i = 0; runs(reader, pass) && i < reader->input_count; i++)
            if (reader->inputs[i] == t && unit_keeps_operand(reader, i, pass))
                storage = MAX(storage, storage_as_operand(reader));
    }
    return storage;
}

enum storage narrowing_storage(const struct graph *graph, int tensor)
{
    enum storage backward = storage_for(graph, tensor, PASS_BACKWARD);
    enum storage weight = storage_for(graph, tensor, PASS_WEIGHT);
    enum storage storage = MAX(backward, weight);
    return storage == STORAGE_NONE || graph->tensors[tensor]->may_round ? storage : STORAGE_FLOAT32;
}

size_t narrowing_floats(const struct graph *graph, const struct program *program, enum pass pass)
{
    size_t floats = 0;
    for (int i = program->begin[pass]; i < program->begin[pass + 1]; i++)
        if (instruction_converts(&program->instructions[i]))
            floats += shape_elements(graph_shape(graph, program->instructions[i].tensor));
    return floats;
}

/* What a buffer holds, unless that is a tensor in bfloat16, which is given by its number. */
enum { HOLDS_FLOAT32 = -1, HOLDS_NOTHING = -2 };

static bool follow(const struct program *program, int index, int *holds)
{
    const struct instruction *own = &program->instructions[index];
    const struct operand *operands = program->operands;
    int end =
        index + 1 < program->instruction_count ? own[1].first_operand : program->operand_count;
    if (!instruction_converts(own)) {
        bool whole = true;
        for (int i = own->first_operand; i < end; i++)
            whole &= operands[i].value == NO_BUFFER || holds[operands[i].value] == HOLDS_FLOAT32;
        return whole;
    }
    int *to = &holds[operands[own->first_operand].value];
    int *from = &holds[operands[own->first_operand + 1].value];
    bool narrows = own->type == INSTRUCTION_NARROW;
    if (*from != (narrows ? HOLDS_FLOAT32 : own->tensor))
        return false;
    *to = narrows ? own->tensor : HOLDS_FLOAT32;
    *from = narrows ? HOLDS_NOTHING : *from;
    return true;
}

bool narrowing_is_sound(const struct program *program)
{
    int *holds = NEW(int, program->buffer_count);
    for (int b = 0; b < program->buffer_count; b++)
        holds[b] = HOLDS_FLOAT32;
    for (int i = 0; i < program->instruction_count; i++)
        if (instruction_converts(&program->instructions[i]))
            holds[program->operands[program->instructions[i].first_operand].value] = HOLDS_NOTHING;
    bool sound = true;
    for (int i = 0; sound && i < program->instruction_count; i++)
        sound = follow(program, i, holds);
    free(holds);
    return sound;
}
