/* What a rank is doing, for the watch on stalled ranks, and whether it has been asked to stop. */
#pragma once

#include <stdbool.h>

/* Members that do not apply are -1. */
struct activity {
    const char *name; /* a string that outlives the run */
    int chunk, micro;
    int peer; /* the rank that it waits for */
};

/* Says that this rank has made progress, and what it turns to. It costs a few stores, so call it
 * from the main thread within anything that may take long. */
void watch_note(struct activity activity);
#define WATCH(name) watch_note((struct activity){name, -1, -1, -1})

/* Whether a signal or the time limit asks this rank to stop. Not collective. */
bool watch_stop_requested(void);
