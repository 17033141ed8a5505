#include "schedule/joined_update.h"

bool joined_update_suits_layout(const struct layout *layout)
{
    return layout->partitions == 1 && layout->replicas == 1 && !layout->sharded;
}

static bool is_shared(const struct graph *graph, int weight)
{
    for (int w = 0; w < graph->weight_count; w++)
        if (w != weight && graph->weights[w].original == weight)
            return true;
    return graph->weights[weight].original != weight;
}

/* Splits sum the gradients of the weights that they do not divide. */
bool joined_update_suits_unit(const struct graph *graph, const struct unit *unit,
                              const struct optimizer *optimizer)
{
    if (!unit_has_weight_pass(unit) || !unit->needs_gradient || optimizer->clip_norm > 0 ||
        optimizer->global_clip_norm > 0)
        return false;
    const struct weight *weight = &graph->weights[unit->first_weight];
    return (graph->splits < 2 || graph_divides_weights(graph, unit)) && !weight->frozen &&
           !weight->slices.arrays && !is_shared(graph, unit->first_weight);
}

bool joined_update_has_kernel(const char *name)
{
    return text_starts_with(name, "gemm-rows-wide");
}
