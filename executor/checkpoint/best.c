#include "executor/checkpoint/best.h"

#include "base/activity.h"
#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct weights_copy {
    const struct graph *graph;
    FILE *stream;
    off_t *starts; /* of each original weight */
};

static const struct field record_fields[] = {FIELD(struct best_record, monitor),
                                             FIELD(struct best_record, figure),
                                             FIELD(struct best_record, epoch),
                                             FIELD(struct best_record, waited),
                                             {0}};

static bool copy_failed(struct error *err)
{
    return error_failed(err, "cannot keep the best weights beside the database: %s",
                        strerror(errno));
}

static struct weights_copy *create_copy(const struct graph *graph, const char *stem,
                                        struct error *err)
{
    char *path = file_create_beside(stem, "best", err);
    FILE *stream = path ? fopen(path, "w+be") : NULL;
    if (path && !stream)
        copy_failed(err);
    if (path)
        unlink(path);
    free(path);
    if (!stream)
        return NULL;
    struct weights_copy *copy = NEW(struct weights_copy, 1);
    *copy = (struct weights_copy){
        .graph = graph, .stream = stream, .starts = NEW(off_t, graph->weight_count)};
    return copy;
}

void weights_copy_free(struct weights_copy *copy)
{
    if (!copy)
        return;
    fclose(copy->stream);
    free(copy->starts);
    free(copy);
}

static bool write_weight(void *context, struct weight_slice slice, const float *values,
                         struct error *err)
{
    struct weights_copy *copy = context;
    if (slice.first == 0)
        copy->starts[slice.weight] = ftello(copy->stream);
    return (fwrite(values, sizeof *values, slice.count, copy->stream) == slice.count &&
            fflush(copy->stream) == 0) ||
           copy_failed(err);
}

static bool read_weight(const void *context, struct weight_slice slice, float *values,
                        struct error *err)
{
    const struct weights_copy *copy = context;
    off_t at = copy->starts[slice.weight] + (off_t)(slice.first * sizeof *values);
    return (fseeko(copy->stream, at, SEEK_SET) == 0 &&
            fread(values, sizeof *values, slice.count, copy->stream) == slice.count) ||
           copy_failed(err);
}

struct weights_source weights_copy_source(const struct weights_copy *copy)
{
    return (struct weights_source){.read = read_weight, .context = copy};
}

bool weights_copy_take(struct weights_copy **copy, const struct execution *execution,
                       const struct trainer *trainer, const char *stem,
                       struct weights_source unused, struct error *err)
{
    bool leads = comm_rank(execution->world) == 0;
    struct weights_copy *fresh =
        leads ? create_copy(graph_source(execution->graph), stem, err) : NULL;
    struct weights_sink sink = {.write = write_weight, .context = fresh, .unused = unused};
    bool ok = comm_agree(execution->world, !leads || fresh, err) &&
              trainer_get_weights(trainer, &sink, err);
    weights_copy_free(ok ? *copy : fresh);
    if (ok)
        *copy = fresh;
    return ok;
}

void best_describe(const struct best_epoch *best, json_t *state)
{
    if (*best->record.monitor)
        json_object_set_new(state, "best", event_members(record_fields, &best->record));
}

/* Between the copy and a checkpoint. */
static bool move_weights(struct weights_copy *copy, struct checkpoint_file *file, bool to_file,
                         struct error *err)
{
    bool ok = true;
    for (int w = 0; ok && w < copy->graph->weight_count; w++) {
        if (copy->graph->weights[w].original != w)
            continue;
        struct weight_slice slice = weight_slice_first(copy->graph, w, CHECKPOINT_BEST_ARRAY);
        float *values = NEW(float, slice.count);
        for (; ok && slice.count; slice = weight_slice_next(copy->graph, slice)) {
            ACTIVITY("copying the best weights");
            ok = to_file ? read_weight(copy, slice, values, err) &&
                               checkpoint_file_write(file, slice, values, err)
                         : checkpoint_file_read(file, slice, values, err) &&
                               write_weight(copy, slice, values, err);
        }
        free(values);
    }
    return ok;
}

bool best_write(const struct best_epoch *best, struct checkpoint_file *file, struct error *err)
{
    return !best->weights || move_weights(best->weights, file, true, err);
}

bool best_read(struct best_epoch *best, struct checkpoint_file *file, const struct graph *graph,
               const char *stem, struct error *err)
{
    const json_t *state = checkpoint_file_state(file);
    struct best_record saved = {0};
    event_read_members(json_object_get(state, "best"), record_fields, &saved);
    if (!*saved.monitor)
        return true;
    if (!text_equal(saved.monitor, best->record.monitor))
        return error_input_coded(err, "other_run",
                                 "cannot resume from %s: it was trained with early stopping on %s",
                                 checkpoint_file_path(file), saved.monitor);
    if (saved.epoch < 0 || saved.waited < 0 ||
        saved.epoch > (int)json_array_size(json_object_get(state, "epochs")))
        return error_input(err, "%s: its best epoch makes no sense", checkpoint_file_path(file));
    best->record = saved;
    if (!saved.epoch || !stem)
        return true;
    best->weights = create_copy(graph, stem, err);
    return best->weights && checkpoint_file_match_best(file, graph, err) &&
           move_weights(best->weights, file, false, err);
}
