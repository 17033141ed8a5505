#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

static void (*on_exhaustion)(void);

void heap_on_exhaustion(void (*handler)(void))
{
    on_exhaustion = handler;
}

static void *checked(void *memory)
{
    if (memory)
        return memory;
    if (on_exhaustion)
        on_exhaustion();
    abort();
}

void *heap_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *heap_resize(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size));
}

void *heap_copy(const void *items, size_t count, size_t size)
{
    void *copy = heap_zeroed(count, size);
    if (count)
        memcpy(copy, items, count * size);
    return copy;
}

char *heap_string(const char *text)
{
    return checked(strdup(text));
}

void *heap_grow(void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        items = heap_resize(items, count ? 2 * count : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
