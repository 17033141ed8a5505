#include "kernels/caches.h"

#include "base/numbers.h"

#include <unistd.h>

/* Some systems, most Arm ones among them, report nothing. */
static size_t floats_in(int cache, size_t usual_bytes)
{
    long bytes = sysconf(cache);
    return (bytes > 0 ? (size_t)bytes : usual_bytes) / sizeof(float);
}

size_t caches_l1_floats(void)
{
    return floats_in(_SC_LEVEL1_DCACHE_SIZE, 32 * KIB);
}

size_t caches_l2_floats(void)
{
    return floats_in(_SC_LEVEL2_CACHE_SIZE, 512 * KIB);
}
