/* Kernels and memory are made for the batch sizes that are known. Another size takes a new stage.
 * The weights wait in a file meanwhile, so that no rank needs more memory than the plan says. */
#include "executor/private.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <unistd.h>

/* Sizes that keep changing are cheaper to prepare all at once. */
enum { MOST_SIZES = 8 };

static bool is_prepared(const struct trainer *trainer, int samples)
{
    bool found = samples == trainer->recipe.batch;
    for (int i = 0; i < trainer->size_count; i++)
        found |= trainer->sizes[i] == samples;
    return found;
}

/* The times of the latest step stay. */
static bool rebuild_stage(struct trainer *trainer, struct error *err)
{
    struct stage *stage = &trainer->stage;
    struct execution execution = stage->execution;
    struct action_list timed = stage->actions;
    stage->actions = (struct action_list){0};
    stage_destroy(stage);
    bool ok = stage_create(stage, &execution, trainer->sizes, trainer->size_count, err);
    free(stage->actions.actions);
    stage->actions = timed;
    return ok;
}

bool trainer_prepare_sizes(struct trainer *trainer, const int *sizes, int count, const char *path,
                           struct weights_source unused, struct error *err)
{
    int known = trainer->size_count;
    for (int i = 0; i < count; i++)
        if (!is_prepared(trainer, sizes[i]))
            numbers_insert(&trainer->sizes, &trainer->size_count, sizes[i]);
    if (trainer->size_count == known)
        return true;
    for (int size = 1; trainer->size_count > MOST_SIZES && size < trainer->recipe.batch; size++)
        numbers_insert(&trainer->sizes, &trainer->size_count, size);
    if (!trainer_write(trainer, path, "", unused, err) || !rebuild_stage(trainer, err) ||
        !trainer_load(trainer, path, err))
        return false;
    if (comm_rank(trainer->stage.execution.world) == 0)
        unlink(path);
    return true;
}
