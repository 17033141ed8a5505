/* Times the conversions of tensors that wait in bfloat16. */
#pragma once

#include "comm/comm.h"

/* Collective over ranks that keep the cores busy, and whose threads have so many bytes of cache.
 * Sets a core's mean time to narrow or to widen one value. */
bool profiler_time_conversion(const struct comm *team, int threads, size_t cache_bytes,
                              double *seconds, struct error *err);
