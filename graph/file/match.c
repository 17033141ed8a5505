/* Finds a graph's weights among a file's, by their names. */
#include "base/heap.h"
#include "base/names.h"
#include "graph/file/header.h"

#include <stdlib.h>

/* Each original's name is "LAYER/WEIGHT", with ":N" after it where N others have had that. The
 * caller frees them. */
static char **name_weights(const struct graph *graph)
{
    char **names = NEW(char *, graph->weight_count);
    struct names counts = {0};
    for (int w = 0; w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        if (weight->original != w)
            continue;
        char *name = text_format("%s/%s", graph->layers[weight->layer].name, weight->name);
        int earlier = names_find(&counts, name) + 1;
        names_set(&counts, name, earlier);
        names[w] = text_format(earlier ? "%s:%d" : "%s", name, earlier);
        free(name);
    }
    names_free(&counts);
    return names;
}

bool header_match_weights(const struct file_header *header, const struct graph *graph,
                          int *saved_as, struct error *err)
{
    const struct graph *saved = &header->graph;
    struct names index = {0};
    int spare = 0;
    char **names = name_weights(saved);
    for (int w = 0; w < saved->weight_count; free(names[w++]))
        if (names[w]) {
            names_set(&index, names[w], w);
            spare++;
        }
    free((void *)names);
    names = name_weights(graph);
    bool ok = true;
    for (int w = 0; w < graph->weight_count; free(names[w++])) {
        const struct weight *weight = &graph->weights[w];
        int own = saved_as[w] =
            names[w] ? names_find(&index, names[w]) : saved_as[weight->original];
        spare -= names[w] != NULL;
        if (ok && own < 0)
            ok = error_input(err, "it has no weight '%s'", names[w]);
        else if (ok && !shape_equal(&saved->weights[own].shape, &weight->shape))
            ok = error_input(err, "its '%s' is %s, and the model's is %s", names[w],
                             shape_text(&saved->weights[own].shape).text,
                             shape_text(&weight->shape).text);
    }
    free((void *)names);
    names_free(&index);
    return (ok && (!spare || error_input(err, "it has %s more than the model",
                                         text_count(spare, "weight", "weights").text))) ||
           error_within(err, "these weights are for another model");
}
