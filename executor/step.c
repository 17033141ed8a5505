#include "executor/step.h"

#include "base/activity.h"
#include "base/numbers.h"
#include "base/process.h"
#include "executor/update.h"
#include "kernels/bf16.h"

#include <string.h>

struct stepper {
    struct stage *stage;
    const struct step_spec *spec;
    struct step_sums sums;
};

static struct span span_of(const struct stepper *stepper, int micro)
{
    const struct stage *stage = stepper->stage;
    return layout_span(&stage->execution.plan->layout, stepper->spec->samples, stage->group_size,
                       stage->replica, micro);
}

static const struct placed_chunk *locate(const struct stage *stage, const struct action *action,
                                         char *regions[REGION_COUNT])
{
    const struct placed_chunk *placed = memory_chunk(&stage->memory, action->chunk);
    for (int region = 0; region < REGION_COUNT; region++)
        regions[region] = stage->arena.base + placed->offsets[action->micro][region];
    return placed;
}

static void start_on(const struct stage *stage, int index, void *values)
{
    struct collective_call call = stage_collective(stage, index);
    call.values = values;
    collective_start(stage->queue, index, call);
}

static void start_collective(struct stepper *stepper, int index)
{
    const struct stage *stage = stepper->stage;
    const struct collective *collective = &stage->tables.collectives.items[index];
    start_on(stage, index, sums_prepare(stage, stepper->spec, collective, &stepper->sums));
}

static void wait_collective(const struct stage *stage, int index)
{
    const struct collective *collective = &stage->tables.collectives.items[index];
    ACTIVITY(purpose_names[collective->purpose]);
    collective_wait(stage->queue, index);
    sums_deliver(stage, collective);
}

static void reduce(const struct stage *stage)
{
    for (int c = 0; c < stage->memory.chunk_count; c++) {
        const struct chunk_collectives *own =
            &stage->tables.collectives.chunks[stage->memory.chunks[c].index];
        for (int i = 0; i < own->count; i++)
            wait_collective(stage, own->first + i);
    }
    sums_average_statistics(stage);
}

/* Shards leave for the other replicas as soon as they have moved, while they are in cache. */
static void update(struct stepper *stepper)
{
    const struct stage *stage = stepper->stage;
    if (!update_is_due(&stepper->sums))
        return;
    struct update update = update_prepare(stage, stepper->spec);
    if (!stage->execution.plan->layout.sharded)
        update_units(stage, stepper->spec, &stepper->sums, &update);
    for (int c = 0, next = 0; c < stage->tables.collectives.count; c++)
        if (collectives_is_gather_of(&stage->tables.collectives, c, stage->partition)) {
            update_shards(stage, stepper->spec, &stepper->sums, &update, c, &next);
            start_collective(stepper, c);
            collective_poll(stage->queue);
        }
}

static void gather(const struct stepper *stepper)
{
    const struct stage *stage = stepper->stage;
    if (!update_is_due(&stepper->sums))
        return;
    for (int c = 0; c < stage->tables.collectives.count; c++)
        if (collectives_is_gather_of(&stage->tables.collectives, c, stage->partition))
            wait_collective(stage, c);
    update_finish_shards(stage);
}

static void run_once_a_step(struct stepper *stepper, const struct instruction *instruction)
{
    if (instruction->type == INSTRUCTION_COLLECT)
        engine_refresh(stepper->stage->engine, instruction->unit, PASS_WEIGHT);
    else if (instruction->type == INSTRUCTION_START)
        start_collective(stepper, instruction->collective);
    else
        wait_collective(stepper->stage, instruction->collective);
}

/* A replica with no samples takes part with zeros, unless its whole pool is empty. */
static void run_repeated(const struct stage *stage, const struct program *program,
                         const struct instruction *instruction, char *const regions[REGION_COUNT],
                         const struct batch *batch)
{
    bool always = stage->tables.collectives.items[instruction->collective].always;
    if (!(batch->training || always) || batch->before + batch->samples + batch->after == 0)
        return;
    void *values = program_address(program, instruction->shared, regions);
    if (instruction->type == INSTRUCTION_CLEAR)
        memset(values, 0, program->buffers[instruction->shared].bytes);
    else if (instruction->type == INSTRUCTION_START)
        start_on(stage, instruction->collective, values);
    else
        wait_collective(stage, instruction->collective);
}

static struct batch batch_of(struct stepper *stepper, int micro)
{
    const struct stage *stage = stepper->stage;
    struct span span = span_of(stepper, micro);
    struct span pool = layout_pool(&stage->execution.plan->layout, stepper->spec->samples,
                                   stage->group_size, stage->replica, micro);
    return (struct batch){.first = span.first,
                          .samples = span.samples,
                          .before = span.first - pool.first,
                          .after = pool.first + pool.samples - span.first - span.samples,
                          .global_samples = stepper->spec->samples,
                          .split = stage->split,
                          .training = stepper->spec->training,
                          .seed = stage->execution.seed,
                          .step = stepper->spec->training ? stepper->spec->step
                                                          : (int64_t)~stage->inferences,
                          .exchange = stepper->spec->exchange,
                          .totals = &stepper->sums.own,
                          .output_losses = stage->split ? NULL : stage->totals + TOTAL_COUNT,
                          .is_first = micro == 0};
}

static bool has_work(const struct stage *stage, const struct instruction *instruction,
                     const struct batch *batch)
{
    const struct unit *unit = &stage->execution.graph->units[instruction->unit];
    return instruction_computes(instruction) && batch->samples &&
           (instruction->part != PART_BEFORE || batch->training || !unit_uses_groups(unit) ||
            unit->statistics.always);
}

static void run_weight_pass(const struct stepper *stepper, const struct program *program,
                            const struct instruction *instruction,
                            char *const regions[REGION_COUNT], struct batch batch, bool is_last)
{
    const struct stage *stage = stepper->stage;
    struct joined_update joined;
    if (is_last && update_is_joined(stage, stepper->spec, &stepper->sums, instruction->unit)) {
        joined = update_join(stage, stepper->spec, &stepper->sums, instruction->unit);
        batch.joined = &joined;
    }
    engine_run(stage->engine, program, instruction, regions, &batch);
    engine_accumulate(stage->engine, instruction->unit, batch.samples);
}

static void compute(struct stepper *stepper, const struct action *action)
{
    struct stage *stage = stepper->stage;
    char *regions[REGION_COUNT];
    const struct program *program = &locate(stage, action, regions)->chunk.program;
    struct batch batch = batch_of(stepper, action->micro);
    bool is_last = action->micro == stage->execution.plan->layout.micro_batches - 1;

    enum pass pass = action_pass(action);
    for (int i = program->begin[pass]; i < program->begin[pass + 1]; i++) {
        const struct instruction *instruction = &program->instructions[i];
        if (instruction->repeats)
            run_repeated(stage, program, instruction, regions, &batch);
        else if (!instruction_computes(instruction) && is_last)
            run_once_a_step(stepper, instruction);
        bool is_weight_pass =
            instruction->type == INSTRUCTION_KERNEL && instruction->pass == PASS_WEIGHT;
        if (is_weight_pass && batch.is_first && !batch.samples)
            engine_skip_first(stage->engine, instruction->unit);
        if (!has_work(stage, instruction, &batch))
            continue;
        transfers_poll(stage->transfers);
        collective_poll(stage->queue);
        activity_note((struct activity){.name = action_names[action->type],
                                        .chunk = action->chunk,
                                        .micro = action->micro,
                                        .peer = -1});
        if (is_weight_pass)
            run_weight_pass(stepper, program, instruction, regions, batch, is_last);
        else
            engine_run(stage->engine, program, instruction, regions, &batch);
    }
}

/* One tensor of a message. */
struct payload {
    int slot, peer;
    float *values;
    float *rounded; /* or NULL, where the values travel as they are */
    size_t floats;
};

static void transfer(const struct stage *stage, const struct action *action, struct payload payload)
{
    float *words = payload.rounded ? payload.rounded : payload.values;
    size_t count = payload.rounded ? bf16_words(payload.floats) : payload.floats;
    if (payload.rounded && action->type == ACTION_SEND)
        bf16_best_loops(stage->simd)->narrow(payload.values, payload.floats, payload.rounded);
    if (action->type == ACTION_POST_RECEIVE)
        transfers_receive(stage->transfers, payload.slot, payload.peer, action->channel, words,
                          count);
    else if (action->type == ACTION_SEND)
        transfers_send(stage->transfers, payload.slot, payload.peer, action->channel, words, count);
    else
        while (!transfers_test(stage->transfers, payload.slot))
            collective_poll(stage->queue);
    if (payload.rounded && action->type == ACTION_WAIT_RECEIVE)
        bf16_best_loops(stage->simd)->widen(payload.rounded, payload.floats, payload.values);
}

static void communicate(const struct stepper *stepper, const struct action *action)
{
    const struct stage *stage = stepper->stage;
    const struct plan *plan = stage->execution.plan;
    const struct channel *channel = &stage->tables.wiring.channels[action->channel];
    char *regions[REGION_COUNT];
    const struct chunk *chunk = &locate(stage, action, regions)->chunk;
    const struct endpoint *end = chunk_endpoint(chunk, action->channel);
    int other = action->chunk == channel->from ? channel->to : channel->from;
    int peer = layout_rank(&plan->layout, plan->schedule.partition_of[other], stage->member);
    size_t samples = (size_t)span_of(stepper, action->micro).samples;

    activity_note((struct activity){.name = action_names[action->type],
                                    .chunk = action->chunk,
                                    .micro = action->micro,
                                    .peer = peer});
    for (int t = 0; samples && t < channel->tensor_count; t++) {
        const struct shape *shape = graph_shape(stage->execution.graph, channel->tensors[t]);
        transfer(
            stage, action,
            (struct payload){.slot = stage_slot(stage, action) + t,
                             .peer = peer,
                             .values = program_address(&chunk->program, end->buffers[t], regions),
                             .rounded = program_address(&chunk->program, end->rounded[t], regions),
                             .floats = samples * shape_elements(shape)});
    }
}

static bool evaluates(const struct stage *stage, const struct action *action)
{
    if (action_is_collective(action))
        return stage->tables.collectives.items[action->collective].purpose == PURPOSE_TOTALS;
    if (action_communicates(action))
        return !stage->tables.wiring.channels[action->channel].gradients;
    return action->type == ACTION_FORWARD;
}

static void run_action(struct stepper *stepper, const struct action *action)
{
    ACTIVITY(action_names[action->type]);
    if (action_computes(action))
        compute(stepper, action);
    else if (action_communicates(action))
        communicate(stepper, action);
    else if (action->type == ACTION_START_COLLECTIVE)
        start_collective(stepper, action->collective);
    else if (action->type == ACTION_WAIT_COLLECTIVE)
        wait_collective(stepper->stage, action->collective);
    else if (action->type == ACTION_REDUCE)
        reduce(stepper->stage);
    else if (action->type == ACTION_UPDATE)
        update(stepper);
    else
        gather(stepper);
}

struct step_result step_run(struct stage *stage, const struct step_spec *spec)
{
    struct stepper stepper = {.stage = stage, .spec = spec, .sums = sums_start(stage)};
    /* Each batch draws other random numbers, and in every epoch. */
    stage->inferences = spec->training ? (uint64_t)(spec->step + 1) << 32 : stage->inferences + 1;
    bool traced =
        spec->training && (spec->samples == stage->execution.recipe->batch || spec->step == 0);
    double origin_s = process_now_s();
    for (int i = 0; i < stage->actions.count; i++) {
        struct action *action = &stage->actions.actions[i];
        if (!spec->training && !evaluates(stage, action))
            continue;
        double start_s = process_now_s();
        run_action(&stepper, action);
        if (traced) {
            action->start_s = start_s - origin_s;
            action->end_s = process_now_s() - origin_s;
        }
    }
    return sums_result(stage, spec, &stepper.sums);
}
