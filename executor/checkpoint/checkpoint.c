#include "executor/checkpoint/checkpoint.h"

#include "base/activity.h"
#include "base/file.h"
#include "executor/checkpoint/folder.h"
#include "executor/outputs/outputs.h"
#include "schedule/run_events.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT = 2 };

static bool leads(const struct checkpoints *checkpoints)
{
    return comm_rank(checkpoints->execution->world) == 0;
}

static void identify(struct checkpoints *checkpoints)
{
    struct identity *identity = &checkpoints->identity;
    identity_find(checkpoints->execution, checkpoints->feed, identity);
    if (checkpoints->of_stream)
        *identity->data = *identity->batch = *identity->norm_group = '\0';
}

static bool lock_folder(struct checkpoints *checkpoints, struct error *err)
{
    if (file_make_folder(checkpoints->folder, err))
        checkpoints->lock =
            checkpoint_lock_acquire(checkpoints->folder, checkpoints->execution->progress, err);
    return checkpoints->lock != NULL;
}

/* A run may be given the weights that the checkpoint started from, or those that it has reached. */
static bool find_start(struct checkpoints *checkpoints, struct checkpoint_file *file,
                       struct error *err)
{
    struct weights_origin *origin = checkpoints->origin;
    const struct execution *execution = checkpoints->execution;
    struct phrase given;
    bool ok = weights_origin_digest(origin, &given, err);
    weights_origin_close(origin);
    ok = ok && weights_origin_open(origin, "", err);
    origin->checkpoint = file;
    const char *start = json_text(checkpoint_file_state(file), "start", "");
    struct phrase reached = {""};
    struct error ignored;
    if (ok && *start && !text_equal(start, given.text) &&
        checkpoint_file_match(file, graph_source(execution->graph), &ignored))
        ok = weights_origin_digest(origin, &reached, err);
    TEXT_SET(checkpoints->identity.start,
             !*start || text_equal(given.text, reached.text) ? start : given.text);
    return ok;
}

static bool open_latest(struct checkpoints *checkpoints, struct trainer_state *at,
                        struct error *err)
{
    const struct execution *execution = checkpoints->execution;
    struct checkpoint_file *file =
        checkpoint_folder_open(checkpoints->folder, execution->progress, err);
    if (!file || !find_start(checkpoints, file, err))
        return false;
    const json_t *state = checkpoint_file_state(file);
    if (!checkpoint_state_read(state, &checkpoints->identity, at, &checkpoints->history, err)) {
        struct error reason = *err;
        return error_input_coded(err, "other_run", "cannot resume from %s: %s",
                                 checkpoint_file_path(file), reason.message);
    }
    if (!best_read(&checkpoints->best, file, graph_source(execution->graph),
                   checkpoints->lock ? checkpoints->stem : NULL, err) ||
        !checkpoint_file_match(file, graph_source(execution->graph), err))
        return false;
    checkpoints->metrics = json_incref(json_object_get(state, "metrics"));
    const char *version = checkpoint_state_doubt(state, &checkpoints->identity);
    if (version)
        progress_note(execution->progress,
                      "Warning: hpf %s wrote %s, and this version cannot confirm that the layers' "
                      "settings and the loss are still the same; its weights fit the model",
                      version, checkpoint_file_path(file));
    progress_note(execution->progress, "Initial weights: %s; resuming after step %" PRId64,
                  checkpoint_file_path(file), at->step);
    return true;
}

static bool open_folder(struct checkpoints *checkpoints, bool resume, struct trainer_state *at,
                        struct error *err)
{
    const char *folder = checkpoints->folder;
    checkpoints->found = checkpoint_folder_latest(folder) >= 0;
    if (checkpoints->found && !resume)
        return error_input_coded(err, "has_checkpoints", "%s already has checkpoints", folder);
    if (checkpoints->found && !open_latest(checkpoints, at, err))
        return false;
    if (!checkpoints->found && resume)
        progress_note(checkpoints->execution->progress,
                      "%s has no checkpoint yet, so this run starts fresh", folder);
    if (checkpoints->lock)
        checkpoint_folder_tidy(folder, at->step);
    return true;
}

static void note_latest(struct checkpoints *checkpoints, const struct trainer_state *at)
{
    checkpoints->found = true;
    checkpoints->latest_step = at->step;
    checkpoints->latest_epoch = at->epoch;
    checkpoints->latest_rate = at->rate;
    run_emit_path(checkpoints->execution->events, "checkpoint", checkpoints->folder);
}

bool checkpoints_check(const struct checkpoints *checkpoints, struct error *err)
{
    const struct execution *execution = checkpoints->execution;
    const char *folder = checkpoints->asked;
    if (!*folder)
        return true;
    if (!outputs_check_folder(folder, err))
        return error_within(err, "cannot keep checkpoints in %s", folder);
    size_t bytes = weights_bytes(execution->graph, &execution->recipe->optimizer);
    if (*checkpoints->best.record.monitor)
        bytes += weights_bytes(execution->graph, NULL);
    return checkpoint_folder_has_spare(folder) || outputs_check_room(folder, bytes, err);
}

bool checkpoints_lock(struct checkpoints *checkpoints, struct error *err)
{
    TEXT_SET(checkpoints->folder, checkpoints->asked);
    ACTIVITY("locking the checkpoint folder");
    bool locks = *checkpoints->folder && leads(checkpoints);
    return comm_agree(checkpoints->execution->world, !locks || lock_folder(checkpoints, err), err);
}

bool checkpoints_find(struct checkpoints *checkpoints, bool resume, struct trainer_state *state,
                      struct error *err)
{
    const struct comm *world = checkpoints->execution->world;
    *state = (struct trainer_state){0};
    TEXT_SET(checkpoints->folder, checkpoints->asked);
    if (!*checkpoints->folder)
        return true;
    identify(checkpoints);
    ACTIVITY("opening the checkpoint folder");
    if (!comm_agree(world, !leads(checkpoints) || open_folder(checkpoints, resume, state, err),
                    err))
        return false;
    comm_broadcast(world, state, sizeof *state);
    comm_broadcast(world, &checkpoints->best.record, sizeof checkpoints->best.record);
    if (comm_max(world, checkpoints->found) > 0)
        note_latest(checkpoints, state);
    return true;
}

static struct checkpoint_file *begin_file(struct checkpoints *checkpoints,
                                          const struct trainer_state *at, json_t *metrics,
                                          struct error *err)
{
    if (!*checkpoints->folder &&
        !outputs_claim_folder(checkpoints->stem, checkpoints->folder, err)) {
        *checkpoints->folder = '\0';
        return NULL;
    }
    /* A folder that was cleared away is made again. One that another run has taken is left. */
    struct error lost;
    if (checkpoints->lock &&
        !checkpoint_lock_check(checkpoints->lock, checkpoints->folder, &lost)) {
        if (checkpoint_folder_latest(checkpoints->folder) >= 0) {
            *err = lost;
            return NULL;
        }
        lease_release(checkpoints->lock);
        checkpoints->lock = NULL;
    }
    if (!checkpoints->lock && !lock_folder(checkpoints, err))
        return NULL;
    char *path = checkpoint_folder_path(checkpoints->folder, at->step);
    json_t *state = checkpoint_state_write(&checkpoints->identity, at, checkpoints->history.epochs);
    best_describe(&checkpoints->best, state);
    json_object_set(state, "metrics", metrics);
    char *names = feed_class_names(checkpoints->feed);
    if (*names)
        json_object_set_new(state, "class_names", json_string(names));
    free(names);
    struct checkpoint_file *file =
        checkpoint_file_create(path, graph_source(checkpoints->execution->graph), state, err);
    json_decref(state);
    free(path);
    return file;
}

static bool write_slice(void *file, struct weight_slice slice, const float *values,
                        struct error *err)
{
    return checkpoint_file_write(file, slice, values, err);
}

static bool finish_file(struct checkpoints *checkpoints, struct checkpoint_file *file,
                        struct error *err)
{
    if (!best_write(&checkpoints->best, file, err) ||
        !checkpoint_lock_check(checkpoints->lock, checkpoints->folder, err) ||
        !checkpoint_file_publish(file, err))
        return false;
    checkpoint_folder_prune(checkpoints->folder, KEPT);
    progress_note(checkpoints->execution->progress, "Checkpoint: %s", checkpoint_file_path(file));
    return true;
}

/* `lacks_room` says on rank 0 why it failed. */
static bool try_writing(struct checkpoints *checkpoints, const struct trainer *trainer,
                        bool *lacks_room, struct error *err)
{
    const struct comm *world = checkpoints->execution->world;
    ACTIVITY("writing a checkpoint");
    json_t *metrics = trainer_save_metrics(trainer);
    struct checkpoint_file *file =
        leads(checkpoints) ? begin_file(checkpoints, trainer_get_state(trainer), metrics, err)
                           : NULL;
    json_decref(metrics);
    struct weights_sink sink = {.write = write_slice,
                                .context = file,
                                .with_state = true,
                                .unused = weights_origin_source(checkpoints->origin)};
    bool ok = comm_agree(world, !leads(checkpoints) || file, err) &&
              trainer_get_weights(trainer, &sink, err) &&
              comm_agree(world, !leads(checkpoints) || finish_file(checkpoints, file, err), err);
    *lacks_room = file && checkpoint_file_lacks_room(file);
    checkpoint_file_close(file);
    return ok;
}

/* The older of two would go anyway once the next is written, so it can go first. */
static bool make_room(const struct checkpoints *checkpoints, const struct error *reason)
{
    struct error lost;
    if (!checkpoint_folder_has_spare(checkpoints->folder) ||
        !checkpoint_lock_check(checkpoints->lock, checkpoints->folder, &lost))
        return false;
    progress_note(checkpoints->execution->progress,
                  "Warning: %s; removing the older of the two checkpoints to make room",
                  reason->message);
    checkpoint_folder_prune(checkpoints->folder, 1);
    return true;
}

bool checkpoints_write(struct checkpoints *checkpoints, const struct trainer *trainer,
                       struct error *err)
{
    const struct trainer_state *at = trainer_get_state(trainer);
    if (checkpoints->found && checkpoints->latest_step == at->step &&
        checkpoints->latest_epoch == at->epoch && checkpoints->latest_rate == at->rate)
        return true;
    if (!*checkpoints->identity.model)
        identify(checkpoints);
    bool lacks_room = false;
    struct error reason;
    bool ok = try_writing(checkpoints, trainer, &lacks_room, &reason);
    if (!ok &&
        comm_max(checkpoints->execution->world, lacks_room && make_room(checkpoints, &reason)) > 0)
        ok = try_writing(checkpoints, trainer, &lacks_room, &reason);
    if (ok)
        note_latest(checkpoints, at);
    else
        error_set_coded(err, STATUS_FAILED, reason.code, "%s", reason.message);
    return ok;
}

void checkpoints_close(struct checkpoints *checkpoints, bool finished)
{
    bool unasked = checkpoints->lock && !*checkpoints->asked;
    if (unasked && finished) {
        checkpoint_folder_prune(checkpoints->folder, 0);
        run_emit_path(checkpoints->execution->events, "checkpoint", "");
    }
    lease_release(checkpoints->lock);
    free(checkpoints->history.epochs);
    weights_copy_free(checkpoints->best.weights);
    json_decref(checkpoints->metrics);
    if (unasked)
        rmdir(checkpoints->folder); /* which fails unless it is empty */
}
