#include "graph/rounding.h"

static bool multiplies(const struct unit *unit)
{
    return text_has_word("dense conv grouped_conv depthwise_conv transposed_conv attention "
                         "gate_inputs simple_rnn gru lstm",
                         unit->op->name);
}

static bool is_gentle(const struct activation_settings *settings)
{
    return text_has_word(
        "linear relu relu6 leaky_relu silu swish hard_silu hard_swish hard_sigmoid "
        "keras2_hard_sigmoid elu celu selu sigmoid tanh softplus softsign gelu "
        "gelu_tanh mish",
        settings->function);
}

static bool passes_on(const struct unit *unit)
{
    if (unit_is(unit, "activation"))
        return is_gentle(unit->settings);
    return text_has_word(
        "identity affine add multiply prelu sum extreme masked_average reshape "
        "broadcast permute slice concatenate split repeat_channels pad crop resize "
        "dropout alpha_dropout gaussian_dropout gaussian_noise batch_norm "
        "sequence_batch_norm normalize group_norm layer_norm max_pool average_pool "
        "adaptive_max_pool adaptive_average_pool slab_take slab_halo slab_gather slab_sum",
        unit->op->name);
}

static bool gives_activations(const struct graph *graph, const struct unit *unit)
{
    bool takes_some = false;
    for (int i = 0; i < unit_operand_count(unit); i++)
        takes_some |= graph->tensors[unit_operand(unit, i)]->may_round;
    return multiplies(unit) || unit_is(unit, "embedding") || (takes_some && passes_on(unit));
}

/* Its outputs have been judged. A convolution may hand on its normalized input as its last. */
static bool tolerates(const struct graph *graph, const struct unit *unit, int operand)
{
    if (multiplies(unit) && operand == unit->input_count)
        return unit->outputs->may_round;
    const struct tensor *last = &unit->outputs[unit->output_count - 1];
    if (multiplies(unit) && unit->output_count > 1 &&
        shape_equal(&last->shape, graph_shape(graph, unit->inputs[0])))
        return last->may_round;
    if (multiplies(unit) || unit_is(unit, "moments"))
        return true;
    bool tolerant = passes_on(unit);
    for (int i = 0; i < unit->output_count; i++)
        tolerant &= unit->outputs[i].may_round;
    return tolerant;
}

void rounding_find(struct graph *graph)
{
    for (struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int i = 0; i < unit->output_count; i++)
            unit->outputs[i].may_round =
                graph->precision == PRECISION_BF16 && gives_activations(graph, unit);
    for (int u = graph->unit_count - 1; u >= 0; u--)
        for (int i = 0; i < unit_operand_count(&graph->units[u]); i++) {
            struct tensor *operand = graph->tensors[unit_operand(&graph->units[u], i)];
            operand->may_round = operand->may_round && tolerates(graph, &graph->units[u], i);
        }
}
