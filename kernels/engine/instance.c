#include "kernels/engine/instance.h"

#include "base/arena.h"
#include "kernels/element/loops.h"
#include "kernels/layout.h"

#include <string.h>

bool instance_has_work(const struct graph *graph, const struct unit *unit, enum pass pass)
{
    if (pass != PASS_BACKWARD)
        return pass == PASS_FORWARD || unit_has_weight_pass(unit);
    bool wanted = unit_trains(unit) && !unit->op->has_weight_pass;
    for (int i = 0; i < unit->input_count; i++)
        wanted |= graph->tensors[unit->inputs[i]]->needs_gradient;
    return wanted && !unit_stops_gradient(unit);
}

static bool converts(const struct instance *instance, const struct tensor *tensor, int lanes)
{
    return instance->traits.plain && tensor->layout != LAYOUT_PLAIN &&
           layout_differs_from_plain(&tensor->shape, lanes);
}

/* Of the unit's inputs or outputs, those that the kernel sees. */
static int seen(const struct instance *instance, int count)
{
    return instance->stages.present ? 1 : count;
}

/* Room for every copy that instance_run may make. */
static void reserve_staging(struct instance *instance, const struct kernel_spec *spec)
{
    const struct unit *unit = spec->unit;
    bool backward = spec->pass == PASS_BACKWARD;
    size_t *scratch = &instance->traits.needs.scratch_bytes;
    size_t staging = 0;
    int inputs = seen(instance, unit->input_count);
    for (int i = 0; i < inputs + seen(instance, unit->output_count); i++) {
        bool is_input = i < inputs;
        const struct tensor *tensor =
            is_input ? spec->graph->tensors[unit->inputs[i]] : &unit->outputs[i - inputs];
        int copies = converts(instance, tensor, spec->simd->lanes) * (backward ? 2 : 1);
        copies += is_input && backward && (tensor->needs_gradient || instance->stages.present) &&
                  (copies || !instance->traits.accumulates);
        while (copies--)
            arena_reserve(&staging, tensor_bytes(tensor, spec->samples));
    }
    size_t total = 0;
    arena_reserve(&total, *scratch);
    instance->staging_offset = arena_reserve(&total, staging);
    *scratch = total;
}

/* No dense kernel applies one, or saves anything. */
static bool has_activation(const struct unit *unit)
{
    return *unit->epilogue.activation.function && unit_is(unit, "dense");
}

/* In place on y, or on dy. */
static void activate(const struct instance *instance, const struct kernel_call *call)
{
    bool forward = instance->pass == PASS_FORWARD;
    call->simd->element->activation(
        &(struct activation_call){.activation = instance->activation,
                                  .x = call->out->y,
                                  .dy = forward ? NULL : call->out->dy,
                                  .result = forward ? call->out->y : call->out->dy,
                                  .count = kernel_floats(call),
                                  .slopes = call->unit->needs_gradient ? call->saved : NULL});
}

bool instance_create(struct instance *instance, const struct kernel *kernel,
                     const struct kernel_spec *spec)
{
    *instance = (struct instance){.kernel = kernel,
                                  .pass = spec->pass,
                                  .activation = activation_of(&spec->unit->epilogue.activation)};
    if (!kernel) {
        instance->stages = staged_plan_make(spec, &(struct kernel_traits){0});
        return true;
    }
    struct kernel_spec own = *spec;
    own.precision = kernel->precision;
    if (!kernel_suits(kernel, spec->graph) || !kernel->run[spec->pass] ||
        !kernel->create(&own, &instance->traits, &instance->state)) {
        instance_destroy(instance);
        return false;
    }
    instance->stages = staged_plan_make(spec, &instance->traits);
    if (has_activation(spec->unit) && spec->unit->needs_gradient)
        instance->traits.needs.saved_bytes = tensor_bytes(spec->unit->outputs, spec->samples);
    reserve_staging(instance, spec);
    return true;
}

void instance_destroy(struct instance *instance)
{
    if (instance->state)
        instance->kernel->destroy(instance->state);
    *instance = (struct instance){0};
}

/* Hands out copies from the staging area during one call. */
struct staging {
    const struct instance *instance;
    const struct kernel_call *call;
    size_t used;
};

static float *stage_take(struct staging *stage, const struct tensor *tensor)
{
    size_t offset = arena_reserve(&stage->used, tensor_bytes(tensor, stage->call->samples));
    return (float *)((char *)stage->call->scratch + stage->instance->staging_offset + offset);
}

static bool stage_converts(const struct staging *stage, const struct tensor *tensor)
{
    return converts(stage->instance, tensor, stage->call->simd->lanes);
}

/* Values that the kernel reads, as it wants them. */
static float *stage_in(struct staging *stage, const struct tensor *tensor, float *values)
{
    if (!values || !stage_converts(stage, tensor))
        return values;
    float *plain = stage_take(stage, tensor);
    layout_to_plain(&tensor->shape, stage->call->simd->lanes, stage->call->samples, values, plain);
    return plain;
}

/* Moves a result from where the kernel wrote it to where it belongs. */
static void stage_out(struct staging *stage, const struct tensor *tensor, float *written, float *to,
                      bool adds)
{
    const struct kernel_call *call = stage->call;
    if (written == to)
        return;
    if (stage_converts(stage, tensor)) {
        float *native = adds ? stage_take(stage, tensor) : to;
        layout_from_plain(&tensor->shape, call->simd->lanes, call->samples, written, native);
        written = native;
    }
    if (written != to)
        simd_store_or_add(call->simd, to, written, adds,
                          (size_t)call->samples * shape_elements(&tensor->shape));
}

static struct kernel_input stage_input(struct staging *stage, int index)
{
    const struct tensor *tensor = stage->call->graph->tensors[stage->call->unit->inputs[index]];
    struct kernel_input in = stage->call->in[index];
    in.x = stage_in(stage, tensor, in.x);
    bool diverts = in.adds && !stage->instance->traits.accumulates;
    if (in.dx && (diverts || stage_converts(stage, tensor))) {
        in.dx = stage_take(stage, tensor);
        in.adds = false;
    }
    return in;
}

static struct kernel_output stage_output(struct staging *stage, int index)
{
    const struct unit *unit = stage->call->unit;
    const struct tensor *tensor = &unit->outputs[index];
    bool forward = stage->instance->pass == PASS_FORWARD;
    struct kernel_output out = stage->call->out[index];
    out.dy = stage_in(stage, tensor, out.dy);
    if (forward && out.y && stage_converts(stage, tensor))
        out.y = stage_take(stage, tensor);
    else if (!forward && unit->op->keeps_output)
        out.y = stage_in(stage, tensor, out.y);
    return out;
}

static void run_kernel(const struct instance *instance, const struct kernel_call *call)
{
    const struct unit *unit = call->unit;
    struct staging stage = {.instance = instance, .call = call};
    struct kernel_input in[unit->input_count + 1];
    struct kernel_output out[OP_MAX_OUTPUTS] = {0};
    int inputs = seen(instance, unit->input_count);
    int outputs = seen(instance, unit->output_count);
    for (int i = 0; i < inputs; i++)
        in[i] = stage_input(&stage, i);
    for (int i = 0; i < outputs; i++)
        out[i] = stage_output(&stage, i);
    struct kernel_call staged = *call;
    staged.in = in;
    staged.out = out;
    staged.y = out->y;
    staged.dy = out->dy;

    instance->kernel->run[instance->pass](instance->state, &staged);

    for (int i = 0; instance->pass == PASS_FORWARD && i < outputs; i++)
        stage_out(&stage, &unit->outputs[i], out[i].y, call->out[i].y, false);
    for (int i = 0; i < inputs; i++)
        stage_out(&stage, call->graph->tensors[unit->inputs[i]], in[i].dx, call->in[i].dx,
                  call->in[i].adds);
}

void instance_run(const struct instance *instance, const struct kernel_call *call)
{
    const struct unit *unit = call->unit;
    const struct kernel_output *out = call->out;
    bool relu = unit->epilogue.relu;
    bool has_residual = unit->epilogue.residual != NO_TENSOR;
    bool left_to_engine = !instance->traits.epilogue;
    size_t floats = kernel_floats(call);
    if (instance->pass == PASS_BACKWARD && relu && left_to_engine)
        call->simd->mask(out->dy, out->y, floats);
    if (instance->pass == PASS_BACKWARD && has_activation(unit) && unit->needs_gradient)
        activate(instance, call);

    struct staged_pass staged;
    if (instance->stages.present)
        staged_begin(&instance->stages, call, &staged);
    if (instance->kernel)
        run_kernel(instance, instance->stages.present ? &staged.call : call);

    if (instance->pass == PASS_FORWARD && (relu || has_residual) && left_to_engine)
        call->simd->epilogue(out->y, out->y, call->residual, relu, floats);
    if (instance->pass == PASS_FORWARD && has_activation(unit))
        activate(instance, call);
    if (instance->stages.present)
        staged_end(&instance->stages, &staged);
    if (instance->pass == PASS_BACKWARD && has_residual) {
        /* Where it can, the layout gives both gradients one buffer, and there is nothing to do. */
        const struct kernel_input *residual = &call->in[unit->input_count];
        if (residual->dx && residual->dx != out->dy)
            simd_store_or_add(call->simd, residual->dx, out->dy, residual->adds, floats);
    }
}
