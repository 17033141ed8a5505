#include "kernels/stages.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "kernels/kernel.h"
#include "kernels/layout.h"

/* The weight pass of a unit that stores z reads that in place of x. A backward pass without a `dx`
 * is rare, and left to the engine. */
bool stages_normalizes(const struct kernel_spec *spec)
{
    const struct norm_stages *stages = unit_stages(spec->unit);
    if (!stages->normalizes)
        return false;
    if (spec->pass == PASS_BACKWARD)
        return spec->graph->tensors[spec->unit->inputs[STAGE_X]]->needs_gradient;
    return spec->pass == PASS_FORWARD || !stages->stores;
}

bool stages_measures(const struct kernel_spec *spec)
{
    return unit_stages(spec->unit)->measures && spec->pass != PASS_WEIGHT;
}

static size_t rows_bytes(int rows, int channels, int lanes)
{
    return (size_t)rows * 2 * round_up((size_t)channels, (size_t)lanes) * sizeof(double);
}

size_t stages_sums_bytes(const struct kernel_spec *spec, int channels)
{
    int rows = spec->samples + spec->threads;
    return rows_bytes(rows, channels, spec->simd->lanes) + (size_t)rows * sizeof(int);
}

struct sample_sums stages_sums(const struct kernel_call *call, void *scratch, int shares,
                               int channels)
{
    char *end = (char *)scratch + rows_bytes(call->samples + shares, channels, call->simd->lanes);
    struct sample_sums sums = {.rows = scratch, .owners = (int *)end, .shares = shares};
    call->simd->stages->clear(&sums, call->samples, channels);
    return sums;
}

struct normalizer stages_normalizer(const struct kernel_call *call)
{
    const struct unit *unit = call->unit;
    const struct activation_settings *activation = &unit_stages(unit)->activation;
    const struct kernel_input *x = &call->in[STAGE_X];
    const struct kernel_input *coefficients = &call->in[STAGE_COEFFICIENTS];
    bool has_addend = unit->input_count > STAGE_ADDEND;
    struct kernel_input addend = has_addend ? call->in[STAGE_ADDEND] : (struct kernel_input){0};
    int output = unit_normalized_output(unit);
    struct kernel_output z = output == NO_OUTPUT ? (struct kernel_output){0} : call->out[output];
    return (struct normalizer){.samples = call->samples,
                               .x = layout_images(x->shape, call->simd->lanes, x->x),
                               .coefficients = coefficients->x,
                               .activation = activation_of(activation),
                               .addend = addend.x,
                               .z = z.y,
                               .dz = z.dy,
                               .dx = x->dx,
                               .d_addend = addend.dx,
                               .d_coefficients = coefficients->dx,
                               .adds = x->adds,
                               .addend_adds = addend.adds,
                               .coefficients_add = coefficients->adds,
                               .masks_by_z = has_addend && *activation->function};
}
