/* Questions to a graph. */
#include "graph/graph.h"

#include "base/arena.h"
#include "base/numbers.h"

#include <stdio.h>

#define RULE(member) FIELD(struct weight_rules, member)

const struct field weight_rule_fields[] = {RULE(l1),    RULE(l2),   RULE(constraint), RULE(axes),
                                           RULE(least), RULE(most), RULE(rate),       RULE(slices),
                                           RULE(place), {0}};

size_t unit_output_elements(const struct unit *unit)
{
    size_t elements = 0;
    for (int i = 0; i < unit->output_count; i++)
        elements += shape_elements(&unit->outputs[i].shape);
    return elements;
}

int unit_last_reader(const struct unit *unit)
{
    int last = NO_UNIT;
    for (const struct tensor *out = unit->outputs; out < unit->outputs + unit->output_count; out++)
        if (out->reader_count)
            last = MAX(last, out->readers[out->reader_count - 1]);
    return last;
}

struct phrase unit_op_text(const struct unit *unit)
{
    struct phrase phrase;
    const struct epilogue *epilogue = &unit->epilogue;
    const char *function = epilogue->activation.function;
    snprintf(phrase.text, sizeof phrase.text, "%s%s%s%s%s", unit->op->name, *function ? "+" : "",
             function, epilogue->residual != NO_TENSOR ? "+add" : "",
             epilogue->relu ? "+relu" : "");
    return phrase;
}

const char *graph_unit_name(const struct graph *graph, int unit)
{
    if (graph->units[unit].op->is_loss)
        return "(loss)";
    return graph->layers[graph->units[unit].layer].name;
}

int64_t graph_parameters(const struct graph *graph)
{
    size_t count = 0;
    for (int w = 0; w < graph->weight_count; w++)
        if (graph->weights[w].original == w)
            count += shape_elements(&graph->weights[w].shape);
    return (int64_t)count;
}

bool graph_uses_groups(const struct graph *graph)
{
    for (int u = 0; u < graph->unit_count; u++)
        if (unit_uses_groups(&graph->units[u]))
            return true;
    return false;
}

int graph_unit_group(const struct graph *graph, const struct unit *unit)
{
    return unit->statistics.synchronized ? WHOLE_BATCH : graph->norm_group;
}

int graph_group_size(const struct graph *graph)
{
    int group_size = 1;
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        if (unit_uses_groups(unit))
            group_size = MAX(group_size, graph_unit_group(graph, unit));
    return group_size;
}

bool *graph_optimized_weights(const struct graph *graph)
{
    bool *optimized = NEW(bool, graph->weight_count);
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++)
            if (weight_is_optimized(&graph->weights[w], unit))
                optimized[w] = optimized[graph->weights[w].original] = true;
    return optimized;
}

size_t weight_array_floats(const struct weight *weight)
{
    return round_up(shape_elements(&weight->shape), ARENA_ALIGNMENT / sizeof(float));
}

size_t weight_stride(const struct weight *weight)
{
    return weight_array_floats(weight) * (size_t)(1 + weight->slices.arrays);
}

size_t graph_unit_weight_floats(const struct graph *graph, int unit)
{
    size_t floats = 0;
    for (int w = 0; w < graph->units[unit].weight_count; w++)
        floats += weight_stride(&graph->weights[graph->units[unit].first_weight + w]);
    return floats;
}

size_t graph_unit_gradient_floats(const struct graph *graph, int unit)
{
    return unit_trains(&graph->units[unit]) ? graph_unit_weight_floats(graph, unit) : 0;
}
