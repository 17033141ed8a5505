/* Work that threads divide as they go, since cores are never equally fast. It is a run of items
 * whose results do not depend on who computes them, or on how they are grouped.
 *
 * Each thread starts on a share of its own, which keeps its data in its caches from one call to the
 * next, and then helps with the others' shares. Tasks get shorter as a share runs out. */
#pragma once

#include "base/arena.h"

#include <stdatomic.h>
#include <stdbool.h>

/* A task has from `least` to `most` items, where so many are left, and crosses no multiple of
 * `period`. */
struct task_sizes {
    int least, most, period;
};

struct task_share {
    _Alignas(ARENA_ALIGNMENT) atomic_int next;
    int end;
};

/* One thread's view of the shares. After tasks_next, its task is from `first` up to `end`. */
struct tasks {
    struct task_share *shares;
    int threads, thread;
    struct task_sizes sizes;
    int emptied; /* shares, from its own on */
    int first, end;
};

/* Call this before the threads start. */
void tasks_deal(struct task_share *shares, int threads, int items);

/* False once no item is left. */
bool tasks_next(struct tasks *tasks);
