/* Where a run's weights come from. Nothing here is collective. */
#pragma once

#include "executor/checkpoint/file.h"
#include "executor/executor.h"

/* With neither file, they are those that the model's file had, or else the initializers'. */
struct weights_origin {
    const struct execution *execution;
    struct weights_file *file;
    struct checkpoint_file *checkpoint;
    int64_t *sums; /* the CRC-32 of each weight, or -1 until it has been read */
};

/* `path` is a file of weights, a checkpoint, a folder of checkpoints, or empty. Close the origin
 * whatever the result. */
bool weights_origin_open(struct weights_origin *origin, const char *path, struct error *err);
void weights_origin_close(struct weights_origin *origin);

/* Whether they come from the initializers. */
bool weights_origin_is_drawn(const struct weights_origin *origin);

/* That comes with the weights, unless they are a checkpoint's. Its steps are zero if none does. */
struct optimizer_state weights_origin_state(const struct weights_origin *origin);

/* Tells the user where the weights come from. Fails if they are to be drawn, and one cannot be. */
bool weights_origin_announce(const struct weights_origin *origin, const char *path,
                             struct error *err);

/* Of the weights' values, whatever file holds them. It reads those that have not been read. */
bool weights_origin_digest(const struct weights_origin *origin, struct phrase *digest,
                           struct error *err);

/* Of the classes that they were trained on, a line each, or none. The caller frees them. */
NEVER_NULL char *weights_origin_class_names(const struct weights_origin *origin);

/* It reads values that are finite, or fails. */
struct weights_source weights_origin_source(const struct weights_origin *origin);
