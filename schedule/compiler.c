#include "schedule/compiler.h"

#include "base/arena.h"
#include "graph/ops/norm_stages.h"
#include "schedule/narrowing.h"

int compiler_add_buffer(const struct compiler *compiler, enum region region, size_t bytes)
{
    struct program *program = &compiler->chunk->program;
    *APPEND(program->buffers, program->buffer_count) =
        (struct buffer){.region = region, .first_use = -1, .last_use = -1, .bytes = bytes};
    return program->buffer_count;
}

int compiler_add_tensor(const struct compiler *compiler, enum region region, int tensor)
{
    const struct chunk_spec *spec = compiler->spec;
    return compiler_add_buffer(compiler, region,
                               tensor_bytes(spec->graph->tensors[tensor], spec->samples));
}

/* Notes that the newest instruction touches a buffer, and returns the buffer's index. */
static int use(const struct compiler *compiler, int stored)
{
    struct program *program = &compiler->chunk->program;
    if (stored && program->buffers) {
        struct buffer *buffer = &program->buffers[stored - 1];
        buffer->last_use = program->instruction_count - 1;
        if (buffer->first_use < 0)
            buffer->first_use = buffer->last_use;
    }
    return stored - 1;
}

struct instruction *compiler_add(const struct compiler *compiler, enum instruction_type type,
                                 int unit, enum pass pass)
{
    struct program *program = &compiler->chunk->program;
    struct instruction *instruction = APPEND(program->instructions, program->instruction_count);
    *instruction = (struct instruction){.type = type,
                                        .unit = unit,
                                        .pass = pass,
                                        .saved = NO_BUFFER,
                                        .shared = NO_BUFFER,
                                        .first_operand = program->operand_count};
    return instruction;
}

static struct instruction *add_kernel(const struct compiler *compiler, int unit, enum pass pass,
                                      struct part_spec part)
{
    struct instruction *instruction = compiler_add(compiler, INSTRUCTION_KERNEL, unit, pass);
    instruction->part = part.part;
    instruction->shared = use(compiler, part.shared);
    instruction->shared_offset = part.offset;
    return instruction;
}

static void add_operand(const struct compiler *compiler, int value, int gradient, bool adds)
{
    struct program *program = &compiler->chunk->program;
    *APPEND(program->operands, program->operand_count) = (struct operand){
        .value = use(compiler, value), .gradient = use(compiler, gradient), .adds = adds};
}

static void add_conversion(const struct compiler *compiler, enum instruction_type type, int t)
{
    const struct tensor_buffers *own = &compiler->tensors[t];
    bool narrows = type == INSTRUCTION_NARROW;
    struct instruction *instruction =
        compiler_add(compiler, type, compiler->spec->graph->tensors[t]->unit,
                     narrows ? PASS_FORWARD : PASS_BACKWARD);
    instruction->tensor = t;
    instruction->saved = use(compiler, own->centres);
    add_operand(compiler, narrows ? own->narrow : own->value, 0, false);
    add_operand(compiler, narrows ? own->value : own->narrow, 0, false);
}

/* Once its last reader has run. One that arrives or leaves in a message stays whole, since the
 * message's buffer lasts anyway. Both new buffers have room for a vector more. */
static void narrow(const struct compiler *compiler, int t)
{
    const struct graph *graph = compiler->spec->graph;
    const struct tensor *tensor = graph->tensors[t];
    struct tensor_buffers *own = &compiler->tensors[t];
    bool is_done = own->is_written && own->value;
    for (int r = 0; r < tensor->reader_count; r++)
        is_done &= compiler->tensors[graph->units[tensor->readers[r]].first_output].is_written;
    enum storage storage = is_done ? narrowing_storage(graph, t) : STORAGE_NONE;
    if (!storage_is_narrow(storage))
        return;
    size_t bytes = tensor_bytes(tensor, compiler->spec->samples) / 2;
    own->narrow = compiler_add_buffer(compiler, REGION_WORK, bytes + ARENA_ALIGNMENT);
    bytes = (size_t)shape_channels(&tensor->shape) * sizeof(float);
    if (storage == STORAGE_CENTRED)
        own->centres = compiler_add_buffer(compiler, REGION_WORK, bytes + ARENA_ALIGNMENT);
    add_conversion(compiler, INSTRUCTION_NARROW, t);
    own->value = 0;
}

static void narrow_after(const struct compiler *compiler, const struct unit *unit)
{
    for (int i = 0; i < unit->output_count; i++)
        compiler->tensors[unit->first_output + i].is_written = true;
    for (int i = 0; i < unit_operand_count(unit); i++)
        narrow(compiler, unit_operand(unit, i));
    for (int i = 0; i < unit->output_count; i++)
        narrow(compiler, unit->first_output + i);
}

/* A separate weight action does it anew, so that no float32 copy waits for that. */
static void widen(const struct compiler *compiler, int t)
{
    const struct program *program = &compiler->chunk->program;
    struct tensor_buffers *own = &compiler->tensors[t];
    if (!own->narrow ||
        (own->value && program->buffers[own->value - 1].first_use >= program->begin[PASS_WEIGHT]))
        return;
    own->value = compiler_add_tensor(compiler, REGION_WORK, t);
    add_conversion(compiler, INSTRUCTION_WIDEN, t);
}

static void widen_before(const struct compiler *compiler, const struct unit *unit, enum pass pass)
{
    for (int i = 0; compiler->spec->narrows && i < unit->output_count; i++)
        if (unit_keeps_output(unit, i, pass))
            widen(compiler, unit->first_output + i);
    for (int i = 0; compiler->spec->narrows && i < unit_operand_count(unit); i++)
        if (unit_keeps_operand(unit, i, pass))
            widen(compiler, unit_operand(unit, i));
}

void compiler_add_forward(const struct compiler *compiler, int u, bool replay,
                          struct part_spec part)
{
    const struct unit *unit = &compiler->spec->graph->units[u];
    struct tensor_buffers *own = &compiler->tensors[unit->first_output];
    size_t saved_bytes = compiler->spec->needs ? compiler->spec->needs[unit->kind].saved_bytes : 0;
    struct instruction *instruction = add_kernel(compiler, u, PASS_FORWARD, part);
    bool writes = !unit->op->is_loss && part.part != PART_BEFORE;
    for (int i = 0; i < unit->output_count; i++) {
        own[i].value =
            writes ? compiler_add_tensor(compiler, REGION_WORK, unit->first_output + i) : 0;
        add_operand(compiler, own[i].value, 0, false);
    }
    own->saved = saved_bytes ? compiler_add_buffer(compiler, REGION_WORK, saved_bytes) : 0;
    instruction->replay = replay;
    instruction->saved = use(compiler, own->saved);
    for (int i = 0; i < unit_operand_count(unit); i++)
        add_operand(compiler, compiler->tensors[unit_operand(unit, i)].value, 0, false);
    const struct chunk_spec *spec = compiler->spec;
    if (spec->narrows && !spec->segments && !spec->forward_only && part.part != PART_BEFORE)
        narrow_after(compiler, unit);
}

/* A residual's gradient is the unit's own, so the two can be one buffer. Later readers add into
 * it, which is safe unless a separate weight pass has yet to read it. So can an addend's and z's.
 */
static int shared_gradient(const struct compiler *compiler, const struct unit *unit, int operand)
{
    const struct tensor_buffers *own = &compiler->tensors[unit->first_output];
    if (operand == unit->input_count)
        return compiler->spec->split && unit_has_weight_pass(unit) ? 0 : own->gradient;
    bool is_addend = operand == STAGE_ADDEND && unit_stages(unit)->normalizes;
    return is_addend ? own[unit_normalized_output(unit)].gradient : 0;
}

void compiler_add_backward(const struct compiler *compiler, int u, struct part_spec part)
{
    const struct graph *graph = compiler->spec->graph;
    const struct unit *unit = &graph->units[u];
    const struct tensor_buffers *own = &compiler->tensors[unit->first_output];
    widen_before(compiler, unit, PASS_BACKWARD);
    struct instruction *instruction = add_kernel(compiler, u, PASS_BACKWARD, part);
    for (int i = 0; i < unit->output_count; i++)
        add_operand(compiler, unit_keeps_output(unit, i, PASS_BACKWARD) ? own[i].value : 0,
                    own[i].gradient, false);
    instruction->saved = use(compiler, own->saved);
    for (int i = 0; i < unit_operand_count(unit); i++) {
        int source = unit_operand(unit, i);
        struct tensor_buffers *tensor = &compiler->tensors[source];
        int value = unit_keeps_operand(unit, i, PASS_BACKWARD) ? tensor->value : 0;
        if (part.part == PART_BEFORE) {
            add_operand(compiler, value, 0, false);
            continue;
        }
        if (graph->tensors[source]->needs_gradient && !tensor->gradient) {
            int shared = shared_gradient(compiler, unit, i);
            tensor->gradient = shared ? shared : compiler_add_tensor(compiler, REGION_WORK, source);
        }
        add_operand(compiler, value, tensor->gradient, tensor->has_gradient);
        tensor->has_gradient = tensor->gradient != 0;
    }
}

void compiler_add_weight_pass(const struct compiler *compiler, int u)
{
    const struct unit *unit = &compiler->spec->graph->units[u];
    if (!unit_has_weight_pass(unit) || !unit->needs_gradient)
        return;
    widen_before(compiler, unit, PASS_WEIGHT);
    compiler_add(compiler, INSTRUCTION_KERNEL, u, PASS_WEIGHT);
    const struct tensor_buffers *own = &compiler->tensors[unit->first_output];
    for (int i = 0; i < unit->output_count; i++)
        add_operand(compiler, unit_keeps_output(unit, i, PASS_WEIGHT) ? own[i].value : 0,
                    i == 0 ? own[i].gradient : 0, false);
    for (int i = 0; i < unit_operand_count(unit); i++) {
        int value = compiler->tensors[unit_operand(unit, i)].value;
        add_operand(compiler, unit_keeps_operand(unit, i, PASS_WEIGHT) ? value : 0, 0, false);
    }
}

void compiler_add_merge(const struct compiler *compiler, int tensor, int term)
{
    int unit = compiler->spec->graph->tensors[tensor]->unit;
    compiler_add(compiler, INSTRUCTION_MERGE, unit, PASS_BACKWARD)->tensor = tensor;
    add_operand(compiler, 0, compiler->tensors[tensor].gradient, true);
    add_operand(compiler, 0, term, false);
}

void compiler_add_repeated(const struct compiler *compiler, enum instruction_type type, int unit,
                           enum pass pass, int collective, int shared)
{
    struct instruction *instruction = compiler_add(compiler, type, unit, pass);
    instruction->repeats = true;
    instruction->collective = collective;
    instruction->shared = use(compiler, shared);
}

static bool is_gradient_of(const struct compiler *compiler, int tensor, const struct unit *unit)
{
    int gradient = compiler->tensors[tensor].gradient;
    for (int i = 0; gradient && i < unit->output_count; i++)
        if (compiler->tensors[unit->first_output + i].gradient == gradient)
            return true;
    return false;
}

/* A pass may mask its own gradients in place. */
bool compiler_overwrites(const struct compiler *compiler, int u, int other)
{
    const struct unit *units = compiler->spec->graph->units;
    bool overwrites = false;
    for (int i = 0; i < units[u].output_count; i++)
        overwrites |= is_gradient_of(compiler, units[u].first_output + i, &units[other]);
    for (int i = 0; i < unit_operand_count(&units[u]); i++)
        overwrites |= is_gradient_of(compiler, unit_operand(&units[u], i), &units[other]);
    return overwrites;
}
