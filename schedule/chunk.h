/* Compiles a chunk into a program, and gives each of its buffers a region and an offset. */
#pragma once

#include "graph/program.h"
#include "schedule/collectives.h"
#include "schedule/wiring.h"

struct chunk_spec {
    const struct graph *graph;
    const struct wiring *wiring;
    int chunk;
    const int *units; /* ascending */
    int unit_count;
    int samples; /* in the largest micro-batch */
    bool split;
    bool forward_only; /* the other actions are empty, so nothing is kept for them */
    /* Recomputation: the forward pass keeps only what crosses between this many segments, and the
     * backward pass repeats each segment first. Zero keeps everything. */
    int segments;
    bool narrows; /* as in narrowing.h. Not with segments, which must start from exact values */
    const struct kernel_needs *needs;      /* for each kind; NULL leaves the buffers unplaced */
    const struct collectives *collectives; /* NULL for only the instructions that compute */
};

/* This chunk's end of a channel: a buffer for each of the channel's tensors. */
struct endpoint {
    int channel;
    int *buffers;
    int *rounded; /* what each travels in as bfloat16, or NO_BUFFER */
};

struct chunk {
    struct program program;
    struct endpoint *endpoints;
    int endpoint_count;
};

struct chunk chunk_compile(const struct chunk_spec *spec);
void chunk_free(struct chunk *chunk);

const struct endpoint *chunk_endpoint(const struct chunk *chunk, int channel);

/* Whether the backward passes read a unit's output because of the unit itself, or its inputs. */
bool chunk_keeps_output(const struct unit *unit);
bool chunk_keeps_inputs(const struct unit *unit);
