/* Decides which of a file's arrays is which of the model's weights. */
#include "base/names.h"
#include "keras/weights/private.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int weights_add_array(struct keras_weights *file, const char *name, struct shape shape, int source)
{
    *APPEND(file->arrays, file->array_count) =
        (struct saved_array){heap_string(name), shape, source};
    return file->array_count - 1;
}

static int by_layer(const void *a, const void *b, void *data)
{
    int first = *(const int *)a;
    int second = *(const int *)b;
    const struct keras_weights *file = data;
    const struct weight *all = file->graph->weights;
    double ahead = file->keys.weights[first].order - file->keys.weights[second].order;
    if (all[first].layer != all[second].layer)
        return all[first].layer - all[second].layer;
    return ahead != 0 ? (ahead > 0) - (ahead < 0) : first - second;
}

int *weights_by_layer(const struct keras_weights *file, bool copies, int *count)
{
    const struct graph *graph = file->graph;
    int *weights = NEW(int, graph->weight_count);
    bool *listed = NEW(bool, graph->weight_count);
    for (int w = 0; w < graph->weight_count; w++)
        weights[w] = w;
    qsort_r(weights, (size_t)graph->weight_count, sizeof(int), by_layer, (void *)file);
    *count = 0;
    for (int i = 0; i < graph->weight_count; i++) {
        int original = graph->weights[weights[i]].original;
        if (copies || !listed[original])
            weights[(*count)++] = weights[i];
        listed[original] = true;
    }
    free(listed);
    return weights;
}

static struct shape squeezed(const struct shape *shape)
{
    struct shape result = {0};
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] != 1)
            result.dims[result.rank++] = shape->dims[i];
    return result;
}

bool weights_same_layout(const struct shape *a, const struct shape *b)
{
    struct shape bare_a = squeezed(a);
    struct shape bare_b = squeezed(b);
    return a->rank == b->rank ? shape_equal(a, b) : shape_equal(&bare_a, &bare_b);
}

static struct shape reordered(const struct shape *shape, const int *order)
{
    struct shape result = *shape;
    for (int i = 0; i < shape->rank; i++)
        result.dims[i] = shape->dims[order[i]];
    return result;
}

/* Keras 1 stored a channels-first kernel as (filters, channels, rows, columns), and a transposed
 * convolution's with the last two axes as an ordinary one's. */
static void place_old_kernel(const struct keras_weights *file, const struct weight *weight,
                             const struct shape *saved, struct weight_place *place)
{
    const char *class_name = file->graph->layers[weight->layer].class_name;
    int rank = saved->rank;
    if (rank < 3 || (!text_starts_with(class_name, "Conv") && !strstr(class_name, "Distributed")))
        return;
    place->flipped = file->theano;
    if (!file->keras_1 || rank < 4)
        return;
    int swap = text_ends_with(class_name, "Transpose");
    for (int first = 0; first < 2; first++) {
        for (int i = 0; i < rank - 2; i++)
            place->order[i] = first ? i + 2 : i;
        place->order[rank - 2 + swap] = first ? 1 : rank - 2;
        place->order[rank - 1 - swap] = first ? 0 : rank - 1;
        struct shape shape = reordered(saved, place->order);
        struct shape other = reordered(saved, (const int[]){2, 3, 1, 0, 4});
        bool ambiguous = !first && rank == 4 && !swap && shape_equal(&other, &weight->shape);
        place->reordered = weights_same_layout(&shape, &weight->shape);
        if (place->reordered && !(ambiguous && file->theano))
            return;
    }
}

static bool refuse_shape(const struct keras_weights *file, const struct weight *weight,
                         const struct shape *found, struct error *err)
{
    return error_input(err, "its %s for layer '%s' is %s, and the model's is %s", weight->name,
                       file->graph->layers[weight->layer].name, shape_text(found).text,
                       shape_text(&weight->shape).text);
}

bool weights_place(struct keras_weights *file, int w, int array, struct error *err)
{
    const struct weight *weight = &file->graph->weights[w];
    const struct shape *saved = &file->arrays[array].shape;
    struct weight_place *place = &file->places[weight->original];
    *place = (struct weight_place){{array}, 1};
    place_old_kernel(file, weight, saved, place);
    return place->reordered || weights_same_layout(saved, &weight->shape) ||
           refuse_shape(file, weight, saved, err);
}

/* The gates in Keras 1's files, each with its kernel, recurrent kernel and bias, or 0. */
static int split_gates(const struct keras_weights *file, const struct weight *kernel,
                       const struct saved_array *first)
{
    if (!file->keras_1 ||
        !strstr(file->keys.weights[kernel - file->graph->weights].key, "cell/vars/0") ||
        first->shape.rank != 2)
        return 0;
    int gates = shape_channels(&kernel->shape) / shape_channels(&first->shape);
    return gates == 3 || gates == 4 ? gates : 0;
}

static bool place_gates(struct keras_weights *file, int w, const int *arrays, int gates,
                        struct error *err)
{
    /* The LSTM's forget gate and candidate have since changed places. */
    static const int orders[][4] = {{0, 1, 2}, {0, 2, 1, 3}};
    const struct weight *weight = &file->graph->weights[w];
    struct weight_place *place = &file->places[weight->original];
    *place = (struct weight_place){.count = gates};
    for (int g = 0; g < gates; g++) {
        place->arrays[g] = arrays[(size_t)3 * (size_t)orders[gates - 3][g]];
        const struct shape *part = &file->arrays[place->arrays[g]].shape;
        if (shape_pixels(part) != shape_pixels(&weight->shape) ||
            (int64_t)shape_channels(part) * gates != shape_channels(&weight->shape))
            return refuse_shape(file, weight, part, err);
    }
    return true;
}

static bool match_lists(struct keras_weights *file, const int *weights, int weight_count,
                        const int *arrays, int array_count, struct error *err)
{
    const struct graph *graph = file->graph;
    int used = 0;
    for (int i = 0; i < weight_count; i++) {
        const struct weight *weight = &graph->weights[weights[i]];
        if (used == array_count)
            return error_input(err, "it has no %s for layer '%s'", weight->name,
                               graph->layers[weight->layer].name);
        int gates = split_gates(file, weight, &file->arrays[arrays[used]]);
        if (gates && i + 3 <= weight_count && used + 3 * gates <= array_count) {
            for (int kind = 0; kind < 3; kind++)
                if (!place_gates(file, weights[i + kind], arrays + used + kind, gates, err))
                    return false;
            i += 2;
            used += 3 * gates;
        } else if (!weights_place(file, weights[i], arrays[used++], err)) {
            return false;
        }
    }
    return used == array_count || error_input(err, "it has a weight '%s' that the model lacks",
                                              file->arrays[arrays[used]].name);
}

bool weights_match_in_order(struct keras_weights *file, const int *weights, int weight_count,
                            int first_array, int array_count, struct error *err)
{
    int *arrays = NEW(int, array_count);
    for (int i = 0; i < array_count; i++)
        arrays[i] = first_array + i;
    bool ok = match_lists(file, weights, weight_count, arrays, array_count, err);
    free(arrays);
    return ok;
}

/* Cuts off the "_2" by which TensorFlow 1 tells variables of one name apart. */
static bool cut_number(char *name)
{
    char *end = strrchr(name, '_');
    if (!end || !isdigit((unsigned char)end[1]) || end[1 + strspn(end + 1, "0123456789")])
        return false;
    *end = '\0';
    return true;
}

/* The layer that an array's name mentions, as in "model/lstm/lstm_cell/kernel:0", or -1. A layer's
 * name may itself have slashes. */
static int layer_mentioned(const struct names *layers, const char *array_name, bool numbered)
{
    char *path = heap_string(array_name);
    int layer = -1;
    for (char *end = NULL; layer < 0 && (end = strrchr(path, '/'));) {
        *end = '\0';
        if (numbered && !cut_number(path))
            continue;
        for (const char *start = path; layer < 0 && start; start = strchr(start, '/'))
            layer = names_find(layers, start += *start == '/');
    }
    free(path);
    return layer;
}

/* Every ending of a layer's name, such as "block/dense" and "dense", unless two layers share it. */
static void index_layer(struct names *layers, struct names *seen, const char *name, int place)
{
    for (const char *start = name; start; start = strchr(start, '/')) {
        start += *start == '/';
        names_set(layers, start, names_find(seen, start) < 0 ? place : -1);
        names_set(seen, start, place);
    }
}

static bool is_named(const struct saved_array *array, const char *weight)
{
    const char *last = strrchr(array->name, '/');
    size_t length = strlen(weight);
    return last && strncmp(last + 1, weight, length) == 0 && strchr(":", last[1 + length]);
}

/* Brings arrays that have their weights' names into those weights' order, and moves no others. */
static void sort_by_weight(const struct keras_weights *file, const int *weights, int *arrays,
                           int count)
{
    for (int i = 0; i < count; i++) {
        int found = i;
        while (found < count &&
               !is_named(&file->arrays[arrays[found]], file->graph->weights[weights[i]].name))
            found++;
        if (found == count)
            return;
        int array = arrays[found];
        memmove(arrays + i + 1, arrays + i, (size_t)(found - i) * sizeof(int));
        arrays[i] = array;
    }
}

struct layer_match {
    int first_weight, weight_count;
    int *arrays, array_count;
};

bool weights_match_by_name(struct keras_weights *file, const int *weights, int weight_count,
                           int first_array, int array_count, struct error *err)
{
    const struct graph *graph = file->graph;
    struct layer_match *matches = NEW(struct layer_match, weight_count);
    int count = 0;
    struct names layers = {0};
    struct names seen = {0};
    for (int i = 0; i < weight_count; i++) {
        int layer = graph->weights[weights[i]].layer;
        if (i == 0 || layer != graph->weights[weights[i - 1]].layer) {
            index_layer(&layers, &seen, graph->layers[layer].name, count);
            matches[count++].first_weight = i;
        }
        matches[count - 1].weight_count++;
    }
    bool ok = true;
    for (int a = first_array; ok && a < first_array + array_count; a++) {
        int m = layer_mentioned(&layers, file->arrays[a].name, false);
        m = m < 0 ? layer_mentioned(&layers, file->arrays[a].name, true) : m;
        ok = m >= 0 || error_input(err, "its weight '%s' names none of the model's layers",
                                   file->arrays[a].name);
        if (ok)
            *APPEND(matches[m].arrays, matches[m].array_count) = a;
    }
    for (struct layer_match *match = matches; match < matches + count; match++) {
        if (ok && match->array_count == match->weight_count)
            sort_by_weight(file, weights + match->first_weight, match->arrays, match->array_count);
        ok = ok && match_lists(file, weights + match->first_weight, match->weight_count,
                               match->arrays, match->array_count, err);
        free(match->arrays);
    }
    names_free(&layers);
    names_free(&seen);
    free(matches);
    return ok;
}
