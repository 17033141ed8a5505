#include "data/common/mapping.h"

#include "base/numbers.h"

#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct sigaction earlier_handler;
static _Thread_local sigjmp_buf *volatile reading;

static void on_bus_error(int signal)
{
    if (reading)
        siglongjmp(*reading, 1);
    sigaction(signal, &earlier_handler, NULL);
    raise(signal);
}

/* The signal is never blocked, so that no read has to save the mask, which takes a system call. */
static void install_handler(void)
{
    struct sigaction before;
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error, .sa_flags = SA_NODEFER},
              &before);
    if (before.sa_handler != on_bus_error)
        earlier_handler = before;
}

static size_t within_page(uint64_t place)
{
    return place % (size_t)sysconf(_SC_PAGESIZE);
}

struct mapping mapping_open(int file, uint64_t offset, size_t bytes)
{
    size_t lead = within_page(offset);
    char *pages = mmap(NULL, lead + bytes, PROT_READ, MAP_SHARED, file, (off_t)(offset - lead));
    if (pages == MAP_FAILED)
        return (struct mapping){0};
    install_handler();
    return (struct mapping){.start = pages + lead, .bytes = bytes};
}

void mapping_close(struct mapping *mapping)
{
    size_t lead = within_page((uintptr_t)mapping->start);
    if (mapping->start)
        munmap(mapping->start - lead, lead + mapping->bytes);
    *mapping = (struct mapping){0};
}

static void touch_pages(const volatile char *from, size_t size)
{
    for (size_t at = 0; at < size; at += 4 * KIB)
        (void)from[at];
    (void)from[size - 1];
}

bool mapping_read(const struct mapping *mapping, uint64_t at, void *to, size_t size)
{
    if (size == 0 || at + size > mapping->bytes)
        return false;
    sigjmp_buf failure;
    if (sigsetjmp(failure, 0)) {
        reading = NULL;
        return false;
    }
    reading = &failure;
    atomic_signal_fence(memory_order_seq_cst);
    if (to)
        memcpy(to, mapping->start + at, size);
    else
        touch_pages(mapping->start + at, size);
    atomic_signal_fence(memory_order_seq_cst);
    reading = NULL;
    return true;
}
