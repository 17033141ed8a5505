#include "schedule/waves.h"

#include "base/algorithm.h"
#include "base/numbers.h"

#include <stdlib.h>

bool wave_sums_backward(const struct graph *graph, const struct unit *unit)
{
    return !unit->op->is_loss && unit->needs_gradient &&
           graph->tensors[unit->inputs[0]]->needs_gradient;
}

static bool needs_collective(const struct waves_spec *spec, const struct unit *unit)
{
    return unit_uses_groups(unit) ? spec->shares_groups || unit->statistics.slab_share > 0
                                  : unit_slab_traffic(spec->graph, unit).motion != SLAB_STAYS;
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

static struct unit_depth *sort_by_depth(const struct waves_spec *spec)
{
    const struct graph *graph = spec->graph;
    int first_unit = spec->first_unit;
    int unit_count = spec->unit_count;
    struct unit_depth *depths = NEW(struct unit_depth, unit_count);
    for (int i = 0; i < unit_count; i++) {
        const struct unit *unit = &graph->units[first_unit + i];
        int depth = 0;
        for (int operand = 0; operand < unit_operand_count(unit); operand++) {
            int writer = graph->tensors[unit_operand(unit, operand)]->unit - first_unit;
            if (writer >= 0)
                depth = MAX(depth, depths[writer].depth + depths[writer].depth % 2);
        }
        depths[i] = (struct unit_depth){depth + needs_collective(spec, unit), first_unit + i};
    }
    qsort(depths, (size_t)unit_count, sizeof *depths, compare_depths);
    return depths;
}

static size_t bytes_of(const struct waves_spec *spec, const struct unit *unit)
{
    struct slab_traffic traffic = unit_slab_traffic(spec->graph, unit);
    size_t groups = (size_t)divide_up(spec->pool_samples, graph_unit_group(spec->graph, unit));
    size_t share = round_up(traffic.floats * (size_t)spec->samples, SHARE_ALIGNMENT);
    return unit->statistics.sums * groups * sizeof(double) +
           share * (size_t)traffic.shares * sizeof(float);
}

struct waves waves_find(const struct waves_spec *spec)
{
    struct waves waves = {.places = NEW(struct wave_place, spec->unit_count)};
    struct unit_depth *depths = sort_by_depth(spec);
    struct wave *wave = NULL;
    for (int i = 0; i < spec->unit_count; i++) {
        const struct unit *unit = &spec->graph->units[depths[i].unit];
        waves.places[i] = (struct wave_place){.unit = depths[i].unit, .wave = NO_WAVE};
        if (!needs_collective(spec, unit))
            continue;
        struct wave own = {.begin = i, .motion = unit_slab_traffic(spec->graph, unit).motion};
        own.spans_splits = own.motion || unit->statistics.slab_share > 0;
        if (!wave || depths[i - 1].depth != depths[i].depth || wave->motion || own.motion ||
            wave->spans_splits != own.spans_splits) {
            wave = APPEND(waves.items, waves.count);
            *wave = own;
        }
        waves.places[i].wave = waves.count - 1;
        waves.places[i].first_sum = wave->bytes / sizeof(double);
        wave->end = i + 1;
        wave->bytes += bytes_of(spec, unit);
        wave->always |= unit->statistics.always;
        wave->backward |= wave_sums_backward(spec->graph, unit);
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
