#include "schedule/waves.h"

#include "base/numbers.h"

#include <stdlib.h>

bool wave_sums_backward(const struct graph *graph, const struct unit *unit)
{
    return !unit->op->is_loss && unit->needs_gradient &&
           graph->tensors[unit->inputs[0]]->needs_gradient;
}

/* A unit's depth is twice the most norms on a path to it, and one more if it is a norm itself. So
 * units of one odd depth are a wave. */
struct unit_depth {
    int depth, unit;
};

static int compare_depths(const void *a, const void *b)
{
    const struct unit_depth *x = a;
    const struct unit_depth *y = b;
    return x->depth != y->depth ? x->depth - y->depth : x->unit - y->unit;
}

static struct unit_depth *sort_by_depth(const struct graph *graph, int first_unit, int unit_count)
{
    struct unit_depth *depths = NEW(struct unit_depth, unit_count);
    for (int i = 0; i < unit_count; i++) {
        const struct unit *unit = &graph->units[first_unit + i];
        int depth = 0;
        for (int operand = 0; operand < unit_operand_count(unit); operand++) {
            int writer = graph->tensors[unit_operand(unit, operand)]->unit - first_unit;
            if (writer >= 0)
                depth = MAX(depth, depths[writer].depth + depths[writer].depth % 2);
        }
        depths[i] = (struct unit_depth){depth + unit_uses_groups(unit), first_unit + i};
    }
    qsort(depths, (size_t)unit_count, sizeof *depths, compare_depths);
    return depths;
}

struct waves waves_find(const struct graph *graph, int first_unit, int unit_count, int samples)
{
    struct waves waves = {.places = NEW(struct wave_place, unit_count)};
    struct unit_depth *depths = sort_by_depth(graph, first_unit, unit_count);
    struct wave *wave = NULL;
    for (int i = 0; i < unit_count; i++) {
        const struct unit *unit = &graph->units[depths[i].unit];
        waves.places[i] = (struct wave_place){.unit = depths[i].unit, .wave = NO_WAVE};
        if (!unit_uses_groups(unit))
            continue;
        if (!wave || depths[i - 1].depth != depths[i].depth) {
            wave = APPEND(waves.items, waves.count);
            *wave = (struct wave){.begin = i};
        }
        waves.places[i].wave = waves.count - 1;
        waves.places[i].first_sum = wave->sums;
        wave->end = i + 1;
        wave->sums +=
            unit->statistics.sums * (size_t)divide_up(samples, graph_unit_group(graph, unit));
        wave->always |= unit->statistics.always;
        wave->backward |= wave_sums_backward(graph, unit);
    }
    free(depths);
    return waves;
}

void waves_free(struct waves *waves)
{
    free(waves->places);
    free(waves->items);
    *waves = (struct waves){0};
}
