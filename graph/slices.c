#include "graph/slices.h"

#include "base/heap.h"

#include <stdlib.h>

static struct slices slices_under(const char *keras, const struct optimizer *optimizer)
{
    struct slices slices = {.limit = optimizer->clip_value};
    slices.in_rule = text_equal(keras, "keras3") && !text_equal(optimizer->name, "sgd") &&
                     optimizer->global_clip_norm == 0;
    slices.lazy =
        text_equal(keras, "legacy") &&
        (optimizer->momentum != 0 || text_has_word("adadelta adamax nadam", optimizer->name));
    slices.arrays = slices.in_rule || slices.lazy || optimizer->clip_norm > 0 ||
                    optimizer->global_clip_norm > 0;
    slices.arrays += slices.in_rule && text_equal(optimizer->name, "adamax");
    return slices;
}

/* Any other use of a table, even by a regularizer, makes its gradient a whole array. */
void slices_find(struct graph *graph, const struct optimizer *optimizer)
{
    bool *whole = NEW(bool, graph->weight_count);
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++)
            whole[graph->weights[w].original] |=
                !unit_is(unit, "embedding") || !weight_is_optimized(&graph->weights[w], unit);
    for (struct weight *own = graph->weights; own < graph->weights + graph->weight_count; own++) {
        const struct weight_rules *rules = &own->rules;
        bool sliced = *rules->slices && !whole[own->original] && rules->l1 == 0 && rules->l2 == 0;
        own->slices = sliced ? slices_under(rules->slices, optimizer) : (struct slices){0};
    }
    free(whole);
}
