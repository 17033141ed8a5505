/* Heap memory for bookkeeping. These never return NULL: they call the handler, which does not
 * return. Memory whose size the user controls (data sets, arenas) is allocated elsewhere, with an
 * error. Release everything here with free(). */
#pragma once

#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull))

void heap_on_exhaustion(void (*handler)(void));

NEVER_NULL void *heap_zeroed(size_t count, size_t size);
NEVER_NULL void *heap_resize(void *memory, size_t count, size_t size);
NEVER_NULL void *heap_copy(const void *items, size_t count, size_t size);
NEVER_NULL char *heap_string(const char *text);

/* Makes room for item `count`, zeroed, in an array that only this function has ever sized. */
NEVER_NULL void *heap_grow(void *items, size_t count, size_t size);

#define NEW(type, count) ((type *)heap_zeroed((size_t)(count), sizeof(type)))
#define COPY(items, count) heap_copy(items, (size_t)(count), sizeof *(items))

/* Appends a zeroed item and gives its address. Earlier addresses into the array go stale. */
#define APPEND(items, count)                                                                       \
    ((items) = heap_grow(items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(array)[0]))
