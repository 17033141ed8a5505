/* A non-blocking, in-place ring allreduce of gradients.
 *
 * MPI's own allreduce takes temporary memory of a size that a plan cannot know, and its algorithm,
 * with its time and its order of additions, changes with the library's version and settings. This
 * one sends each value over each link twice, which is the least possible, always adds in the same
 * order, and works within a scratch that the arena provides.
 *
 * Every rank must start the same ranges in the same order. */
#pragma once

#include "comm/comm.h"

struct reducer;

/* `scratch` holds `piece_floats` for each of the buckets that may be under way at once. The
 * communicator must carry no other messages meanwhile. */
struct reducer *reducer_create(const struct comm *comm, float *scratch, size_t piece_floats,
                               int buckets_in_flight, bool synchronous);
void reducer_destroy(struct reducer *reducer);

/* A piece for each rank. Ranges of this length make the best use of the links. */
size_t reducer_bucket_floats(const struct reducer *reducer);

/* Queues a range of any length, which must not be touched until the reducer is idle. */
void reducer_start(struct reducer *reducer, float *values, size_t count);

/* Does what can be done without waiting, and returns whether the reducer is idle. */
bool reducer_poll(struct reducer *reducer);
void reducer_finish(struct reducer *reducer);
