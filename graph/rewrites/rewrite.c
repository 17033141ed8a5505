#include "graph/rewrites/rewrite.h"

#include "graph/ops/arithmetic.h"
#include "graph/ops/image.h"
#include "graph/rewrites/private.h"

#include <stdlib.h>

#define REWRITES(X) X(padding) X(epilogues) X(norm_activations) X(dense_activations) X(norm_stages)
#define ROW(name) {#name, rewrite_##name},
#define NAME(name) #name " "

static const struct rewrite {
    const char *name;
    void (*apply)(struct graph *graph);
} rewrites[] = {REWRITES(ROW)};

const char all_rewrites[] = REWRITES(NAME);
const char first_rewrites[] = "padding epilogues norm_activations";

struct graph rewrite_copy(const struct graph *graph, const char *names)
{
    struct graph copy = graph_copy(graph);
    struct text applied = {0};
    for (int i = 0; i < COUNT_OF(rewrites); i++)
        if (text_has_word(names, rewrites[i].name)) {
            rewrites[i].apply(&copy);
            text_join(&applied, " ", rewrites[i].name);
        }
    copy.rewrites = applied.chars ? applied.chars : heap_string("");
    return copy;
}

static void share_with_twins(struct graph *graph, int first)
{
    const int *twins = unit_twins(&graph->units[first]);
    for (int u = first + 1; twins && *twins && u < graph->unit_count; u++) {
        const int *other = unit_twins(&graph->units[u]);
        if (other && *other == *twins)
            graph->units[u].stream = graph->units[first].stream;
    }
}

/* A unit's random numbers must not depend on which rewrites a plan chooses, and a seed should give
 * the same ones in every release. So its stream is its place under the first rewrites, whichever
 * apply. */
static void number_streams(struct graph *graph)
{
    for (int u = 0; u < graph->unit_count; u++)
        graph->units[u].stream = u;
    struct graph fused = rewrite_copy(graph, first_rewrites);
    for (int u = 0; u < fused.unit_count; u++)
        graph->units[fused.units[u].stream].stream = u;
    graph_free(&fused);
    for (int u = 0; u < graph->unit_count; u++)
        share_with_twins(graph, u);
}

void graph_rewrite(struct graph *graph, const char *names)
{
    struct graph *source = graph->source;
    if (source) {
        graph->source = NULL;
        graph_free(graph);
    } else {
        source = COPY(graph, 1);
        number_streams(source);
    }
    *graph = rewrite_copy(source, names);
    graph->source = source;
}

/* Returns the tensor that stands for its first output. */
static int add_apart(struct graph *graph, struct unit unit, const int *tensors)
{
    unit.inputs = COPY(unit.inputs, unit.input_count);
    for (int i = 0; i < unit.input_count; i++)
        unit.inputs[i] = tensors[unit.inputs[i]];
    struct op_shapes found;
    struct error impossible;
    int first = graph->unit_count;
    graph_append(graph, &unit, &found, &impossible);
    graph_attach_weights(graph, unit.first_weight, unit.weight_count, &found, &impossible);
    free(unit.inputs);
    graph->units[first].frozen = unit.frozen;
    int x = graph_newest(graph);
    if (unit.epilogue.residual != NO_TENSOR)
        x = graph_merge(graph, "add", x, tensors[unit.epilogue.residual]);
    if (unit.epilogue.relu)
        x = graph_function(graph, x, "relu");
    if (*unit.epilogue.activation.function)
        x = graph_activation(graph, x, &unit.epilogue.activation);
    while (first < graph->unit_count)
        graph->units[first++].layer = unit.layer;
    return x;
}

struct graph graph_unfused(const struct graph *graph)
{
    struct graph copy = graph_copy_without_units(graph);
    int *tensors = NEW(int, graph->tensor_count);
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int i = 0, x = add_apart(&copy, *unit, tensors); i < unit->output_count; i++)
            tensors[unit->first_output + i] = x + i;
    for (struct layer *layer = copy.layers; layer < copy.layers + copy.layer_count; layer++)
        if (layer->unit != NO_UNIT)
            layer->unit = copy.tensors[tensors[graph->units[layer->unit].first_output]]->unit;
    free(tensors);
    return copy;
}
