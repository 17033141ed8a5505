#include "graph/size_limits.h"

static bool fits_rank(const struct shape *shape)
{
    return shape_elements(shape) <= INT_MAX;
}

/* The first that does not fit, or NULL. */
static const struct shape *find_excess(const struct graph *graph, const struct unit *unit,
                                       const char **what)
{
    for (int i = 0; i < unit->weight_count; i++) {
        const struct weight *weight = &graph->weights[unit->first_weight + i];
        *what = weight->name;
        if (!fits_rank(&weight->shape))
            return &weight->shape;
    }
    *what = "input";
    for (int i = 0; i < unit_operand_count(unit); i++)
        if (!fits_rank(graph_shape(graph, unit_operand(unit, i))))
            return graph_shape(graph, unit_operand(unit, i));
    *what = "output";
    for (int i = 0; i < unit->output_count; i++)
        if (!fits_rank(&unit->outputs[i].shape))
            return &unit->outputs[i].shape;
    return NULL;
}

bool unit_fits_rank(const struct graph *graph, int unit, struct error *err)
{
    const char *what = NULL;
    const struct shape *excess = find_excess(graph, &graph->units[unit], &what);
    return !excess ||
           error_input_coded(err, "too_large_for_rank",
                             "layer '%s': one rank would hold %s of its %s, and can take "
                             "fewer than 2^31 elements",
                             graph_unit_name(graph, unit), shape_text(excess).text, what);
}

bool graph_fits_rank(const struct graph *graph, struct error *err)
{
    bool fits = true;
    for (int u = 0; fits && u < graph->unit_count; u++)
        fits = unit_fits_rank(graph, u, err);
    return fits;
}

bool shape_check_indivisible(const char *what, const struct shape *shape, struct error *err)
{
    return (shape_is_valid(shape) && fits_rank(shape)) ||
           error_input(err, "its %s would be %s, which is empty or has 2^31 elements or more", what,
                       shape_text(shape).text);
}

bool shape_check_derived(const char *what, const struct shape *shape, const struct shape *in,
                         struct error *err)
{
    return (fits_rank(in) ? shape_check_indivisible : shape_check)(what, shape, err);
}
