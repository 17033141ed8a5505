/* Memory that is wanted soon. A product asks for a few lines of it in each round of its sums, so
 * that arithmetic hides the wait for DRAM. */
#pragma once

#include "kernels/caches.h"
#include "kernels/simd/vector.h"

enum { PREFETCH_SLOTS = 8 };

/* `runs` runs of `length` floats, `stride` apart. */
struct area {
    const float *start;
    size_t length, stride, runs;
};

/* Zero-initialize it. */
struct prefetch {
    const float *at, *end;             /* the current run */
    size_t lines;                      /* for each round; 0 when nothing is left */
    struct area areas[PREFETCH_SLOTS]; /* the runs not yet begun; the first slot goes first */
    size_t rates[PREFETCH_SLOTS];      /* floats for each round */
};

/* Replaces a slot's area with one to be fetched within `rounds` rounds. */
INLINE void prefetch_set(struct prefetch *prefetch, int slot, struct area area, size_t rounds)
{
    if (!area.start)
        area.runs = 0;
    prefetch->areas[slot] = area;
    prefetch->rates[slot] = area.length * area.runs / rounds;
    size_t floats = 0;
    for (int i = 0; i < PREFETCH_SLOTS; i++)
        floats += prefetch->rates[i];
    prefetch->lines = floats / LINE_FLOATS + 1;
}

INLINE bool prefetch_next_run(struct prefetch *prefetch)
{
    for (struct area *area = prefetch->areas; area < prefetch->areas + PREFETCH_SLOTS; area++)
        if (area->runs) {
            prefetch->at = area->start;
            prefetch->end = area->start + area->length;
            area->start += area->stride;
            area->runs--;
            return true;
        }
    prefetch->lines = 0;
    return false;
}

/* Into L2. The address need not be valid. */
INLINE void prefetch_line(const float *at)
{
    __builtin_prefetch(at, 0, 2);
}

INLINE void prefetch_round(struct prefetch *prefetch)
{
    const float *at = prefetch->at;
    ptrdiff_t floats = (ptrdiff_t)prefetch->lines * LINE_FLOATS;
    if (floats == 0)
        return;
    if (__builtin_expect(prefetch->end - at >= floats, 1)) {
        const float *end = at + floats;
        for (; at < end; at += LINE_FLOATS)
            prefetch_line(at);
        prefetch->at = end;
        return;
    }
    for (size_t lines = prefetch->lines; lines > 0; lines--) {
        if (prefetch->at >= prefetch->end && !prefetch_next_run(prefetch))
            return;
        prefetch_line(prefetch->at);
        prefetch->at += LINE_FLOATS;
    }
}
