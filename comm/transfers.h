/* Non-blocking messages, in numbered slots. Messages of one tag between two ranks arrive in the
 * order in which they were started. Nothing here is collective. */
#pragma once

#include "comm/comm.h"

struct transfers;

/* With `synchronous`, no send completes before its receive is posted. Small sends otherwise do,
 * which can hide a deadlock. */
struct transfers *transfers_create(const struct comm *comm, int slots, bool synchronous);
void transfers_destroy(struct transfers *transfers);

/* A message has at most INT_MAX floats. */
void transfers_send(struct transfers *transfers, int slot, int to, int tag, const float *values,
                    size_t count);
void transfers_receive(struct transfers *transfers, int slot, int from, int tag, float *values,
                       size_t count);

/* Whether the slot's message is complete, which frees the slot. A free slot counts as complete. */
bool transfers_test(struct transfers *transfers, int slot);

/* MPI moves messages only while it is being called. */
void transfers_poll(const struct transfers *transfers);
