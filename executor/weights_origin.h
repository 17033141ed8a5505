/* Where a run's weights come from. Nothing here is collective. */
#pragma once

#include "executor/checkpoint_file.h"
#include "executor/executor.h"

/* With neither file, they are those that the model's file had, or else the initializers'. */
struct weights_origin {
    const struct execution *execution;
    struct weights_file *keras;
    struct checkpoint_file *checkpoint;
};

/* `path` is a Keras file, a checkpoint, a folder of checkpoints, or empty. It tells the user where
 * the weights come from. Close the origin whatever the result. */
bool weights_origin_open(struct weights_origin *origin, const char *path, struct error *err);
void weights_origin_close(struct weights_origin *origin);

/* In Keras's element order. Unless it is from a checkpoint, the piece is the whole of array 0. */
bool weights_origin_read(const struct weights_origin *origin, struct weight_piece piece,
                         float *values, struct error *err);

/* Reads every weight, and keeps none. */
bool weights_origin_check(const struct weights_origin *origin, struct error *err);

/* What the initializer gives a weight, or any copy of it. */
void weights_draw(const struct execution *execution, int weight, float *values);

/* Fails as bad input unless the values are finite. */
bool weights_check_finite(const struct graph *graph, struct weight_piece piece, const float *values,
                          struct error *err);
