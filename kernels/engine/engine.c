#include "graph/joint.h"
#include "kernels/engine/private.h"

#include "base/numbers.h"
#include "kernels/element/loops.h"
#include "kernels/layout.h"
#include "kernels/onednn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct instance *instances_of(const struct engine *engine, int kind, enum pass pass)
{
    size_t row = (size_t)kind * PASS_COUNT + pass;
    return &engine->instances[row * (size_t)engine->setup.size_count];
}

static struct instance *largest_of(const struct engine *engine, int kind, enum pass pass)
{
    return &instances_of(engine, kind, pass)[engine->setup.size_count - 1];
}

static const struct instance *instance_for(const struct engine *engine, int kind, enum pass pass,
                                           int samples)
{
    int size = 0;
    while (size + 1 < engine->setup.size_count && engine->setup.sizes[size] != samples)
        size++;
    return &instances_of(engine, kind, pass)[size];
}

/* A joint kernel takes the weight pass if and only if it has the backward pass. */
static bool may_follow(const struct kernel *backward, const struct kernel *kernel)
{
    return kernel == backward || !((kernel && kernel_is_joint(kernel->name)) ||
                                   (backward && kernel_is_joint(backward->name)));
}

static bool create_sizes(struct engine *engine, const struct unit *unit, enum pass pass,
                         const struct kernel *kernel, bool allows_reference)
{
    const struct engine_setup *setup = &engine->setup;
    struct instance *row = instances_of(engine, unit->kind, pass);
    struct instance *largest = largest_of(engine, unit->kind, pass);
    struct kernel_spec spec = {.graph = setup->graph,
                               .unit = unit,
                               .pass = pass,
                               .threads = setup->threads,
                               .simd = setup->simd};
    bool ok =
        pass != PASS_WEIGHT || may_follow(engine_kernel(engine, unit->kind, PASS_BACKWARD), kernel);
    for (int size = setup->size_count - 1; ok && size >= 0; size--) {
        spec.samples = setup->sizes[size];
        ok = instance_create(&row[size], kernel, &spec) &&
             (allows_reference || strncmp(largest->traits.implementation, "ref", 3) != 0);
        spec.largest = largest->state;
    }
    for (int size = 0; !ok && size < setup->size_count; size++)
        instance_destroy(&row[size]);
    return ok;
}

static bool create_pass(struct engine *engine, const struct unit *unit, enum pass pass)
{
    const char *op = unit->op->name;
    if (!instance_has_work(engine->setup.graph, unit, pass) ||
        (engine->setup.forward_only && pass != PASS_FORWARD))
        return create_sizes(engine, unit, pass, NULL, true);
    const struct kernel *chosen = kernel_find(op, engine->setup.choices[unit->kind].name[pass]);
    if (chosen && create_sizes(engine, unit, pass, chosen, false))
        return true;
    for (int last_resort = 0; last_resort < 2; last_resort++)
        for (int i = 0; kernel_at(op, i); i++)
            if (create_sizes(engine, unit, pass, kernel_at(op, i), last_resort))
                return true;
    return false;
}

static bool create_kind(struct engine *engine, int u, struct error *err)
{
    const struct graph *graph = engine->setup.graph;
    const struct unit *unit = &graph->units[u];
    struct kernel_needs *needs = &engine->needs[unit->kind];
    for (enum pass pass = 0; pass < PASS_COUNT; pass++) {
        if (!create_pass(engine, unit, pass))
            return error_failed(err, "layer '%s': no kernel computes the %s pass of %s",
                                graph_unit_name(graph, u), pass_names[pass],
                                graph->kinds[unit->kind].signature);
        for (int size = 0; size < engine->setup.size_count; size++) {
            struct kernel_needs own = instances_of(engine, unit->kind, pass)[size].traits.needs;
            if (size + 1 < engine->setup.size_count)
                own.cache_bytes = 0;
            kernel_needs_join(needs, &own);
        }
    }
    return true;
}

/* Frozen weights follow all those that train. */
static void place_units(struct engine *engine)
{
    const struct engine_setup *setup = &engine->setup;
    const struct graph *graph = setup->graph;
    struct unit_offsets next = {0};
    for (int i = 0; i < setup->unit_count; i++)
        next.weight_offset += graph_unit_gradient_floats(graph, setup->units[i]);
    for (int i = 0; i < setup->unit_count; i++) {
        int u = setup->units[i];
        engine->placements[u] = next;
        if (unit_trains(&graph->units[u]))
            engine->placements[u].weight_offset = next.gradient_offset;
        else
            next.weight_offset += graph_unit_weight_floats(graph, u);
        next.gradient_offset += graph_unit_gradient_floats(graph, u);
        next.cache_offset += engine->needs[graph->units[u].kind].cache_bytes;
    }
}

struct engine *engine_create(const struct engine_setup *setup, struct error *err)
{
    const struct graph *graph = setup->graph;
    struct engine *engine = NEW(struct engine, 1);
    engine->setup = *setup;
    engine->setup.units = COPY(setup->units, setup->unit_count);
    engine->setup.sizes = COPY(setup->sizes, setup->size_count);
    engine->instances = NEW(struct instance, graph->kind_count * PASS_COUNT * setup->size_count);
    engine->needs = NEW(struct kernel_needs, graph->kind_count);
    engine->placements = NEW(struct unit_offsets, graph->unit_count);

    for (int i = 0; i < setup->unit_count; i++) {
        int u = setup->units[i];
        int kind = graph->units[u].kind;
        if (!engine_kernel(engine, kind, PASS_FORWARD) && !create_kind(engine, u, err)) {
            engine_destroy(engine);
            return NULL;
        }
    }
    place_units(engine);
    return engine;
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;
    int count = engine->setup.graph->kind_count * PASS_COUNT * engine->setup.size_count;
    for (int i = 0; i < count; i++)
        instance_destroy(&engine->instances[i]);
    free((void *)engine->setup.units);
    free((void *)engine->setup.sizes);
    free(engine->instances);
    free(engine->needs);
    free(engine->placements);
    free(engine);
}

const struct kernel_needs *engine_needs(const struct engine *engine)
{
    return engine->needs;
}

const struct kernel *engine_kernel(const struct engine *engine, int kind, enum pass pass)
{
    return largest_of(engine, kind, pass)->kernel;
}

const struct kernel_traits *engine_traits(const struct engine *engine, int kind, enum pass pass)
{
    return &largest_of(engine, kind, pass)->traits;
}

void engine_bind(struct engine *engine, char *base, const struct weight_memory *memory)
{
    engine->base = base;
    engine->memory = *memory;
}

/* The parts of a call that do not depend on the micro-batch. */
static struct kernel_call call_for(const struct engine *engine, int u, enum pass pass)
{
    const struct graph *graph = engine->setup.graph;
    struct kernel_call call = {
        .graph = graph, .unit = &graph->units[u], .simd = engine->setup.simd};
    for (int w = 0; w < call.unit->weight_count; w++) {
        struct parameter parameter = engine_parameter(engine, u, w);
        call.weights[w] = parameter.values;
        call.gradients[w] = parameter.gradient;
    }
    call.cache = engine_cache(engine, u, pass);
    call.scratch = engine->base + engine->memory.scratch;
    return call;
}

/* A kernel divides the ranks' sums by its own slab's rows, so each term is scaled to that. */
static void weigh_slab(const struct kernel_call *call)
{
    const struct statistics *statistics = &call->unit->statistics;
    int groups =
        divide_up(call->batch->before + call->samples, graph_unit_group(call->graph, call->unit));
    double *sums = call->shared;
    for (size_t i = 0; i < statistics->sums * (size_t)groups; i++)
        sums[i] *= statistics->slab_share;
}

static void convert(const struct engine *engine, const struct program *program,
                    const struct instruction *instruction, char *const regions[REGION_COUNT],
                    int samples)
{
    const struct simd *simd = engine->setup.simd;
    const struct shape *shape = graph_shape(engine->setup.graph, instruction->tensor);
    const struct operand *operands = &program->operands[instruction->first_operand];
    bool widens = instruction->type == INSTRUCTION_WIDEN;
    simd->element->conversion(&(struct conversion_call){
        .widens = widens,
        .values = program_address(program, operands[!widens].value, regions),
        .words = program_address(program, operands[widens].value, regions),
        .count = (size_t)samples * shape_elements(shape),
        .centres = program_address(program, instruction->saved, regions),
        .channels = (size_t)shape_channels(shape),
        .run = layout_is_blocked(shape, simd->lanes) ? shape_pixels(shape) : 1});
}

void engine_run(struct engine *engine, const struct program *program,
                const struct instruction *instruction, char *const regions[REGION_COUNT],
                const struct batch *batch)
{
    const struct graph *graph = engine->setup.graph;
    const struct operand *operand = &program->operands[instruction->first_operand];
    if (instruction->type == INSTRUCTION_MERGE) {
        simd_store_or_add(
            engine->setup.simd, program_address(program, operand[0].gradient, regions),
            program_address(program, operand[1].gradient, regions), true,
            (size_t)batch->samples * shape_elements(graph_shape(graph, instruction->tensor)));
        return;
    }
    if (instruction->type != INSTRUCTION_KERNEL) {
        if (batch->training)
            convert(engine, program, instruction, regions, batch->samples);
        return;
    }
    const struct unit *unit = &graph->units[instruction->unit];
    struct kernel_output out[OP_MAX_OUTPUTS];
    struct kernel_input in[unit->input_count + 1];
    for (int i = 0; i < unit->output_count; i++, operand++)
        out[i] = (struct kernel_output){.shape = &unit->outputs[i].shape,
                                        .y = program_address(program, operand->value, regions),
                                        .dy = program_address(program, operand->gradient, regions)};
    for (int i = 0; i < unit_operand_count(unit); i++)
        in[i] = (struct kernel_input){.shape = graph_shape(graph, unit_operand(unit, i)),
                                      .x = program_address(program, operand[i].value, regions),
                                      .dx = program_address(program, operand[i].gradient, regions),
                                      .adds = operand[i].adds};
    struct kernel_call call = call_for(engine, instruction->unit, instruction->pass);
    call.batch = batch;
    call.samples = batch->samples;
    call.replay = instruction->replay;
    call.part = instruction->part;
    if (call.part != PART_WHOLE) {
        call.shared = (char *)program_address(program, instruction->shared, regions) +
                      instruction->shared_offset;
        call.shared_bytes = program->buffers[instruction->shared].bytes;
    }
    call.in = in;
    call.out = out;
    call.saved = program_address(program, instruction->saved, regions);
    if (unit->epilogue.residual != NO_TENSOR)
        call.residual = program_address(program, operand[unit->input_count].value, regions);
    instance_run(instance_for(engine, unit->kind, instruction->pass, batch->samples), &call);
    if (call.part == PART_BEFORE && unit->statistics.slab_share > 0)
        weigh_slab(&call);
}

void engine_accumulate(struct engine *engine, int unit, int samples)
{
    const struct instance *instance =
        instance_for(engine, engine->setup.graph->units[unit].kind, PASS_WEIGHT, samples);
    if (instance->kernel->accumulate) {
        struct kernel_call call = call_for(engine, unit, PASS_WEIGHT);
        instance->kernel->accumulate(instance->state, &call);
    }
}

void engine_refresh(struct engine *engine, int unit, enum pass pass)
{
    const struct instance *instance =
        largest_of(engine, engine->setup.graph->units[unit].kind, pass);
    if (instance->kernel && instance->kernel->each_step[pass]) {
        struct kernel_call call = call_for(engine, unit, pass);
        instance->kernel->each_step[pass](instance->state, &call);
    }
}

struct phrase engine_onednn_version(void)
{
    const dnnl_version_t *version = dnnl_version();
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%d.%d.%d", version->major, version->minor,
             version->patch);
    return phrase;
}
