/* Rewrites that let one unit do the work of the next, where that is its only reader. */
#include "graph/ops/arithmetic.h"
#include "graph/ops/window.h"
#include "graph/rewrites/private.h"

#include <stdlib.h>

struct fusion {
    struct graph *graph;
    int *reads, *replaced_by; /* by tensor */
    bool *dropped;            /* by unit */
};

static int follow(const struct fusion *fusion, int tensor)
{
    while (tensor != NO_TENSOR && fusion->replaced_by[tensor] != NO_TENSOR)
        tensor = fusion->replaced_by[tensor];
    return tensor;
}

/* Drops a unit, whose readers read `tensor` instead. */
static void bypass(const struct fusion *fusion, const struct unit *unit, int tensor)
{
    fusion->reads[tensor] += fusion->reads[unit->first_output] - 1;
    fusion->replaced_by[unit->first_output] = tensor;
    fusion->dropped[unit - fusion->graph->units] = true;
}

static void fuse_each(struct graph *graph, void (*fuse)(const struct fusion *, struct unit *))
{
    struct fusion fusion = {.graph = graph,
                            .reads = NEW(int, graph->tensor_count),
                            .replaced_by = NEW(int, graph->tensor_count),
                            .dropped = NEW(bool, graph->unit_count)};
    for (int t = 0; t < graph->tensor_count; t++)
        fusion.replaced_by[t] = NO_TENSOR;
    for (int u = 0; u < graph->unit_count; u++)
        for (int i = 0; i < unit_operand_count(&graph->units[u]); i++)
            fusion.reads[unit_operand(&graph->units[u], i)]++;
    for (int u = 0; u < graph->unit_count; u++)
        fuse(&fusion, &graph->units[u]);
    graph_drop_units(graph, fusion.dropped, fusion.replaced_by);
    free(fusion.reads);
    free(fusion.replaced_by);
    free(fusion.dropped);
}

static bool is_relu(const struct unit *unit)
{
    return unit_is(unit, "activation") && activation_is_plain_relu(unit->settings);
}

/* Padding must stay narrower than the window. */
static bool widen(struct window_axis *axis, const struct window_axis *padding)
{
    if (!axis->size || !padding->size)
        return axis->size == padding->size;
    int gaps = (axis->size - 1) * axis->dilation;
    if (padding->before > gaps - axis->before || padding->after > gaps - axis->after)
        return false;
    axis->before += padding->before;
    axis->after += padding->after;
    return true;
}

/* A maximum ignores its own padding. After a ReLU that is the same as reading zeros, and the ReLU
 * stops the gradient of whichever zero wins. */
static void fold_padding(const struct fusion *fusion, struct unit *unit)
{
    bool pools = unit_is(unit, "max_pool");
    if (!pools && !text_has_word("conv grouped_conv depthwise_conv", unit->op->name))
        return;
    const struct unit *pad = graph_writer(fusion->graph, unit->inputs[0]);
    if (!unit_is(pad, "pad") || fusion->reads[unit->inputs[0]] != 1 ||
        (pools && !is_relu(graph_writer(fusion->graph, pad->inputs[0]))))
        return;
    struct window widened = *(struct window *)unit->settings;
    for (int i = 0; i < WINDOW_MAX_AXES; i++)
        if (!widen(&widened.axes[i], &((const struct window *)pad->settings)->axes[i]))
            return;
    *(struct window *)unit->settings = widened;
    bypass(fusion, pad, pad->inputs[0]);
}

void rewrite_padding(struct graph *graph)
{
    fuse_each(graph, fold_padding);
}

static bool can_absorb(const struct fusion *fusion, int tensor, const struct epilogue *more)
{
    const struct unit *writer = graph_writer(fusion->graph, tensor);
    const struct epilogue *own = &writer->epilogue;
    bool adds_twice = own->residual != NO_TENSOR && more->residual != NO_TENSOR;
    return fusion->reads[tensor] == 1 && writer->op->takes_epilogue && !own->relu && !adds_twice &&
           !*own->activation.function;
}

/* Makes a ReLU, or an add of equal shapes, an identity with that as its epilogue. */
static void make_epilogue(const struct graph *graph, struct unit *unit)
{
    if (is_relu(unit))
        unit->epilogue.relu = true;
    else if (unit_is(unit, "add") &&
             shape_equal(graph_shape(graph, unit->inputs[0]), graph_shape(graph, unit->inputs[1])))
        unit->epilogue.residual = unit->inputs[--unit->input_count];
    else
        return;
    unit->op = op_find("identity");
}

/* Each keeps its place and its output. */
static void exchange_work(struct unit *first, struct unit *second)
{
    struct unit both[] = {*first, *second};
    *first = both[1];
    first->outputs = both[0].outputs;
    first->first_output = both[0].first_output;
    *second = both[0];
    second->outputs = both[1].outputs;
    second->first_output = both[1].first_output;
}

/* The unit that absorbs an epilogue takes its place in the order too, where the residual is sure
 * to exist already. */
static void fuse_epilogue(const struct fusion *fusion, struct unit *unit)
{
    make_epilogue(fusion->graph, unit);
    if (!unit_is(unit, "identity"))
        return;
    struct epilogue more = unit->epilogue;
    int absorber = follow(fusion, unit->inputs[0]);
    int residual = follow(fusion, more.residual);
    if (residual == NO_TENSOR && !more.relu) {
        bypass(fusion, unit, absorber);
        return;
    }
    /* Addition commutes. The later operand absorbs it better: its input is still in cache. */
    if (residual != NO_TENSOR && can_absorb(fusion, residual, &more) &&
        (residual > absorber || !can_absorb(fusion, absorber, &more))) {
        int other = absorber;
        absorber = residual;
        residual = other;
    }
    if (!can_absorb(fusion, absorber, &more))
        return;
    struct unit *writer = graph_writer(fusion->graph, absorber);
    exchange_work(writer, unit);
    unit->epilogue.relu = more.relu;
    if (residual != NO_TENSOR)
        unit->epilogue.residual = residual;
    bypass(fusion, writer, unit->first_output);
}

void rewrite_epilogues(struct graph *graph)
{
    fuse_each(graph, fuse_epilogue);
}

/* To the unit before it, if that has this op. */
static void give_activation(const struct fusion *fusion, struct unit *unit, const char *op)
{
    int input = follow(fusion, unit->inputs[0]);
    struct unit *absorber = graph_writer(fusion->graph, input);
    if (!unit_is(absorber, op) || absorber->epilogue.residual != NO_TENSOR ||
        !can_absorb(fusion, input, &unit->epilogue))
        return;
    absorber->epilogue.activation = *(const struct activation_settings *)unit->settings;
    bypass(fusion, unit, input);
}

static void fuse_norm_activation(const struct fusion *fusion, struct unit *unit)
{
    if (unit_is(unit, "activation") && activation_fuses(unit->settings))
        give_activation(fusion, unit, "batch_norm");
}

void rewrite_norm_activations(struct graph *graph)
{
    fuse_each(graph, fuse_norm_activation);
}

/* Their slopes cost as much as their values, and little beside them. */
static bool is_smooth(const struct activation_settings *settings)
{
    return text_has_word("gelu gelu_tanh silu swish mish tanh sigmoid softplus",
                         settings->function);
}

/* The dense unit then saves the slopes, in place of the activation's input. */
static void fuse_dense_activation(const struct fusion *fusion, struct unit *unit)
{
    if (unit_is(unit, "activation") && is_smooth(unit->settings))
        give_activation(fusion, unit, "dense");
}

void rewrite_dense_activations(struct graph *graph)
{
    fuse_each(graph, fuse_dense_activation);
}
