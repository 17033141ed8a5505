/* Memory that is wanted soon. A product asks for a few lines of it before each of its pieces, so
 * that arithmetic hides the wait for DRAM. */
#pragma once

#include "kernels/caches.h"
#include "kernels/simd/vector.h"

enum { PREFETCH_SLOTS = 4 };

/* `runs` runs of `length` floats, `stride` apart. */
struct area {
    const float *start;
    size_t length, stride, runs;
};

struct prefetch {
    struct area areas[PREFETCH_SLOTS];  /* what is left of each; the first goes first */
    size_t done[PREFETCH_SLOTS];        /* floats of the current run */
    size_t rates[PREFETCH_SLOTS], rate; /* floats for each piece */
};

/* Replaces a slot's area with one to be fetched within about `pieces` pieces. */
INLINE void prefetch_set(struct prefetch *prefetch, int slot, struct area area, size_t pieces)
{
    if (!area.start || !area.length)
        area.runs = 0;
    prefetch->rate -= prefetch->rates[slot];
    prefetch->rates[slot] = area.length * area.runs / MAX(pieces, 1);
    prefetch->rate += prefetch->rates[slot];
    prefetch->areas[slot] = area;
    prefetch->done[slot] = 0;
}

INLINE void prefetch_some(struct prefetch *prefetch)
{
    size_t wanted = prefetch->rate;
    for (int slot = 0; slot < PREFETCH_SLOTS; slot++) {
        struct area *area = &prefetch->areas[slot];
        while (area->runs) {
            size_t at = prefetch->done[slot];
            size_t end = MIN(at + wanted, area->length);
            wanted -= end - at;
            for (; at < end; at += LINE_FLOATS)
                __builtin_prefetch(area->start + at, 0, 2);
            prefetch->done[slot] = at < area->length ? at : 0;
            if (at < area->length)
                return;
            area->start += area->stride;
            area->runs--;
        }
    }
}
