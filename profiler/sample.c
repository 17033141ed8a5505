#include "profiler/sample.h"

#include "base/numbers.h"

#include <stdlib.h>

/* Units on either side that bring the caches into their usual state, and the limit for skips. */
enum { MARGIN = 2, LONGEST_REACH = 16 };

struct neighbourhood {
    int first, last;
};

static struct neighbourhood surroundings(const struct graph *graph, int u)
{
    const struct unit *unit = &graph->units[u];
    int first = u;
    for (int i = 0; i < unit_operand_count(unit); i++)
        first = MIN(first, graph->tensors[unit_operand(unit, i)]->unit);
    int last = MAX(unit_last_reader(unit), u);
    first = MAX(MAX(first - MARGIN, u - LONGEST_REACH), 0);
    last = MIN(MIN(last + MARGIN, u + LONGEST_REACH), graph->unit_count - 1);
    struct neighbourhood stretch = {u, u};
    if (sample_excess(graph, u) > 1)
        return stretch;
    while (stretch.first > first && sample_excess(graph, stretch.first - 1) <= 1)
        stretch.first--;
    while (stretch.last < last && sample_excess(graph, stretch.last + 1) <= 1)
        stretch.last++;
    return stretch;
}

static size_t activation_bytes(const struct graph *graph, int u, int samples)
{
    return unit_output_elements(&graph->units[u]) * (size_t)samples * sizeof(float);
}

static size_t weight_bytes(const struct graph *graph, int u)
{
    return graph_unit_weight_floats(graph, u) * sizeof(float);
}

/* A value has a gradient, and a weight has one too, with optimizer state and, at worst, transformed
 * copies for competing kernels. */
static size_t unit_bytes(const struct graph *graph, int u, int samples)
{
    return 2 * activation_bytes(graph, u, samples) +
           (unit_shape(&graph->units[u])->rank > 1 ? 16 : 4) * weight_bytes(graph, u);
}

size_t sample_tensor_bytes(const struct graph *graph, int u, int samples)
{
    size_t bytes = activation_bytes(graph, u, samples);
    for (int i = 0; i < unit_operand_count(&graph->units[u]); i++)
        bytes += tensor_bytes(graph->tensors[unit_operand(&graph->units[u], i)], samples);
    return bytes;
}

double sample_excess(const struct graph *graph, int u)
{
    const double enough_bytes = 64.0 * MIB;
    const double enough_flops = 8e9;
    const struct unit *unit = &graph->units[u];
    bool multiplies = unit->op->has_weight_pass && !unit_is(unit, "embedding");
    double flops =
        2 * (double)graph_unit_weight_floats(graph, u) * (double)shape_pixels(unit_shape(unit));
    return fmax((double)sample_tensor_bytes(graph, u, 1) / enough_bytes,
                multiplies ? flops / enough_flops : 0);
}

size_t sample_alone_bytes(const struct graph *graph, int u, int samples)
{
    return unit_bytes(graph, u, 0) + 2 * sample_tensor_bytes(graph, u, samples);
}

static size_t added_bytes(const struct graph *graph, const struct sample *sample,
                          struct neighbourhood stretch, int samples)
{
    size_t bytes = 0;
    for (int u = stretch.first; u <= stretch.last; u++)
        if (sample->chunk_of[u])
            bytes += u == stretch.first ? sample_alone_bytes(graph, u, samples)
                                        : unit_bytes(graph, u, samples);
    return bytes;
}

/* The middle one is the most likely to have typical neighbours. */
int *sample_representatives(const struct graph *graph)
{
    int *chosen = NEW(int, graph->kind_count);
    int *seen = NEW(int, graph->kind_count);
    for (int u = 0; u < graph->unit_count; u++) {
        int kind = graph->units[u].kind;
        if (seen[kind]++ == graph->kinds[kind].unit_count / 2)
            chosen[kind] = u;
    }
    free(seen);
    return chosen;
}

struct sample sample_choose(const struct graph *graph, int first_kind, int samples,
                            size_t budget_bytes)
{
    struct sample sample = {.chunk_of = NEW(int, graph->unit_count),
                            .timed = NEW(bool, graph->unit_count),
                            .chosen = NEW(bool, graph->unit_count),
                            .end_kind = first_kind};
    for (int u = 0; u < graph->unit_count; u++)
        sample.chunk_of[u] = 1;
    int *chosen = sample_representatives(graph);
    for (size_t used = 0; sample.end_kind < graph->kind_count; sample.end_kind++) {
        int u = chosen[sample.end_kind];
        struct neighbourhood stretch = surroundings(graph, u);
        used += added_bytes(graph, &sample, stretch, samples);
        if ((used > budget_bytes || sample_excess(graph, u) > 1) && sample.end_kind > first_kind)
            break;
        if (used > budget_bytes)
            stretch = (struct neighbourhood){u, u};
        for (int v = stretch.first; v <= stretch.last; v++)
            sample.chunk_of[v] = 0;
        sample.timed[u] = sample.chosen[u] = true;
    }
    free(chosen);

    for (int u = 0; u < graph->unit_count; u++) {
        int kind = graph->units[u].kind;
        if (sample.chunk_of[u]) {
            sample.skipped_bytes += activation_bytes(graph, u, samples) + weight_bytes(graph, u);
            continue;
        }
        *APPEND(sample.units, sample.unit_count) = u;
        if (kind >= first_kind && kind < sample.end_kind)
            sample.timed[u] |= added_bytes(graph, &sample, surroundings(graph, u), samples) == 0;
    }
    return sample;
}

double sample_guess_seconds(const struct graph *graph, const struct sample *sample, int samples)
{
    const double core_flops = 1e11;
    const double updated_per_s = 5e8;
    double seconds = 0;
    for (const int *u = sample->units; u < sample->units + sample->unit_count; u++) {
        double pixels = samples * (double)shape_pixels(unit_shape(&graph->units[*u]));
        double flops = unit_is(&graph->units[*u], "embedding") ? 0 : 6 * pixels;
        seconds +=
            (double)graph_unit_weight_floats(graph, *u) * (flops / core_flops + 1 / updated_per_s);
    }
    return seconds;
}

void sample_free(struct sample *sample)
{
    free(sample->units);
    free(sample->chunk_of);
    free(sample->timed);
    free(sample->chosen);
    *sample = (struct sample){0};
}
