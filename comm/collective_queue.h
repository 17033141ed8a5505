/* Runs a rank's non-blocking, in-place collectives, in numbered slots. They take their turns in the
 * order in which they were started, so ranks must start those that they share in the same order.
 * Urgent ones have a line of their own, and never wait for the others. */
#pragma once

#include "base/algorithm.h"
#include "comm/comm.h"

struct collective_queue;

struct collective_call {
    const struct algorithm *algorithm;
    struct comm *group; /* it must carry no other messages meanwhile */
    void *values;       /* not to be touched until the collective is complete */
    size_t count;       /* see algorithm_takes */
    bool doubles;       /* else floats */
    bool urgent;
};

/* Collective over the call's group, and needed once before calls of its algorithm and urgency. The
 * values play no part. It fails, on the whole group, if a host has no room for its window. What it
 * sets up is freed with the group. */
bool collective_prepare(struct collective_call call, struct error *err);

/* Each of the COLLECTIVES_IN_FLIGHT takes an equal part of the scratch, which must be as much as
 * its algorithm asks for. `synchronous` is as in transfers.h. Not collective. */
struct collective_queue *collective_queue_create(int slots, void *scratch, size_t scratch_bytes,
                                                 bool synchronous);
void collective_queue_destroy(struct collective_queue *queue);

/* The slot's last collective must be complete. An urgent one gets under way at once, and the others
 * with the next poll. */
void collective_start(struct collective_queue *queue, int slot, struct collective_call call);

/* Does what can be done without waiting, and returns whether every collective is complete. */
bool collective_poll(struct collective_queue *queue);

/* Moves the others on meanwhile. Returns at once if the slot has nothing under way. */
void collective_wait(struct collective_queue *queue, int slot);
