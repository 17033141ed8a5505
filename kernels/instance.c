#include "kernels/instance.h"

#include "base/arena.h"
#include "kernels/layout.h"

#include <string.h>

bool instance_has_work(const struct graph *graph, const struct unit *unit, enum pass pass)
{
    if (pass != PASS_BACKWARD)
        return pass == PASS_FORWARD || unit_has_weight_pass(unit);
    bool wanted = unit_trains(unit) && !unit->op->has_weight_pass;
    for (int i = 0; i < unit->input_count; i++)
        wanted |= graph->units[unit->inputs[i]].needs_gradient;
    return wanted && !unit->op->stops_gradient;
}

static size_t tensor_bytes(const struct shape *shape, int samples)
{
    return (size_t)samples * shape_elements(shape) * sizeof(float);
}

static bool converts(const struct instance *instance, const struct shape *shape, int lanes)
{
    return instance->traits.plain && layout_differs_from_plain(shape, lanes);
}

/* Room for every copy that instance_run may make. */
static void reserve_staging(struct instance *instance, const struct kernel_spec *spec)
{
    const struct unit *unit = spec->unit;
    bool backward = spec->pass == PASS_BACKWARD;
    size_t *scratch = &instance->traits.needs.scratch_bytes;
    size_t staging = 0;
    for (int i = 0; i < unit->input_count; i++) {
        const struct unit *input = &spec->graph->units[unit->inputs[i]];
        int copies = converts(instance, &input->shape, spec->simd->lanes) * (backward ? 2 : 1);
        copies += backward && input->needs_gradient && (copies || !instance->traits.accumulates);
        while (copies--)
            arena_reserve(&staging, tensor_bytes(&input->shape, spec->samples));
    }
    int copies = converts(instance, &unit->shape, spec->simd->lanes) * (backward ? 2 : 1);
    while (copies--)
        arena_reserve(&staging, tensor_bytes(&unit->shape, spec->samples));

    size_t total = 0;
    arena_reserve(&total, *scratch);
    instance->staging_offset = arena_reserve(&total, staging);
    *scratch = total;
}

bool instance_create(struct instance *instance, const struct kernel *kernel,
                     const struct kernel_spec *spec)
{
    *instance = (struct instance){.kernel = kernel, .pass = spec->pass};
    if (!kernel)
        return true;
    if (!kernel->run[spec->pass] || !kernel->create(spec, &instance->traits, &instance->state)) {
        instance_destroy(instance);
        return false;
    }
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
struct stage {
    const struct instance *instance;
    const struct kernel_call *call;
    size_t used;
};

static float *stage_take(struct stage *stage, const struct shape *shape)
{
    size_t offset = arena_reserve(&stage->used, tensor_bytes(shape, stage->call->samples));
    return (float *)((char *)stage->call->scratch + stage->instance->staging_offset + offset);
}

static bool stage_converts(const struct stage *stage, const struct shape *shape)
{
    return converts(stage->instance, shape, stage->call->simd->lanes);
}

/* A tensor that the kernel reads, as it wants it. */
static float *stage_in(struct stage *stage, const struct shape *shape, float *tensor)
{
    if (!tensor || !stage_converts(stage, shape))
        return tensor;
    float *plain = stage_take(stage, shape);
    layout_to_plain(shape, stage->call->simd->lanes, stage->call->samples, tensor, plain);
    return plain;
}

/* Moves a result from where the kernel wrote it to where it belongs. */
static void stage_out(struct stage *stage, const struct shape *shape, float *written, float *to,
                      bool adds)
{
    const struct kernel_call *call = stage->call;
    if (written == to)
        return;
    if (stage_converts(stage, shape)) {
        float *native = adds ? stage_take(stage, shape) : to;
        layout_from_plain(shape, call->simd->lanes, call->samples, written, native);
        written = native;
    }
    if (written != to)
        simd_deposit(call->simd, to, written, adds, (size_t)call->samples * shape_elements(shape));
}

static void run_kernel(const struct instance *instance, const struct kernel_call *call)
{
    const struct unit *unit = call->unit;
    bool forward = instance->pass == PASS_FORWARD;
    struct stage stage = {instance, call, 0};
    struct kernel_input in[unit->input_count + 1];
    for (int i = 0; i < unit->input_count; i++) {
        in[i] = call->in[i];
        in[i].x = stage_in(&stage, in[i].shape, in[i].x);
        bool diverts = in[i].adds && !instance->traits.accumulates;
        if (in[i].dx && (diverts || stage_converts(&stage, in[i].shape))) {
            in[i].dx = stage_take(&stage, in[i].shape);
            in[i].adds = false;
        }
    }
    struct kernel_call staged = *call;
    staged.in = in;
    staged.dy = stage_in(&stage, &unit->shape, call->dy);
    if (forward && call->y && stage_converts(&stage, &unit->shape))
        staged.y = stage_take(&stage, &unit->shape);
    else if (!forward && unit->op->keeps_output)
        staged.y = stage_in(&stage, &unit->shape, call->y);

    instance->kernel->run[instance->pass](instance->state, &staged);

    if (forward)
        stage_out(&stage, &unit->shape, staged.y, call->y, false);
    for (int i = 0; i < unit->input_count; i++)
        stage_out(&stage, in[i].shape, in[i].dx, call->in[i].dx, call->in[i].adds);
}

void instance_run(const struct instance *instance, const struct kernel_call *call)
{
    const struct unit *unit = call->unit;
    bool has_residual = unit->residual != NO_UNIT;
    bool left_to_engine = !instance->traits.epilogue;
    size_t floats = kernel_floats(call);
    if (instance->pass == PASS_BACKWARD && unit->relu && left_to_engine)
        call->simd->mask(call->dy, call->y, floats);

    if (instance->kernel)
        run_kernel(instance, call);

    if (instance->pass == PASS_FORWARD && (unit->relu || has_residual) && left_to_engine)
        call->simd->epilogue(call->y, call->y, call->residual, unit->relu, floats);
    if (instance->pass == PASS_BACKWARD && has_residual) {
        /* Where it can, the layout gives both gradients one buffer, and there is nothing to do. */
        const struct kernel_input *residual = &call->in[unit->input_count];
        if (residual->dx && residual->dx != call->dy)
            simd_deposit(call->simd, residual->dx, call->dy, residual->adds, floats);
    }
}
