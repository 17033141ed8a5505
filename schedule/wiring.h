/* What crosses between chunks. A tensor goes straight from its chunk to each chunk that reads it,
 * and its gradient comes straight back. */
#pragma once

#include "graph/graph.h"

/* Everything of one direction between two chunks. Each micro-batch sends it once. */
struct channel {
    int from, to;
    bool gradients;
    int *tensors, tensor_count;
    size_t floats;    /* for each sample */
    size_t roundable; /* of those, in the tensors that may be rounded to bfloat16 */
    bool rounds;      /* they are */
};

static inline size_t channel_sample_bytes(const struct channel *channel)
{
    return channel->floats * sizeof(float) -
           channel->rounds * channel->roundable * sizeof(float) / 2;
}

struct port {
    int *channels, count;
};

struct wiring {
    struct channel *channels;
    int channel_count, chunk_count;
    /* For each chunk, its activation [0] and gradient [1] channels. */
    struct port (*inputs)[2], (*outputs)[2];
};

struct wiring wiring_find(const struct graph *graph, const int *chunk_of, int chunk_count);

/* Without a graph: no channels until wiring_connect adds them. */
struct wiring wiring_empty(int chunk_count);
struct channel *wiring_connect(struct wiring *wiring, int from, int to, bool gradients);

void wiring_free(struct wiring *wiring);
