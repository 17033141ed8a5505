#include "executor/checkpoint/origin.h"

#include "base/activity.h"
#include "base/file.h"
#include "base/random.h"
#include "executor/checkpoint/folder.h"
#include "executor/weights_files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

static void warn_of_frozen_layers(const struct execution *execution)
{
    const struct graph *graph = graph_source(execution->graph);
    const char *first = NULL;
    int frozen = 0;
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++) {
        if (!unit->weight_count || !unit->frozen ||
            graph->weights[unit->first_weight].original != unit->first_weight)
            continue;
        if (frozen++ == 0)
            first = graph->layers[graph->weights[unit->first_weight].layer].name;
    }
    if (frozen)
        progress_advise(execution->progress, "frozen_without_weights",
                        "Warning: %s given no weights, and will keep the initializers' values "
                        "('%s'%s)",
                        text_count(frozen, "frozen layer was", "frozen layers were").text, first,
                        frozen > 1 ? " is the first" : "");
}

static bool check_initializers(const struct graph *graph, struct error *err)
{
    for (const struct weight *own = graph->weights; own < graph->weights + graph->weight_count;
         own++)
        if (!*own->initializer.distribution || *own->initializer.distribution == '+')
            return error_input_coded(err, "no_initializer",
                                     "no weights are given, and hpf cannot run the initializer of "
                                     "the %s of layer '%s'",
                                     own->name, graph->layers[own->layer].name);
    return true;
}

static bool open_checkpoint(struct weights_origin *origin, const char *path, struct error *err)
{
    bool damaged = false;
    origin->checkpoint = file_is_folder(path)
                             ? checkpoint_folder_open(path, origin->execution->progress, err)
                             : checkpoint_file_open(path, &damaged, err);
    return origin->checkpoint &&
           checkpoint_file_match(origin->checkpoint, graph_source(origin->execution->graph), err);
}

bool weights_origin_open(struct weights_origin *origin, const char *path, struct error *err)
{
    const struct graph *graph = graph_source(origin->execution->graph);
    ACTIVITY("opening the weights");
    origin->sums = NEW(int64_t, graph->weight_count);
    for (int w = 0; w < graph->weight_count; w++)
        origin->sums[w] = -1;
    if (!*path)
        return true;
    if (text_ends_with(path, CHECKPOINT_ENDING) || checkpoint_folder_latest(path) >= 0)
        return open_checkpoint(origin, path, err);
    origin->file = origin->execution->files->open(path, graph, err);
    if (origin->file && origin->file->calls->find_state)
        origin->file->calls->find_state(origin->file, &origin->execution->recipe->optimizer);
    if (!origin->file && file_is_folder(path))
        error_prefix(err, "the folder has no checkpoint, so it was read as a Keras model");
    return origin->file != NULL;
}

bool weights_origin_is_drawn(const struct weights_origin *origin)
{
    return !origin->checkpoint && !origin->file && !origin->execution->files->own.read;
}

struct optimizer_state weights_origin_state(const struct weights_origin *origin)
{
    if (origin->checkpoint)
        return (struct optimizer_state){0};
    return origin->file ? origin->file->state : origin->execution->files->own_state;
}

bool weights_origin_announce(const struct weights_origin *origin, const char *path,
                             struct error *err)
{
    const struct execution *execution = origin->execution;
    if (weights_origin_is_drawn(origin)) {
        if (!check_initializers(graph_source(execution->graph), err))
            return false;
        progress_note(execution->progress,
                      "Initial weights: the model's initializers, seed %" PRIu64, execution->seed);
        warn_of_frozen_layers(execution);
        return true;
    }
    progress_note(execution->progress, "Initial weights: %s",
                  origin->checkpoint ? checkpoint_file_path(origin->checkpoint)
                  : origin->file     ? path
                                     : "those that the model's file had when it was tuned");
    return true;
}

char *weights_origin_class_names(const struct weights_origin *origin)
{
    if (origin->checkpoint)
        return heap_string(json_text(checkpoint_file_state(origin->checkpoint), "class_names", ""));
    return heap_string(origin->file ? origin->file->class_names
                                    : origin->execution->files->own_class_names);
}

void weights_origin_close(struct weights_origin *origin)
{
    weights_file_close(origin->file);
    checkpoint_file_close(origin->checkpoint);
    free(origin->sums);
    *origin = (struct weights_origin){origin->execution};
}

static bool read_slice(const void *context, struct weight_slice slice, float *values,
                       struct error *err)
{
    const struct weights_origin *origin = context;
    const struct weights_files *files = origin->execution->files;
    bool ok = true;
    if (origin->checkpoint)
        ok = checkpoint_file_read(origin->checkpoint, slice, values, err);
    else if (origin->file)
        ok = origin->file->calls->read(origin->file, slice, values, err);
    else if (files->own.read)
        ok = files->own.read(files->own.context, slice, values, err);
    else
        weights_draw(origin->execution, slice, values);
    if (ok && origin->sums && slice.array == 0) {
        int64_t *sum = &origin->sums[slice.weight];
        *sum = (int64_t)crc32_z(slice.first ? (uLong)*sum : 0, (const Bytef *)values,
                                slice.count * sizeof *values);
    }
    return ok && weights_check_finite(graph_source(origin->execution->graph), slice, values, err);
}

static bool take_sum(const struct weights_origin *origin, int weight, struct error *err)
{
    const struct graph *graph = graph_source(origin->execution->graph);
    struct weight_slice slice = weight_slice_first(graph, weight, 0);
    float *values = NEW(float, slice.count);
    bool ok = true;
    for (; ok && slice.count; slice = weight_slice_next(graph, slice)) {
        ACTIVITY("checking the weights");
        ok = read_slice(origin, slice, values, err);
    }
    free(values);
    return ok;
}

/* Checkpoints store the digest, so it must never change. It does not depend on the weights' order.
 */
bool weights_origin_digest(const struct weights_origin *origin, struct phrase *digest,
                           struct error *err)
{
    const struct graph *graph = graph_source(origin->execution->graph);
    TEXT_SET(digest->text, "initializers");
    if (weights_origin_is_drawn(origin))
        return true;
    uint64_t hash = 0;
    bool ok = true;
    for (int w = 0; ok && w < graph->weight_count; w++) {
        if (graph->weights[w].original != w)
            continue;
        ok = origin->sums[w] >= 0 || take_sum(origin, w, err);
        hash += random_bits((uint64_t)origin->sums[w], weight_values(graph, w).count);
    }
    snprintf(digest->text, sizeof digest->text, "%016" PRIx64, hash);
    return ok;
}

struct weights_source weights_origin_source(const struct weights_origin *origin)
{
    return (struct weights_source){.read = read_slice, .context = origin};
}
