/* The pass that adds communication to compute-only lists. */
#pragma once

#include "schedule/action.h"
#include "schedule/wiring.h"

/* The channels that a compute action receives before it starts. */
struct port messages_needed(const struct wiring *wiring, const struct action *action);

/* The index of an action's message in an array of channels by micro-batches. */
static inline size_t message_index(const struct schedule *schedule, int channel, int micro)
{
    return (size_t)channel * (size_t)schedule->micro_batches + (size_t)micro;
}

/* How long a compute action takes, or for a send how long its message is under way. */
struct durations {
    double (*of)(const void *context, const struct action *action);
    const void *context;
};

/* Adds sends, receives and waits, and the final reduce and update.
 *
 * It first times the computation with `durations`. Each receive is then posted before the moment
 * at which its message starts to be computed. So one order of all actions exists in which every
 * receive precedes its send, and the lists cannot deadlock whatever the real times are.
 * False if the computation deadlocks by itself. */
bool messages_insert(struct schedule *schedule, const struct wiring *wiring,
                     struct durations durations);
