#include "schedule/chunk.h"

#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "schedule/compiler.h"
#include "schedule/packing.h"

#include <stdlib.h>

bool chunk_keeps_output(const struct unit *unit)
{
    return unit->needs_gradient && unit_keeps_output(unit, 0, PASS_BACKWARD);
}

bool chunk_keeps_inputs(const struct unit *unit)
{
    return unit->needs_gradient && (unit->op->keeps_inputs || unit_has_weight_pass(unit));
}

/* How far the passes have come through a chunk's units. */
struct sequence {
    const struct compiler *compiler;
    const struct waves *waves; /* NULL unless ranks share norm groups or samples */
    int *forward_sums;         /* each wave's buffer, from which a replay reads them again */
    bool *final;               /* whether each unit's gradients are */
    int unfinished;            /* all but so many of the chunk's first units are final */
    int started;               /* of its buckets */
    int held;                  /* the unit whose weight pass is held back, or NO_UNIT */
};

static int unit_at(const struct sequence *sequence, int position)
{
    return sequence->waves ? sequence->waves->places[position].unit
                           : sequence->compiler->spec->units[position];
}

static const struct wave *wave_at(const struct sequence *sequence, int position)
{
    const struct waves *waves = sequence->waves;
    return waves && waves->places[position].wave != NO_WAVE
               ? &waves->items[waves->places[position].wave]
               : NULL;
}

static struct part_spec part_at(const struct sequence *sequence, int position, enum pass_part part,
                                int sums)
{
    return (struct part_spec){.part = part,
                              .shared = sums,
                              .offset =
                                  sequence->waves->places[position].first_sum * sizeof(double)};
}

/* Clears, starts or awaits a wave's sum. */
static void add_sum(const struct sequence *sequence, const struct wave *wave, enum pass pass,
                    enum instruction_type type, int sums)
{
    compiler_add_repeated(sequence->compiler, type, unit_at(sequence, wave->begin), pass,
                          wave->collective + (pass == PASS_BACKWARD), sums);
}

static int add_cleared_sums(const struct sequence *sequence, const struct wave *wave,
                            enum pass pass)
{
    int sums = compiler_add_buffer(sequence->compiler, REGION_WORK, wave->bytes);
    add_sum(sequence, wave, pass, INSTRUCTION_CLEAR, sums);
    return sums;
}

/* Such a unit is never repeated, so that the totals, which say whether the data was sound, can
 * start before the backward pass. */
static bool reads_data(const struct sequence *sequence, int position)
{
    return unit_reads_data(&sequence->compiler->spec->graph->units[unit_at(sequence, position)]);
}

static void add_forward_wave(const struct sequence *sequence, const struct wave *wave, bool replay)
{
    int *sums = &sequence->forward_sums[wave - sequence->waves->items];
    if (!replay) {
        *sums = add_cleared_sums(sequence, wave, PASS_FORWARD);
        for (int i = wave->begin; i < wave->end; i++)
            compiler_add_forward(sequence->compiler, unit_at(sequence, i), false,
                                 part_at(sequence, i, PART_BEFORE, *sums));
        add_sum(sequence, wave, PASS_FORWARD, INSTRUCTION_START, *sums);
        add_sum(sequence, wave, PASS_FORWARD, INSTRUCTION_WAIT, *sums);
    }
    for (int i = wave->begin; i < wave->end; i++)
        if (!replay || !reads_data(sequence, i))
            compiler_add_forward(sequence->compiler, unit_at(sequence, i), replay,
                                 part_at(sequence, i, PART_AFTER, *sums));
}

static void add_forwards(const struct sequence *sequence, int begin, int end, bool replay)
{
    while (begin < end) {
        const struct wave *wave = wave_at(sequence, begin);
        if (wave)
            add_forward_wave(sequence, wave, replay);
        else if (!replay || !reads_data(sequence, begin))
            compiler_add_forward(sequence->compiler, unit_at(sequence, begin), replay,
                                 (struct part_spec){0});
        begin = wave ? wave->end : begin + 1;
    }
}

/* Once a unit's gradients and all those above are final, they can leave for the other replicas. */
static void finish_unit(struct sequence *sequence, int u)
{
    const struct compiler *compiler = sequence->compiler;
    const struct chunk_spec *spec = compiler->spec;
    compiler_add_weight_pass(compiler, u);
    if (!spec->collectives)
        return;
    if (unit_has_weight_pass(&spec->graph->units[u]))
        compiler_add(compiler, INSTRUCTION_COLLECT, u, PASS_WEIGHT);
    sequence->final[u] = true;
    const struct chunk_collectives *own = &spec->collectives->chunks[spec->chunk];
    const struct collective *buckets = &spec->collectives->items[own->first];
    while (sequence->unfinished && sequence->final[spec->units[sequence->unfinished - 1]]) {
        int source = spec->units[--sequence->unfinished];
        while (sequence->started < own->count && buckets[sequence->started].source == source)
            compiler_add(compiler, INSTRUCTION_START, source, PASS_WEIGHT)->collective =
                own->first + sequence->started++;
    }
}

static void release_held(struct sequence *sequence)
{
    if (sequence->held != NO_UNIT)
        finish_unit(sequence, sequence->held);
    sequence->held = NO_UNIT;
}

/* The latest weight pass is held back, so that it can run while the next wave's sum is under way.
 * Holding more would keep more gradients in memory. */
static void add_backward(struct sequence *sequence, int u, struct part_spec part)
{
    const struct compiler *compiler = sequence->compiler;
    const struct unit *unit = &compiler->spec->graph->units[u];
    bool holds = sequence->waves && unit_has_weight_pass(unit);
    if (sequence->held != NO_UNIT && (holds || compiler_overwrites(compiler, u, sequence->held)))
        release_held(sequence);
    if (unit->needs_gradient)
        compiler_add_backward(compiler, u, part);
    if (compiler->spec->split || part.part == PART_BEFORE)
        return;
    if (holds)
        sequence->held = u;
    else
        finish_unit(sequence, u);
}

static bool sums_backward(const struct sequence *sequence, int position)
{
    const struct graph *graph = sequence->compiler->spec->graph;
    return wave_sums_backward(graph, &graph->units[unit_at(sequence, position)]);
}

static void add_backward_wave(struct sequence *sequence, const struct wave *wave)
{
    int sums = add_cleared_sums(sequence, wave, PASS_BACKWARD);
    for (int i = wave->end - 1; i >= wave->begin; i--)
        if (sums_backward(sequence, i))
            add_backward(sequence, unit_at(sequence, i), part_at(sequence, i, PART_BEFORE, sums));
    add_sum(sequence, wave, PASS_BACKWARD, INSTRUCTION_START, sums);
    release_held(sequence);
    add_sum(sequence, wave, PASS_BACKWARD, INSTRUCTION_WAIT, sums);
    for (int i = wave->end - 1; i >= wave->begin; i--)
        add_backward(sequence, unit_at(sequence, i),
                     sums_backward(sequence, i) ? part_at(sequence, i, PART_AFTER, sums)
                                                : (struct part_spec){0});
}

static void add_backwards(struct sequence *sequence, int begin, int end)
{
    while (end > begin) {
        const struct wave *wave = wave_at(sequence, --end);
        if (wave && wave->backward) {
            add_backward_wave(sequence, wave);
            end = wave->begin;
        } else {
            add_backward(sequence, unit_at(sequence, end), (struct part_spec){0});
        }
    }
    release_held(sequence);
}

static double output_floats(const struct sequence *sequence, int position)
{
    const struct graph *graph = sequence->compiler->spec->graph;
    return (double)unit_output_elements(&graph->units[unit_at(sequence, position)]);
}

/* Segments hold about equal amounts of activations, and whole waves. They run last to first. */
static void add_backward_action(struct sequence *sequence)
{
    const struct chunk_spec *spec = sequence->compiler->spec;
    double share = 0;
    for (int i = 0; spec->segments && i < spec->unit_count; i++)
        share += output_floats(sequence, i) / spec->segments;
    for (int end = spec->unit_count; end > 0;) {
        int begin = spec->segments ? end : 0;
        for (double floats = 0; begin > 0 && floats < share;)
            floats += output_floats(sequence, --begin);
        const struct wave *wave = wave_at(sequence, begin);
        begin = wave ? wave->begin : begin;
        if (spec->segments)
            add_forwards(sequence, begin, end, true);
        add_backwards(sequence, begin, end);
        end = begin;
    }
}

/* Each returns the buffer in which a tensor crosses. */
typedef int crossing_function(const struct compiler *compiler, int tensor);

static int receive_value(const struct compiler *compiler, int tensor)
{
    return compiler->tensors[tensor].value = compiler_add_tensor(compiler, REGION_INBOX, tensor);
}

static int send_value(const struct compiler *compiler, int tensor)
{
    int stored = compiler->tensors[tensor].value;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the forward instructions have added it
    compiler->chunk->program.buffers[stored - 1].region = REGION_STASH;
    return stored;
}

/* The first gradient to arrive becomes the tensor's own. Others are added to it. */
static int receive_gradient(const struct compiler *compiler, int t)
{
    struct tensor_buffers *tensor = &compiler->tensors[t];
    int stored = compiler_add_tensor(compiler, REGION_GRADIENT_IN, t);
    if (tensor->gradient) {
        compiler_add_merge(compiler, t, stored);
    } else {
        tensor->gradient = stored;
        tensor->has_gradient = true;
    }
    return stored;
}

static int send_gradient(const struct compiler *compiler, int tensor)
{
    return compiler->tensors[tensor].gradient =
               compiler_add_tensor(compiler, REGION_GRADIENT_OUT, tensor);
}

/* It lasts as long as the buffer whose values it carries. */
static int add_rounded(const struct compiler *compiler, int buffer)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `buffer` has been added
    struct buffer whole = compiler->chunk->program.buffers[buffer];
    return compiler_add_buffer(compiler, whole.region, round_up(whole.bytes / 2, sizeof(float)));
}

static void add_endpoints(const struct compiler *compiler, struct port port,
                          crossing_function *cross)
{
    struct chunk *chunk = compiler->chunk;
    for (int i = 0; i < port.count; i++) {
        const struct channel *channel = &compiler->spec->wiring->channels[port.channels[i]];
        struct endpoint end = {.channel = port.channels[i],
                               .buffers = NEW(int, channel->tensor_count),
                               .rounded = NEW(int, channel->tensor_count)};
        for (int t = 0; t < channel->tensor_count; t++) {
            bool rounds =
                channel->rounds && compiler->spec->graph->tensors[channel->tensors[t]]->may_round;
            end.buffers[t] = cross(compiler, channel->tensors[t]) - 1;
            end.rounded[t] = rounds ? add_rounded(compiler, end.buffers[t]) - 1 : NO_BUFFER;
        }
        *APPEND(chunk->endpoints, chunk->endpoint_count) = end;
    }
}

static struct sequence sequence_start(const struct compiler *compiler)
{
    const struct chunk_spec *spec = compiler->spec;
    struct sequence sequence = {.compiler = compiler,
                                .final = NEW(bool, spec->graph->unit_count),
                                .unfinished = spec->unit_count,
                                .held = NO_UNIT};
    if (spec->collectives && spec->collectives->chunks[spec->chunk].waves.count) {
        sequence.waves = &spec->collectives->chunks[spec->chunk].waves;
        sequence.forward_sums = NEW(int, sequence.waves->count);
    }
    return sequence;
}

struct chunk chunk_compile(const struct chunk_spec *spec)
{
    struct chunk chunk = {0};
    struct program *program = &chunk.program;
    struct compiler compiler = {.spec = spec,
                                .chunk = &chunk,
                                .tensors = NEW(struct tensor_buffers, spec->graph->tensor_count)};
    struct sequence sequence = sequence_start(&compiler);
    const struct port *inputs = spec->wiring->inputs[spec->chunk];
    const struct port *outputs = spec->wiring->outputs[spec->chunk];

    add_endpoints(&compiler, inputs[0], receive_value);
    add_forwards(&sequence, 0, spec->unit_count, false);
    add_endpoints(&compiler, outputs[0], send_value);

    program->begin[PASS_BACKWARD] = program->instruction_count;
    if (!spec->forward_only) {
        add_endpoints(&compiler, outputs[1], send_gradient);
        add_endpoints(&compiler, inputs[1], receive_gradient);
        add_backward_action(&sequence);
    }

    program->begin[PASS_WEIGHT] = program->instruction_count;
    for (int i = spec->unit_count - 1; spec->split && !spec->forward_only && i >= 0; i--)
        finish_unit(&sequence, spec->units[i]);
    program->begin[PASS_COUNT] = program->instruction_count;

    if (spec->needs)
        packing_place(program);
    free(compiler.tensors);
    free(sequence.forward_sums);
    free(sequence.final);
    return chunk;
}

void chunk_free(struct chunk *chunk)
{
    program_free(&chunk->program);
    for (int e = 0; e < chunk->endpoint_count; e++) {
        free(chunk->endpoints[e].buffers);
        free(chunk->endpoints[e].rounded);
    }
    free(chunk->endpoints);
    *chunk = (struct chunk){0};
}

const struct endpoint *chunk_endpoint(const struct chunk *chunk, int channel)
{
    for (int e = 0; e < chunk->endpoint_count; e++)
        if (chunk->endpoints[e].channel == channel)
            return &chunk->endpoints[e];
    return NULL;
}
