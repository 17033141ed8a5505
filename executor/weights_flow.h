/* Moves weights between the ranks that own them and a file on rank 0, an array at a time, so
 * that only rank 0 need see the file. An owner needs no extra memory. Rank 0 holds one piece of
 * another's weight for a checkpoint, and one whole weight for other files. */
#pragma once

#include "executor/stage.h"
#include "executor/weights_origin.h"

/* Collective, with the origin open on rank 0. Every copy of a shared weight gets its original's
 * arrays: the values, and if it `resumes` the optimizer's. Refresh the units afterwards. */
bool weights_scatter(const struct stage *stage, const struct weights_origin *origin, bool resumes,
                     struct error *err);

/* Takes, on rank 0, each array of each original weight in Keras's element order. */
struct weights_sink {
    bool (*write)(void *file, struct weight_piece piece, const float *values, struct error *err);
    void *file;
    bool is_checkpoint; /* so it takes the optimizer's arrays too, and takes them in pieces */
};

/* Collective. Weights that no unit uses come straight from the origin. If it fails, `diverged` says
 * whether that was at a value that is not finite. */
bool weights_gather(const struct stage *stage, const struct weights_origin *origin,
                    const struct weights_sink *sink, bool *diverged, struct error *err);

/* Of the originals. `optimizer` is NULL to leave out its state. */
size_t weights_bytes(const struct graph *graph, const struct optimizer *optimizer);

/* Whether the model has weights that no unit uses, such as a nested model's spare head. */
bool weights_any_unused(const struct graph *graph);
