/* A folder through which another process, the caller, drives a task. Nothing else need be shared,
 * so the caller may be on any host.
 *
 * The caller appends orders, which are events, to the file "orders-0". Rank 0 answers each in turn
 * with an event of the same name in "answers-0". After ORDERS_PER_FILE of them both go on in
 * "orders-1" and "answers-1", so that the caller can remove what is done with. The caller creates
 * each file before it is due. Files only grow, and are opened anew for each look, which is what it
 * takes for NFS to show another host's writes. */
#pragma once

#include "base/events.h"
#include "comm/comm.h"

enum { ORDERS_PER_FILE = 1000 };

/* Fill in the first two, and leave the rest zero. */
struct orders {
    const char *folder;
    const struct comm *world;
    int64_t answered;
    size_t offset; /* of the next order in its file */
};

/* Collective. Sleeps until there is an order, which the caller of this releases. A request to stop
 * fails it with STATUS_STOPPED. */
json_t *orders_await(struct orders *orders, struct error *err);

/* Collective. It releases `members`, of which only rank 0's count. */
bool orders_answer(struct orders *orders, const json_t *order, json_t *members, struct error *err);
