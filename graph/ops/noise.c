#include "graph/ops/noise.h"

#include "graph/ops/arithmetic.h"
#include "graph/ops/mask.h"

#define NOISE(member) FIELD(struct noise_settings, member)
#define SLAB                                                                                       \
    FIELD_AS("slab_axis", struct noise_settings, slab.axis),                                       \
        FIELD_AS("slab_length", struct noise_settings, slab.length)
#define PENALTY(member) FIELD(struct penalty_settings, member)

static const struct field noise_fields[] = {NOISE(rate), NOISE(shared_axes), NOISE(shared_batch),
                                            SLAB,        NOISE(always),      {0}};
static const struct field gaussian_fields[] = {NOISE(rate), SLAB, NOISE(always), {0}};
static const struct field random_fields[] = {
    FIELD_LIST(struct random_settings, shape), FIELD(struct random_settings, shared_batch), {0}};
static const struct field penalty_fields[] = {PENALTY(l1), PENALTY(l2), PENALTY(sums), {0}};

static bool infer_dropout(struct op_shapes *shapes, struct error *err)
{
    const struct noise_settings *noise = shapes->settings;
    return op_check_rate(noise->rate, err) &&
           ((noise->shared_axes >= 0 && noise->shared_axes < 1 << shapes->in->rank) ||
            error_input(err, "'shared_axes' must be among those of its input"));
}

static bool infer_random(struct op_shapes *shapes, struct error *err)
{
    (void)err;
    shapes->out[0] = shape_of(((const struct random_settings *)shapes->settings)->shape);
    return true;
}

const struct op noise_ops[] = {
    {"dropout", OP_INPUTS(1, 1), infer_dropout, OP_SETTINGS(noise_settings, noise_fields),
     .takes_epilogue = true},
    {"alpha_dropout", OP_INPUTS(1, 1), infer_dropout, OP_SETTINGS(noise_settings, noise_fields)},
    {"gaussian_dropout", OP_INPUTS(1, 1), infer_dropout,
     OP_SETTINGS(noise_settings, gaussian_fields)},
    {"gaussian_noise", OP_INPUTS(1, 1), OP_SETTINGS(noise_settings, gaussian_fields)},
    {"random_uniform", OP_INPUTS(0, 0), infer_random, OP_SETTINGS(random_settings, random_fields)},
    {"random_normal", OP_INPUTS(0, 0), infer_random, OP_SETTINGS(random_settings, random_fields)},
    {"activity_penalty", OP_INPUTS(1, 1), OP_SETTINGS(penalty_settings, penalty_fields),
     .keeps_inputs = true, .adds_to_loss = true},
    {0},
};

int graph_noise(struct graph *graph, const char *op, int x, const struct noise_settings *settings)
{
    return settings->rate == 0 ? graph_identity(graph, x) : graph_add(graph, op, &x, 1, settings);
}

void unit_draw_always(struct unit *unit)
{
    if (!unit->op->uses_groups)
        fields_parse(unit->op->fields, "always=1", unit->settings);
}

/* A dropout leaves a one as it is at inference, and never in training. */
int graph_in_training(struct graph *graph, int mask)
{
    int dropped = graph_dropout(graph, graph_affine(graph, mask, 0, 1), 0.5, 0);
    return graph_mask(graph, dropped, graph_shape(graph, mask)->rank, 1);
}

int graph_activity_penalty(struct graph *graph, int x, const struct penalty_settings *settings)
{
    if (settings->l1 == 0 && settings->l2 == 0)
        return graph_identity(graph, x);
    return graph_add(graph, "activity_penalty", &x, 1, settings);
}
