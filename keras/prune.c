/* The last stage of reading: drops what no loss needs, and notes where Keras has each weight. */
#include "keras/places.h"
#include "keras/private.h"

#include <stdlib.h>

/* Tells each place whether an .h5 file lists its weight as fixed. */
static bool find_fixed(const struct graph *graph, struct keras_place *places, struct error *err)
{
    bool *frozen = NEW(bool, graph->weight_count);
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int i = 0; i < unit->weight_count; i++)
            frozen[unit->first_weight + i] = unit->frozen;
    bool ok = true;
    for (int w = 0; ok && w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        places[w].fixed =
            weight->is_statistic || (places[w].fixed ? places[w].fixed > 0 : frozen[w]);
        ok = frozen[w] == frozen[weight->original] ||
             error_input(err, "layer '%s' is shared, and frozen in only some of its calls",
                         graph->layers[weight->layer].name);
    }
    free(frozen);
    return ok;
}

static void drop_unneeded(struct graph *graph, struct keras_place *places,
                          const struct keras_output *outputs, int root_count)
{
    int count = graph->weight_count;
    int *index = NEW(int, count);
    int *roots = NEW(int, root_count);
    for (int i = 0; i < root_count; i++)
        roots[i] = outputs[i].tensor;
    graph_prune(graph, roots, root_count, index);
    for (int w = 0; w < count; w++)
        if (index[w] >= 0)
            places[index[w]] = places[w];
    free(roots);
    free(index);
}

static int by_place(const void *a, const void *b, void *places)
{
    int first = *(const int *)a;
    int second = *(const int *)b;
    int difference = ((const int *)places)[first] - ((const int *)places)[second];
    return difference ? difference : first - second;
}

bool keras_prune(struct keras_reader *reader, const struct keras_output *roots, int root_count,
                 struct error *err)
{
    struct graph *graph = reader->graph;
    struct keras_places places = {.weights = reader->context.places};
    if (!graph_check(graph, err) || !find_fixed(graph, places.weights, err))
        return false;
    drop_unneeded(graph, places.weights, roots, root_count);

    /* Keras's summary has the file's order, and its older weights files depend on it. */
    int *order = NEW(int, graph->layer_count);
    places.layers = NEW(const char *, graph->layer_count);
    for (int l = 0; l < graph->layer_count; l++)
        order[l] = l;
    qsort_r(order, (size_t)graph->layer_count, sizeof(int), by_place, reader->places);
    for (int l = 0; l < graph->layer_count; l++)
        places.layers[l] = reader->layer_keys[order[l]];
    graph_reorder_layers(graph, order);
    keras_places_note(&places, graph);
    free((void *)places.layers);
    free(order);
    return true;
}
