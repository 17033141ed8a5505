/* Early stopping: the best epoch so far by one figure, and a copy of its weights. Rank 0 keeps such
 * copies in nameless files, since a plan leaves no memory for them. */
#pragma once

#include "executor/checkpoint/file.h"
#include "executor/trainer.h"

struct weights_copy;

/* Collective. `*copy` is replaced on rank 0, and stays as it was on failure. The file lies beside
 * `stem`, and `unused` is a sink's. */
bool weights_copy_take(struct weights_copy **copy, const struct execution *execution,
                       const struct trainer *trainer, const char *stem,
                       struct weights_source unused, struct error *err);
struct weights_source weights_copy_source(const struct weights_copy *copy);

/* Accepts NULL. */
void weights_copy_free(struct weights_copy *copy);

struct best_record {
    char monitor[64]; /* Keras's name of the figure, or empty if none is watched */
    double figure;
    int epoch;  /* from 1, or 0 before there is one */
    int waited; /* epochs without a better figure */
};

struct best_epoch {
    struct best_record record;
    struct weights_copy *weights;
};

/* Adds the record to a checkpoint's state, and then the weights to its file. */
void best_describe(const struct best_epoch *best, json_t *state);
bool best_write(const struct best_epoch *best, struct checkpoint_file *file, struct error *err);

/* Takes them from a checkpoint, which must have watched the same figure or none. With a NULL `stem`
 * it takes only the record. It leaves the file unmatched. */
bool best_read(struct best_epoch *best, struct checkpoint_file *file, const struct graph *graph,
               const char *stem, struct error *err);
