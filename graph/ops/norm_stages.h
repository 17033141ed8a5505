/* A batch norm in three stages, of which a convolution can do the first or the last. Only rewrites
 * make these. What passes between them is an ordinary tensor, with three rows of channels for each
 * sample, so cuts and recomputation need know nothing of them.
 *
 *     x ── moments ──▶ mean, remainder, variance ── norm_coefficients ──▶ mean, scale, shift ─┐
 *     └───────────────────────────────────────────────────────────────────────── normalize ──▶ z
 *
 * "moments" measures each sample alone. The remainder is what rounding took from its mean.
 * "norm_coefficients" has the norm's weights, and alone knows of norm groups and replicas. If it is
 * frozen it has no input. "normalize" reads x, the coefficients and perhaps an addend, and gives
 *
 *     z = activation((x - mean) * scale + shift + addend)
 *
 * Each stage's backward pass is its own derivative, and together they are the norm's. */
#pragma once

#include "graph/ops/norm.h"
#include "graph/program.h"

enum { STAGE_ROWS = 3, NO_OUTPUT = -1 };
enum { STAGE_X, STAGE_COEFFICIENTS, STAGE_ADDEND }; /* the inputs of a unit that normalizes */

struct coefficient_settings {
    struct batch_norm_settings batch;
    int channels, pixels;
};

/* The stages that a convolution does itself, and the settings of "normalize". */
struct norm_stages {
    bool normalizes; /* it convolves z */
    bool stores;     /* z is its last output, for other readers. So it must be with an addend */
    bool measures;   /* the moments of its first output are its second. It has no ReLU then */
    /* None, a plain ReLU, or without an addend one that fuses. */
    struct activation_settings activation;
};

#define NORM_STAGE_FIELDS(type, stages)                                                            \
    FIELD_AS("normalizes", type, stages normalizes), FIELD_AS("stores", type, stages stores),      \
        FIELD_AS("measures", type, stages measures),                                               \
        FIELD_AS("function", type, stages activation.function),                                    \
        FIELD_EACH("parameters", type, stages activation.parameters, )

/* Checks the inputs, and adds the outputs that follow the first. */
bool norm_stages_infer(const struct norm_stages *stages, struct op_shapes *shapes,
                       struct error *err);

/* All false for a unit of another op. */
const struct norm_stages *unit_stages(const struct unit *unit);

/* Whether it is a stage, or does one. */
bool unit_has_stage(const struct unit *unit);

/* Which output is z, or NO_OUTPUT. */
static inline int unit_normalized_output(const struct unit *unit)
{
    return unit_stages(unit)->stores ? unit->output_count - 1 : NO_OUTPUT;
}

/* Whether the backward or weight pass of any unit is given the values of an operand or output. */
bool unit_keeps_operand(const struct unit *unit, int operand, enum pass pass);
bool unit_keeps_output(const struct unit *unit, int output, enum pass pass);
