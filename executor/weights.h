/* A stage's weights at the start of a run, and at its end. */
#pragma once

#include "executor/stage.h"
#include "executor/weights_origin.h"

/* From the model's initializers. Not collective. */
void weights_initialize(struct stage *stage);

/* Collective. Rank 0 opens `path` as the origin, unless the run `resumes` from the checkpoint that
 * is there already. The origin stays open only if saving will need it. A stage that has only its
 * execution, as in a dry run, gets nothing, and the weights are only checked. */
bool weights_start(struct stage *stage, struct weights_origin *origin, const char *path,
                   bool resumes, struct error *err);

/* Collective. `path` matters on rank 0 alone. `diverged` is as in weights_gather. */
bool weights_save(const struct stage *stage, const struct weights_origin *origin, const char *path,
                  bool *diverged, struct error *err);
