#include "kernels/engine/staged.h"

#include "base/arena.h"
#include "graph/ops/norm_stages.h"
#include "kernels/layout.h"

#include <string.h>

static size_t sums_bytes(const struct kernel_spec *spec)
{
    const struct norm_stages *stages = unit_stages(spec->unit);
    if (spec->pass == PASS_FORWARD && stages->measures)
        return stages_sums_bytes(spec, shape_channels(unit_shape(spec->unit)));
    if (spec->pass == PASS_BACKWARD && stages->normalizes)
        return stages_sums_bytes(spec, shape_channels(kernel_input_shape(spec, STAGE_X)));
    return 0;
}

struct staged_plan staged_plan_make(const struct kernel_spec *spec, struct kernel_traits *traits)
{
    const struct unit *unit = spec->unit;
    const struct norm_stages *stages = unit_stages(unit);
    if (!unit->op->has_weight_pass || !(stages->normalizes || stages->measures))
        return (struct staged_plan){0};
    struct staged_plan plan = {.present = true,
                               .pass = spec->pass,
                               .threads = spec->threads,
                               .kernel_normalizes = traits->normalizes && stages_normalizes(spec),
                               .kernel_measures = traits->measures && stages_measures(spec)};
    bool copies = stages->normalizes && !plan.kernel_normalizes &&
                  (spec->pass == PASS_BACKWARD || !stages->stores);
    size_t total = 0;
    arena_reserve(&total, traits->needs.scratch_bytes);
    plan.sums_offset = arena_reserve(&total, sums_bytes(spec));
    plan.z_offset = arena_reserve(
        &total, copies ? tensor_bytes(spec->graph->tensors[unit->inputs[0]], spec->samples) : 0);
    traits->needs.scratch_bytes = total;
    if ((plan.kernel_normalizes || plan.kernel_measures) && !*traits->implementation)
        TEXT_SET(traits->implementation, KERNEL_FUSED);
    return plan;
}

static struct sample_sums cleared_sums(const struct staged_plan *plan,
                                       const struct kernel_call *call, int channels)
{
    return stages_sums(call, (char *)call->scratch + plan->sums_offset, plan->threads, channels);
}

/* Outside training nothing reads the moments. */
static void begin_measuring(const struct staged_plan *plan, const struct kernel_call *call,
                            struct staged_pass *pass)
{
    const struct kernel_output *y = &call->out[0];
    const struct kernel_output *moments = &call->out[1];
    struct measurer *measurer = &pass->measurer;
    *measurer = (struct measurer){.samples = call->samples,
                                  .y = layout_images(y->shape, call->simd->lanes, y->y),
                                  .moments = moments->y,
                                  .sums = {.shares = plan->threads},
                                  .d_moments = moments->dy,
                                  .dy = y->dy,
                                  .adds = true};
    bool forward = plan->pass == PASS_FORWARD;
    pass->measures = forward ? call->batch->training : moments->dy != NULL;
    if (forward && pass->measures)
        measurer->sums = cleared_sums(plan, call, measurer->y.channels);
    else if (forward)
        memset(moments->y, 0,
               (size_t)call->samples * shape_elements(moments->shape) * sizeof(float));
    if (pass->measures && plan->kernel_measures)
        pass->call.measurer = measurer;
    else if (pass->measures && !forward)
        call->simd->stages->correct(measurer);
}

static bool wants_gradient(const struct normalizer *normalizer)
{
    return normalizer->dx || normalizer->d_coefficients || normalizer->d_addend;
}

static void begin_normalizing(const struct staged_plan *plan, const struct kernel_call *call,
                              struct staged_pass *pass)
{
    struct normalizer *normalizer = &pass->normalizer;
    float *copy = (float *)((char *)call->scratch + plan->z_offset);
    *normalizer = stages_normalizer(call);
    normalizer->sums.shares = plan->threads;
    pass->normalizes = plan->pass != PASS_BACKWARD || wants_gradient(normalizer);
    if (plan->pass == PASS_BACKWARD && pass->normalizes)
        normalizer->sums = cleared_sums(plan, call, normalizer->x.channels);
    if (plan->kernel_normalizes) {
        pass->call.normalizer = normalizer;
    } else if (plan->pass == PASS_BACKWARD) {
        pass->in.dx = pass->in.dx && !pass->in.adds ? pass->in.dx : copy;
        pass->in.adds = false;
    } else {
        bool is_stored = plan->pass == PASS_WEIGHT && normalizer->z;
        pass->in.x = normalizer->z = normalizer->z ? normalizer->z : copy;
        if (!is_stored)
            call->simd->stages->normalize(normalizer);
    }
}

void staged_begin(const struct staged_plan *plan, const struct kernel_call *call,
                  struct staged_pass *pass)
{
    const struct norm_stages *stages = unit_stages(call->unit);
    *pass = (struct staged_pass){.call = *call, .in = call->in[0]};
    pass->call.in = &pass->in;
    if (stages->measures && plan->pass != PASS_WEIGHT)
        begin_measuring(plan, call, pass);
    if (stages->normalizes)
        begin_normalizing(plan, call, pass);
}

void staged_end(const struct staged_plan *plan, const struct staged_pass *pass)
{
    const struct stage_loops *loops = pass->call.simd->stages;
    if (plan->pass == PASS_FORWARD && pass->measures) {
        if (!plan->kernel_measures)
            loops->measure(&pass->measurer);
        loops->finish_moments(&pass->measurer);
    }
    if (plan->pass == PASS_BACKWARD && pass->normalizes) {
        if (!plan->kernel_normalizes)
            loops->normalize_backward(&pass->normalizer, pass->in.dx);
        loops->finish_gradients(&pass->normalizer);
    }
}
