/* One block of zeroed memory on huge pages. Every page is resident when it is returned, so a step
 * takes no page faults and the resident set is known in advance. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Every buffer in an arena starts on a cache line. */
enum { ARENA_ALIGNMENT = 64 };

struct arena {
    char *base;
    size_t bytes;
    void *mapping;
    size_t mapping_bytes;
};

bool arena_create(struct arena *arena, size_t bytes, struct error *err);
void arena_destroy(struct arena *arena);

/* Reserves `bytes` at the end of a layout that is `*size` long so far, and returns the offset. */
size_t arena_reserve(size_t *size, size_t bytes);
