/* Keeps what a model's outputs were over consecutive batches. Each rank holds its own samples until
 * all are brought to rank 0 at once, so no step waits for that. */
#pragma once

#include "comm/comm.h"
#include "kernels/batch.h"

enum capture_kind { CAPTURE_VALUES, CAPTURE_MASK, CAPTURE_TARGETS, CAPTURE_WEIGHTS, CAPTURE_KINDS };

/* Set the first three, and leave the rest zero. */
struct capture {
    const struct graph *graph;
    bool predicts;     /* no loss is computed */
    bool with_targets; /* and sample weights */

    struct exchange feed;
    int64_t first, samples; /* where the latest batch begins and ends */
    char *pieces;
    size_t size, room;
};

/* Before each batch: an exchange that stands in for `feed`. */
struct exchange capture_batch(struct capture *capture, struct exchange feed, int samples);

/* All samples' floats, in order. `values` is NULL if there were none of its kind. */
struct captured {
    size_t floats; /* of a sample */
    float *values;
};

/* Collective, and it empties the capture. Rank 0 gets an array for each kind of each output, at
 * port * CAPTURE_KINDS + kind, and frees the values. */
void capture_gather(struct capture *capture, const struct comm *world, struct captured *arrays);
