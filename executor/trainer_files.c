/* A trainer's weights to a file and back. */
#include "executor/private.h"

#include "executor/weights_files.h"
#include "schedule/run_events.h"

static bool write_slice(void *context, struct weight_slice slice, const float *values,
                        struct error *err)
{
    struct weights_file *file = context;
    return file->calls->write(file, slice, values, err);
}

bool trainer_write(const struct trainer *trainer, const char *path, const char *class_names,
                   struct weights_source unused, struct error *err)
{
    const struct execution *execution = &trainer->stage.execution;
    const struct weights_files *files = execution->files;
    bool leads = comm_rank(execution->world) == 0;
    struct optimizer_state state = {
        .optimizer = trainer->recipe.optimizer,
        .steps = execution->forward_only ? 0 : trainer_optimizer_steps(trainer)};
    struct weights_file *file =
        leads ? files->create(files->model, path, graph_source(execution->graph), class_names,
                              &state, err)
              : NULL;
    struct weights_sink sink = {.write = write_slice,
                                .context = file,
                                .unused = unused,
                                .with_state = file && file->state.steps};
    comm_broadcast(execution->world, &sink.with_state, sizeof sink.with_state);
    bool ok = comm_agree(execution->world, !leads || file, err) &&
              trainer_get_weights(trainer, &sink, err) &&
              comm_agree(execution->world, !file || file->calls->publish(file, err), err);
    weights_file_close(file);
    return ok;
}

bool trainer_save(const struct trainer *trainer, const char *path, const char *class_names,
                  struct weights_source unused, struct error *err)
{
    if (!trainer_write(trainer, path, class_names, unused, err))
        return false;
    run_emit_path(trainer->stage.execution.events, "output", path);
    return true;
}

static bool read_slice(const void *context, struct weight_slice slice, float *values,
                       struct error *err)
{
    struct weights_file *file = *(struct weights_file *const *)context;
    return file->calls->read(file, slice, values, err);
}

bool trainer_load(struct trainer *trainer, const char *path, struct error *err)
{
    const struct execution *execution = &trainer->stage.execution;
    bool leads = comm_rank(execution->world) == 0;
    struct weights_file *file =
        leads ? execution->files->open(path, graph_source(execution->graph), err) : NULL;
    struct weights_source source = {
        .read = read_slice,
        .context = (const void *)&file,
        .with_state = file && file->state.steps && !execution->forward_only &&
                      optimizer_shares_state(&trainer->recipe.optimizer, &file->state.optimizer)};
    comm_broadcast(execution->world, &source.with_state, sizeof source.with_state);
    bool ok = comm_agree(execution->world, !leads || file, err) &&
              trainer_set_weights(trainer, &source, err);
    weights_file_close(file);
    return ok;
}
