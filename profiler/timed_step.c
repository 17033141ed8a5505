#include "profiler/timed_step.h"

#include "base/numbers.h"
#include "base/process.h"
#include "kernels/threads.h"
#include "profiler/stand_ins.h"
#include "schedule/memory.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

static const double sparse_round_s = 1;

static bool create_engines(struct timed_step *step, struct profile_point point,
                           const struct optimizer *optimizer, struct error *err)
{
    const struct graph *graph = step->graph;
    struct kernel_choice *choices = NEW(struct kernel_choice, graph->kind_count);
    struct engine_setup setup = {.graph = graph,
                                 .units = step->sample->units,
                                 .unit_count = step->sample->unit_count,
                                 .choices = choices,
                                 .sizes = &point.samples,
                                 .size_count = 1,
                                 .threads = point.threads,
                                 .simd = simd_select(0),
                                 .optimizer = *optimizer};
    step->update = optimizer_prepare(optimizer, 0, 0);
    /* Weights that never change stay as tame as they began. */
    step->update.rate = step->update.fresh_rate = step->update.shrink = 0;
    bool ok = true;
    for (bool any = true; ok && any;) {
        any = false;
        for (int kind = 0; kind < graph->kind_count; kind++) {
            const char *op = graph->units[graph->kinds[kind].first_unit].op->name;
            const struct kernel *kernel = kernel_at(op, step->engine_count);
            kernel = kernel && kernel_suits(kernel, graph) ? kernel : NULL;
            any |= kernel != NULL;
            for (int pass = 0; pass < PASS_COUNT; pass++)
                TEXT_SET(choices[kind].name[pass], kernel ? kernel->name : "");
        }
        struct engine *engine = any ? engine_create(&setup, err) : NULL;
        if (engine)
            *APPEND(step->engines, step->engine_count) = engine;
        ok = engine || !any;
    }
    free(choices);
    return ok;
}

bool timed_step_offers(const struct timed_step *step, int engine, int kind, enum pass pass)
{
    const struct kernel *kernel = engine_kernel(step->engines[engine], kind, pass);
    if (!kernel)
        return engine == 0;
    return kernel == kernel_at(kernel->op, engine);
}

/* What no round uses never takes memory. */
static void fill_arena(const struct timed_step *step, size_t weight_floats)
{
    char *regions = step->regions[REGION_WORK];
    char *end = step->is_sparse ? step->regions[REGION_WORK + 1] : (char *)step->filler;
    arena_touch_rest(
        &(struct arena){.base = step->arena.base, .bytes = (size_t)(end - step->arena.base)});
    stand_in_touch(step->filler, step->filler_floats, true);
    stand_in_fill((float *)step->arena.base, weight_floats, -0.05F, 0.05F);
    stand_in_fill((float *)regions, (size_t)(end - regions) / sizeof(float), -1, 1);
    for (int split = 0; step->is_sparse && split < 2; split++)
        stand_in_fill_buffers(step->graph, step->sample->chosen, &step->chunks[split].program,
                              step->regions);
}

/* Engines share the weights and the scratch, and each has caches of its own. */
static bool create_arena(struct timed_step *step, const struct optimizer *optimizer,
                         struct error *err)
{
    const struct sample *sample = step->sample;
    struct weight_memory *memories = NEW(struct weight_memory, step->engine_count);
    size_t bytes = 0;
    size_t scratch_bytes = 0;
    for (int e = 0; e < step->engine_count; e++) {
        size_t size = 0;
        memories[e] = memory_reserve_weights(&size, step->graph, sample->units, sample->unit_count,
                                             engine_needs(step->engines[e]), optimizer);
        scratch_bytes = MAX(scratch_bytes, size - memories[e].scratch);
        bytes = MAX(bytes, memories[e].caches);
        memories[e].caches = arena_reserve(&bytes, memories[e].scratch - memories[e].caches);
    }
    size_t scratch = arena_reserve(&bytes, scratch_bytes);
    size_t offsets[REGION_COUNT];
    for (int r = 0; r < REGION_COUNT; r++)
        offsets[r] = arena_reserve(&bytes, MAX(step->chunks[0].program.region_bytes[r],
                                               step->chunks[1].program.region_bytes[r]));
    size_t filler = arena_reserve(&bytes, step->filler_floats * sizeof(float));

    bool ok = arena_map(&step->arena, bytes, err);
    if (ok) {
        char *base = step->arena.base;
        for (int r = 0; r < REGION_COUNT; r++)
            step->regions[r] = base + offsets[r];
        step->filler = (float *)(base + filler);
        fill_arena(step, memories[0].gradients / sizeof(float));
        for (int e = 0; e < step->engine_count; e++) {
            memories[e].scratch = scratch;
            engine_bind(step->engines[e], base, &memories[e]);
        }
    }
    free(memories);
    return ok;
}

bool timed_step_create(struct timed_step *step, const struct graph *graph,
                       const struct sample *sample, struct profile_point point,
                       const struct optimizer *optimizer, size_t cache_bytes, struct error *err)
{
    *step = (struct timed_step){
        .graph = graph, .sample = sample, .samples = point.samples, .cache_bytes = cache_bytes};
    step->guessed_s = sample_guess_seconds(graph, sample, point.samples) / point.threads;
    step->is_sparse = step->guessed_s > sparse_round_s;
    step->filler_floats = MIN(sample->skipped_bytes, 2 * cache_bytes) / sizeof(float);
    step->timed_counts = NEW(int, graph->kind_count);
    for (int u = 0; u < graph->unit_count; u++)
        step->timed_counts[graph->units[u].kind] += sample->timed[u];
    if (!create_engines(step, point, optimizer, err))
        return false;

    struct kernel_needs *needs = NEW(struct kernel_needs, graph->kind_count);
    for (int e = 0; e < step->engine_count; e++)
        for (int kind = 0; kind < graph->kind_count; kind++)
            kernel_needs_join(&needs[kind], &engine_needs(step->engines[e])[kind]);
    struct wiring wiring = wiring_find(graph, sample->chunk_of, 2);
    for (int split = 0; split < 2; split++)
        step->chunks[split] = chunk_compile(&(struct chunk_spec){.graph = graph,
                                                                 .wiring = &wiring,
                                                                 .chunk = 0,
                                                                 .units = sample->units,
                                                                 .unit_count = sample->unit_count,
                                                                 .samples = point.samples,
                                                                 .split = split,
                                                                 .segments = 0,
                                                                 .needs = needs});
    wiring_free(&wiring);
    free(needs);
    return create_arena(step, optimizer, err);
}

void timed_step_destroy(struct timed_step *step)
{
    for (int e = 0; e < step->engine_count; e++)
        engine_destroy(step->engines[e]);
    free(step->engines);
    free(step->timed_counts);
    chunk_free(&step->chunks[0]);
    chunk_free(&step->chunks[1]);
    arena_destroy(&step->arena);
    *step = (struct timed_step){0};
}

/* A forward pass leaves the caches full of lines to write back. The other passes mostly read. */
static void evict(const struct timed_step *step, bool dirty)
{
    stand_in_touch(step->filler, step->filler_floats, dirty);
}

struct round {
    struct timed_step *step;
    const int (*picks)[PHASE_COUNT];
    struct reading (*readings)[PHASE_COUNT];
    bool is_sparse;
    double mark_s;
    struct probe *probe;
    double probed_s;                 /* when it last ran */
    struct series probes_s, spans_s; /* its times, and the spans of work before them */
};

/* Seldom enough that few units find their operands evicted by it. */
static void probe_if_due(struct round *round, bool last)
{
    const double interval_s = 5e-3;
    const double share = 0.05;
    double since_s = process_now_s() - round->probed_s;
    if (since_s < interval_s && !last)
        return;
    series_add(&round->probes_s, probe_measure(round->probe, share * since_s));
    series_add(&round->spans_s, since_s);
    round->probed_s = process_now_s();
}

static int pick_for(const struct round *round, int unit, int phase)
{
    if (round->is_sparse && !round->step->sample->chosen[unit])
        return NO_PICK;
    return round->picks[round->step->graph->units[unit].kind][phase];
}

static bool takes_part(const struct round *round, int unit)
{
    bool any = false;
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        any |= pick_for(round, unit, pass) != NO_PICK;
    return any;
}

/* Inputs and what a forward pass saves may be indices, which must be real. */
static bool runs_when_sparse(const struct round *round, const struct instruction *instruction)
{
    int u = instruction->unit;
    return instruction->type == INSTRUCTION_KERNEL &&
           (pick_for(round, u, instruction->pass) != NO_PICK ||
            (instruction->pass == PASS_FORWARD &&
             (round->step->graph->units[u].op->is_input ||
              (instruction->saved != NO_BUFFER && takes_part(round, u)))));
}

static struct engine *engine_for(const struct round *round, int unit, int phase)
{
    return round->step->engines[MAX(pick_for(round, unit, phase), 0)];
}

static struct reading *reading_for(const struct round *round, int unit, int phase)
{
    return &round->readings[round->step->graph->units[unit].kind][phase];
}

/* The unit's share of the time since the last lap. */
static double lap(struct round *round, int unit)
{
    const struct timed_step *step = round->step;
    double since_s = round->mark_s;
    round->mark_s = process_now_s();
    if (!step->sample->timed[unit])
        return 0;
    int count = round->is_sparse ? 1 : step->timed_counts[step->graph->units[unit].kind];
    return (round->mark_s - since_s) / count;
}

/* The pass again, as a step's only one, with all of the unit's update. Returns its reading. */
static double run_joined(struct round *round, const struct program *program,
                         const struct instruction *instruction, struct batch batch)
{
    struct timed_step *step = round->step;
    int u = instruction->unit;
    struct engine *engine = engine_for(round, u, PASS_WEIGHT);
    struct trained trained = engine_trained(engine, u, 0);
    struct joined_update joined = optimizer_join(&trained, step->update, 1);
    batch.is_first = true;
    batch.joined = &joined;
    double start_s = round->mark_s;
    engine_penalty(engine, u);
    engine_run(engine, program, instruction, step->regions, &batch);
    engine_update_rest(engine, u, &step->update, 1);
    double seconds = lap(round, u);
    step->repeated_s += round->mark_s - start_s;
    return seconds;
}

static void run_action(struct round *round, const struct program *program, enum pass action)
{
    struct timed_step *step = round->step;
    struct totals totals = {0};
    struct batch batch = {.first = 0,
                          .samples = step->samples,
                          .global_samples = step->samples,
                          .training = true,
                          .exchange = {.fetch = stand_in_fetch},
                          .totals = &totals};
    evict(step, action == PASS_FORWARD);
    for (int s = program->begin[action]; s < program->begin[action + 1]; s++) {
        const struct instruction *instruction = &program->instructions[s];
        if (round->is_sparse && !runs_when_sparse(round, instruction))
            continue;
        struct engine *engine = engine_for(round, instruction->unit, instruction->pass);
        struct reading *reading = reading_for(round, instruction->unit, instruction->pass);
        probe_if_due(round, false);
        if (round->is_sparse && action != PASS_WEIGHT)
            stand_in_produce(step->graph, program, instruction, step->regions, step->cache_bytes);
        round->mark_s = process_now_s();
        engine_run(engine, program, instruction, step->regions, &batch);
        double pass_s = lap(round, instruction->unit);
        reading->seconds += pass_s;
        if (instruction->pass == PASS_WEIGHT) {
            engine_accumulate(engine, instruction->unit, step->samples);
            reading->accumulate_s += lap(round, instruction->unit);
            /* As in a step's last micro-batch, which collects gradients while they are warm. */
            engine_refresh(engine, instruction->unit, PASS_WEIGHT);
            reading->each_step_s += lap(round, instruction->unit);
        }
        int kind = step->graph->units[instruction->unit].kind;
        if (instruction->type == INSTRUCTION_KERNEL &&
            engine_traits(engine, kind, instruction->pass)->updates)
            reading->each_step_s +=
                fmax(run_joined(round, program, instruction, batch), pass_s) - pass_s;
    }
}

static void run_update(struct round *round)
{
    const struct sample *sample = round->step->sample;
    evict(round->step, true);
    round->mark_s = process_now_s();
    for (int i = 0; i < sample->unit_count; i++) {
        int u = sample->units[i];
        if (!takes_part(round, u))
            continue;
        struct engine *engine = round->step->engines[0];
        engine_penalty(engine, u);
        engine_complete(engine, u, 1);
        engine_update(engine, u, &round->step->update);
        /* Training deals small units out to the threads. */
        bool is_small = !threads_pay_off(graph_unit_weight_floats(round->step->graph, u));
        reading_for(round, u, PHASE_UPDATE)->seconds +=
            lap(round, u) / (is_small ? omp_get_max_threads() : 1);
        /* Training refreshes no frozen unit, but there is no other moment to prepare one. */
        bool frozen = round->step->graph->units[u].frozen;
        for (enum pass pass = PASS_FORWARD; pass <= PASS_BACKWARD; pass++) {
            engine_refresh(engine_for(round, u, pass), u, pass);
            reading_for(round, u, pass)->each_step_s += lap(round, u) * !frozen;
        }
    }
}

double timed_step_run(struct timed_step *step, struct probe *probe, const int (*picks)[PHASE_COUNT],
                      enum round_type type, struct reading (*readings)[PHASE_COUNT])
{
    bool split = type == ROUND_SPLIT;
    struct round round = {.step = step,
                          .picks = picks,
                          .readings = readings,
                          .is_sparse = step->is_sparse || type == ROUND_TRIAL,
                          .probe = probe,
                          .probed_s = process_now_s()};
    memset(readings, 0, (size_t)step->graph->kind_count * sizeof *readings);
    step->repeated_s = 0;
    run_update(&round);
    for (enum pass action = 0; action < (split ? PASS_COUNT : PASS_WEIGHT); action++)
        run_action(&round, &step->chunks[split].program, action);
    probe_if_due(&round, true);
    double probe_s = probe_mean(round.probes_s.values, round.spans_s.values, round.probes_s.count);
    free(round.probes_s.values);
    free(round.spans_s.values);
    return probe_s;
}
